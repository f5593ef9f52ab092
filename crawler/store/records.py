"""The two fixed-size records and their bytes. docs/store-format.md describes every field."""

import struct
from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import chain, starmap
from typing import Any, Generic, TypeVar
from zlib import crc32

from msgspec import Struct
from msgspec.structs import astuple

FORMAT_VERSION = 3
RECORD_SIZE = 128
NO_DIGEST = bytes(16)
_CHECKSUM = struct.Struct("<I")

# One page's starting cash. Cash is an integer so that none is lost to rounding.
UNIT = 1 << 24
TICKS = 1 << 12  # of dividend, in a UNIT
FULL_AMOUNT = 255


class State(IntEnum):
    QUEUED = 0
    FETCHED = 1
    REDIRECTED = 2
    FAILED = 3
    GONE = 4
    EXCLUDED = 5


STATE_NAMES = [state.name.lower() for state in State]


class PageFlag:
    """Bits of `Page.flags`: plain integers, as enum flags are slow in the loop over links."""

    IN_QUEUE = 1
    SEED = 2
    NOINDEX = 4
    BARRED = 8  # outside the crawl (scope, a pattern or a trap rule), so links give it no cash
    TRY_HTTP = 16  # a seed given without a scheme
    REVISIT = 32  # due to be fetched again
    RENDERED = 64
    HINTED = 128  # a sitemap says that it changed since the last visit
    REQUEST = 256  # a spider's own request lies in the catalog
    NAMED = 512  # another page names it as canonical
    ASSET = 1024  # not a page, but something that a page needs to be shown
    AS_FIRST_SEEN = 2048  # its bytes have not changed since its content last did


# Bits 12 to 15 of `Page.flags` hold the page's discount.
DISCOUNT_SHIFT = 12
LARGEST_DISCOUNT = 15


def original_pages(block: Any) -> Any:
    """A mask, for a block of records, of the fetched pages that are neither duplicates nor assets."""
    return (
        (block["state"] == State.FETCHED) & (block["points_to"] == 0) & (block["flags"] & PageFlag.ASSET == 0)
    )


def count_name(state: int, flags: int) -> str:
    """The name under which the totals count a record. Assets have counts of their own."""
    return f"asset {STATE_NAMES[state]}" if flags & PageFlag.ASSET else STATE_NAMES[state]


class SiteFlag:
    SEED = 1
    ANSWERED = 2
    RESOLVED = 4
    SITEMAPS = 8  # has sitemaps waiting
    SITEMAP_TURN = 16
    LOGIN = 32  # its seed came with credentials
    PROBE = 64  # its next request is for the page that it last showed


# Records are hidden from the garbage collector, which would hold up the crawl while it walked their caches.
class Page(Struct, eq=False, gc=False):
    id: int
    site_id: int = 0
    fingerprint: int = 0
    referrer: int = 0
    points_to: int = 0  # the original of a duplicate, or the target of a redirect
    state: int = State.QUEUED.value
    attempts: int = 0
    hops: int = 0
    flags: int = 0
    reason: int = 0
    media_type: int = 0
    depth: int = 0
    status: int = 0
    visits: int = 0
    changes: int = 0
    unchanged: int = 0
    latency_ms: int = 0
    speed: int = 0
    first_visit: int = 0
    last_visit: int = 0
    quiet_seconds: int = 0
    length: int = 0
    digest: bytes = NO_DIGEST
    cash: int = 0
    history: float = 0.0
    dividend_mark: int = 0
    pagerank: float = 0.0
    rank: int = 0
    body_at: int = 0
    headers_at: int = 0
    canonical: int = 0  # the page that its rel=canonical names, which may be itself
    text_hash: int = 0  # only where it must be compared with another page's
    listed: int = 0  # 1 if a sitemap lists it
    amount: int = 0  # of text, up to FULL_AMOUNT, which bounds its value; 0 if that is not known
    in_menu: int = 0  # 1 if most of its site's pages link to it

    @property
    def discount(self) -> int:
        """How often its cash is halved for its rank, because its family brings little."""
        return self.flags >> DISCOUNT_SHIFT

    @discount.setter
    def discount(self, value: int) -> None:
        self.flags = self.flags & (1 << DISCOUNT_SHIFT) - 1 | value << DISCOUNT_SHIFT

    @property
    def needs_no_link(self) -> bool:
        """Whether it is known from a seed or a sitemap."""
        return bool(self.listed or not self.referrer)

    @property
    def is_duplicate(self) -> bool:
        return self.state == State.FETCHED and self.points_to != 0


class Site(Struct, eq=False, gc=False):
    id: int
    address: bytes = bytes(16)
    flags: int = 0
    failure_score: int = 0
    reason: int = 0
    siterank: float = 0.0
    queued: int = 0
    fetched: int = 0
    redirected: int = 0
    failed: int = 0
    gone: int = 0
    excluded: int = 0
    ready_at: float = 0.0
    suspended_at: float = 0.0
    latency: float = 0.0
    crawl_delay: float = 0.0
    robots_until: int = 0
    changes: int = 0
    watched_seconds: float = 0.0
    answered_at: float = 0.0  # 0 once it could not be reached
    suspended_for: float = 0.0
    last_shown: int = 0  # the page that it last showed
    refusals: int = 0  # in a row
    importance: float = 0.0  # its pages' sum, unscaled, as of the last commit
    visited_elsewhere: int = 0  # its pages that other members of a swarm have visited

    @property
    def visited(self) -> int:
        return self.fetched + self.redirected + self.failed + self.gone + self.visited_elsewhere


Record = TypeVar("Record", Page, Site)


class Codec(Generic[Record]):
    """Packs a record as its fields, spare bytes and a CRC-32 seeded with its id."""

    def __init__(self, kind: type[Record], magic: bytes, codes: str) -> None:
        self.kind: type[Record] = kind
        self.magic = magic
        self._codes = dict(zip(kind.__struct_fields__[1:], codes.split(), strict=True))
        spare = RECORD_SIZE - 4 - struct.calcsize(f"<{codes}")
        self._struct = struct.Struct(f"<{codes}{spare}x")
        self._with_id = struct.Struct(f"<I{codes}{spare}x")  # `astuple` is far quicker than naming each field

    def pack(self, record: Record) -> bytes:
        return self.pack_all([record.id], [record])

    def pack_all(self, ids: Sequence[int], records: Iterable[Record]) -> bytes:
        """The records' images, one after another."""
        data = [image[4:] for image in starmap(self._with_id.pack, map(astuple, records))]
        checksums = map(_CHECKSUM.pack, map(crc32, data, ids))
        return b"".join(chain.from_iterable(zip(data, checksums, strict=True)))

    def unpack(self, record_id: int, image: bytes) -> Record | None:
        """Return None if the image is not what was written for this id."""
        data = image[:-4]
        if len(image) != RECORD_SIZE or crc32(data, record_id) != int.from_bytes(image[-4:], "little"):
            return None
        return self.kind(record_id, *self._struct.unpack(data))

    def dtype(self) -> dict[str, Any]:
        """The layout as numpy describes it, for scans over whole files."""
        offsets, at = [], 0
        for code in self._codes.values():
            offsets.append(at)
            at += struct.calcsize(f"<{code}")
        formats = ["V16" if code == "16s" else f"<{code}" for code in self._codes.values()]
        return {"names": list(self._codes), "formats": formats, "offsets": offsets, "itemsize": RECORD_SIZE}


PAGE_CODEC = Codec(Page, b"OPICPAGE", "I i I I B B B H H H H H H H H H I I I I I 16s q f I f i Q Q I I B B B")
SITE_CODEC = Codec(Site, b"OPICSITE", "16s H H H d I I I I I I d d f f I I d d f I H d I")
