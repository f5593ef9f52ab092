"""Writing and reading each slot's log, counts and sites."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from crawler.store.totals import Totals
from crawler.swarm.entries import Batch, DamagedEntryError, Entry, Message, Row, replay
from crawler.swarm.redis import registry
from crawler.swarm.redis.client import FORGOTTEN, SwarmClient
from crawler.swarm.redis.connection import script
from crawler.swarm.slots import SHARED, slot_of
from crawler.web.scope import Root
from crawler.web.urls import split

ENTRIES_AT_ONCE = 50


class RootSet:
    """Implements `Roots`, in memory."""

    def __init__(self, found: Iterable[Root]) -> None:
        self._roots = list(found)

    def has_host(self, host: str) -> bool:
        return any(root.host == host for root in self._roots)

    def has_prefix(self, host: str, prefixes: list[str]) -> bool:
        return any(root.host == host and root.prefix in prefixes for root in self._roots)

    def has_domain(self, domain: str) -> bool:
        return any(root.domain == domain for root in self._roots)


class Logged(NamedTuple):
    position: str
    process: str  # that wrote it
    data: bytes


def send(client: SwarmClient, sender: str, process: str, batch: Batch) -> None:
    for phase, messages in enumerate(batch.phases):
        append(client, sender, batch.number * len(batch.phases) + phase, process, messages)


def append(client: SwarmClient, sender: str, number: int, process: str, messages: Sequence[Message]) -> None:
    """A sender's numbers must grow. A message whose number its slot has had is ignored."""
    calls = []
    for one in messages:
        counts = "" if one.counts is None else json.dumps(one.counts)
        start = client.key("log", one.slot), sender, number, process, one.entry, counts, one.trim
        calls.append((*start, len(one.sites), *chain(*one.sites.items(), *one.details.items())))
    client.redis.evaluate(script("append"), calls)


def read(client: SwarmClient, cursors: Mapping[int, tuple[str, int]]) -> dict[int, list[Logged]]:
    """The next entries of some slots: for each, after a position and up to a number."""
    commands = [
        ("XRANGE", client.key("log", slot), f"({cursor}", "+", "COUNT", count)
        for slot, (cursor, count) in cursors.items()
    ]
    return {
        slot: [
            Logged(at.decode(), process.decode(), data) for at, one in found for process, data in one.items()
        ]
        for slot, found in zip(cursors, client.redis.ask_all(commands), strict=True)
    }


def entries(client: SwarmClient, slot: int) -> Iterator[Entry]:
    cursor = "0"
    while found := read(client, {slot: (cursor, ENTRIES_AT_ONCE)})[slot]:
        yield from (Entry.unpack(one.data) for one in found)
        cursor = found[-1].position


def rows(client: SwarmClient, slot: int) -> dict[str, Row]:
    """Every URL of a slot. This reads its whole log."""
    return replay(entries(client, slot), client.document(FORGOTTEN) or {})


def problems(client: SwarmClient, slot: int) -> Iterator[str]:
    """What is wrong with a slot's log. An empty text is yielded for each entry that is sound."""
    try:
        for entry in entries(client, slot):
            urls = (row.url for row in (*entry.pages, *entry.links))
            strays = [url for url in urls if slot_of(split(url)[0], client.partitions) != slot]
            yield (
                f"{strays[0]} is in the log of slot {slot}, whose owner would never fetch it"
                if strays
                else ""
            )
    except DamagedEntryError as error:
        yield f"slot {slot}: {error}"


def recount(client: SwarmClient, slot: int) -> None:
    """Publish a slot's counts from its log, as it may have no owner to do so."""
    counts = Counter(row.count_name for row in rows(client, slot).values())
    client.redis.ask("SET", client.key("counts", slot), json.dumps(counts))


def roots(client: SwarmClient) -> RootSet:
    return RootSet(Root(*root) for entry in entries(client, SHARED) for root in entry.roots)


def totals(client: SwarmClient, reports: registry.Reports) -> Totals:
    """The whole crawl's counts. A URL out of scope counts once for each member that has seen it."""
    counts, dropped = Counter[str](), Counter[str]()
    for data in filter(None, client.ask_each("GET", "counts")):
        counts.update(json.loads(data))
    for report in reports.values():
        counts.update(report.get("unlogged", {}))
        dropped.update(report.get("dropped", {}))
    sites = sum(client.ask_each("HLEN", "site_rows"))
    return Totals(pages=counts.total(), sites=sites, counts=dict(counts), dropped=dict(dropped))
