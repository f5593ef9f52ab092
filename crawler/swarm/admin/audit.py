"""Checking a swarm's invariants. The swarm must be locked, or have no worker."""

from collections import Counter
from collections.abc import Iterator

from crawler.store.records import PageFlag, State, count_name
from crawler.swarm.redis import queries
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.records import LEASE, LEASED, PageRecord, unpack


def audit(client: SwarmClient) -> Iterator[str | None]:
    """Yield each problem, and None now and then, for the caller to renew its lock."""
    totals, server = queries.raw_totals(client), client.redis.client
    cash, states = 0, Counter[str]()
    with client.redis.errors():
        for at in range(client.partitions):
            leases = {LEASE.unpack(data).page for data in server.hvals(client.key("loans", at))}
            # A scan repeats nothing while its hash is not resized, as when nothing writes to it.
            for number, (key, data) in enumerate(server.hscan_iter(client.key("pages", at), count=1000)):
                record = PageRecord.unpack(data)
                cash += record.cash
                states[
                    count_name(record.state, PageFlag.ASSET * record.is_asset)
                    + (record.reason and f":{record.reason}")
                ] += 1
                if record.cash < 0:
                    yield f"{record.url} has negative cash"
                if record.flags & LEASED and key not in leases:
                    yield f"{record.url} is leased to no one"
                stray = record.state == State.QUEUED and not record.flags & (LEASED | PageFlag.IN_QUEUE)
                if stray and not _awaits_review(client, at, key):
                    yield f"{record.url} is queued, but neither in the queue nor postponed"
                if number % 1000 == 0:
                    yield None
        held = totals["virtual"] + cash + _cash_in_transit(client)
    if totals["virtual"] < 0 or totals["minted"] != held:
        yield f"cash is not conserved: {totals['minted']} minted, {held} held"
    if +Counter(queries.totals(client).counts) != states:
        yield "the totals of pages by state do not match the records"


def _awaits_review(client: SwarmClient, at: int, key: bytes) -> bool:
    if client.redis.client.zscore(client.key("postponed", at), key) is not None:
        return True
    state = queries.partitions(client)[at]
    return bool(state.reviewing or not state.run)


def _cash_in_transit(client: SwarmClient) -> int:
    server, cash = client.redis.client, 0
    delivered = [server.hgetall(client.key("delivered", at)) for at in range(client.partitions)]
    for source in range(client.partitions):
        for entry_id, fields in server.xrange(client.key("outbox", source)):
            ((target, messages),) = fields.items()
            if int(entry_id.partition(b"-")[0]) > int(delivered[int(target)].get(b"%d" % source, 0)):
                cash += sum(message[2] for message in unpack(messages) if message[0] == b"cash")
    return cash
