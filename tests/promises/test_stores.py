"""What earlier releases stored opens whole, and their crawls go on. Only the public interface is used."""

import json
import shutil
from datetime import date
from decimal import Decimal

import pytest

from practice import redis_server
from tests.promises.old_site import (
    ADDON,
    ASSETS,
    CHAPTERS,
    LOOP,
    MERGES,
    NO_DELAY,
    SHOP_SPIDER,
    STORES,
    bodies,
    merge_workers,
    read_store,
    read_warc,
    releases_with,
    routes,
    search,
    serving,
    styled_bodies,
    unpack,
    url_of,
)
from tests.support.needs import need_redis, shared_redis

EVERY_PATH = {*bodies(), "/moved", "/missing"}


def for_each_release(name):
    return pytest.mark.parametrize("release", releases_with(f"{name}.tar.xz"))


def served_bodies(name, expected, site):
    """What the site gave for each path at the store's last visit."""
    if name == "archived":
        return styled_bodies(2) | {path: body for path, (_, body) in ASSETS.items()}
    if name == "killed_refresh":
        revisited = visited(expected, site, times=2)
        return bodies(edited=True) | {path: body for path, body in bodies().items() if path not in revisited}
    return bodies(edited=name == "refreshed")


def comparable_merge(parts):
    """Without what the workers never stored, and each release's merge works out in its own way."""

    def stored(row):
        minutes = {name: row[name][:16] for name in ("first_visit", "last_visit", "time") if row.get(name)}
        return row | minutes | {"doc_id": None, "importance": None}

    ordered = {part: sorted(map(stored, rows), key=str) for part, rows in parts.items() if part != "counts"}
    return parts | ordered | {"best": [{"url": parts["rows"][0]["url"]}]}


def assert_whole(opic, expected, name, release):
    """The store is sound, and gives every value and every body that it gave the release."""
    opic.verify()
    found, site = read_store(opic, with_versions="copies" in expected), url_of(name, release)
    if name in MERGES:
        found, expected = comparable_merge(found), comparable_merge(expected)
    for part, rows in expected.items():
        assert len(found[part]) == len(rows), part
        for new, old in zip(found[part], rows, strict=True):
            assert {field: new[field] for field in old} == pytest.approx(old), part
    stored = {
        record["url"]: record["body"]
        for record in read_warc(opic)
        if (record["type"], record["status"]) == ("response", "200")
    }
    originals = [r["url"] for r in expected["rows"] if r["state"] == "fetched" and not r["duplicate_of"]]
    assert len(originals) > 3
    if name == "archived":
        originals += [site + path for path in ASSETS]
    pages = served_bodies(name, expected, site)
    assert stored == {url: pages[url.removeprefix(site)] for url in originals}


def visited(expected, site, times=1):
    return {row["url"].removeprefix(site) for row in expected["rows"] if row["visits"] >= times}


def assert_finished(opic, expected, site):
    """The resumed crawl asked once for each page that was left, and for no other."""
    left = EVERY_PATH - visited(expected, site.url)
    assert left and sorted(site.paths) == sorted(left)
    assert set(opic.rows()) == {site.url + path for path in ["/", *CHAPTERS]}
    opic.verify()


@pytest.mark.parametrize(
    ("name", "release"), [(name, release) for name in STORES for release in releases_with(f"{name}.tar.xz")]
)
def test_a_store_is_whole_before_and_after_it_is_rewritten(opic, name, release):
    expected = unpack(name, opic.store.parent, release)
    merge_workers(opic, name)
    assert_whole(opic, expected, name, release)
    opic.run("compact")  # a writer, so it also upgrades the format
    assert_whole(opic, expected, name, release)


@for_each_release("refreshed")
def test_a_refreshed_and_analysed_store(opic, release):
    expected = unpack("refreshed", opic.store.parent, release)
    assert {row["state"] for row in expected["rows"]} >= {"fetched", "redirected", "gone", "excluded"}
    assert opic.run("set", "--json").json()["rate"] == 500
    row = opic.rows("--text")[url_of("refreshed", release) + "/2"]
    assert row["title"] == "revision" and "follows the moon" in row["text"]

    with serving("refreshed", release, edited=True) as site:
        site.routes["/4"] = "<title>Rewritten</title>Other words."
        opic.run("crawl", *NO_DELAY, "-a", "mode=refresh", cwd=opic.store.parent)
    statuses = {request.path: request.status for request in site.log}
    assert {statuses[path] for path in ("/", "/1", "/2", "/new")} == {304}  # the validators were kept
    assert "/8" not in statuses  # and so was `deny`
    changes = opic.run("changes", "--json").json_lines()
    assert [(row["url"], row["change"]) for row in changes] == [(site.url + "/4", "changed")]
    opic.run("compact")
    opic.verify()


@for_each_release("archived")
def test_versions_and_assets_outlast_a_further_change(opic, release):
    unpack("archived", opic.store.parent, release)
    editions = [styled_bodies(number)["/2"] for number in range(3)]
    with serving("archived", release) as site:
        for title in ("Fourth", "Fifth"):
            editions.append(editions[0].replace("anchor", title))
            site.routes = routes(styled_bodies(2) | {"/2": editions[-1]})
            opic.run("crawl", *NO_DELAY, "--mode", "refresh", cwd=opic.store.parent)
    assert "/style.css" in site.paths  # `assets` was remembered
    copies = [r for r in read_warc(opic, "--versions") if r["type"] == "response"]
    kept = [copy["body"] for copy in copies if copy["url"] == site.url + "/2"]
    assert sorted(kept) == sorted(editions[1:])  # and so was `versions=3`
    opic.verify()


@for_each_release("archived")
def test_a_search_index_catches_up(opic, release):
    unpack("archived", home := opic.store.parent, release)
    assert (opic.store / "search.db").exists()
    found = json.loads((home / "found.json").read_text())
    assert found["postscript"] == [url_of("archived", release) + "/2"]
    assert search(opic) == found
    opic.verify()


@for_each_release("archived")
def test_an_increment_follows_the_chunks_that_were_exported(opic, release):
    unpack("archived", home := opic.store.parent, release)
    index = {row["id"]: row for row in map(json.loads, (home / "chunks.jsonl").read_text().splitlines())}
    outdated = {key for key, row in index.items() if row["url"].endswith("/2")}
    increment = opic.run("export", "--chunks", "--since", "last").json_lines()
    # Only the release's `chunks.db` knows these ids.
    assert outdated and outdated <= {row["id"] for row in increment if row["change"] == "gone"}
    for row in increment:
        if row["change"] == "gone":
            index.pop(row["id"], None)
        else:
            index[row["id"]] = row
    whole = opic.run("export", "--chunks").json_lines()
    assert {key: row["text"] for key, row in index.items()} == {row["id"]: row["text"] for row in whole}


@for_each_release("killed")
@pytest.mark.parametrize("read_first", [True, False])
def test_a_store_killed_in_a_commit(opic, release, read_first):
    expected = unpack("killed", opic.store.parent, release)
    if read_first:
        assert_whole(opic, expected, "killed", release)
    with serving("killed", release) as site:
        opic.run("crawl", *NO_DELAY, cwd=opic.store.parent)
    assert_finished(opic, expected, site)


@for_each_release("killed_refresh")
def test_a_killed_refresh_goes_on_as_the_same_run(opic, release):
    expected = unpack("killed_refresh", opic.store.parent, release)
    with serving("killed_refresh", release, edited=True) as site:
        opic.run("crawl", *NO_DELAY, "--mode", "refresh", cwd=opic.store.parent)
    done = visited(expected, site.url, times=2)
    left = {"/", *CHAPTERS} - done
    assert done and left and left <= set(site.paths) and not done & set(site.paths)
    changes = {row["url"]: row["change"] for row in opic.run("changes", "--json").json_lines()}
    assert changes == {site.url + "/2": "changed", site.url + "/3": "gone", site.url + "/new": "new"}
    opic.verify()


@for_each_release("streamed")
def test_a_loop_gets_the_pages_that_the_last_one_left(opic, release):
    unpack("streamed", home := opic.store.parent, release)
    earlier = (home / "yielded.txt").read_text().split()
    with serving("streamed", release) as site:
        later = opic.spawn("python", "-c", LOOP, site.url, 100, cwd=home).wait().stdout.split()
    assert earlier and sorted(earlier + later) == sorted(bodies())


@for_each_release("unmerged")
def test_unmerged_workers_are_taken_in_by_the_next_crawl(opic, release):
    expected = unpack("unmerged", opic.store.parent, release)
    with serving("unmerged", release) as site:
        opic.run("crawl", *NO_DELAY, "--workers", 2, cwd=opic.store.parent)
    assert_finished(opic, expected, site)


@for_each_release("addon")
def test_the_saved_requests_and_cookies_of_a_standard_spider(opic, release):
    expected = unpack("addon", home := opic.store.parent, release)
    with serving("addon", release) as site:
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


@for_each_release("swarm")
def test_a_swarm_checkpoint_and_its_worker(opic, release):
    expected = unpack("swarm", home := opic.store.parent, release)
    opic.run("merge", worker := home / "worker")
    swarm = ("--swarm", f"{shared_redis().url}?crawl={home.name}")
    opic.run("swarm", "restore", home / "checkpoint", *swarm, store=None)
    opic.run("swarm", "verify", *swarm, store=None)
    assert opic.run("status", "--json", *swarm, store=None).json()["fetched"] == 5
    with serving("swarm", release) as site:
        opic.run("crawl", *NO_DELAY, *swarm, "-a", "worker=old", store=worker, cwd=home)
    opic.run("swarm", "verify", *swarm, store=None)
    opic.run("merge", worker)
    assert_finished(opic, expected, site)


@for_each_release("killed_swarm")
def test_one_worker_finishes_a_killed_swarm(opic, release):
    need_redis()
    expected = unpack("killed_swarm", home := opic.store.parent, release)
    server = redis_server.Server()
    shutil.copy(home / "dump.rdb", server.directory)
    with server, serving("killed_swarm", release) as site:
        swarm = ("--swarm", server.url)
        short_lease = ("-s", "OPIC_LEASE_SECONDS=4")  # the dead workers are given half of it to come back
        opic.run("crawl", *NO_DELAY, *swarm, *short_lease, "--worker", "first", store="first", cwd=home)
        opic.run("swarm", "verify", *swarm, store=None)
    merge_workers(opic, "killed_swarm")
    assert_finished(opic, expected, site)
