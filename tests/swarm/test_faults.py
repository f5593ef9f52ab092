"""Whole swarms of real workers, judged by the servers' log and the merged store."""

import signal
import time
from collections import Counter

import pytest

from practice import redis_server
from tests.support.needs import need_redis
from tests.support.product import wait_until
from tests.support.replies import Reply, page
from tests.swarm.workers import Workers, shortest_gap

DELAY = 0.3
# Sites of the practice web have addresses of their own, except where there is only one loopback address.
POLITE = {"DOWNLOAD_DELAY": DELAY, "OPIC_ADDRESS_DELAY": 0.001, "CONCURRENT_REQUESTS": 3}


@pytest.fixture(params=["single", "cluster"])
def servers(request, start_redis):
    need_redis()
    if request.param == "single":
        yield [start_redis(**redis_server.DURABLE)]
    else:
        with redis_server.cluster(**redis_server.DURABLE) as nodes:
            yield nodes


def test_a_crawl_survives_death_freezing_a_late_worker_and_a_redis_restart(opic, practice_web, servers):
    web, swarm = practice_web(sites=50, pages=10, latency=0.15), Workers(opic, servers[0].url)
    settings = POLITE | {"OPIC_LEASE_SECONDS": 3}
    with swarm.paused():
        killed, frozen, steady = (
            swarm.start(name, web.seeds, settings) for name in ("killed", "frozen", "steady")
        )
        for name in swarm.stores:
            swarm.wait_for(name)
    for name in swarm.stores:
        swarm.wait_for(name, lambda beat: beat["pages"])
    killed.kill()
    frozen.send_signal(signal.SIGSTOP)
    time.sleep(5)
    frozen.send_signal(signal.SIGCONT)
    time.sleep(0.5)
    with swarm.paused():
        late = swarm.start("late", None, settings)
        swarm.wait_for("late")
    swarm.wait_for("late", lambda beat: beat["pages"])
    servers[-1].kill()
    assert set(web.requested) != web.urls
    wait_until(lambda: "Waiting for the swarm" in steady.stderr)
    servers[-1].start()
    for worker in (frozen, steady, late):
        assert "Finished" in worker.wait().stderr
    assert shortest_gap(web.log) >= DELAY
    assert set(swarm.merge()) == web.urls
    assert len(web.requested) < len(web.urls) + 100
    edges = opic.run("export", "--links").json_lines()
    assert {(edge["source"], edge["target"]) for edge in edges} == {
        (url, target) for url, targets in web.links.items() for target in targets
    }
    assert all(server.client.dbsize() > 5 for server in servers)


def test_without_faults_nothing_is_asked_twice_and_all_share_the_work(swarm, practice_web):
    web = practice_web(sites=50, pages=4, latency=0.05)
    swarm.url += "&partitions=4"
    with swarm.paused():
        workers = [swarm.start(name, web.seeds, POLITE) for name in "abc"]
        for name in "abc":
            swarm.wait_for(name)
    for worker in workers:
        worker.wait()
    assert set(Counter(hit.url for hit in web.log).values()) == {1}
    assert shortest_gap(web.log) >= DELAY
    assert set(swarm.merge()) == web.urls
    assert min(row["pages"] for row in swarm.run("status", "--json").json()["swarm"]["workers"]) > 20


def test_a_request_is_not_sent_on_a_lease_that_lapsed_while_it_connected(swarm, serve, nameserver):
    site = serve({"/": page()})
    nameserver.fail("slow.test", None)
    settings = {
        "OPIC_DNS_SERVERS": nameserver.host,
        "OPIC_LEASE_SECONDS": 2,
        "ROBOTSTXT_OBEY": False,
        "DNS_TIMEOUT": 60,
    }
    frozen = swarm.start("frozen", f"http://slow.test:{site.port}/", settings)
    wait_until(lambda: nameserver.log, timeout=90)
    frozen.send_signal(signal.SIGSTOP)
    nameserver.set("slow.test", site.address)
    swarm.crawl(["other"], None, settings)
    frozen.send_signal(signal.SIGCONT)
    frozen.wait()
    assert site.paths == ["/"]


def test_a_full_redis_pauses_the_crawl_and_loses_nothing(opic, serve, start_redis):
    server = start_redis(maxmemory_policy="allkeys-lru")
    paths = [f"/{n}" for n in range(20)]
    site = serve({"/": page(*paths)}, default=lambda _: Reply(page(), delay=0.1))
    swarm = Workers(opic, server.url)
    worker = swarm.start("w", site.url)
    wait_until(lambda: len(site.paths) > 2, timeout=90)
    assert "appendonly yes" in worker.stderr and "maxmemory-policy noeviction" in worker.stderr
    server.client.config_set("maxmemory-policy", "noeviction")
    server.client.config_set("maxmemory", 1)
    wait_until(lambda: "is full: raise its `maxmemory`" in worker.stderr)
    asked = len(site.paths)
    assert "full" in swarm.run("status").stdout
    swarm.run("add", site.url + "/added")
    assert len(site.paths) <= asked + 1 < 20
    server.client.config_set("maxmemory", 0)
    worker.wait()
    assert sorted(site.paths) == sorted(["/", "/added", *paths])
    assert len(swarm.merge()) == 22


def test_members_take_turns_at_an_address_that_their_domains_share(swarm, serve, nameserver):
    site, names = serve(default=lambda _: page()), [f"site{n}.test" for n in range(12)]
    for name in names:
        nameserver.set(name, site.address)
    settings = {"OPIC_DNS_SERVERS": nameserver.host, "DOWNLOAD_DELAY": 0.01, "OPIC_ADDRESS_DELAY": DELAY}
    settings["ROBOTSTXT_OBEY"] = False
    with swarm.paused():
        seeds = [f"http://{name}:{site.port}/" for name in names]
        members = [swarm.start(name, seeds, settings, sitemaps=False) for name in "ab"]
        for name in "ab":
            swarm.wait_for(name)
    for member in members:
        member.wait()
    assert min(row["pages"] for row in swarm.run("status", "--json").json()["swarm"]["workers"]) > 0
    times = sorted(request.start for request in site.log)
    # Over five requests, so that one that was slow to arrive does not count.
    assert len(times) == 12 and min(b - a for a, b in zip(times, times[5:], strict=False)) > 4 * DELAY
