"""Checking a swarm's invariants. The swarm must be held, or have no worker."""

from collections import Counter
from collections.abc import Iterator

from crawler.store.records import STATE_NAMES, PageFlag, State
from crawler.swarm.redis import queries
from crawler.swarm.redis.client import Queen
from crawler.swarm.redis.records import LEASED, LOAN, Entry, unpack


def audit(queen: Queen) -> Iterator[str | None]:
    """Yield each problem, and None now and then, for the caller to renew its hold."""
    totals, client = queries.raw_totals(queen), queen.redis.client
    cash, states = 0, Counter[str]()
    with queen.redis.errors():
        for at in range(queen.partitions):
            loans = {LOAN.unpack(data).page for data in client.hvals(queen.key("loans", at))}
            # A scan repeats nothing while its hash is not resized, as when nothing writes to it.
            for number, (key, data) in enumerate(client.hscan_iter(queen.key("pages", at), count=1000)):
                entry = Entry.unpack(data)
                cash += entry.cash
                states[STATE_NAMES[entry.state] + (entry.reason and f":{entry.reason}")] += 1
                if entry.cash < 0:
                    yield f"{entry.url} has negative cash"
                if entry.flags & LEASED and key not in loans:
                    yield f"{entry.url} is leased to no one"
                stray = entry.state == State.QUEUED and not entry.flags & (LEASED | PageFlag.IN_QUEUE)
                if stray and not _awaits_review(queen, at, key):
                    yield f"{entry.url} is queued, but neither in the queue nor postponed"
                if number % 1000 == 0:
                    yield None
        held = totals["virtual"] + cash + _cash_in_transit(queen)
    if totals["virtual"] < 0 or totals["minted"] != held:
        yield f"cash is not conserved: {totals['minted']} minted, {held} held"
    if +Counter(queries.totals(queen).counts) != states:
        yield "the totals of pages by state do not match the records"


def _awaits_review(queen: Queen, at: int, key: bytes) -> bool:
    if queen.redis.client.zscore(queen.key("postponed", at), key) is not None:
        return True
    state = queries.partitions(queen)[at]
    return bool(state.reviewing or not state.run)


def _cash_in_transit(queen: Queen) -> int:
    client, cash = queen.redis.client, 0
    delivered = [client.hgetall(queen.key("delivered", at)) for at in range(queen.partitions)]
    for source in range(queen.partitions):
        for entry_id, fields in client.xrange(queen.key("outbox", source)):
            ((target, messages),) = fields.items()
            if int(entry_id.partition(b"-")[0]) > int(delivered[int(target)].get(b"%d" % source, 0)):
                cash += sum(message[2] for message in unpack(messages) if message[0] == b"cash")
    return cash
