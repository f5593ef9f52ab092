"""A shop is crawled and refreshed twice, and its history is read in every way."""

import io
import json
import os
import pty
import subprocess
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from warcio import ArchiveIterator

from crawler.api import open_store
from crawler.cli import main
from tests.support.product import SCRIPTS, Opic, environment
from tests.support.replies import Reply
from tests.support.site import Site

PROSE = "It holds two litres, and its handle stays cool on any kind of stove that a kitchen may have."


def page(name, day, inside="", menu=""):
    return (
        f"<!doctype html><title>{name}</title><nav>{menu}</nav><main><h1>{name}</h1><p>{name}: {PROSE}</p>"
        f"{inside}</main><footer>Built on day {day}</footer>"
    )


def shop(day):
    names = ["kettle", "cup", "sale", "moved", "still"] + ["new"] * (day == 2)
    kettle = [
        "<p>It costs 10 euros.</p>",
        "<p>It costs 12 euros.</p>",
        '<p>It costs 15 \x9b\u202eeuros. <a href="/cup">Cup</a>',
    ]
    return {
        "/": page("Shop", day, menu="".join(f'<a href="/{name}">{name}</a>' for name in names)),
        "/kettle": page("Kettle", day, kettle[day]),
        "/cup": page("Cup", day),
        "/still": page("Still", 0),
        "/new": page("New", day),
        "/sale": page("Sale", day) if day < 2 else Reply("No more", status=410),
        "/moved": page("Moved", day) if day < 2 else Reply("", status=301, headers={"Location": "/cup"}),
    }


@pytest.fixture(scope="module")
def crawled(tmp_path_factory):
    opic, days = Opic(tmp_path_factory.mktemp("versions")), []
    with Site() as site:
        for day in range(3):
            site.routes = shop(day)
            time.sleep(1 - time.time() % 1)  # times are shown to the second
            opic.crawl(site.url + "/", {"OPIC_DETECT_WALLS": False}, mode="refresh" if day else None)
            days.append(datetime.now(UTC).replace(microsecond=0))
    return SimpleNamespace(opic=opic, url=site.url, days=days)


@pytest.fixture
def cli(crawled, capfdbinary):
    def run(command, *words, status=0):
        words = [crawled.url + word if word[0] == "/" else word for word in words]
        assert main([command, *words, "--store", str(crawled.opic.store)]) == status
        out, err = capfdbinary.readouterr()
        return err.decode() if status else out if command == "export" else out.decode()

    return run


def test_only_content_counts_and_links_in_a_menu_are_followed(crawled, cli):
    rows = map(json.loads, cli("changes", "--json").splitlines())
    changes = {row["url"].removeprefix(crawled.url): row["change"] for row in rows}
    assert changes == {"/kettle": "changed", "/sale": "gone", "/moved": "gone", "/new": "new"}
    cup = json.loads(cli("show", "/cup", "--json"))
    assert (cup["visits"], cup["changes"], cli("cat", "/cup")) == (3, 0, shop(2)["/cup"])


def test_history_and_earlier_bodies(crawled, cli):
    rows = json.loads(cli("history", "/kettle", "--json"))
    assert [row["then"] for row in rows] == [None, "changed", "changed"]
    assert [row["until"] for row in rows[1:]] == [row["time"] for row in rows[:-1]]
    for day, row in enumerate(reversed(rows)):
        for moment in (row["time"], crawled.days[day].isoformat()):
            assert cli("cat", "/kettle", "--at", moment) == shop(day)["/kettle"]
    assert cli("cat", "/kettle", "--at", "last") == shop(1)["/kettle"]
    assert "no copy that old" in cli("cat", "/kettle", "--at", "2020-01-01", status=1)
    for path, state in (("/sale", "gone"), ("/moved", "redirected")):
        assert f"{state} at" in cli("history", path)
        assert cli("cat", path, "--at", "last") == shop(1)[path]
        assert f"was {state} by then" in cli("cat", path, "--at", "0s", status=1)


def test_diffs(crawled, cli):
    first, second = (day.isoformat() for day in crawled.days[:2])
    assert "It costs [-10-]{+12+} euros.\n" in cli("diff", "/kettle", "--from", first, "--to", second)
    assert "only one copy" in cli("diff", "/cup")
    assert "The page is gone" in cli("diff", "/sale")
    found = json.loads(cli("diff", "/kettle", "--to", second, "--json"))
    assert [[piece["op"] for piece in line] for line in found["passages"]] == [
        ["same", "removed", "added", "same"]
    ]
    mail = cli("changes", "--diff")
    assert f"changed  {crawled.url}/kettle\n    It costs [-12" in mail
    assert f"    link {{+{crawled.url}/cup+}}\n" in mail
    assert r"\u202e" in mail and not {"\x1b", "\x9b", "\u202e"} & set(mail)
    assert "[-10" in cli("changes", "--diff", "--since", (crawled.days[0] + timedelta(seconds=1)).isoformat())


def test_a_diff_has_colours_on_a_terminal(crawled):
    reader, terminal = pty.openpty()
    command = [SCRIPTS / "opic", "diff", crawled.url + "/kettle", "--store", crawled.opic.store]
    subprocess.run(command, stdout=terminal, env=environment({"NO_COLOR": None, "TERM": "xterm"}), check=True)
    assert b"\x1b[31m[-12" in os.read(reader, 10_000)
    os.close(reader)
    os.close(terminal)


def test_python(crawled):
    url = crawled.url + "/kettle"
    with open_store(crawled.opic.store) as store:
        versions = store.history(url)
        assert [version.body().decode() for version in versions] == [
            shop(day)["/kettle"] for day in (2, 1, 0)
        ]
        assert store.page(url).body(at=versions[1].time) == versions[1].body()
        assert store.page(crawled.url + "/sale").body(at=crawled.days[2]) is None
        assert store.history(crawled.url + "/unknown") == []
        assert {"op": "added", "text": "12 "} in store.diff(url, end=versions[1].time)["passages"][0]


def captures(crawled, data):
    found = {}
    for record in ArchiveIterator(io.BytesIO(data), check_digests="raise"):
        if record.rec_type in ("response", "revisit"):
            path = record.rec_headers["WARC-Target-URI"].removeprefix(crawled.url)
            date = datetime.fromisoformat(record.rec_headers["WARC-Date"])
            day = sum(date > end for end in crawled.days)
            status = int(record.http_headers.get_statuscode())
            found.setdefault(path, []).append((day, status, record.content_stream().read().decode()))
    return found


def test_a_warc_with_every_version(crawled, cli):
    found = captures(crawled, cli("export", "--format", "warc", "--versions"))
    assert found["/kettle"] == [(day, 200, shop(day)["/kettle"]) for day in range(3)]
    assert found["/sale"] == [(1, 200, shop(1)["/sale"]), (2, 410, "")]
    assert found["/moved"] == [(1, 200, shop(1)["/moved"]), (2, 301, "")]
    assert found["/still"] == [(0, 200, shop(0)["/still"]), (2, 200, "")]
    latest = captures(crawled, cli("export", "--format", "warc"))
    assert {path: len(records) for path, records in latest.items()} == dict.fromkeys(
        set(found) - {"/sale"}, 1
    )
    assert "--versions needs a WARC" in cli("export", "--versions", status=2)


def test_the_rule_and_the_limit_are_remembered(opic):
    with Site(shop(0)) as site:
        opic.crawl(site.url + "/", changes="all", versions=1)
        for day in (1, 2):
            site.routes = shop(day)
            opic.crawl(settings={"OPIC_DETECT_WALLS": False}, mode="refresh")
    with open_store(opic.store) as store:
        cup = site.url + "/cup"
        assert [version.body().decode() for version in store.history(cup)] == [
            shop(2)["/cup"],
            shop(1)["/cup"],
        ]
        assert {"op": "added", "text": "2"} in store.diff(cup)["passages"][0]
    opic.verify()
