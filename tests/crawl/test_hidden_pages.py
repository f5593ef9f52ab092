"""Pages that no ordinary link leads to, and crawls that find nothing, in one process and in a swarm."""

import gzip
import os

import pytest

from tests.support import Reply, page, redirect
from tests.support.needs import swarm_flags


@pytest.fixture(params=["single", "swarm"])
def crawl(request, opic):
    words = ["-sDOWNLOAD_DELAY=0", *(swarm_flags() if request.param == "swarm" else [])]
    return lambda *more: opic.run("crawl", *more, *words).stderr


def urlset(site, *paths):
    return "<urlset>" + "".join(f"<url><loc>{site.url}{path}</loc></url>" for path in paths) + "</urlset>"


def typed(body, kind, **headers):
    return Reply(body, headers={"Content-Type": kind, **headers})


def test_what_a_browser_or_a_search_engine_finds(serve, opic, crawl):
    site, named = serve(default=lambda _: page()), serve(default=lambda _: page())
    other = serve(address=site.address)
    private = serve()
    soft, moved = (
        serve(default=page()),
        serve({"/": page(), "/sitemap.xml": redirect("/login?to=/sitemap.xml")}),
    )
    soft.routes["/sitemap.xml"] = page("/no")
    site.routes |= {
        "/": Reply(page(), headers={"Refresh": "0; url=/refreshed", "Link": "</linked>; rel=next"}),
        "/refreshed": "<script>location.replace('/scripted')</script>",
        "/linked": page(head="<link rel=next href=/2><link rel=alternate hreflang=de href=/de>"),
        "/sitemap.xml": redirect("/sitemap_index.xml"),
        "/sitemap_index.xml": urlset(site, "/orphan"),
    }
    named.routes["/robots.txt"] = (
        f"Sitemap: {other.url}/map\nSitemap: {other.url}/no\nSitemap: {private.url}/"
    )
    other.routes |= {
        "/robots.txt": "User-agent: *\nDisallow: /no",
        "/map": urlset(named, "/listed") + urlset(other, "/outside"),
    }
    said = crawl(site.url, named.url, soft.url, moved.url)
    found = ["/", "/refreshed", "/scripted", "/linked", "/2", "/de", "/orphan"]
    assert set(opic.rows("--all")) == {
        *(site.url + path for path in found),
        *(named.url + "/", named.url + "/listed", soft.url + "/", moved.url + "/"),
    }
    assert other.paths == ["/map"] and not private.connections
    assert [hit.path for hit in moved.log] == ["/robots.txt", "/", "/sitemap.xml"]
    assert "WARNING" not in said and "To find more" not in said
    opic.verify()


def test_sitemaps_and_feeds_as_seeds(serve, opic, crawl):
    site = serve(default=lambda _: page("/shop"))
    long = urlset(site, "/1") + f"<!-- {os.urandom(400_000).hex()} -->" + urlset(site, "/2")
    seeds = {
        "/in/long": typed(gzip.compress(long.encode()), "text/xml", **{"Content-Encoding": "gzip"}),
        "/in/zipped": typed(gzip.compress(urlset(site, "/3").encode()), "image/png"),
        "/in/index": f"<sitemapindex><sitemap><loc>{site.url}/part</loc></sitemap></sitemapindex>",
        "/in/rss": typed(f"<rss><item><link>{site.url}/5</link></item></rss>", "application/rss+xml"),
        "/in/atom": typed('<feed><entry><link href="/6"/></entry></feed>', "application/octet-stream"),
        "/in/list": typed(f"{site.url}/7\n", "text/plain"),
        "/in/moved": redirect("/in/there"),
        "/in/film": typed(os.urandom(1 << 20), "video/mp4"),
    }
    site.routes |= seeds | {"/part": urlset(site, "/4"), "/in/there": urlset(site, "/8")}
    crawl(*(site.url + path for path in seeds), "-ascope=prefix")
    rows = {
        url.removeprefix(site.url): row["reason"] or row["state"] for url, row in opic.rows("--all").items()
    }
    assert rows == {
        **dict.fromkeys([*seeds, "/in/there"], "sitemap"),
        **dict.fromkeys([*(f"/{n}" for n in range(1, 9)), "/in/list"], "fetched"),
        "/in/moved": "redirected",
        "/in/film": "type",
        "/shop": "scope",
    }
    assert "a sitemap or a feed" in opic.run("explain", site.url + "/in/rss").stdout
    opic.verify()


def test_a_crawl_that_finds_nothing_says_why(serve, opic, crawl):
    closed = serve({"/": page("/a", head='<meta name="robots" content="nofollow">')})
    shell = serve({"/": '<div id="app"></div><script src="/app.js"></script>'})
    said = crawl(closed.url, shell.url)
    for site, cause, remedy in (
        (closed, "nofollow", "ROBOTSTXT_OBEY=0"),
        (shell, "JavaScript", "--render auto"),
    ):
        assert cause in said and remedy in said
        for path in "/", "/a":
            found = opic.run("explain", site.url + path, "--json").json()
            assert cause in found["verdict"] and remedy in found["remedy"]
    assert [row["reason"] for row in opic.rows().values()] == [None, None]


def test_a_sitemap_seed_that_is_not_read_says_why(serve, opic):
    site = serve({"/a": page()})
    site.routes["/map"] = urlset(site, "/a")
    assert "sitemaps=true" in opic.crawl(site.url + "/map", sitemaps="false").stderr
    assert "To find more" not in opic.crawl(sitemaps="true").stderr
    assert list(opic.rows()) == [site.url + "/a"]
