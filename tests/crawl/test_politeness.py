"""Politeness, judged from the servers' own logs."""

import time
from email.utils import formatdate
from itertools import pairwise

from tests.support import Reply, page, redirect, wait_until

QUICK = {"OPIC_RETRY_DELAY": 0.2}


def text(body, status=200):
    return Reply(body, status, {"Content-Type": "text/plain"})


def fan(count, **more):
    paths = [f"/{number}" for number in range(count)]
    return {"/": page(*paths), **{path: page() for path in paths}, **more}


def gaps(log):
    return [
        later.start - earlier.start for earlier, later in pairwise(sorted(log, key=lambda hit: hit.start))
    ]


def test_robots_txt_by_the_rfc(serve, opic):
    def site(robots, **more):
        return serve({"/": page("/yes", "/no"), "/yes": page(), "/no": page(), "/robots.txt": robots, **more})

    rules = "User-agent: *\nDisallow: /no\n"
    hops = {f"/r{n}": redirect(f"/r{n + 1}") for n in range(1, 9)}
    obeyed = [
        site(Reply(rules, delay=0.5)),
        site(text("\ufeff" + rules)),
        site(text("User-agent: *\nDisallow: /\n\nUser-agent: OPIC\nDisallow: /no\n")),
        site(text(rules + "# padding\n" * 200_000 + "Disallow: /yes\n")),
        site(redirect("/r1"), **hops | {"/r5": text(rules)}),
        site([text("", 503), text("", 429), text(rules)]),
        site([Reply(raw=b""), text(rules)]),
    ]
    allowing = [site(text(rules, 403)), site(None), site(redirect("/r1"), **hops)]
    closed = [site(text("", 500)), site(text("", 429))]
    other_port = serve({"/no": page()}, address=obeyed[0].address)
    seeds = [server.url + path for server in obeyed + allowing + closed for path in ("/", "/no")]
    result = opic.crawl([*seeds, other_port.url + "/no"], QUICK | {"CONCURRENT_REQUESTS_PER_DOMAIN": 4})

    for server in obeyed + allowing:
        pages = [hit for hit in server.pages if not hit.path.startswith("/r")]
        assert {hit.path for hit in pages} == {"/", "/yes"} | ({"/no"} if server in allowing else set())
        assert pages[0].start >= max(hit.end for hit in server.log if hit.path.startswith("/r"))
    assert other_port.paths == ["/no"]
    rows = opic.rows("--all")
    for server in closed:
        assert not server.paths and rows[server.url + "/"]["state"] == "queued"
    assert "set aside" in result.stderr and "robots_http_500" in result.stderr
    assert "robots" in opic.run("explain", obeyed[0].url + "/no").stdout

    closed[0].routes["/robots.txt"] = text(rules)
    opic.crawl(obeyed[0].url + "/new", QUICK)
    assert closed[0].paths == ["/", "/yes"]
    assert [hit.path for hit in obeyed[0].log].count("/robots.txt") == 1


def test_nofollow_and_noindex(serve, opic):
    site = serve(
        {
            "/": page("/meta", "/header", "/hidden", "/tagged", text='<a rel="nofollow" href="/1">x</a>'),
            "/meta": page("/2", head='<meta name="robots" content="nofollow">'),
            "/header": Reply(page("/3"), headers={"X-Robots-Tag": "nofollow"}),
            "/hidden": page("/found", head='<meta name="robots" content="noindex">'),
            "/tagged": Reply(
                b"%PDF-1", headers={"Content-Type": "application/pdf", "X-Robots-Tag": "noindex"}
            ),
            "/found": page(),
        }
    )
    opic.crawl(site.url)
    assert set(site.paths) == set(site.routes)
    assert set(opic.rows()) == {site.url + path for path in ("/", "/meta", "/header", "/found")}
    assert opic.rows("--all")[site.url + "/hidden"]["noindex"] is True


def test_delays(serve, opic):
    plain = serve(fan(4, **{"/0": redirect("/moved"), "/moved": page(), "/1": [Reply(raw=b""), page()]}))
    asking = serve(fan(2, **{"/robots.txt": text("User-agent: *\nCrawl-delay: 0.8\n")}))
    slow = serve({"/": Reply(page("/a"), delay=0.6), "/a": page()})
    first = serve(fan(2))
    neighbours = [first, *(serve(fan(2), address=first.address) for _ in range(3))]
    seeds = [site.url for site in (plain, asking, slow, *neighbours)]
    opic.crawl(
        seeds, QUICK | {"DOWNLOAD_DELAY": 0.3, "OPIC_ADDRESS_DELAY": 0.25, "OPIC_CONTACT": "ops@a.test"}
    )
    assert len(plain.log) == 9 and min(gaps(plain.log)) >= 0.3
    assert len(asking.log) == 5 and min(gaps(asking.log)) >= 0.8
    assert slow.log[2].start - slow.log[1].end >= 0.8
    shared = gaps([hit for site in neighbours for hit in site.log])
    # This delay counts from sending, and a busy machine can hold one request up on its way.
    assert len(shared) == 19 and sum(shared) >= 18 * 0.25 and sorted(shared)[4] >= 0.2
    agent = plain.log[0].headers["User-Agent"]
    assert agent.startswith("opic/") and "ops@a.test" in agent


def test_concurrency_holds_without_a_delay(serve, opic, tmp_path):
    for limit in (1, 3):
        site = serve({"/": fan(15)["/"]}, default=lambda _: Reply(page(), delay=0.1))
        opic.crawl(site.url, {"CONCURRENT_REQUESTS_PER_DOMAIN": limit}, store=tmp_path / str(limit))
        assert (len(site.paths), site.peak) == (16, limit)


def test_retry_after_pauses_the_whole_site(serve, opic):
    def later(_):
        return Reply(status=503, headers={"Retry-After": formatdate(time.time() + 3, usegmt=True)})

    sites = [
        serve(fan(3, **{"/0": [answer, page()]})) for answer in (Reply("", 429, {"Retry-After": "2"}), later)
    ]
    opic.crawl([site.url for site in sites], QUICK)
    for site in sites:
        assert site.paths[1] == "/0" and site.pages[2].start - site.pages[1].start >= 2
    assert len(opic.rows()) == 8


def test_a_pause_outlasts_a_restart(serve, opic):
    site = serve(fan(2, **{"/0": [Reply("", 429, {"Retry-After": "8"}), page()]}))
    crawl = opic.start(site.url)
    wait_until(lambda: (log := opic.store / "crawl.log").exists() and "throttled" in log.read_text())
    wait_until(lambda: opic.run("status", "--json").json()["run"]["pages"] >= 2)  # the answer is committed
    crawl.kill()
    opic.crawl()
    assert site.pages[2].start - site.pages[1].start >= 8 and len(opic.rows()) == 3


def test_a_long_pause_ends_the_run_and_is_reported(serve, opic):
    site = serve(fan(2, **{"/0": Reply("", 429, {"Retry-After": "7200"})}))
    assert "paused" in opic.crawl(site.url).stderr
    opic.crawl()
    assert site.paths == ["/", "/0"]


def test_retries_back_off_while_other_pages_go_on(serve, opic):
    site = serve(fan(3, **{"/0": Reply(status=500), "/1": [Reply(status=502), page()]}))
    opic.crawl(site.url)
    waits = gaps([hit for hit in site.log if hit.path == "/0"])
    assert len(waits) == 2 and waits[0] >= 2 and waits[1] >= 4
    assert site.paths[:4] == ["/", "/0", "/1", "/2"]
    rows = opic.rows("--all")
    assert (rows[site.url + "/0"]["reason"], rows[site.url + "/1"]["state"]) == ("http_500", "fetched")


def test_a_dead_site_is_set_aside_with_its_queue(serve, opic):
    dying = serve({"/": fan(100)["/"], "/robots.txt": text("")}, default=Reply(status=503))
    healthy = serve(fan(5))
    # No retry falls due, so the number of requests does not depend on the machine's speed.
    result = opic.crawl([dying.url, healthy.url], {"OPIC_RETRY_DELAY": 200, "OPIC_MAX_WAIT": 20})
    assert f"set aside  {dying.url} (http_503)" in result.stderr
    assert len(dying.paths) < 20 and len(healthy.paths) == 6
    assert sum(row["state"] == "queued" for row in opic.rows("--all").values()) == 100


def test_a_hanging_site_holds_up_no_other(serve, opic):
    hanging = serve({"/": fan(100)["/"], "/robots.txt": text("")}, default=Reply(page(), delay=100))
    others = [serve(fan(5)) for _ in range(10)]
    crawl = opic.start([site.url for site in (hanging, *others)], {"CONCURRENT_REQUESTS": 4})
    wait_until(lambda: all(len(site.paths) == 6 for site in others))
    crawl.kill()
    assert hanging.peak == 1
