import asyncio
from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from crawler.cli.dispatch import main
from crawler.config.options import Options
from crawler.console import cache
from crawler.errors import UsageError
from crawler.frontier.steering import Steering, SteeringFiles
from crawler.run import stats
from crawler.service import controls
from crawler.service.backend import Target
from crawler.store.store import Store


@pytest.fixture
def store(tmp_path):
    Store(tmp_path, create=True).close()
    return tmp_path


def command(store, *words):
    return main([*words, "--store", str(store)])


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("set rate=5 bandwith=1MB", "did you mean bandwidth?"),
        ("set rate=0", "above 0"),
        ("set rate=nan", "above 0"),
        ("set rate=non", "did you mean none?"),
        ("set rate 5", "NAME=VALUE"),
        ("set concurrency=1.5", "whole number"),
        ("set delay=5", "needs --site"),
        ("set --site example.com rate=5", "for all sites"),
        ("set --site example.com blocked=ture", "did you mean true?"),
        ("set --site *.example.com blocked=true", "example.com"),
        ("set --site example.com fetch=never", "go together"),
        ("set --site example.com family=tag fetch=never", "such as /tag/*"),
        ("add http://example.com/ ftp://example.com/", "not an http(s) URL"),
        ("add http://me:secret@example.com/", "never stored"),
        ("console --port 70000", "65535"),
    ],
)
def test_bad_input_changes_nothing(store, capsys, words, complaint):
    assert command(store, *words.split()) == 2
    error = capsys.readouterr().err
    assert complaint in error
    assert "secret" not in error
    assert (SteeringFiles(store).read(), SteeringFiles(store).batches()) == (Steering(), [])


def test_values_are_shown_and_cleared(store, capsys):
    command(store, "set", "rate=2.5", "bandwidth=2MiB")
    command(store, "set", "--site", "https://WWW.example.com/a", "delay=2m")
    assert controls.current(Target(store)) == Steering(
        rate=2.5, bandwidth=2 << 20, delays={"example.com": 120}
    )
    capsys.readouterr()
    command(store, "set")
    assert "120 s for example.com" in capsys.readouterr().out
    command(store, "set", "rate=none", "bandwidth=")
    command(store, "set", "--site", "example.com", "delay=none")
    assert controls.current(Target(store)) == Steering()


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text("0123456789.-ekMiBnaf ", max_size=6) | st.text(max_size=8))
def test_any_text_is_refused_or_gives_a_usable_limit(store, text):
    for name in ("rate", "bandwidth", "concurrency"):
        with suppress(UsageError):
            controls.set_values(Target(store), {name: text})
        value = getattr(controls.current(Target(store)), name)
        assert value is None or 0 < value <= 1e12


def test_a_plain_spiders_store_takes_no_urls(store):
    with Store(store, write=True) as opened:
        opened.catalog.set("spider", ["quotes", True])
    with pytest.raises(UsageError, match="quotes makes its own requests"):
        controls.add(Target(store), ["http://example.com/"])


def test_damaged_files_are_found_and_removed(serve, opic):
    site = serve({"/": "home"})
    opic.crawl(site.url)
    controls.pause(Target(opic.store))
    controls.add(Target(opic.store), [site.url + "/new"])
    paths = [opic.store / "steering", *opic.store.glob("added-*")]
    for path in paths:
        path.write_bytes(b"?" + path.read_bytes()[1:])
    found = opic.verify(check=False)
    assert (found.status, found.stdout.count("bad checksum")) == (1, 2)
    assert "verify --repair" in opic.crawl(check=False).stderr
    opic.run("verify", "--repair")
    assert not any(path.exists() for path in paths)


def test_the_history_is_bounded_and_spans_the_run(monkeypatch):
    now = 0.0
    monkeypatch.setattr(stats.time, "time", lambda: now)
    counts = stats.RunStats(Options(), stock_spider=False)
    for now in range(50_000):
        counts.sample(now)
    history = counts.record()["history"]
    assert 100 < len(history) <= 240
    assert history[0][0] == 0
    assert history[-1][0] > 49_000


def test_a_slow_first_read_is_not_kept_for_long(monkeypatch):
    costs, clock = iter([3.3, 1, 1, 1]), SimpleNamespace(now=100)

    def read():
        clock.now += next(costs)
        return {"at": clock.now}

    async def ages(cached):
        for wait in 0, 2, 9, 1:
            clock.now += wait
            await cached.get()
            yield round(cached.age, 1)

    async def watch():
        return [age async for age in ages(cache.Cached(read, 2))]

    monkeypatch.setattr(cache, "time", SimpleNamespace(monotonic=lambda: clock.now))
    assert asyncio.run(watch()) == [3.3, 1, 10, 1]
