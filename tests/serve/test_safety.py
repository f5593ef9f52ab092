"""What a client of `opic serve` cannot do."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing

import httpx

from crawler.api.jobs import MOST_JOBS
from crawler.serve.guard import MOST_WAITING
from tests.serve.conftest import OPEN
from tests.serve.test_firecrawl import article
from tests.support.replies import Reply, redirect


def test_host_origin_token_and_limits(start, serve):
    site, server = serve(default=Reply("late", delay=60)), start()
    for path in ("/openapi.json", "/mcp", "/v2/crawl/x"):
        assert httpx.get(server.url + path, trust_env=False).status_code == 401
    for headers, status in [
        ({}, 200),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Host": "rebound.test"}, 403),
        ({"Origin": "http://other.test"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ]:
        assert server.http.get("/openapi.json", headers=headers).status_code == status
    assert "/v2/crawl/{job_id}/errors" in server.http.get("/openapi.json").json()["paths"]
    assert server.scrape("x" * 100_000).status_code == 413
    assert server.http.post("/v2/scrape", content=iter([b"{}"])).status_code == 411
    assert server.http.post("/v2/scrape", content=b"{").status_code == 400
    assert server.http.get("/v2/crawl/unknown").status_code == 404
    for url in ("file:///nothing", "", site.url.replace("//", "//user:word@")):
        assert server.scrape(url).status_code == 400

    def crawl(**options):
        return server.http.post("/v2/crawl", json={"url": site.url, **options}).status_code

    assert crawl(limit=10_001) == crawl(includePaths=["("]) == crawl(excludePaths=["(a{999}){999}"]) == 400
    assert [crawl() for _ in range(MOST_JOBS + 1)] == [200] * MOST_JOBS + [429]
    with ThreadPoolExecutor(MOST_WAITING + 1) as threads:
        waiting = [threads.submit(server.scrape, site.url, timeout=80_000) for _ in range(MOST_WAITING + 1)]
        assert next(as_completed(waiting)).result().status_code == 429
        server.process.kill()


def test_a_private_address_is_refused_even_if_it_is_a_seed_of_the_store(opic, start, serve):
    inner = serve({"/": article("inner"), "/other": article("other")})
    outer = serve({"/": redirect(inner.url + "/other"), "/map": article("map")})
    outer.routes["/robots.txt"] = Reply(f"Sitemap: {inner.url}/s.xml", headers={"Content-Type": "text/plain"})
    opic.crawl(inner.url)
    asked = len(inner.log)
    named = serve({"/": article("named")}, address="127.0.0.1")
    server = start("-s", f"OPIC_ALLOW_NETWORKS={outer.address}/32", "-s", "DOWNLOAD_DELAY=0")
    for url in (inner.url + "/other", outer.url, f"http://localhost:{named.port}/"):
        answer = server.scrape(url)
        assert (answer.status_code, answer.json()["code"]) == (403, "private_address")
    assert server.finished(server.client.start_crawl(inner.url + "/other").id).status == "failed"
    assert len(server.client.map(outer.url + "/map").links) == 1
    assert (len(inner.log), named.log) == (asked, [])


def test_a_private_site_is_shared_only_if_the_operator_says_so(opic, start, serve, tmp_path):
    private, public = serve({"/": article("salaries")}), serve({"/": article("salaries survey")})
    public.routes["/there"] = redirect(private.url + "/")
    file = tmp_path / "crawl.toml"
    file.write_text(f'[sites."{private.host}"]\nheaders = {{ Authorization = "Bearer 0123456789abcdef" }}\n')
    opic.crawl([private.url, public.url], config=file)
    opic.run("merge", opic.store, store=tmp_path / "merged")
    asked = len(private.log)
    for store in (opic.store, tmp_path / "merged"):
        opic.store = store
        server = start()
        for url in (private.url, private.url + "/new", public.url + "/there"):
            assert server.scrape(url).json()["code"] == "private_site"
        assert [hit.url for hit in server.client.search("salaries").web] == [public.url + "/"]
        server.stop()
    assert len(private.log) == asked
    assert start(*OPEN, "--share-private").client.scrape(private.url).metadata.title == "salaries"


def test_a_server_that_cannot_start_says_why(opic):
    assert "did you mean" in opic.run("serve", "-s", "OPIC_ALLOW_NETWORK=x", check=False).stderr
    assert not opic.store.exists()
    opic.store.mkdir()
    with closing(sqlite3.connect(opic.store / "jobs.db")) as db:
        db.execute("PRAGMA user_version = 2")
    assert "newer release" in opic.run("serve", "--port", 0, check=False).stderr
