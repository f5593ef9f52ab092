"""Converting a swarm of format 1 or 2, which kept every URL's record in Redis, into slot logs."""

import json
import re
import secrets
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgpack

from crawler.errors import OpicError
from crawler.frontier.learning.site_model import SiteModel
from crawler.store.records import STATE_NAMES, UNIT, PageFlag, Site, SiteFlag, State
from crawler.swarm.entries import FORMAT, IMPORTED, WITH_STARTING_CASH, Entry, Message, Row
from crawler.swarm.partition.sites import SiteDetails, SiteRow
from crawler.swarm.redis import logs, registry
from crawler.swarm.redis.client import METADATA, PARTITIONS, Metadata, SwarmClient
from crawler.swarm.slots import SHARED, slot_of
from crawler.web.scope import domain_of
from crawler.web.urls import split

# Cash, history, state, flags, depth, rank, hops, attempts, order and referrer; then the reason and the URL.
_PAGE = struct.Struct("<dfBHHiBBI10s")
_ASSET = 1 << 8
# Places in the arrays of a visit and of a site.
_LAST_VISIT, _STATUS, _WORKER = 4, 6, 8
_FLAGS, _ADDRESS, _LATENCY, _CRAWL_DELAY, _READY_AT, _UNREAD, _COUNTS = 0, 1, 4, 5, 8, 13, 18
_KEPT_KEYS = re.compile(
    rb"\w+\}:(?:log|told|counts|site_rows|site_details|generation|steering|added|beats|history|present|slots|sync|tokens)"
)
_AT_ONCE = 2000


def upgrade_swarm(client: SwarmClient, is_restoring: bool = False) -> None:
    """Turn an older swarm into slot logs. It can be repeated, and its old keys go only at the end."""
    metadata = client.metadata()
    if not metadata or metadata["format"] == FORMAT or (metadata["loading"] and not is_restoring):
        return
    if names := registry.live_members(metadata, registry.read_reports(client), client.now()):
        raise OpicError(f"workers of an earlier release are running ({', '.join(names)}): stop them first")
    slots = metadata["partitions"] if metadata["partitions"] > 1 else PARTITIONS
    _OldSwarm(client, metadata, slots).write_logs()
    news = {"format": FORMAT, "partitions": slots, "generation": secrets.token_hex(8)}
    client.adopt(client.update(METADATA, lambda found: found if found["format"] == FORMAT else found | news))
    client.erase(_KEPT_KEYS.fullmatch)


class _OldSwarm:
    """Reads an older swarm's keys, one partition at a time, and writes them as entries of the logs."""

    def __init__(self, client: SwarmClient, metadata: Metadata, slots: int) -> None:
        self._client, self._slots = client, slots
        self._partitions: int = metadata["partitions"]
        self._names = {member["number"]: name for name, member in metadata["workers"].items()}
        self._sender, self._number = secrets.token_hex(8), 0
        self._counts: dict[int, Counter[str]] = defaultdict(Counter)

    def write_logs(self) -> None:
        client = self._client
        addresses = [one.decode() for one in client.redis.ask("SMEMBERS", client.key("seed_addresses"))]
        self._send([Message(SHARED, Entry(seed_addresses=addresses).pack())])
        for partition in range(self._partitions):
            self._copy_roots(partition)
            may_fall_back = self._copy_sites(partition)
            pages = self._client.scan("pages", partition)
            while batch := list(islice(pages, _AT_ONCE)):
                self._send_rows(self._rows(partition, batch, may_fall_back), are_links=False)
            self._send_rows(self._in_transit(partition), are_links=True)
        # Another process may have done all this meanwhile, and have removed the old keys.
        client.redis.ask_all(
            [("SET", client.key("counts", at), json.dumps(one), "NX") for at, one in self._counts.items()]
        )

    def _copy_roots(self, partition: int) -> None:
        members = self._client.redis.ask("SMEMBERS", self._client.key("roots", partition))
        parts = (one[2:].decode().partition("/") for one in members if one.startswith(b"p "))
        roots = [(host, slash + prefix, domain_of(f"http://{host}")) for host, slash, prefix in parts]
        self._send([Message(SHARED, Entry(roots=roots).pack())])

    def _copy_sites(self, partition: int) -> set[bytes]:
        """Return the keys of the seeds that may still fall back to http."""
        client, may_fall_back = self._client, set()
        for key, data in self._client.scan("sites", partition):
            name, values = key.decode(), _unpack(data)
            sitemaps, seeds, model = client.redis.ask_all(
                [
                    ("HGETALL", client.key(f"sitemaps:{name}", partition)),
                    ("HKEYS", client.key(f"fallbacks:{name}", partition)),
                    ("HGET", client.key("models", partition), name),
                ]
            )
            may_fall_back.update(seeds)
            site = Site(0, values[_ADDRESS], values[_FLAGS] & ~(SiteFlag.SITEMAPS | SiteFlag.PROBE))
            site.crawl_delay, site.ready_at = values[_CRAWL_DELAY], values[_READY_AT]
            site.latency = values[_LATENCY]
            for state, count in zip(STATE_NAMES, values[_COUNTS:], strict=False):
                setattr(site, state, int(count))
            waiting = [
                (url.decode(), int(level), int(values[_UNREAD] > 0)) for url, level in sitemaps.items()
            ]
            details = SiteDetails(sitemaps=waiting, model=SiteModel.unpack(model).summary().pack())
            rows = {name: SiteRow(IMPORTED, site, "").pack()}, {name: details.pack()}
            self._send([Message(slot_of(name, self._slots), b"", None, *rows)])
        return may_fall_back

    def _rows(
        self, partition: int, pages: list[tuple[bytes, bytes]], may_fall_back: set[bytes]
    ) -> Iterator[Row]:
        client, records = self._client, [_PAGE.unpack_from(data) for _, data in pages]
        visits = client.redis.ask("HMGET", client.key("visits", partition), *(key for key, _ in pages))
        referrers = client.redis.ask(
            "HMGET", client.key("pages", partition), *(record[-1] for record in records)
        )
        for (key, data), record, visit, referrer in zip(pages, records, visits, referrers, strict=True):
            cash, history, state, old_flags, depth, _, hops, *_ = record
            reason, url = _texts(data)
            flags = old_flags & (PageFlag.SEED | PageFlag.BARRED) | PageFlag.ASSET * bool(old_flags & _ASSET)
            flags |= PageFlag.TRY_HTTP * (key in may_fall_back)
            row = Row(url, depth, int(cash), flags, hops, referrer=_texts(referrer)[1] if referrer else "")
            if state != State.QUEUED:
                row = row._replace(state=state, reason=reason, history=history)
            if state != State.QUEUED and visit and (values := _unpack(visit))[_LAST_VISIT]:
                member = self._names.get(values[_WORKER], IMPORTED)
                row = row._replace(member=member, last_visit=int(values[_LAST_VISIT]), status=values[_STATUS])
            self._counts[slot_of(split(url)[0], self._slots)][row.count_name] += 1
            yield row

    def _in_transit(self, partition: int) -> Iterator[Row]:
        """The URLs in messages that one partition had for another."""
        for _, fields in self._client.redis.ask("XRANGE", self._client.key("outbox", partition), "-", "+"):
            for kind, _, *rest in (message for data in fields.values() for message in _unpack(data)):
                if rest and isinstance(rest[0], bytes) and rest[0].startswith((b"http://", b"https://")):
                    depth = rest[2] if kind == b"link" else rest[3] if kind == b"redirect" else 1
                    flags = PageFlag.ASSET | PageFlag.BARRED if kind == b"need" else WITH_STARTING_CASH
                    yield Row(rest[0].decode(), depth, UNIT * (kind != b"need"), flags)

    def _send_rows(self, rows: Iterator[Row], are_links: bool) -> None:
        entries: dict[int, Entry] = defaultdict(Entry)
        for row in rows:
            entry = entries[slot_of(split(row.url)[0], self._slots)]
            (entry.links if are_links else entry.pages).append(row)
        self._send([Message(slot, entry.pack()) for slot, entry in entries.items()])

    def _send(self, messages: list[Message]) -> None:
        self._number += 1
        logs.append(self._client, self._sender, self._number, "", messages)


def _unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, raw=True, strict_map_key=False)


def _texts(record: bytes) -> tuple[str, str]:
    reason, _, url = record[_PAGE.size :].decode().partition("\0")
    return reason, url
