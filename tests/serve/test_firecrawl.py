"""Firecrawl's routes, through its official client."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from firecrawl.v2.types import ScrapeOptions
from firecrawl.v2.utils.error_handler import FirecrawlError

from tests.serve.conftest import OPEN
from tests.support.product import wait_until
from tests.support.replies import Reply, redirect


def article(title, *links):
    anchors = " ".join(f'<a href="{link}">{link}</a>' for link in links)
    text = f"This page tells all that there is to know about {title}, at some length and with care. " * 4
    return f"<title>{title}</title><body><nav>Menu {anchors}</nav><main><h1>{title}</h1><p>{text}</p></main>"


def urls(job):
    return [page.metadata.url for page in job.data]


def test_a_page_comes_from_the_store_until_the_client_wants_it_fresher(start, serve):
    def tides(request):
        return Reply(status=304) if request.headers["If-None-Match"] else Reply(body, headers={"ETag": '"1"'})

    body = article("tides", "/a").replace("</p>", '<img src="/i.png" alt="A chart"></p>')
    site, server = serve({"/old": redirect("/tides", 301), "/tides": tides}), start()
    first = server.client.scrape(site.url + "/old", formats=["markdown", "rawHtml", "links", "images"])
    assert first.markdown.startswith("# tides")
    assert "Menu" not in first.markdown
    assert (first.raw_html, first.links, first.images) == (body, [site.url + "/a"], [site.url + "/i.png"])
    assert (first.metadata.url, first.metadata.cache_state) == (site.url + "/tides", "miss")

    again = server.scrape(site.url + "/old").json()["data"]
    assert (again["markdown"], again["metadata"]["cacheState"]) == (first.markdown, "hit")
    assert 0 <= again["metadata"]["ageSeconds"] < 600
    assert "Menu" in server.client.scrape(site.url + "/tides", only_main_content=False).markdown
    assert "# tides" not in server.client.scrape(site.url + "/tides", exclude_tags=["h1"]).markdown
    assert site.paths == ["/old", "/tides"]

    assert server.client.scrape(site.url + "/tides", max_age=0).markdown == first.markdown
    assert [request.status for request in site.pages] == [301, 200, 304]


def test_a_page_that_changes_often_is_asked_for_again(opic, start, serve):
    site = serve({"/": [article("zero"), article("first"), article("second"), Reply(status=500)]})
    opic.crawl(site.url)
    opic.crawl(
        None, {"OPIC_SHORTEST_INTERVAL": 0.001, "OPIC_LONGEST_INTERVAL": 0.002}, mode="refresh", max_pages=1
    )
    server = start()
    assert server.client.scrape(site.url).metadata.title == "second"
    outdated = server.client.scrape(site.url)
    assert (outdated.metadata.title, "HTTP 500" in outdated.warning) == ("second", True)


def test_failures_have_a_status_and_a_cause(start, serve):
    robots = Reply("User-agent: *\nDisallow: /no", headers={"Content-Type": "text/plain"})
    site, server = (
        serve({"/robots.txt": robots, "/slow": Reply("x", delay=30), "/loop": redirect("/loop")}),
        start(),
    )
    for url, options, status, cause in [
        ("/no", {}, 403, "robots.txt"),
        ("/missing", {}, 424, "HTTP 404"),
        ("/loop", {}, 424, "redirect"),
        ("/", {"mobile": True}, 400, "the option mobile = True is not supported"),
        ("/", {"proxy": "auto"}, 400, "the option proxy is not supported"),
        ("/", {"formats": ["screenshot"]}, 400, "screenshot"),
        ("/slow", {"timeout": 200}, 408, "in time"),
    ]:
        answer = server.scrape(site.url + url, **options)
        assert (answer.status_code, cause in answer.json()["error"]) == (status, True), answer.text
    assert not {"/no", "/"} & set(site.paths)
    with pytest.raises(FirecrawlError, match="actions"):
        server.client.scrape(site.url, actions=[{"type": "wait", "milliseconds": 1}])


def test_an_older_client_is_served_but_cannot_skip_the_certificate(start, serve):
    site, untrusted, server = serve({"/": article("home")}), serve({"/": article("x")}, tls=True), start()
    assert server.client.scrape(site.url, skip_tls_verification=True).metadata.title == "home"
    with pytest.raises(FirecrawlError, match="not trusted; the option skipTlsVerification is not supported"):
        server.client.scrape(untrusted.url, skip_tls_verification=True)
    assert not untrusted.paths


def test_map_and_search(start, serve):
    site, server = serve({"/": article("home", "/bees"), "/bees": article("beekeeping")}), start()
    site.routes["/sitemap.xml"] = f"<urlset><url><loc>{site.url}/listed</loc></url></urlset>"
    assert {link.url for link in server.client.map(site.url).links} == {
        site.url + path for path in ("/", "/bees", "/listed")
    }
    assert [link.url for link in server.client.map(site.url, search="LIST").links] == [site.url + "/listed"]
    [hit] = server.client.search("beekeeping").web
    assert (hit.url, hit.title) == (site.url + "/bees", "beekeeping")
    [page] = server.client.search("beekeeping", scrape_options=ScrapeOptions(formats=["markdown"])).web
    assert page.markdown.startswith("# beekeeping")
    site.routes["/wasps"] = article("wasps")
    server.client.scrape(site.url + "/wasps")
    assert [hit.title for hit in server.client.search("wasps").web] == ["wasps"]


def test_a_crawl_keeps_to_its_scope_and_tells_its_errors(opic, start, serve):
    links = ["/docs/a", "/docs/moved", "/docs/gone", "/docs/no", "/docs/skip-me", "/blog"]
    routes = {
        "/robots.txt": Reply("User-agent: *\nDisallow: /docs/no", headers={"Content-Type": "text/plain"}),
        "/docs/": article("docs", *links),
        "/docs/a": [Reply(status=500), article("a", "/docs/deep")],
        "/docs/moved": redirect("/docs/a", 301),
        "/docs/deep": article("deep"),
    }
    site, server = serve(routes), start()
    job = server.client.start_crawl(site.url + "/docs/", exclude_paths=["skip"]).id
    done = server.finished(job)
    assert (done.status, done.completed, done.total) == ("completed", 3, 3)
    assert urls(done) == [site.url + path for path in ("/docs/", "/docs/a", "/docs/deep")]
    assert not {"/blog", "/docs/skip-me", "/docs/no"} & set(site.paths)
    errors = server.client.get_crawl_errors(job)
    assert [(error.url, error.code) for error in errors.errors] == [(site.url + "/docs/gone", "http_404")]
    assert errors.robots_blocked == [site.url + "/docs/no"]

    assert len(server.client.crawl(site.url + "/docs/", max_discovery_depth=1, poll_interval=0.1).data) == 2
    cut = server.finished(job := server.client.start_crawl(site.url + "/docs/", limit=1).id)
    assert urls(cut) == [site.url + "/docs/"]
    assert "left 5 known URLs unread" in server.http.get(f"/v2/crawl/{job}").json()["warning"]
    assert server.finished(server.client.start_crawl(site.url + "/docs/gone").id).status == "failed"

    opic.run("status")
    server.stop()
    opic.verify()
    assert "cut short" not in opic.run("status").stdout.lower()
    opic.run("merge", opic.store, store=opic.store.with_name("merged"))
    site.routes["/blog"] = article("blog")
    opic.crawl(site.url + "/blog")  # the store is a crawl's like any other
    assert site.url + "/docs/deep" in opic.rows()


def test_a_job_survives_a_kill_and_its_status_comes_in_pages(opic, start, serve):
    paths = [f"/{number}" for number in range(130)]
    site = serve({"/": article("home", *paths)}, default=lambda request: article(request.path))
    site.routes["/40"] = [Reply("late", delay=60), article("forty")]
    server = start()
    job = server.client.start_crawl(site.url).id
    wait_until(lambda: "/40" in site.paths)
    second = opic.run("serve", "--port", 0, check=False)
    assert (second.status != 0, "another `opic serve`" in second.stderr) == (True, True)
    server.process.kill()
    server = start()
    assert sorted(urls(server.finished(job))) == sorted(site.url + path for path in ["/", *paths])
    first = server.http.get(f"/v2/crawl/{job}").json()
    assert (len(first["data"]), first["next"].endswith("skip=100")) == (100, True)
    assert len(site.paths) <= 132


def test_clients_share_one_polite_crawler_and_a_single_page_goes_first(start, serve):
    site = serve(default=lambda request: article(request.path, *(f"{request.path}{n}/" for n in range(5))))
    server = start(*OPEN, "-s", "DOWNLOAD_DELAY=0.2")
    jobs = [server.client.start_crawl(f"{site.url}/job{number}/").id for number in range(8)]
    wait_until(lambda: len(site.paths) > 2)
    with ThreadPoolExecutor(4) as threads:
        before = len(site.paths)
        assert {one.status_code for one in threads.map(server.scrape, [site.url + "/one"] * 4)} == {200}
    assert site.paths.index("/one") - before < 6
    assert all(map(server.client.cancel_crawl, jobs))
    assert server.client.get_crawl_status(jobs[0]).status == "cancelled"
    assert server.http.delete(f"/v2/crawl/{jobs[0]}").status_code == 409
    assert site.paths.count("/one") == 1
    assert site.peak == 1
    assert min(later.start - one.start for one, later in pairwise(site.log)) >= 0.19


def test_a_server_and_the_owners_crawls_take_turns(opic, start, serve, tmp_path):
    site = serve({"/": article("home", "/slow"), "/slow": Reply("late", delay=60)}, default=article("other"))
    (file := tmp_path / "crawl.toml").write_text(
        'deny = "secret"\n[settings]\nFEEDS = { "out.jsonl" = { format = "jsonlines", overwrite = true } }\n'
    )
    crawl = opic.start(site.url, config=file)
    wait_until(lambda: "/slow" in site.paths and opic.rows())
    server = start()
    assert server.client.scrape(site.url).metadata.title == "home"
    assert server.scrape(site.url + "/new").status_code == 409
    job = server.client.start_crawl(site.url + "/new").id
    crawl.kill()
    (feed := tmp_path / "out.jsonl").write_text("the crawl's")
    assert urls(server.finished(job)) == [site.url + "/new"]
    assert server.scrape(site.url + "/secret").json()["code"] == "deny"
    server.stop()
    assert feed.read_text() == "the crawl's"
    assert site.paths.count("/slow") == 1
