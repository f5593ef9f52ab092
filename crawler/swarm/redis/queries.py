"""Reading a swarm from outside: its counts, its best pages and sites, and any URL's record."""

import zlib
from collections import Counter
from collections.abc import Sequence
from types import SimpleNamespace

from crawler.store.records import STATE_NAMES, UNIT, State
from crawler.store.totals import Totals
from crawler.swarm.redis.client import Queen
from crawler.swarm.redis.keys import NO_KEY, page_key, site_byte
from crawler.swarm.redis.records import PARTITION, POINTS, SITE, VISIT, Entry
from crawler.web.urls import split


def _each(queen: Queen, command: str, name: str, *arguments: object) -> list[tuple[object, ...]]:
    return [(command, queen.key(name, at), *arguments) for at in range(queen.partitions)]


def raw_totals(queen: Queen) -> Counter[str]:
    sums: Counter[str] = Counter()
    for found in queen.redis.ask_all(_each(queen, "HGETALL", "totals")):
        sums.update({name.decode(): int(value) for name, value in found.items()})
    return sums


def totals(queen: Queen) -> Totals:
    sums = raw_totals(queen)
    counts = {name: count for name, count in sums.items() if name.partition(":")[0] in STATE_NAMES}
    return Totals(
        pages=sum(counts.values()),
        sites=sum(queen.redis.ask_all(_each(queen, "HLEN", "sites"))),
        minted=sums["minted"],
        virtual=sums["virtual"],
        counts=counts,
        dropped={
            name.partition(":")[2]: count for name, count in sums.items() if name.startswith("dropped:")
        },
    )


def partitions(queen: Queen) -> list[SimpleNamespace]:
    return [PARTITION.unpack(data) for data in queen.redis.ask_all(_each(queen, "GET", "state"))]


def outstanding(queen: Queen) -> dict[str, int]:
    leased = sum(queen.redis.ask_all(_each(queen, "ZCARD", "leases")))
    return {"leased": leased, "in_transit": sum(queen.redis.ask_all(_each(queen, "XLEN", "outbox")))}


def memory(queen: Queen) -> tuple[int, bool]:
    """The bytes that Redis uses, for every crawl in it, and whether a server is full."""
    with queen.redis.errors():
        infos = [server.info("memory") for server in queen.redis.servers()]
    return sum(info["used_memory"] for info in infos), any(
        0 < i["maxmemory"] < i["used_memory"] for i in infos
    )


def entries(queen: Queen, keys: Sequence[bytes]) -> list[Entry | None]:
    found = queen.redis.ask_all([("HGET", queen.key("pages", queen.partition_of(key)), key) for key in keys])
    return [Entry.unpack(data) if data else None for data in found]


def url_of(queen: Queen, key: bytes | None) -> str | None:
    entry = entries(queen, [key])[0] if key and key != NO_KEY else None
    return entry.url if entry else None


def visit(queen: Queen, key: bytes) -> SimpleNamespace:
    return VISIT.unpack(queen.redis.ask("HGET", queen.key("visits", queen.partition_of(key)), key))


def sites(queen: Queen, names: Sequence[str]) -> list[SimpleNamespace | None]:
    commands = [("HGET", queen.key("sites", queen.partition_of(site_byte(name))), name) for name in names]
    return [SITE.unpack(data) if data else None for data in queen.redis.ask_all(commands)]


def robots(queen: Queen, site: str) -> bytes | None:
    data = queen.redis.ask("HGET", queen.key("robots", queen.partition_of(site_byte(site))), site)
    return None if data is None else zlib.decompress(data)


def waiting(queen: Queen, entry: Entry) -> tuple[dict[str, int], float]:
    """A page's place in its site's queue, and until when it is postponed."""
    at = queen.partition_of(key := page_key(entry.url))
    queue, member = (
        queen.key(f"queue:{split(entry.url)[0]}", at),
        (0xFFFFFFFF - entry.order).to_bytes(4) + key,
    )
    commands = [("ZREVRANK", queue, member), ("ZCARD", queue), ("ZSCORE", queen.key("postponed", at), key)]
    ahead, length, due = queen.redis.ask_all(commands)
    return {"place": (ahead or 0) + 1, "of": length}, float(due or 0)


def best_pages(queen: Queen, count: int) -> list[Entry]:
    """Among the few that each partition keeps for this."""
    found = entries(queen, [key for key, _ in _best(queen, "best", 2 * count)])
    fetched = [
        entry for entry in found if entry and entry.state == State.FETCHED and not entry.flags & POINTS
    ]
    return sorted(fetched, key=lambda entry: -entry.importance)[:count]


def best_sites(queen: Queen, count: int) -> list[tuple[str, float]]:
    """By the cash that their pages have passed on."""
    return [(name.decode(), cash / UNIT) for name, cash in _best(queen, "best_sites", count)]


def _best(queen: Queen, name: str, count: int) -> list[tuple[bytes, float]]:
    lists = queen.redis.ask_all(_each(queen, "ZRANGE", name, 0, count - 1, "REV", "WITHSCORES"))
    pairs = [pair for flat in lists for pair in zip(flat[::2], map(float, flat[1::2]), strict=True)]
    return sorted(pairs, key=lambda pair: -pair[1])[:count]
