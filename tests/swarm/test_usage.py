"""Starting, securing, steering and merging swarms, as a user does."""

import signal
import threading
import time
from urllib.request import Request, urlopen

from crawler.service.backend import Target
from crawler.service.listing import PageFilter, every_page
from crawler.store.lock import is_locked
from practice.loopback import free_port
from tests.support.product import wait_until
from tests.support.replies import Reply, page, redirect
from tests.swarm.workers import Workers

PASSWORD = "hunter2secret"
COMPARED = ("state", "reason", "status", "depth", "digest", "redirect_to", "visits", "changes", "noindex")


def conditional(bodies):
    def answer(request):
        if (body := bodies.get(request.path)) is None:
            return None
        tag = f'"{hash(body)}"'
        return (
            Reply(status=304)
            if request.headers["If-None-Match"] == tag
            else Reply(body, headers={"ETag": tag})
        )

    return answer


def test_a_merged_store_is_what_one_process_would_have_stored(swarm, opic, serve):
    def with_cookie(request):
        return "in" if request.headers["Cookie"] else redirect("/cookie", headers={"Set-Cookie": "a=b"})

    mirror = serve({"/": page("/copy"), "/copy": "the same"})
    paths = ["/cookie", "/moved", "/loop", "/missing", "/broken", "/secret", "/image", "/quiet", "/same"]
    site = serve(
        {
            "/robots.txt": Reply(
                "User-agent: *\nDisallow: /secret\nSitemap: /map", headers={"Content-Type": None}
            ),
            "/map": lambda _: Reply(f"{site.url}/listed\n", headers={"Content-Type": "text/plain"}),
            "/": page(*paths, "http://outside.test/"),
            "/cookie": with_cookie,
            "/moved": redirect("/there"),
            "/loop": redirect("/loop"),
            "/broken": Reply(status=500),
            "/image": Reply("x", headers={"Content-Type": "image/png"}),
            "/quiet": page(head='<meta name="robots" content="noindex">'),
            "/same": "the same",
            "/there": page(),
            "/listed": page(),
        }
    )
    seeds, settings = [site.host, mirror.url], {"OPIC_RETRY_DELAY": 0.05}
    opic.crawl(seeds, settings, store=(single := opic.store.with_name("single")))
    site.log.clear()
    mirror.log.clear()
    swarm.crawl(["a"], seeds, settings, max_pages=4)
    assert len(site.paths) + len(mirror.paths) - site.paths.count("/map") == 4
    swarm.crawl(["b", "c"], None, settings)
    swarm.merge()
    assert "Merged 0 pages" in opic.run("merge", *swarm.stores.values()).stdout
    opic.run("merge", single, store=(copy := opic.store.with_name("copy")))
    opic.verify(store=copy)
    merged, *others = (
        {url: [row[name] for name in COMPARED] for url, row in opic.rows("--all", store=store).items()}
        for store in (opic.store, single, copy)
    )
    for other in others:
        assert merged == other
    assert opic.run("status", "--json").json()["duplicates"] == 1
    site.log.clear()
    opic.crawl(None, settings)
    assert site.log == []


def test_a_crawl_moves_to_a_swarm_loses_a_disk_and_is_refreshed(swarm, opic, serve, tmp_path):
    bodies = {"/": page(*(f"/{n}" for n in range(8)))} | {f"/{n}": page(text=f"page {n}") for n in range(8)}
    site = serve(default=conditional(bodies))
    opic.crawl(site.url, max_pages=3, deny="/7$")
    swarm.url += "&partitions=3"
    swarm.run("swarm", "import", store=opic.store)
    assert "--replace" in swarm.run("swarm", "import", store=opic.store, check=False).stderr
    swarm.crawl(["lost"], max_pages=2)
    swarm.run("swarm", "checkpoint", tmp_path / "saved")
    swarm.run("swarm", "drop")
    swarm.run("swarm", "restore", tmp_path / "saved")
    assert "2 pages" in opic.run("swarm", "forget", "lost", store=swarm.stores.pop("lost")).stdout
    swarm.crawl(["kept"])
    assert len(swarm.merge()) == 8 and len(site.paths) == 10 and len(site.log) == 12
    bodies |= {"/1": page("/new"), "/2": None, "/3": bodies["/3"] + "<!-- 1 -->", "/new": page()}
    site.log.clear()
    swarm.crawl(["kept"], mode="refresh")
    # If /2 comes last, other pages are asked for again to rule out a wall.
    first_answers = {request.path: request.status for request in reversed(site.log)}
    unchanged = {path for path, status in first_answers.items() if status == 304}
    assert unchanged >= {"/4", "/5", "/6"} and "/" not in unchanged  # its copy lies in the imported store
    rows = swarm.merge()
    changes = {
        row["url"].removeprefix(site.url): row["change"] for row in opic.run("changes", "--json").json_lines()
    }
    assert changes == {"/1": "changed", "/2": "gone", "/new": "new"}
    assert rows[site.url + "/"]["visits"] == 2


def test_a_member_with_workers_goes_on_after_a_kill_and_its_store_can_be_read(swarm, opic, serve):
    site = serve({"/": page("/a"), "/a": page("/b"), "/b": [Reply(delay=1000), page(text="tides")]})
    words = ["crawl", site.url, "--workers", 2, "--swarm", swarm.url, "--store", opic.store]
    words += ["-sDOWNLOAD_DELAY=0", "-sOPIC_LEASE_SECONDS=2"]
    killed = opic.spawn("opic", *words)
    wait_until(lambda: "/b" in site.paths)
    assert len(opic.run("swarm", "status", "--json").json()["swarm"]["workers"]) == 1
    killed.send_signal(signal.SIGKILL)
    wait_until(lambda: not is_locked(opic.store))
    assert "Finished" in opic.spawn("opic", *words).wait().stderr
    assert len(opic.rows()) == 3 and f"{site.url}/b" in opic.run("search", "tides").stdout
    opic.verify()


def test_links_are_asked_of_the_running_members_and_said_to_be_incomplete_without_them(swarm, serve):
    gate, target = threading.Event(), serve({"/": page("/held"), "/held": lambda _: gate.wait() and page()})
    sites = [serve({"/": page(target.url + "/", "http://outside.test/")}) for _ in range(8)]
    with swarm.paused():
        members = [swarm.start(name, [one.url for one in (target, *sites)]) for name in "ab"]
        for name in "ab":
            swarm.wait_for(name)

    def incoming():
        found = swarm.run("links", target.url + "/", "--json")
        return {row["url"] for row in found.json()["incoming"]}, found.stderr

    wait_until(lambda: swarm.run("status", "--json").json()["fetched"] == 9, timeout=90)
    assert incoming() == ({one.url + "/" for one in sites}, "")
    outgoing = swarm.run("links", sites[0].url, "--json").json()["outgoing"]
    assert [(row["state"], row["reason"]) for row in outgoing] == [("fetched", None), ("excluded", "scope")]
    assert swarm.run("explain", sites[0].url, "--json").json()["page"]["digest"]
    gate.set()
    for member in members:
        member.wait()
    assert "cannot be asked (a, b)" in incoming()[1]
    assert "/held" in swarm.run("links", target.url).stdout


def test_a_swarm_that_redis_has_lost_is_loaded_from_its_stores(swarm, practice_web):
    web = practice_web(sites=6, pages=5)
    swarm.crawl("ab", web.seeds, max_pages=12)
    swarm.run("swarm", "drop")
    with swarm.paused():
        members = [swarm.start(name) for name in "ab"]
        for name in "ab":
            swarm.wait_for(name)
        wait_until(lambda: swarm.run("status", "--json").json()["fetched"] == 12)
    for member in members:
        member.wait()
    assert sorted(web.requested) == sorted(web.urls) and set(swarm.merge()) == web.urls


def test_passwords_and_tls_work_and_no_password_is_written_anywhere(opic, serve, start_redis, ca):
    port, pem, site = free_port(), ca.files("127.0.0.1"), serve({"/": page()})
    tls = {"tls_port": port, "tls_cert_file": pem, "tls_key_file": pem, "tls_auth_clients": "no"}
    start_redis(requirepass=PASSWORD, **tls)
    swarm = Workers(opic, f"rediss://:{PASSWORD}@127.0.0.1:{port}/3?ssl_ca_certs={ca.path}")
    results = swarm.crawl(["w"], site.url, {"LOG_LEVEL": "DEBUG"})
    store = swarm.stores["w"]
    results.append(opic.run("swarm", "status", store=store, env={"OPIC_SWARM_PASSWORD": PASSWORD}))
    assert site.paths == ["/"] and "fetched   1" in results[-1].stdout
    for flags, cause in [
        ((), "needs a password"),
        (("--swarm", swarm.url.replace("@", "x@")), "refuses the password"),
        (("--swarm", swarm.url.partition("?")[0]), "not trusted"),
    ]:
        results.append(opic.run("pause", *flags, store=store, check=False))
        assert results[-1].status == 2 and cause in results[-1].stderr
    assert all(PASSWORD not in result.output for result in results)
    assert all(PASSWORD.encode() not in file.read_bytes() for file in store.iterdir())


def test_mistakes_get_one_line(swarm, opic, serve):
    site = serve({"/": page()})
    swarm.crawl(["w"], site.url)
    store = swarm.stores["w"]
    for process, status, cause in [
        (swarm.start("x", site.url, swarm=f"redis://127.0.0.1:{free_port()}"), 1, "cannot reach Redis"),
        (swarm.start("y", site.url, scope="domain"), 2, "scope is 'domain' here and 'host' there"),
        (opic.start(site.url, store=store), 2, "is the store of a worker"),
        (opic.spawn("opic", "merge", store, "--store", store), 2, "is a worker's store"),
        (opic.spawn("opic", "swarm", "forget", "v", "--store", store), 2, "it has w"),
    ]:
        result = process.wait(check=False)
        assert (result.status, len(result.stderr.splitlines())) == (status, 1) and cause in result.stderr


def test_one_steering_serves_the_whole_swarm(swarm, opic, serve):
    site, *_ = sites = [
        serve({"/": page(*(f"/{n}" for n in range(300)))}, default=lambda _: page()) for _ in range(20)
    ]
    settings = {"CONCURRENT_REQUESTS_PER_DOMAIN": 8}
    swarm.crawl(["a"], site.url, settings, max_pages=1)
    swarm.run("set", "rate=4")
    workers = [swarm.start(name, [one.url for one in sites], settings) for name in "ab"]
    for name in "ab":
        swarm.wait_for(name, lambda beat: beat["pages"] and not beat["ending"])
    began = time.time()
    wait_until(lambda: sum(request.start > began for one in sites for request in one.pages) > 8)
    address = opic.console("--store", swarm.stores["b"])
    metrics = Request(f"http://{address[1]}/metrics", headers={"Authorization": f"Bearer {address[2]}"})
    with urlopen(metrics) as response:
        assert b'opic_worker_up{worker="b"} 1.0' in response.read()
    with Target(swarm.stores["b"]).open() as crawl:
        assert [worker["state"] for worker in crawl.dashboard()["swarm"]["workers"]] == ["running"] * 2
        assert "in the store of the worker a" in crawl.explain(site.url).verdict
    asked = sum(request.start > began for one in sites for request in one.pages)
    assert asked <= 4 * (time.time() - began) + 4
    swarm.run("stop")
    assert all("Stopped" in worker.wait().stderr for worker in workers)


def test_a_delay_that_is_set_holds_for_whoever_has_the_site(swarm, serve):
    site = serve({"/": page("/1", "/2", "/3")}, default=lambda _: page())
    swarm.crawl(["a"], site.url, max_pages=1)
    swarm.run("set", "--site", site.host, "delay=0.4")
    swarm.crawl(["b", "c"])
    times = [request.start for request in site.pages[1:]]
    assert len(times) == 3 and times[2] - times[0] >= 0.8


def test_a_swarm_completes_its_pages_with_their_assets(swarm, opic, serve):
    site = serve({"/": page("/next", head="<link rel=stylesheet href=/a.css>"), "/next": page()})
    cdn = serve(default=Reply("x", headers={"Content-Type": "image/gif"}), address=site.address)
    site.routes["/a.css"] = Reply(
        f"p{{background:url({cdn.url}/i.gif)}}", headers={"Content-Type": "text/css"}
    )
    swarm.crawl(["one", "two"], site.url, assets="true", max_pages=1)
    assert (site.paths, cdn.paths) == (["/", "/a.css"], ["/i.gif"])
    with Target(opic.store, swarm.url).open() as crawl:
        for assets, urls in ("", {f"{site.url}/"}), ("true", {f"{site.url}/a.css", f"{cdn.url}/i.gif"}):
            wanted = PageFilter(state="fetched", assets=assets)
            assert {row["url"] for row in every_page(crawl, wanted)} == urls
            assert crawl.count_pages(wanted) == len(urls)
    assert swarm.merge().keys() == {f"{site.url}/"}
    assert opic.run("status", "--json").json()["assets"] == {"fetched": 2}


def test_a_member_retries_its_failed_pages_wherever_their_site_has_gone(swarm, opic, serve):
    site = serve({"/": page("/broken"), "/broken": [Reply(status=500), page()]})
    settings = {"RETRY_TIMES": 0}
    swarm.crawl("a", site.url, settings)
    assert "1 page" in opic.run("retry", store=swarm.stores["a"]).stdout.replace("failed ", "")
    swarm.crawl("abcd", None, settings)
    assert site.paths == ["/", "/broken", "/broken"] and len(swarm.merge()) == 2


def test_autothrottle_slows_a_member(swarm, serve):
    site = serve({"/": page("/1", "/2")}, default=lambda _: page())
    swarm.crawl("a", site.url, {"AUTOTHROTTLE_ENABLED": True, "AUTOTHROTTLE_START_DELAY": 1})
    assert site.pages[1].start - site.log[0].start > 0.5


def test_a_held_site_is_accepted_for_the_whole_swarm(swarm, opic, serve):
    paths = [f"/{n}" for n in range(8)]
    site = serve({"/": page(*paths), **{path: page() for path in paths}})
    swarm.crawl("a", site.url)
    site.routes.update(dict.fromkeys(paths))
    assert "opic accept" in swarm.start("a", mode="refresh").wait(check=False).stderr
    assert len(swarm.merge()) == 9
    swarm.run("accept", site.url)
    swarm.crawl("a", mode="refresh")
    assert list(swarm.merge()) == [site.url + "/"]
