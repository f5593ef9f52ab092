"""Read-only queries on a swarm: its counts, its best pages and sites, and any URL's record."""

import zlib
from collections import Counter
from collections.abc import Sequence
from types import SimpleNamespace

from crawler.frontier.learning.site_model import SiteModel, unpack_event
from crawler.store.records import STATE_NAMES, UNIT, State
from crawler.store.totals import Totals
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.keys import NO_KEY, page_key, site_byte
from crawler.swarm.redis.records import PARTITION, POINTS, SITE, VISIT, PageRecord
from crawler.web.urls import split


def raw_totals(client: SwarmClient) -> Counter[str]:
    sums: Counter[str] = Counter()
    for found in client.ask_each("HGETALL", "totals"):
        sums.update({name.decode(): int(value) for name, value in found.items()})
    return sums


def totals(client: SwarmClient) -> Totals:
    sums = raw_totals(client)
    counts = {
        name: count
        for name, count in sums.items()
        if name.partition(":")[0].removeprefix("asset ") in STATE_NAMES
    }
    dropped = {name.partition(":")[2]: count for name, count in sums.items() if name.startswith("dropped:")}
    pages, sites = sum(counts.values()), sum(client.ask_each("HLEN", "sites"))
    minted, virtual = sums["minted"], sums["virtual"]
    return Totals(pages=pages, sites=sites, minted=minted, virtual=virtual, counts=counts, dropped=dropped)


def partitions(client: SwarmClient) -> list[SimpleNamespace]:
    return [PARTITION.unpack(data) for data in client.ask_each("GET", "state")]


def outstanding(client: SwarmClient) -> dict[str, int]:
    leased = sum(client.ask_each("ZCARD", "leases"))
    return {"leased": leased, "in_transit": sum(client.ask_each("XLEN", "outbox"))}


def memory(client: SwarmClient) -> tuple[int, bool]:
    """The bytes that Redis uses for all its crawls (0 if it will not say), and whether a server is full."""
    infos = client.redis.infos("memory")
    is_full = any(0 < info["maxmemory"] < info["used_memory"] for info in infos)
    return sum(info["used_memory"] for info in infos), is_full


def page_records(client: SwarmClient, keys: Sequence[bytes]) -> list[PageRecord | None]:
    found = client.redis.ask_all([("HGET", client.key_for("pages", key), key) for key in keys])
    return [PageRecord.unpack(data) if data else None for data in found]


def url_of(client: SwarmClient, key: bytes | None) -> str | None:
    record = page_records(client, [key])[0] if key and key != NO_KEY else None
    return record.url if record else None


def visits(client: SwarmClient, keys: Sequence[bytes]) -> list[SimpleNamespace]:
    found = client.redis.ask_all([("HGET", client.key_for("visits", key), key) for key in keys])
    return list(map(VISIT.unpack, found))


def visit(client: SwarmClient, key: bytes) -> SimpleNamespace:
    return visits(client, [key])[0]


def scan(
    client: SwarmClient, name: str, partition: int, cursor: int, count: int
) -> tuple[int, list[tuple[bytes, bytes]]]:
    """One step through a partition's hash: the next cursor, which is 0 at the end, and some entries."""
    following, entries = client.redis.ask("HSCAN", client.key(name, partition), cursor, "COUNT", count)
    return int(following), list(entries.items())


def all_sites(client: SwarmClient) -> dict[str, SimpleNamespace]:
    found: dict[str, SimpleNamespace] = {}
    for partition in range(client.partitions):
        cursor = None
        while cursor != 0:
            cursor, entries = scan(client, "sites", partition, cursor or 0, 1000)
            found |= {name.decode(): SITE.unpack(data) for name, data in entries}
    return found


class SharedRoots:
    """A swarm's scope, with the methods of `StoredRoots` that read."""

    def __init__(self, client: SwarmClient) -> None:
        self._client = client

    def has_host(self, host: str) -> bool:
        return self._has(host, [f"h {host}"])

    def has_prefix(self, host: str, prefixes: list[str]) -> bool:
        return self._has(host, [f"p {host}{prefix}" for prefix in prefixes])

    def has_domain(self, domain: str) -> bool:
        return self._has(f"[{domain}]" if ":" in domain else domain, [f"d {domain}"])

    def _has(self, host: str, roots: list[str]) -> bool:
        key = self._client.key_for("roots", site_byte(f"http://{host}"))
        return any(self._client.redis.ask_all([("SISMEMBER", key, root) for root in roots]))


def sites(client: SwarmClient, names: Sequence[str]) -> list[SimpleNamespace | None]:
    commands = [("HGET", client.key_for("sites", site_byte(name)), name) for name in names]
    return [SITE.unpack(data) if data else None for data in client.redis.ask_all(commands)]


def robots(client: SwarmClient, site: str) -> bytes | None:
    data = client.redis.ask("HGET", client.key_for("robots", site_byte(site)), site)
    return None if data is None else zlib.decompress(data)


def queue_position(client: SwarmClient, record: PageRecord) -> tuple[dict[str, int], float]:
    """A page's position in its site's queue, and until when it is postponed."""
    at = client.partition_of(key := page_key(record.url))
    queue = client.key(f"queue:{split(record.url)[0]}", at)
    member = (0xFFFFFFFF - record.order).to_bytes(4) + key
    commands = [("ZREVRANK", queue, member), ("ZCARD", queue), ("ZSCORE", client.key("postponed", at), key)]
    ahead, length, due = client.redis.ask_all(commands)
    return {"place": (ahead or 0) + 1, "of": length}, float(due or 0)


def best_pages(client: SwarmClient, count: int) -> list[PageRecord]:
    """The most important fetched pages, from the short list that each partition keeps."""
    found = page_records(client, [key for key, _ in _best(client, "best", 2 * count)])
    fetched = [page for page in found if page and page.state == State.FETCHED and not page.flags & POINTS]
    return sorted(fetched, key=lambda record: -record.importance)[:count]


def best_sites(client: SwarmClient, count: int) -> list[tuple[str, float]]:
    """The sites whose pages have passed on the most cash."""
    return [(name.decode(), cash / UNIT) for name, cash in _best(client, "best_sites", count)]


def _best(client: SwarmClient, name: str, count: int) -> list[tuple[bytes, float]]:
    lists = client.ask_each("ZRANGE", name, 0, count - 1, "REV", "WITHSCORES")
    pairs = [pair for flat in lists for pair in zip(flat[::2], map(float, flat[1::2]), strict=True)]
    return sorted(pairs, key=lambda pair: -pair[1])[:count]


def site_model(client: SwarmClient, site: str) -> SiteModel:
    [[(_, snapshot, _, events)]] = client.scatter("catch_up", [(site_byte(site), [site, -1, False])]).values()
    model = SiteModel.unpack(snapshot)
    for event in events:
        model.apply(unpack_event(event))
    return model
