"""What release 41269b8 stored opens whole, and its crawls go on. Only public commands are used."""

import json
from datetime import date
from decimal import Decimal

import pytest
from warcio import ArchiveIterator

from tests.promises.old_site import (
    ADDON,
    CHAPTERS,
    NO_DELAY,
    SHOP_SPIDER,
    bodies,
    read_store,
    serving,
    unpack,
    url_of,
)
from tests.support.needs import shared_redis

EVERY_PATH = {*bodies(), "/moved", "/missing"}


def assert_whole(opic, expected, site, pages):
    """The store is sound, and gives every value and every body that it gave the release."""
    opic.verify()
    found = read_store(opic)
    for part, rows in expected.items():
        assert len(found[part]) == len(rows)
        for new, old in zip(found[part], rows, strict=True):
            assert {name: new[name] for name in old} == pytest.approx(old)
    opic.run("export", "-o", warc := opic.store.with_name("pages.warc"))
    with warc.open("rb") as file:
        stored = {
            record.rec_headers["WARC-Target-URI"]: record.content_stream().read().decode()
            for record in ArchiveIterator(file)
            if record.rec_type == "response" and record.http_headers.get_statuscode() == "200"
        }
    originals = [r["url"] for r in expected["rows"] if r["state"] == "fetched" and not r["duplicate_of"]]
    assert len(originals) > 3
    assert stored == {url: pages[url.removeprefix(site)] for url in originals}


def visited(expected, site):
    return {row["url"].removeprefix(site) for row in expected["rows"] if row["visits"]}


def assert_finished(opic, expected, site):
    """The resumed crawl asked once for each page that was left, and for no other."""
    left = EVERY_PATH - visited(expected, site.url)
    assert left and sorted(site.paths) == sorted(left)
    assert set(opic.rows()) == {site.url + path for path in ["/", *CHAPTERS]}
    opic.verify()


def test_a_refreshed_and_analysed_store(opic):
    expected = unpack("refreshed", opic.store.parent)
    assert {row["state"] for row in expected["rows"]} >= {"fetched", "redirected", "gone", "excluded"}
    assert_whole(opic, expected, url_of("refreshed"), bodies(edited=True))
    assert opic.run("set", "--json").json()["rate"] == 500
    row = opic.rows("--text")[url_of("refreshed") + "/2"]
    assert row["title"] == "revision" and "follows the moon" in row["text"]

    with serving("refreshed", edited=True) as site:
        site.routes["/4"] = "<title>Rewritten</title>Other words."
        opic.run("crawl", *NO_DELAY, "-a", "mode=refresh", cwd=opic.store.parent)
    statuses = {request.path: request.status for request in site.log}
    assert {statuses[path] for path in ("/", "/1", "/2", "/new")} == {304}  # the validators were kept
    assert "/8" not in statuses  # and so was `deny`
    changes = opic.run("changes", "--json").json_lines()
    assert [(row["url"], row["change"]) for row in changes] == [(site.url + "/4", "changed")]
    opic.run("compact")
    opic.verify()


@pytest.mark.parametrize("read_first", [True, False])
def test_a_store_killed_in_a_commit(opic, read_first):
    expected = unpack("killed", opic.store.parent)
    if read_first:
        assert_whole(opic, expected, url_of("killed"), bodies())
    with serving("killed") as site:
        opic.run("crawl", *NO_DELAY, cwd=opic.store.parent)
    assert_finished(opic, expected, site)


def test_unmerged_workers_are_merged(opic):
    expected = unpack("unmerged", opic.store.parent)
    opic.run("merge")
    assert_whole(opic, expected, url_of("unmerged"), bodies())


def test_unmerged_workers_are_taken_in_by_the_next_crawl(opic):
    expected = unpack("unmerged", opic.store.parent)
    with serving("unmerged") as site:
        opic.run("crawl", *NO_DELAY, "--workers", 2, cwd=opic.store.parent)
    assert_finished(opic, expected, site)


def test_the_saved_requests_and_cookies_of_a_standard_spider(opic):
    expected = unpack("addon", home := opic.store.parent)
    assert_whole(opic, expected, url_of("addon"), bodies())
    with serving("addon") as site:
        words = [SHOP_SPIDER, *ADDON, *NO_DELAY, "-a", f"site={site.url}", "-o", "items.jsonl"]
        opic.spawn("scrapy", "runspider", *words, cwd=home).wait()
    left = sorted(int(path[1:]) for path in set(CHAPTERS) - visited(expected, site.url))
    requests = {request.path: request for request in site.pages}
    assert sorted(site.paths) == [f"/{number}" for number in left]
    assert {request.headers["Cookie"] for request in requests.values()} == {"visitor=known"}
    assert (requests["/8"].method, requests["/8"].body) == ("POST", b"size=9")
    items = map(json.loads, (home / "items.jsonl").read_text().splitlines())
    assert {item["url"]: item["saved"] for item in items} == {
        f"{site.url}/{n}": repr((Decimal(n) / 4, (date(2020, 1, n), b"code"))) for n in left
    }
    opic.verify()


def test_a_swarm_checkpoint_and_its_worker(opic):
    expected = unpack("swarm", home := opic.store.parent)
    opic.run("merge", worker := home / "worker")
    assert_whole(opic, expected, url_of("swarm"), bodies())

    swarm = ("--swarm", f"{shared_redis().url}?crawl={home.name}")
    opic.run("swarm", "restore", home / "checkpoint", *swarm, store=None)
    opic.run("swarm", "verify", *swarm, store=None)
    assert opic.run("status", "--json", *swarm, store=None).json()["fetched"] == 5
    with serving("swarm") as site:
        opic.run("crawl", *NO_DELAY, *swarm, "-a", "worker=old", store=worker, cwd=home)
    opic.run("swarm", "verify", *swarm, store=None)
    opic.run("merge", worker)
    assert_finished(opic, expected, site)
