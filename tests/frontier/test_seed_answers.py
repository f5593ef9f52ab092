"""What a seed's answer adds to the crawl, in every frontier: sitemaps, and the folder that it means."""

from dataclasses import replace

import pytest

from crawler.frontier.leases import Kind
from crawler.web.outcome import Outcome, Result
from crawler.web.sitemaps import SitemapEntry
from tests.frontier.rig import A, B, C, fetched, redirect

MISSING = Outcome(Result.FAILED, "http_404", status=404)
A_SITEMAP = Outcome(Result.UNWANTED, "sitemap", status=200, is_sitemap=True)


def crawl(rig, web, sitemaps=None):
    """Return the URLs of the pages and of the sitemaps. Those of `web` give links, outcomes or robots.txt."""
    asked = {kind: [] for kind in Kind}
    while lease := rig.next():
        asked[lease.kind].append(lease.url)
        answer = (
            (sitemaps or {}).get(lease.url, MISSING) if lease.kind is Kind.SITEMAP else web.get(lease.url, "")
        )
        if lease.kind is Kind.SITEMAP and isinstance(answer, list):
            rig.frontier.add_listed(lease, [SitemapEntry(url, None, url.endswith(".xml")) for url in answer])
            answer = ""
        if isinstance(answer, list):
            answer = fetched(*answer, body=lease.url.encode())
        rig.settle(lease, fetched(body=answer.encode()) if isinstance(answer, str) else replace(answer))
    rig.check_cash()
    return set(asked[Kind.PAGE]), sorted(asked[Kind.SITEMAP])


def test_the_usual_sitemap_is_tried_where_a_seed_ends_and_nowhere_else(rig):
    rig.open(f"{A}/", obey_robots=True, scope="web")
    web = {f"{A}/": redirect(f"{B}/"), f"{B}/": [f"{C}/"]}
    pages, sitemaps = crawl(rig, web, {f"{B}/sitemap.xml": [f"{B}/orphan"]})
    assert sitemaps == [f"{B}/sitemap.xml"] and {f"{B}/orphan", f"{C}/"} <= pages


@pytest.mark.parametrize(
    ("robots", "options", "expected"),
    [
        ("Sitemap: /named", {}, [f"{A}/named"]),
        ("User-agent: *\nDisallow: /*.xml", {}, []),
        ("", {"sitemaps": False}, []),
        ("", {"max_depth": 0}, []),
    ],
)
def test_the_usual_sitemap_is_not_always_tried(rig, robots, options, expected):
    rig.open(f"{A}/", obey_robots=True, **options)
    assert crawl(rig, {f"{A}/robots.txt": robots})[1] == expected


def test_a_sitemap_on_another_host_does_not_widen_the_scope(rig):
    rig.open(f"{A}/", obey_robots=True)
    web = {f"{A}/robots.txt": f"Sitemap: {B}/index.xml", f"{B}/robots.txt": f"Sitemap: {B}/its-own.xml"}
    listed = {
        f"{B}/index.xml": [f"{B}/part.xml", f"{C}/far.xml"],
        f"{B}/part.xml": redirect(f"{C}/moved.xml"),
        f"{C}/moved.xml": [f"{A}/listed", f"{B}/no", f"{C}/no"],
    }
    assert crawl(rig, web, listed) == ({f"{A}/", f"{A}/listed"}, sorted(listed))


@pytest.mark.parametrize("is_named", [False, True])
def test_a_sitemap_as_a_seed_admits_its_pages_under_a_prefix(rig, is_named):
    seed = f"{A}/maps/index.xml"
    rig.open(f"{A}/docs/", obey_robots=True, scope="prefix")
    web = {f"{A}/robots.txt": f"Sitemap: {seed}" * is_named, seed: A_SITEMAP, f"{A}/news/1": [f"{A}/shop"]}
    listed = {seed: [f"{A}/part.xml"], f"{A}/part.xml": [f"{A}/news/1", f"{A}/denied", f"{B}/no"]}
    assert crawl(rig, web, listed)[0] == {f"{A}/docs/"}
    rig.open(seed, obey_robots=True, scope="prefix", deny="denied")
    assert crawl(rig, web, listed)[0] == {seed, f"{A}/news/1"}
    assert rig.fate(f"{A}/shop") == ("excluded", "scope") and rig.fate(seed) == ("excluded", "sitemap")


@pytest.mark.parametrize(
    "chain",
    [[f"{A}/v1.2/"], [f"{A}/v1.2/index.html"], [f"{A}/v1.2/intro"], ["https://a.test/v1.2", f"{A}/v1.2/"]],
)
def test_a_seed_that_redirects_into_a_folder_means_that_folder(rig, chain):
    seed = f"{A}/v1.2"
    web = dict(zip([seed, *chain], [*map(redirect, chain), [f"{A}/v1.2/a", f"{A}/shop"]], strict=True))
    rig.open(seed, scope="prefix")
    assert crawl(rig, web)[0] == {seed, *chain, f"{A}/v1.2/a"}
    rig.open(seed, scope="prefix")
    assert crawl(rig, web)[0] == set()


def test_a_seed_that_is_a_page_means_the_folder_that_holds_it(rig):
    rig.open(f"{B}/docs/intro", scope="prefix")
    assert f"{B}/shop" not in crawl(rig, {f"{B}/docs/intro": [f"{B}/docs/a", f"{B}/shop"]})[0]
    assert rig.fate(f"{B}/docs/a")[0] == "fetched"


def test_pages_listed_before_a_seed_answers_are_not_lost(rig):
    late = f"{A}/blog/first"
    rig.open(f"{A}/docs/", late, obey_robots=True, scope="prefix")
    pages, _ = crawl(rig, {}, {f"{A}/sitemap.xml": [f"{A}/blog/second", f"{A}/shop"]})
    assert pages == {f"{A}/docs/", late, f"{A}/blog/second"}
