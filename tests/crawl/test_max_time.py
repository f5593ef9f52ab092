"""A budget in time."""

import threading

import pytest

from tests.support import page
from tests.support.needs import swarm_flags


@pytest.mark.parametrize("kind", ["one process", "workers", "swarm"])
def test_a_run_ends_at_its_time_and_the_next_goes_on(serve, opic, kind):
    flags = {"one process": list, "workers": lambda: ["--workers=2"], "swarm": swarm_flags}[kind]()
    gate = threading.Event()
    site = serve({"/": page("/held"), "/held": lambda _: gate.wait() and page("/last"), "/last": page()})
    words = ["crawl", site.url, "-sDOWNLOAD_DELAY=0", *flags]
    ended = opic.run(*words, "--max-time=2s")
    assert "Reached max_time" in ended.stderr and "/last" not in site.paths
    verdict = opic.run("status", "--json").json()["verdict"]
    assert (verdict["word"], verdict["complete"]) == ("Reached max_time", False)
    gate.set()
    assert "Finished" in opic.run(*words).stderr and len(opic.rows()) == 3


def test_a_crawl_that_sleeps_or_is_paused_ends_at_its_time(serve, opic):
    site = serve({"/": page()})
    assert "Finished" in opic.crawl(site.url, max_time="1h").output
    assert "Reached max_time" in opic.crawl(mode="continuous", max_time=1).output
    opic.run("pause")
    assert "Reached max_time" in opic.crawl(mode="refresh", max_time=1).output
    assert site.paths == ["/"]


def test_a_refresh_that_runs_out_of_time_is_over_and_has_not_failed(serve, opic):
    paths = [f"/{n}" for n in range(6)]
    site = serve({"/": page(*paths), **{path: page() for path in paths}})
    opic.crawl(site.url)
    opic.run("set", "rate=0.01")  # the first request goes out, and the next would take 100 s
    assert "Reached max_time" in opic.crawl(mode="refresh", max_time=2).output
    opic.run("set", "rate=none")
    site.log.clear()
    opic.crawl(mode="refresh")
    assert sorted(site.paths) == ["/", *paths]


@pytest.mark.parametrize("value", ["0", "-5", "soon", "10 minutes"])
def test_a_bad_time_is_refused(serve, opic, value):
    result = opic.crawl((site := serve()).url, max_time=value, check=False)
    assert result.status == 2 and "max_time" in result.output and "30m" in result.output and not site.log
