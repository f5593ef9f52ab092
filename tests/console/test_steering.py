"""Whole crawls, steered from another process and judged from the server's log."""

import time
from itertools import pairwise

from crawler.service import controls
from crawler.service.backend import Target
from crawler.store.store import Store
from tests.support.product import wait_until
from tests.support.replies import Reply


def wait_for_steering(opic, crawl):
    """Return once the crawl has read all steering so far: it logs a harmless limit that is set last."""
    opic.run("set", "concurrency=100")
    wait_until(lambda: "concurrency 100" in crawl.stderr)


def pages(count, padding=0, delay=0.0):
    def page(request):
        links = "".join(f'<a href="/{n}">{n}</a>' for n in range(count))
        return Reply(f"<title>{request.path}</title>{links}{'x' * padding}", delay=delay)

    return {"/": page, **{f"/{n}": page for n in range(count)}}


def starts(site):
    return [request.start for request in site.pages]


def test_pause_outlasts_a_stop_and_resume_loses_nothing(serve, opic):
    site = serve(pages(60, delay=0.5))
    crawl = opic.start(site.url)
    wait_until(lambda: len(site.paths) > 1)
    assert "Paused" in opic.run("pause").stdout
    wait_until(lambda: "The crawl is paused" in crawl.stderr)
    asked = len(site.log)
    time.sleep(1.5)
    assert "paused until `opic resume`" in opic.run("status").stdout
    assert crawl.running
    opic.run("stop")
    assert "Stopped" in crawl.wait().stderr
    assert (before := len(site.log)) <= asked + 1  # one request may have been on its way
    assert controls.stop(Target(opic.store)) == "No crawl is running."

    crawl = opic.start()
    wait_until(lambda: "The crawl is paused" in crawl.stderr)
    time.sleep(1)
    assert crawl.running
    assert len(site.log) == before < 60
    site.routes.update(pages(60, delay=0))
    opic.run("resume")
    assert "Finished" in crawl.wait().stderr
    assert sorted(site.paths) == sorted(pages(60))


def test_added_seeds_widen_the_scope_and_survive_a_kill(serve, opic):
    first, during, between = serve(pages(500, delay=0.2)), serve(pages(2)), serve(pages(2))
    crawl = opic.start(first.url)
    wait_until(lambda: first.paths)
    opic.run("add", during.url)
    wait_until(lambda: not list(opic.store.glob("added-*")))
    crawl.kill()
    assert "for the next crawl" in controls.add(Target(opic.store), [between.url])
    controls.set_values(Target(opic.store), {"blocked": "true"}, first.url)
    assert "Added as a seed" in opic.run("explain", between.url).stdout
    asked = len(first.log)
    assert first.host in opic.crawl().stderr.partition("blocked    ")[2]
    assert set(during.paths) == set(between.paths) == set(pages(2))
    assert len(first.log) == asked
    assert not list(opic.store.glob("added-*"))
    opic.verify()


def test_a_blocked_site_keeps_its_queue(serve, opic):
    blocked, other = serve(pages(60, delay=0.5)), serve(pages(500, delay=0.2))
    crawl = opic.start([blocked.url, other.url])
    wait_until(lambda: len(blocked.paths) > 1)
    controls.set_values(Target(opic.store), {"blocked": "true"}, blocked.host)
    controls.set_values(Target(opic.store), {"blocked": "true"}, (late := serve(pages(1))).url)
    controls.add(Target(opic.store), [late.url])
    wait_for_steering(opic, crawl)
    asked, others = len(blocked.paths), len(other.paths)
    left = max(pages(60).keys() - blocked.paths, key=lambda path: int(path[1:]))
    assert "its site is blocked" in opic.run("explain", blocked.url + left).stdout
    assert "blocked by" in opic.run("sites").stdout
    wait_until(lambda: len(other.paths) > others + 8)
    assert len(blocked.paths) <= asked + 1  # one request may have been on its way
    assert late.log == []
    blocked.routes.update(pages(60, delay=0))
    opic.run("set", "--site", blocked.host, "blocked=false")
    wait_until(lambda: sorted(blocked.paths) == sorted(pages(60)))


def test_a_shorter_delay_acts_at_once_but_yields_to_the_site(serve, opic):
    free = serve(pages(60))
    slow = serve({**pages(5), "/robots.txt": Reply("User-agent: *\nCrawl-delay: 1\n")})
    busy = serve({"/": Reply("", status=429, headers={"Retry-After": "50"})})
    sites = [free, slow, busy]
    crawl = opic.start([site.url for site in sites], {"DOWNLOAD_DELAY": 0.3})
    wait_until(lambda: free.paths and busy.paths)
    for site in sites:
        controls.set_values(Target(opic.store), {"delay": "1h"}, site.url)
    wait_for_steering(opic, crawl)
    held = len(free.paths)
    time.sleep(1.2)
    assert len(free.paths) <= held + 1 < 61  # one request may have been on its way
    for site in sites:
        controls.set_values(Target(opic.store), {"delay": "0"}, site.url)
    wait_until(lambda: len(free.paths) == 61 and len(slow.paths) >= 4)
    assert min(b - a for a, b in pairwise(starts(slow))) > 0.95
    assert busy.paths == ["/"]


def test_limits_hold_over_all_sites_until_they_are_cleared(serve, opic):
    sites = [serve(pages(100, padding=18_000)) for _ in range(3)]  # 20 kB a page
    Store(opic.store, create=True).close()
    controls.set_values(Target(opic.store), {"rate": "10"})
    crawl = opic.start([site.url for site in sites])

    def times():
        return sorted(start for site in sites for start in starts(site))

    wait_until(lambda: len(times()) >= 16)
    assert times()[15] - times()[0] > 1.1
    controls.set_values(Target(opic.store), {"rate": "none", "bandwidth": "200kB"})
    first = len(times())
    wait_until(lambda: len(times()) > first + 25)
    assert times()[first + 25] - times()[first] > 1.9
    controls.set_values(Target(opic.store), {"bandwidth": "none"})
    crawl.wait()
    assert len(times()) == 303
    # Under either limit, any 30 requests would take about 3 s. A busy machine slows only some of them.
    assert min(b - a for a, b in zip(times(), times()[30:], strict=False)) < 2


def test_concurrency_goes_above_the_setting_and_down_again(serve, opic):
    site = serve(pages(500, delay=0.4))
    crawl = opic.start(site.url, {"CONCURRENT_REQUESTS": 1, "CONCURRENT_REQUESTS_PER_DOMAIN": 8})
    wait_until(lambda: site.paths)
    controls.set_values(Target(opic.store), {"concurrency": "4"})
    wait_until(lambda: site.peak == 4)
    controls.set_values(Target(opic.store), {"concurrency": "none"})
    wait_until(lambda: "Steering by `opic set`: none" in crawl.stderr)
    asked = len(site.log)
    wait_until(lambda: len(site.log) > asked + 4)  # more than can have been on their way
    assert site.peak == 4
    site.peak, asked = 0, len(site.log)
    wait_until(lambda: len(site.log) > asked + 2)
    assert site.peak == 1
