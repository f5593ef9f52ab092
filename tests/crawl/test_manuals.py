"""Whole crawls of two real sites."""

import random
import time
from collections import Counter
from urllib.parse import unquote, urljoin

from lxml import html

from crawler.store.store import Store
from tests.support import wait_until


def file_of(manuals, url):
    site = next(site for site in manuals.roots if url.startswith(site + "/"))
    return manuals.roots[site] / (unquote(url[len(site) + 1 :].partition("?")[0]) or "index.html")


def reachable(manuals):
    """Found with another parser and URL library than the crawler's."""
    seen, todo = set(manuals.seeds), list(manuals.seeds)
    while todo:
        url = todo.pop()
        if (file := file_of(manuals, url)).suffix == ".html" and file.is_file():
            hrefs = html.parse(file).xpath('//a[not(contains(@rel, "nofollow"))]/@href', smart_strings=False)
            links = {urljoin(url, link) for link in {href.partition("#")[0] for href in hrefs}}
            new = {link for link in links if link.startswith(tuple(manuals.seeds))} - seen
            seen |= new
            todo += new
    return seen


def test_every_reachable_page_is_fetched_once_and_stored_exactly(manuals, opic):
    manuals.clear_log()
    result = opic.crawl(manuals.seeds)
    assert Counter(manuals.requested) == Counter(reachable(manuals))
    assert "Finished" in result.stderr and "scrapy" not in result.stderr.lower()
    rows = opic.rows("--all")
    outside = [row for url, row in rows.items() if not url.startswith(tuple(manuals.seeds))]
    assert len(outside) > 1000
    assert {(row["state"], row["reason"], row["visits"]) for row in outside} == {("excluded", "scope", 0)}
    assert all(line.split("\t")[-1].startswith(tuple(manuals.seeds)) for line in _log_lines(opic))

    fetched = [url for url, row in rows.items() if row["state"] == "fetched"]
    assert len(fetched) > 1600
    with Store(opic.store) as store:
        for url in fetched:
            assert (
                store.contents.body(store.pages[store.index.find(url)]) == file_of(manuals, url).read_bytes()
            )
    for seed in manuals.seeds:
        assert rows[seed + "index.html"]["duplicate_of"] == seed
        assert opic.run("cat", seed + "index.html").data == file_of(manuals, seed).read_bytes()
    opic.verify()


def _log_lines(opic):
    return (opic.store / "crawl.log").read_text().splitlines()


def test_a_budget_is_exact_and_the_next_run_goes_on(manuals, opic):
    manuals.clear_log()
    opic.crawl(manuals.seeds, {"CONCURRENT_REQUESTS_PER_DOMAIN": 8}, max_pages=300)
    assert len(manuals.requested) == 300
    opic.crawl(max_pages=300)
    assert len(set(manuals.requested)) == len(manuals.requested) == 600


def test_twenty_kills_lose_nothing(practice_web, opic):
    web = practice_web(sites=10, pages=100, links=8, latency=0.15)
    rng = random.Random(1)
    committed = []
    for kill in range(1, 21):
        before = len(web.log)
        crawl = opic.start(web.seeds)
        wait_until(lambda: len(web.log) > before)  # noqa: B023
        time.sleep(rng.uniform(0, 1.1))
        assert crawl.running
        crawl.kill()
        if kill % 5 == 0:
            opic.verify()
            committed.append((set(opic.rows()), len(web.log)))
    opic.crawl()
    opic.verify()
    assert set(opic.rows()) == web.urls
    assert committed[-1][0], "the killed crawls committed nothing"
    for urls, logged in committed:
        assert urls.isdisjoint(hit.url for hit in web.log[logged:])
