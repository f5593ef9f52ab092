import os
import pty
import subprocess
import time

import pytest

from crawler.store.store import CONTENT, Store
from tests.cli.stores import BINARY, DEAD, HOSTILE_TITLE, A, B, flip
from tests.support.product import SCRIPTS


def test_status_counts_by_state_and_cause(cli, store):
    found = cli("status", "--json").json()
    counts = {"queued": 3, "fetched": 8, "redirected": 1, "failed": 1, "excluded": 4, "duplicates": 1}
    assert {name: found[name] for name in counts} == counts
    assert found["reasons"]["excluded"] == {"scope": 1, "deny": 1, "robots": 1, "max_depth": 1}
    assert (found["dropped"], found["running"], found["run"]) == ({"links_per_page": 7}, False, None)
    text = cli("status").stdout
    assert "http_404 1" in text and "max_depth 1" in text and "links_per_page 7" in text


def test_status_tells_a_running_crawl_from_a_killed_one(cli, store):
    run = {"started": 100, "updated": 110, "mode": "discover", "pages": 50, "bytes": 9, "rate": 7.0}
    with Store(store, write=True) as writer:
        writer.catalog.set("run", run | {"finish_reason": None})
        writer.commit()
        assert "running, 7.0 pages a second" in cli("status").stdout
    assert "cut short" in cli("status").stdout
    assert cli("status", "--json").json()["run"]["average_rate"] == 5


def test_top(cli, store):
    rows = cli("top", "--json").json()
    assert [row["importance"] for row in rows] == sorted((row["importance"] for row in rows), reverse=True)
    titles = {row["url"]: row["title"] for row in rows}
    assert titles[f"{A}/hub"] == "Hub" and f"{A}/copy" not in titles
    assert cli("top", "2", "--json").json() == cli("top", "-n", "2", "--json").json() == rows[:2]
    assert "opic rank" in cli("top", "--by", "pagerank", status=1).stderr


@pytest.mark.parametrize("words", [["top"], ["show", f"{A}/odd"], ["show", f"{A}/odd", "--json"]])
def test_page_text_cannot_steer_the_terminal(cli, store, words):
    text = cli(*words).stdout
    assert "\x1b" not in text and "[bold]title" in text


def test_sites(cli, store):
    rows = {row["site"]: row for row in cli("sites", "--json").json()}
    assert next(iter(rows)) == A
    assert (rows[A]["address"], rows[A]["fetched"], rows[A]["set_aside"]) == ("192.0.2.1", 7, None)
    pages = cli("export", "--all").json_lines()
    assert rows[A]["importance"] == pytest.approx(sum(row["importance"] for row in pages if row["site"] == A))
    assert rows[DEAD]["set_aside"] and rows[DEAD]["reason"] == "connection_refused"
    assert "(connection_refused)" in cli("sites").stdout
    assert "and 3 more" in cli("sites", "1").stdout


def test_show(cli, store):
    record = cli("show", "HTTP://A.test:80/x/../hub?utm_source=x#top", "--json").json()
    assert (record["url"], record["links"], record["title"]) == (f"{A}/hub", 3, "Hub")
    assert ["Content-Type", "text/html; charset=utf-8"] in record["headers"]
    assert cli("show", "b.test", "--json").json()["url"] == f"{B}/"
    assert "not in the store" in cli("show", "a.test/never", status=1).stderr


def test_cat(cli, store):
    assert cli("cat", "a.test/binary").data == BINARY
    assert cli("cat", "a.test/copy").data == b"<title>Home</title>"
    assert cli("cat", "a.test/old").data == b"<title>Hub</title>"
    assert "failed (http_404)" in cli("cat", "a.test/missing", status=1).stderr


def test_cat_escapes_for_a_terminal(store):
    ours, theirs = pty.openpty()
    subprocess.run([SCRIPTS / "opic", "cat", f"{A}/odd", "--store", store], stdout=theirs, check=True)
    shown = os.read(ours, 4096).decode()
    os.close(ours)
    os.close(theirs)
    assert HOSTILE_TITLE.replace("\x1b", "\\x1b") in shown


def test_a_damaged_body_is_reported_and_repaired(cli, store):
    flip(store / CONTENT, cli("show", "a.test/binary", "--json").json()["body_at"] + 20)
    result = cli("cat", "a.test/binary", status=1)
    assert not result.data and "verify --repair" in result.stderr
    assert CONTENT in cli("verify", status=1).stdout
    cli("verify", "--repair")
    assert cli("show", "a.test/binary", "--json").json()["state"] == "queued"


@pytest.mark.parametrize(
    ("url", "state", "rule", "words"),
    [
        ("a.test/hub", "fetched", None, "status 200"),
        ("a.test/copy", "fetched", None, f"duplicate of {A}/"),
        ("a.test/hidden", "fetched", None, "noindex"),
        ("a.test/old", "redirected", None, f"{A}/hub"),
        ("a.test/missing", "failed", None, "http_404"),
        ("a.test/denied", "excluded", "deny", "deny=denied"),
        ("a.test/deeper", "excluded", "max_depth", "max_depth=2"),
        ("a.test/private/x", "excluded", "robots", "disallowed"),
        ("outside.test", "excluded", "scope", "scope=host"),
        ("dead.test", "queued", None, "set aside"),
        ("a.test/new", "unseen", None, f"{A}/new"),
        ("a.test/private/new", "unseen", "robots", "disallowed"),
        ("a.test/denied/new", "unseen", "deny", "deny=denied"),
        ("a.test/x/y/x/y/x/y/x/y/", "unseen", "repeating_path", "seed"),
        ("elsewhere.test:8080", "unseen", "scope", "wider"),
        ("mailto:x@a.test", "unseen", "scheme", "only http"),
    ],
)
def test_explain(cli, store, url, state, rule, words):
    found = cli("explain", url, "--json").json()
    assert (found["state"], found["rule"]) == (state, rule)
    assert words in cli("explain", url).stdout


def test_explain_gives_the_way_from_the_seed_and_the_place_in_the_queue(cli, store):
    found = cli("explain", "a.test/deeper", "--json").json()
    assert found["referrers"][:2] == [f"{A}/deep", f"{A}/hub"] and found["referrers"][2] in (f"{A}/", f"{B}/")
    assert cli("explain", "a.test/later", "--json").json()["queue"] == {"place": 1, "of": 2}
    assert cli("explain", "a.test/waiting", "--json").json()["queue"] == {"place": 2, "of": 2}
    with Store(store, write=True) as writer:
        site = writer.site_named(A)
        site.ready_at = time.time() + 3600
        writer.sites.dirty.add(site)
    assert "paused until" in cli("explain", "a.test/later").stdout


def test_delete_and_compact(cli, store):
    cli("delete", "a.test/hub", "a.test/never", status=1)
    assert cli("cat", "a.test/hub").data
    assert "Deleted 2 pages" in cli("delete", A, "--site", "b.test").stdout
    assert cli("explain", B, "--json").json()["rule"] == "deleted"
    size = (store / CONTENT).stat().st_size
    cli("compact")
    assert (store / CONTENT).stat().st_size < size
    assert cli("cat", "a.test/copy").data == b"<title>Home</title>"
    cli("verify")
