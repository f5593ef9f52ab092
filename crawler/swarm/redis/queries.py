"""Reading a swarm from outside: its counts, its best pages and sites, and any URL's record."""

import zlib
from collections import Counter
from collections.abc import Sequence
from types import SimpleNamespace

from crawler.store.records import STATE_NAMES, UNIT, State
from crawler.store.totals import Totals
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.keys import NO_KEY, page_key, site_byte
from crawler.swarm.redis.records import PARTITION, POINTS, SITE, VISIT, PageRecord
from crawler.web.urls import split


def _each(client: SwarmClient, command: str, name: str, *arguments: object) -> list[tuple[object, ...]]:
    return [(command, client.key(name, at), *arguments) for at in range(client.partitions)]


def raw_totals(client: SwarmClient) -> Counter[str]:
    sums: Counter[str] = Counter()
    for found in client.redis.ask_all(_each(client, "HGETALL", "totals")):
        sums.update({name.decode(): int(value) for name, value in found.items()})
    return sums


def totals(client: SwarmClient) -> Totals:
    sums = raw_totals(client)
    counts = {name: count for name, count in sums.items() if name.partition(":")[0] in STATE_NAMES}
    return Totals(
        pages=sum(counts.values()),
        sites=sum(client.redis.ask_all(_each(client, "HLEN", "sites"))),
        minted=sums["minted"],
        virtual=sums["virtual"],
        counts=counts,
        dropped={
            name.partition(":")[2]: count for name, count in sums.items() if name.startswith("dropped:")
        },
    )


def partitions(client: SwarmClient) -> list[SimpleNamespace]:
    return [PARTITION.unpack(data) for data in client.redis.ask_all(_each(client, "GET", "state"))]


def outstanding(client: SwarmClient) -> dict[str, int]:
    leased = sum(client.redis.ask_all(_each(client, "ZCARD", "leases")))
    return {"leased": leased, "in_transit": sum(client.redis.ask_all(_each(client, "XLEN", "outbox")))}


def memory(client: SwarmClient) -> tuple[int, bool]:
    """The bytes that Redis uses, for every crawl in it, and whether a server is full."""
    with client.redis.errors():
        infos = [server.info("memory") for server in client.redis.servers()]
    return sum(info["used_memory"] for info in infos), any(
        0 < i["maxmemory"] < i["used_memory"] for i in infos
    )


def page_records(client: SwarmClient, keys: Sequence[bytes]) -> list[PageRecord | None]:
    found = client.redis.ask_all(
        [("HGET", client.key("pages", client.partition_of(key)), key) for key in keys]
    )
    return [PageRecord.unpack(data) if data else None for data in found]


def url_of(client: SwarmClient, key: bytes | None) -> str | None:
    entry = page_records(client, [key])[0] if key and key != NO_KEY else None
    return entry.url if entry else None


def visit(client: SwarmClient, key: bytes) -> SimpleNamespace:
    return VISIT.unpack(client.redis.ask("HGET", client.key("visits", client.partition_of(key)), key))


def sites(client: SwarmClient, names: Sequence[str]) -> list[SimpleNamespace | None]:
    commands = [("HGET", client.key("sites", client.partition_of(site_byte(name))), name) for name in names]
    return [SITE.unpack(data) if data else None for data in client.redis.ask_all(commands)]


def robots(client: SwarmClient, site: str) -> bytes | None:
    data = client.redis.ask("HGET", client.key("robots", client.partition_of(site_byte(site))), site)
    return None if data is None else zlib.decompress(data)


def queue_position(client: SwarmClient, entry: PageRecord) -> tuple[dict[str, int], float]:
    """A page's place in its site's queue, and until when it is postponed."""
    at = client.partition_of(key := page_key(entry.url))
    queue, member = (
        client.key(f"queue:{split(entry.url)[0]}", at),
        (0xFFFFFFFF - entry.order).to_bytes(4) + key,
    )
    commands = [("ZREVRANK", queue, member), ("ZCARD", queue), ("ZSCORE", client.key("postponed", at), key)]
    ahead, length, due = client.redis.ask_all(commands)
    return {"place": (ahead or 0) + 1, "of": length}, float(due or 0)


def best_pages(client: SwarmClient, count: int) -> list[PageRecord]:
    """Among the few that each partition keeps for this."""
    found = page_records(client, [key for key, _ in _best(client, "best", 2 * count)])
    fetched = [
        entry for entry in found if entry and entry.state == State.FETCHED and not entry.flags & POINTS
    ]
    return sorted(fetched, key=lambda entry: -entry.importance)[:count]


def best_sites(client: SwarmClient, count: int) -> list[tuple[str, float]]:
    """By the cash that their pages have passed on."""
    return [(name.decode(), cash / UNIT) for name, cash in _best(client, "best_sites", count)]


def _best(client: SwarmClient, name: str, count: int) -> list[tuple[bytes, float]]:
    lists = client.redis.ask_all(_each(client, "ZRANGE", name, 0, count - 1, "REV", "WITHSCORES"))
    pairs = [pair for flat in lists for pair in zip(flat[::2], map(float, flat[1::2]), strict=True)]
    return sorted(pairs, key=lambda pair: -pair[1])[:count]
