"""An existing Scrapy project, with one line added to its settings."""

import gzip
import json
from datetime import UTC, datetime
from decimal import Decimal
from itertools import pairwise

import pytest
import scrapy
from hypothesis import given
from hypothesis import strategies as st

from crawler.scheduler.stock_spider import codec
from tests.stock_spider.projects import ADDON
from tests.support import Reply, page, redirect, wait_until


def echo(request):
    return f"{request.method} {request.body} {request.headers['Cookie']} {request.headers['Referer']}"


def shop_routes():
    return {
        "/robots.txt": "User-agent: *\nDisallow: /private",
        "/login": redirect("/home", headers={"Set-Cookie": "session=abc"}),
        "/moved": redirect("/target", 301),
        "/flaky": [Reply(status=503), Reply(raw=b""), echo],
        "/broken": Reply(status=500),
        "/missing": Reply(status=404),
        "/handled": Reply("not here", 404),
        "/away": redirect("http://127.0.0.9:1/"),
    }


def is_committed(opic, site, dead):
    """Whether the store has every answer but the one that is still awaited."""
    run = opic.run("status", "--json").json()["run"]
    states = {row["state"] for url, row in opic.rows("--all").items() if url.startswith(dead.url)}
    return run and run["pages"] >= len(site.paths) - 1 and states == {"failed"}


@pytest.mark.parametrize("ending", ["whole", "killed", "interrupted"])
def test_a_spider_gets_the_items_that_stock_scrapy_gives_it(project, serve, opic, ending):
    site, dead = serve(shop_routes(), default=echo), serve()
    dead.stop()
    project.configure("")
    project.start("shop", site=site.url, dead=dead.url).wait()
    expected = project.take_items()
    assert len(expected) == 16 and sum("session=abc" in line for line in expected) == 9

    project.configure(ADDON)
    site.routes = shop_routes()
    site.log.clear()
    if ending != "whole":
        site.routes["/slow"] = Reply(delay=100)
        crawl = project.start("shop", site=site.url, dead=dead.url)
        wait_until(lambda: "/slow" in site.paths)
        wait_until(lambda: is_committed(opic, site, dead))
        crawl.kill() if ending == "killed" else (crawl.interrupt(), crawl.wait(20))
        del site.routes["/slow"]
    result = project.start("shop", site=site.url, dead=dead.url).wait()
    assert project.take_items() == expected
    assert "Traceback" not in result.stderr and "cannot be saved" not in result.stderr
    assert [site.paths.count(path) for path in ("/login", "/broken", "/away", "/private")] == [1, 3, 1, 0]
    opic.verify()


def test_a_crawl_spider_survives_kills(project, practice_web, opic):
    web = practice_web(sites=3, pages=60, links=6, latency=0.05)
    for fetched in (20, 60, 110):
        crawl = project.start("links", site=web.seeds)
        wait_until(lambda: len(web.requested) >= fetched)  # noqa: B023
        crawl.kill()
    project.start("links", site=web.seeds).wait()
    assert {json.loads(line)["url"] for line in project.take_items()} == web.urls
    assert len(web.requested) < 2 * len(web.urls)
    opic.verify()


def test_a_sitemap_spider_is_polite(project, serve, opic):
    site = serve(default=lambda _: page())
    urls = [f"{site.url}/item{n}" for n in range(3)]
    listing = "".join(f"<url><loc>{url}</loc></url>" for url in urls)
    site.routes |= {
        "/robots.txt": f"User-agent: *\nCrawl-delay: 0.4\nSitemap: {site.url}/map.xml.gz",
        "/map.xml.gz": Reply(gzip.compress(f"<urlset>{listing}</urlset>".encode())),
        "/item0": [Reply("", 429, {"Retry-After": "2"}), page()],
    }
    project.start("mapped", site=site.url).wait()
    assert [json.loads(line)["url"] for line in project.take_items()] == urls
    gaps = [later.start - earlier.start for earlier, later in pairwise(site.log)]
    assert min(gaps) >= 0.4 and gaps[3] >= 2 and site.log[3].status == 429
    refused = project.start("ranked", site=site.url).wait(check=False)
    assert refused.status == 1 and "belongs to the spider mapped" in refused.stderr


def test_priority_comes_first_and_cash_decides_among_equals(project, serve):
    def links(**priorities):
        return page(*((f"/{name}", str(priority)) for name, priority in priorities.items()))

    routes = {"/": links(low=-5, hub=1, poor=0, rich=0, top=9000000), "/hub": links(rich=0, low=-5)}
    site = serve(routes, default=lambda _: page())
    project.start("ranked", site=site.url).wait()
    assert site.paths == ["/", "/top", "/hub", "/rich", "/poor", "/low"]


def test_requests_that_cannot_be_saved_run_with_one_warning(project, serve):
    site = serve({"/b": [Reply(delay=100), page()]}, default=lambda _: page())
    crawl = project.start("unsavable", site=site.url)
    wait_until(lambda: "/b" in site.paths)
    crawl.interrupt()
    assert crawl.wait(20).stderr.count("cannot be saved") == 1
    project.start("unsavable", site=site.url).wait()
    assert {json.loads(line)["url"] for line in project.take_items()} == {"/a", "/b", "/c", "data:,hello"}
    assert site.paths == ["/a", "/b", "/b", "/c"]


def test_trying_a_url_out_leaves_no_store(project, serve, opic):
    site = serve({"/": "hello"})
    assert opic.spawn("scrapy", "fetch", site.url, cwd=project.directory).wait().stdout == "hello\n"
    assert not list(project.directory.glob("crawl-data*"))


KEYS = st.none() | st.integers() | st.text() | st.binary() | st.dates() | st.timedeltas() | st.booleans()
LEAVES = (
    KEYS | st.floats(allow_nan=False) | st.sampled_from([Decimal("1.10"), datetime(2020, 1, 2, tzinfo=UTC)])
)
VALUES = st.recursive(
    LEAVES | st.sets(KEYS) | st.frozensets(KEYS),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


@given(VALUES, st.binary())
def test_a_request_comes_back_as_it_was_saved(value, body):
    spider = scrapy.Spider("any")
    request = scrapy.FormRequest(
        "http://a.test/", method="PUT", body=body, meta={"key": value}, headers={"A": "b"}
    )
    copy = codec.decode(codec.encode(request, spider), spider)
    assert type(copy) is scrapy.FormRequest and copy.to_dict() == request.to_dict()
    assert type(copy.meta["key"]) is type(value)


def test_saved_data_can_name_no_other_class():
    for data in ({"_class": "subprocess.Popen"}, {"meta": {"item": ["subprocess.Popen", {"dict": []}]}}):
        with pytest.raises(ValueError, match="is not a"):
            codec.decode(json.dumps(data).encode(), scrapy.Spider("any"))
