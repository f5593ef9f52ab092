"""Redis as it is run in production: a cluster that is resharded, and users with few rights."""

import pytest

from practice import redis_server
from tests.support.needs import need_redis
from tests.support.product import wait_until
from tests.swarm.workers import Workers


@pytest.fixture
def nodes():
    need_redis()
    with redis_server.cluster(2) as running:
        yield running


def cluster(node, *words):
    return node.client.execute_command("CLUSTER", *words)


def test_a_worker_without_info_waits_while_its_slots_move(opic, practice_web, nodes):
    for node in nodes:
        node.client.execute_command("ACL", "SETUSER", "few", "on", ">pw", "~opic:*", "+@all", "-@dangerous")
    web = practice_web(sites=4, pages=25, latency=0.1)
    swarm = Workers(opic, nodes[0].url.replace("//", "//few:pw@") + "?partitions=2")
    worker = swarm.start("one", web.seeds)
    wait_until(lambda: len(web.requested) > 8 or not worker.running)
    moves = [
        (slot, source, target)
        for source, target in (nodes, nodes[::-1])
        for slot in {cluster(source, "KEYSLOT", key) for key in source.client.scan_iter()}
    ]

    def move_keys(slot, source, target, count):
        if keys := cluster(source, "GETKEYSINSLOT", slot, count):
            source.client.migrate("127.0.0.1", target.port, keys, 0, 5000)

    for slot, source, target in moves:
        cluster(target, "SETSLOT", slot, "IMPORTING", cluster(source, "MYID"))
        cluster(source, "SETSLOT", slot, "MIGRATING", cluster(target, "MYID"))
        move_keys(slot, source, target, 2)
    wait_until(lambda: "Waiting for the swarm" in worker.stderr or not worker.running)
    assert set(web.requested) != web.urls
    for slot, source, target in moves:
        move_keys(slot, source, target, 1000)
        for node in (target, source):
            cluster(node, "SETSLOT", slot, "NODE", cluster(target, "MYID"))
    assert worker.wait().stderr.count("refuses INFO") == 1
    assert set(swarm.merge()) == web.urls
    swarm.run("status")
