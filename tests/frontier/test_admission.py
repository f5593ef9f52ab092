"""Which URLs are let in: scope, limits and sitemaps."""

import random

import pytest

from crawler.frontier.leases import Kind
from crawler.web.outcome import Outcome, Result
from crawler.web.sitemaps import SitemapEntry
from tests.frontier.rig import A, B, fetched, prose

HOME = f"{A}/"
SEED = "http://example.com/docs/index.html"
LINKS = [
    "https://www.example.com/docs/a",
    "http://example.com/blog",
    "http://shop.example.com/",
    "http://example.org/",
]
CHAIN = {f"{A}/{n}": [f"{A}/{n + 1}"] for n in range(5)}
ROBOTS = b"Sitemap: /index.xml"


@pytest.mark.parametrize(("scope", "count"), [("prefix", 1), ("host", 2), ("domain", 3), ("web", 4)])
def test_scopes(rig, scope, count):
    rig.open(SEED, scope=scope)
    assert rig.crawl({SEED: LINKS}) == [SEED, *LINKS[:count]]
    assert all(rig.fate(url) == ("excluded", "scope") for url in LINKS[count:])


def test_allow_and_deny_spare_the_seeds(rig):
    rig.open(HOME, allow="/keep", deny=r"secret|test/$")
    assert rig.crawl({HOME: [f"{A}/keep", f"{A}/keep/secret", f"{A}/x"]}) == [HOME, f"{A}/keep"]
    assert [rig.fate(url)[1] for url in (f"{A}/keep/secret", f"{A}/x")] == ["deny", "allow"]


def test_depth_is_the_shortest_known_path(rig):
    rig.open(f"{A}/0", max_depth=3)
    assert len(rig.crawl(CHAIN)) == 4
    assert rig.fate(f"{A}/4") == ("excluded", "max_depth")
    rig.open(HOME, max_depth=3)
    assert rig.crawl(CHAIN | {HOME: [f"{A}/2"]}) == [HOME, f"{A}/4"]
    assert [rig.look_up(f"{A}/{n}").depth for n in range(6)] == [0, 1, 1, 2, 3, 4]


@pytest.mark.parametrize("concurrency", [1, 4])
def test_max_site_pages_is_exact(rig, concurrency):
    frontier = rig.open(
        *[f"{site}/{n}" for site in (A, B) for n in range(9)], max_site_pages=6, concurrency=concurrency
    )
    sites = []
    while leases := frontier.lease(99):
        for lease in leases:
            sites.append(lease.site)
            rig.settle(lease, fetched())
    assert sorted(sites) == [A] * 6 + [B] * 6
    assert rig.fate(f"{A}/8") == ("excluded", "max_site_pages")


@pytest.mark.parametrize("limit", [{"max_depth": 0}, {"max_site_pages": 2}, {"deny": "3"}, {"allow": "1"}])
def test_lifting_a_limit_lets_excluded_pages_in(rig, limit):
    rig.open(f"{A}/0", **limit)
    first = rig.crawl(CHAIN)
    rig.open(**limit)
    assert len(first) < 6 and rig.crawl(CHAIN) == []
    rig.open()
    assert first + rig.crawl(CHAIN) == [f"{A}/{n}" for n in range(6)]


def test_a_new_rule_applies_to_what_is_already_queued(rig):
    rig.open(HOME)
    rig.crawl({HOME: [f"{A}/1", f"{A}/2"]}, limit=1)
    rig.open(deny="1")
    assert rig.crawl({}) == [f"{A}/2"]


def test_a_new_seed_lets_in_the_known_pages_of_its_host(rig):
    rig.open(HOME)
    rig.crawl({HOME: [f"{B}/known"]})
    rig.open(f"{B}/", HOME)
    assert sorted(rig.crawl({})) == [f"{B}/", f"{B}/known"]


def read_sitemaps(rig, listed):
    seen = []
    while lease := rig.next():
        seen.append(lease.url)
        outcome = fetched(body=ROBOTS if lease.kind is Kind.ROBOTS else lease.url.encode())
        if isinstance(entries := listed.get(lease.url, []), Outcome):
            outcome = entries
        elif entries:
            assert lease.kind is Kind.SITEMAP
            rig.frontier.add_listed(lease, [SitemapEntry(url, None, url.endswith(".xml")) for url in entries])
        rig.settle(lease, outcome)
    return seen


def test_sitemaps_are_read_once_and_obey_the_scope(rig):
    rig.open(HOME, obey_robots=True)
    index, part = f"{A}/index.xml", f"{A}/part.xml"
    seen = read_sitemaps(rig, {index: [index, part], part: [f"{A}/listed", HOME, f"{B}/"]})
    assert seen == [f"{A}/robots.txt", HOME, index, part, f"{A}/listed"]
    assert rig.look_up(f"{A}/listed").depth == 1
    rig.check_cash()


def crawl_with_sitemap(rig, web, listed, sitemap=f"{A}/index.xml"):
    """The pages in the order of fetching."""
    outcomes = {url: fetched(*links, body=prose(url).encode()) for url, links in web.items()}
    return [url for url in read_sitemaps(rig, outcomes | {sitemap: listed}) if url in web]


def test_a_sitemap_does_not_bring_pages_within_max_depth(rig):
    web = CHAIN | {f"{A}/5": [], f"{A}/orphan": [f"{A}/child"], f"{A}/child": []}
    listed = [*CHAIN, f"{A}/5", f"{A}/orphan"]
    rig.open(f"{A}/0", obey_robots=True, max_depth=2)
    assert crawl_with_sitemap(rig, web, listed) == [f"{A}/{n}" for n in range(3)]
    assert {rig.fate(url) for url in listed[3:]} == {("excluded", "max_depth")}
    rig.close()
    rig.open(obey_robots=True)
    assert sorted(crawl_with_sitemap(rig, web, listed)) == sorted(web)[3:]
    assert [rig.look_up(url).depth for url in web] == [0, 1, 2, 3, 4, 5, 1, 2]
    rig.close_and_verify()


@pytest.mark.parametrize("seed", range(10))
def test_depth_is_the_shortest_path_of_links_whatever_a_sitemap_lists(rig, seed):
    chance, urls = random.Random(seed), [HOME, *(f"{A}/{n}" for n in range(25))]
    web = {url: chance.sample([one for one in urls if one != url], 2) for url in urls}
    depths = {HOME: 0}
    for url in (found := [HOME]):
        found += (new := [link for link in web[url] if link not in depths])
        depths |= dict.fromkeys(new, depths[url] + 1)
    rig.open(HOME, obey_robots=True)
    crawl_with_sitemap(rig, web, chance.sample(urls, 15))
    assert {url: rig.look_up(url).depth for url in depths} == depths


def test_breadth_first_takes_listed_pages_with_the_first_level(rig):
    near, linked, listed, orphan = (f"{A}/{name}" for name in ("near", "linked", "listed", "orphan"))
    web = {HOME: [near], near: [linked, listed], linked: [], listed: [], orphan: []}
    rig.open(HOME, obey_robots=True, order="bfs")
    assert crawl_with_sitemap(rig, web, [listed, orphan]) == [HOME, near, listed, orphan, linked]
    assert rig.look_up(listed).depth == 2


def test_a_listed_page_is_not_set_aside_although_a_link_leads_to_it(rig):
    barren = [f"{A}/edit?id={n}" for n in range(200)]
    web = {url: fetched(body=b"<p>Nothing to see at all") for url in barren}
    web |= {HOME: fetched(f"{A}/list", body=prose(HOME).encode()), f"{A}/index.xml": barren[100:]}
    web[f"{A}/list"] = fetched(*barren, body=prose("list").encode())
    rig.open(HOME, obey_robots=True, max_barren_pages=1)
    seen = read_sitemaps(rig, web)
    assert set(barren[100:]) <= set(seen) and not set(barren[:100]) <= set(seen)


def test_endless_and_failing_sitemaps_end(rig):
    rig.open(HOME, obey_robots=True)
    listed = {f"{A}/{n}.xml": [f"{A}/{n + 1}.xml"] for n in range(1, 50)}
    listed |= {f"{A}/index.xml": [f"{A}/1.xml", f"{A}/bad.xml"], f"{A}/bad.xml": Outcome(Result.RETRY)}
    seen = read_sitemaps(rig, listed)
    assert seen.count(f"{A}/bad.xml") == 3
    assert f"{A}/5.xml" in seen and f"{A}/6.xml" not in seen


def test_sitemaps_turned_on_later_are_read(rig):
    rig.open(HOME, obey_robots=True, sitemaps=False)
    assert read_sitemaps(rig, {}) == [f"{A}/robots.txt", HOME]
    rig.open(obey_robots=True)
    assert read_sitemaps(rig, {}) == [f"{A}/index.xml"]
