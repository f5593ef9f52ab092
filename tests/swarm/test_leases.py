"""What workers can and cannot do to each other, on a simulated clock."""

import pytest

from crawler.errors import OpicError, UsageError
from crawler.store.records import UNIT
from crawler.swarm.admin import checkpoint
from crawler.swarm.redis import queries, registry
from crawler.swarm.redis.client import METADATA
from crawler.swarm.redis.connection import LockedError
from crawler.swarm.redis.shared_config import SharedConfig
from crawler.swarm.worker.outbox_relay import OutboxRelay
from crawler.web.outcome import Outcome, Result
from crawler.web.seeds import Seed
from tests.frontier.rig import A, B, C, PartitionedRig, config_of, fetched

HOME = f"{A}/"


def wait(rig, seconds):
    """Let time pass while Redis is up and being asked."""
    for _ in range(seconds):
        rig.now += 1
        rig.frontier.poll()


def everything(rig):
    """All of the crawl's keys but the partitions' own counters."""
    client, keys = rig.client.redis.client, rig.client.redis.keys(rig.client.every_key)
    return {key: client.dump(key) for key in keys if not key.endswith((b":state", b":originals"))}


def test_a_silent_workers_lease_passes_on_and_its_late_word_changes_nothing(pair):
    one, two = pair
    frozen, other = two.open(HOME, delay=5), one.open(delay=5)
    frozen.settle(frozen.lease(1)[0], fetched(address="192.0.2.1"))
    (stale,) = frozen.lease(1)
    wait(one, 29)
    assert other.lease(9) == []
    wait(one, 2)
    assert other.lease(9) == []  # the request may have gone out as the lease ended
    wait(one, 4)
    (fresh,) = other.lease(9)
    assert fresh.url == HOME
    before = everything(one)
    frozen.renew([stale])
    assert stale.good_until == 0
    assert frozen.settle(stale, fetched(f"{A}/late")) is None
    frozen.release(stale)
    frozen.confirm([stale])
    assert everything(one) == before
    assert other.settle(fresh, fetched()) is not None
    one.close_and_verify()


def test_a_lease_outlasts_an_outage_and_lasts_while_it_is_renewed(pair):
    one, two = pair
    holder, other = two.open(HOME), one.open()
    (lease,) = holder.lease(1)
    one.now += 600  # Redis heard from no one
    for _ in range(5):
        wait(one, 10)
        assert other.lease(9) == []
        holder.renew([lease])
    assert holder.settle(lease, fetched()) is not None


def test_a_page_whose_copy_never_reached_the_disk_is_fetched_again_in_its_turn(pair):
    one, two = pair
    dying, _ = two.open(HOME, f"{B}/"), one.open()
    home, kept = dying.lease(9)
    dying.settle(home, fetched(f"{A}/1", body=b"home"))
    dying.settle(kept, fetched(body=b"kept"))
    dying.confirm([kept])
    assert not one.frontier.lease(0) and not one.frontier.is_idle()
    wait(one, 31)
    assert one.crawl({}) == [HOME, f"{A}/1"]


def test_a_link_between_partitions_is_credited_once_whoever_carries_it(tmp_path):
    with PartitionedRig(tmp_path) as rig:
        frontier, client = rig.open(HOME, scope="web", damping=1), rig.client
        (lease,) = frontier.lease(1)
        outbox, frontier.outbox.forward = OutboxRelay(client), lambda sources: None
        frontier.settle(lease, fetched(f"{B}/", f"{C}/"))
        rig.commit()
        assert rig.look_up(f"{B}/") is None and frontier.next_wake() is not None and not frontier.is_idle()
        rig.check_cash()
        source = client.partition_of(lease.key)
        for entry in 2 * outbox.collect([source]):
            outbox.deliver([entry])  # and its carrier dies
            rig.check_cash()
        outbox.forward([source])
        assert [rig.look_up(f"{site}/").cash for site in (B, C)] == [UNIT * 3 // 2] * 2
        assert queries.outstanding(client) == {"leased": 0, "in_transit": 0}


def test_the_budget_is_exact_and_what_reached_no_site_is_given_back(pair):
    one, two = pair
    frontiers = [rig.connect(config_of(concurrency=9), max_pages=10) for rig in pair]
    frontiers[0].add([Seed(f"{site}/{n}", None, None) for site in (A, B, C) for n in range(9)])
    first, second = (frontier.lease(7) for frontier in frontiers)
    assert (len(first), len(second)) == (7, 3)
    frontiers[0].settle(first[0], Outcome(Result.REFUSED, "robots"))
    frontiers[0].settle(first[1], fetched())
    frontiers[0].release(first[2])
    assert len(frontiers[1].lease(9)) == 2
    assert one.client.run == two.client.run


def test_a_run_begins_only_with_a_lone_worker_of_the_last_one(pair):
    one, two = pair

    def join(rig, **options):
        one.now += 10  # so that no one is alive
        return registry.join(rig.client, rig.name, "disk", SharedConfig(config_of(**options), 5))[1]

    assert [join(one), join(two), join(two), join(one)] == [True, False, True, False]
    assert join(one, delay=3)
    with pytest.raises(
        UsageError, match=r"DOWNLOAD_DELAY is 4 here and 3 there; scope is|scope is 'web' here"
    ):
        registry.join(two.client, "two", "disk", SharedConfig(config_of(delay=4, scope="web"), 5))
    one.now += 10
    with pytest.raises(UsageError, match="conflicts with the swarm"):
        registry.join(two.client, "stranger", "disk", SharedConfig(config_of(), 5))
    with pytest.raises(UsageError, match="has another store"):
        registry.join(two.client, "two", "new disk", SharedConfig(config_of(delay=3), 5))


def test_forgetting_a_worker_queues_its_pages_and_no_304_stands_in_for_them(pair):
    one, two = pair
    etag = {"head": b"HTTP/1.1 200 OK\r\nETag: x\r\n"}
    two.open(HOME)
    two.crawl({HOME: fetched(f"{A}/1", body=b"home", **etag)}, limit=1)
    two.close()
    one.open()
    one.crawl({})
    one.now += 100
    revisits = one.open(mode="refresh", concurrency=2).lease(9)
    assert {lease.url: lease.validators for lease in revisits}[HOME] == {"If-None-Match": "x"}
    with pytest.raises(OpicError, match="stop it first"):
        registry.forget(two.client, "one")
    assert registry.forget(two.client, "two") == 1
    for lease in revisits:
        one.frontier.settle(lease, Outcome(Result.UNCHANGED, status=304))
    (lease,) = one.frontier.lease(9)
    assert (lease.url, lease.validators) == (HOME, None)


def test_a_checkpoint_brings_back_the_same_crawl(pair, tmp_path):
    one, _ = pair
    web = {f"{site}/{n}": [f"{to}/{n + 1}" for to in (A, B, C)] for site in (A, B, C) for n in range(6)}
    web[HOME] = [f"{A}/0", *(f"http://outside.test/{n}" for n in range(1500))]
    one.open(HOME, f"{B}/0", f"{C}/0", obey_robots=True)
    one.crawl(web, limit=5)
    one.commit()
    with checkpoint.locked(one.client), pytest.raises(LockedError):
        one.frontier.lease(1)
    checkpoint.save(one.client, file := tmp_path / "saved")
    rest = one.crawl(web)
    one.now += 10
    with pytest.raises(UsageError, match="--replace"):
        checkpoint.restore(one.client, file, replace=False)
    data = file.read_bytes()
    for damaged in (data[:-3], data[:-2] + bytes([data[-2] ^ 1]) + data[-1:], data[:99], b"", b"text"):
        (bad := tmp_path / "bad").write_bytes(damaged)
        with pytest.raises(UsageError, match="damaged"):
            checkpoint.restore(one.client, bad, replace=True)
    checkpoint.restore(one.client, file, replace=True)
    one.frontier.recover()
    assert len(rest) == 17 and one.crawl(web) == rest


def test_a_newer_format_and_a_lost_crawl_are_named(pair):
    one, two = pair
    frontier = one.open(HOME)
    one.client.update(METADATA, lambda metadata: metadata | {"format": 99})
    with pytest.raises(OpicError, match="upgrade opic"):
        two.open()
    one.client.erase()
    with pytest.raises(OpicError, match="no longer holds this crawl"):
        frontier.lease(1)
