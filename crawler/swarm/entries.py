"""What a slot's log holds. It is other members' links for the slot's owner, and all that a next owner needs.

Entries may be repeated or come late. Whatever their order, a visit outranks a page's being queued.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from itertools import starmap
from typing import NamedTuple, Self

import msgpack
import zstandard

from crawler.errors import OpicError
from crawler.store.records import UNIT, PageFlag, State, count_name

FORMAT = 3  # of all that a swarm keeps in Redis, and of a checkpoint
IMPORTED = ""  # in place of a member's name: the store that the swarm was loaded from

PAGE_FLAGS = PageFlag.SEED | PageFlag.BARRED | PageFlag.TRY_HTTP | PageFlag.ASSET
# A row's further flags.
WITH_STARTING_CASH = 1 << 16
LOGIN = 1 << 18  # a seed that came with a password
DUPLICATE = 1 << 19
LISTED = 1 << 20  # in a sitemap

_COMPRESSOR = zstandard.ZstdCompressor(write_checksum=True)

Forgotten = Mapping[str, float]  # when `opic swarm forget` named each member


class DamagedEntryError(OpicError):
    """An entry of a log cannot be read."""


class Row(NamedTuple):
    """One URL, as a member knows it."""

    url: str
    depth: int = 0
    cash: int = 0
    flags: int = 0
    hops: int = 0
    member: str = ""  # whose store has the visit
    state: int = State.QUEUED
    reason: str = ""
    referrer: str = ""
    last_visit: int = 0  # 0 unless it is visited
    status: int = 0
    history: float = 0.0
    target: str = ""  # of a redirect or a duplicate
    supersedes: int = 0  # for a page that is queued anew: the time of its last visit

    @property
    def importance(self) -> float:
        return self.history + self.cash / UNIT

    @property
    def count_name(self) -> str:
        return count_name(self.state, self.flags) + (f":{self.reason}" if self.reason else "")

    def is_lost(self, forgotten: Forgotten) -> bool:
        return 0 < self.last_visit <= forgotten.get(self.member, 0)

    def as_link(self) -> "Row":
        return self._replace(referrer="")  # which the slot's owner has no record of

    def as_queued(self) -> "Row":
        return Row(
            self.url,
            self.depth,
            self.cash,
            self.flags & (PAGE_FLAGS | LISTED),
            self.hops,
            referrer=self.referrer,
        )


@dataclass
class Entry:
    pages: list[Row] = field(default_factory=list)  # their state, with all their cash
    links: list[Row] = field(default_factory=list)  # with the cash that they are paid
    sitemaps: list[tuple[str, int]] = field(default_factory=list)  # each with its level
    roots: list[tuple[str, str, str]] = field(default_factory=list)  # in the shared log, as are the next
    seed_addresses: list[str] = field(default_factory=list)

    def pack(self) -> bytes:
        # By columns, which compress far better than rows.
        values = [[*zip(*self.pages, strict=True)], [*zip(*self.links, strict=True)]]
        values += [getattr(self, one.name) for one in fields(self)[2:]]
        return _COMPRESSOR.compress(msgpack.packb(values, use_single_float=True))

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        try:
            pages, links, *others = msgpack.unpackb(zstandard.decompress(data), use_list=False)
            rows = ([*starmap(Row, zip(*columns, strict=True))] for columns in (pages, links))
            return cls(*rows, *map(list, others))  # type: ignore[arg-type]
        except (zstandard.ZstdError, ValueError, TypeError) as error:
            raise DamagedEntryError(f"an entry of the swarm's log is damaged ({error})") from None


def replay(entries: Iterable[Entry], forgotten: Forgotten) -> dict[str, Row]:
    """Each URL's latest row, for a reader that has no store."""
    rows: dict[str, Row] = {}
    for entry in entries:
        for row in entry.links:
            if (old := rows.get(row.url)) is None or 0 < old.last_visit <= row.supersedes:
                rows[row.url] = row
        for row in entry.pages:
            if (old := rows.get(row.url)) is None or _recency(row) >= _recency(old):
                rows[row.url] = row
    return {url: row.as_queued() if row.is_lost(forgotten) else row for url, row in rows.items()}


def _recency(row: Row) -> tuple[int, bool]:
    """Orders a URL's rows. Being queued anew comes after the visit that it supersedes."""
    return row.last_visit or row.supersedes, bool(row.supersedes)


class Message(NamedTuple):
    """One write to a slot's keys."""

    slot: int
    entry: bytes = b""
    counts: Mapping[str, int] | None = None  # of the slot's pages, as in `Totals.counts`
    sites: Mapping[str, bytes] = {}  # by name, as `partition.sites` packs them
    details: Mapping[str, bytes] = {}
    trim: str = ""  # the log up to this position is repeated by later entries


@dataclass(eq=False)
class Batch:
    """One commit's messages, in phases. A visit is told only when all the links that it found have been."""

    number: int  # grows with the time, so that a store from a backup does not repeat one
    phases: list[list[Message]]
    has_news: bool = True  # for other members
    sent_at: float = 0.0
