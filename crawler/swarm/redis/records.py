"""The records that Redis holds, and the bytes that Python and Lua both read."""

import struct
from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass, fields
from types import SimpleNamespace
from typing import Any, Self

import msgpack

from crawler.store.records import STATE_NAMES, UNIT, Site
from crawler.swarm.redis.keys import KEY_SIZE, NO_KEY
from crawler.web.addresses import NO_ADDRESS
from crawler.web.links import is_html

FORMAT = 2  # of all that a swarm keeps in Redis, and of a checkpoint; 2 only added keys and fields

# Flags of a page, beside those of `PageFlag`.
ASSET = 1 << 8  # the bit that a store has for it was taken
VISITED = 1 << 9
POINTS = 1 << 10  # a duplicate or a redirect
LEASED = 1 << 11

# What a URL's media type lets it be: only an asset, a page as it is, or a page once it is read for links.
ONLY_ASSET, KEPT_ROLE, HTML_ROLE = range(3)


def digest_mark(noindex: bool, is_asset: bool) -> bytes:
    """The last byte of a visit's digest. Bodies are duplicates only if they agree in it."""
    return bytes([noindex + 2 * is_asset])


def role_of(media_type: str, keeps: Callable[[str], bool]) -> int:
    return HTML_ROLE if is_html(media_type) else KEPT_ROLE if keeps(media_type) else ONLY_ASSET


def pack(value: object) -> bytes:
    """Encode as the old MessagePack of Redis's Lua, which has one string type. Use False for None."""
    data: bytes = msgpack.packb(value, use_bin_type=False, unicode_errors="replace")
    return data


def unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, raw=True, strict_map_key=False)


class Layout:
    """A record's fields and defaults. It is stored as an array of values, so their order is fixed."""

    def __init__(self, **defaults: object) -> None:
        self.defaults = defaults

    def pack(self, values: Mapping[str, object]) -> bytes:
        return pack([values.get(name, default) for name, default in self.defaults.items()])

    def unpack(self, data: bytes | None) -> SimpleNamespace:
        values = unpack(data) if data else self.defaults.values()
        return SimpleNamespace(**self.defaults | dict(zip(self.defaults, values, strict=False)))


CALLER = Layout(id="", partition=0, partitions=1, worker=0, run=0, now=False, chance=0)

PARTITION = Layout(
    id="",
    found=0,  # pages so far, which is each one's place in the order of discovery
    sent=0,  # entries of the outbox
    version=0,  # grows whenever work may have arrived or ended
    dividend=0,
    least_best=0,
    held_until=0,
    active=0,
    spared_until=0,  # no lease expires before this
    steering=0,
    steered=False,
    # The latest run.
    run=0,
    started=0,
    spent=0,  # of `max_pages`
    out=0,  # pages being fetched
    bytes=0,
    rules=False,
    order=False,
    new_rules=False,
    reviewing=False,
    page_cursor=False,
    site_cursor=False,
    # Revisits.
    sitemaps_read=0,
    rereading=False,
    batch=False,  # during a refresh, `found` as it began
    batch_started=0,
    batches=0,
    planning=False,
    planner=0,
    plan_at=0,
    planned_revisits=0,
    plan_mean=0,
    # Passing trouble.
    answered_at=0,
    lost_at=0,
    sitemap_retry_at=False,
    sitemap_retries=0,
    clock=0,  # about the latest time seen
    set_back=0,  # seconds by which the pass over the sites moves their times
)

SITE = Layout(
    flags=0,
    address=NO_ADDRESS,
    failure_score=0,
    reason=b"",
    latency=0,
    crawl_delay=0,
    robots_at=0,
    robots_batch=0,
    ready_at=0,
    suspended_at=0,
    asked_until=0,
    load=0,
    lane=False,
    unread=0,
    refused=False,
    cookies=False,
    changes=0,
    watched_seconds=0,
    **dict.fromkeys(STATE_NAMES, 0),
    answered_at=0,
    suspended_for=0,
    refusals=0,
    witness_key=False,
    suspects=False,
)

VISIT_COUNTS = ("visits", "changes", "unchanged", "first_visit", "last_visit", "quiet_seconds")
VISIT = Layout(
    **dict.fromkeys(VISIT_COUNTS, 0),
    status=0,
    dividend_mark=0,
    worker=0,  # whose store has the copy
    points_to=False,
    digest=False,
    meaning=False,
    etag=False,
    modified=False,
    length=-1,
    role=ONLY_ASSET,
    has_assets=False,  # whether its body was read for them
)

LEASE = Layout(
    kind=0,
    site="",
    page=False,
    worker=0,
    run=0,
    at=0,
    weight=0,
    site_free_at=False,
    address_key=False,
    address_free_at=False,
    settled=False,
    asset=False,
)

STATUS = Layout(
    now=0,
    wake=False,
    leased=0,
    in_transit=0,
    spent=0,
    out=0,
    bytes=0,
    version=0,
    planning=False,
    plan_at=0,
    reviews=(),
    leases=(),
    sort_keys=(),
    started=0,
    answered_at=0,
    lost_at=0,
    asset_at=False,
)

_PAGE = struct.Struct(f"<dfBHHiBBI{KEY_SIZE}s")
PAGE_FORMAT = f"<dfBHHi4BBI4c{KEY_SIZE}s"  # the same for Lua, and then the reason

SURVEY_FORMAT = "<BHi4ddHHHdddddd"
SURVEY_ROW = [
    ("key", f"V{KEY_SIZE}"),
    ("state", "u1"),
    ("flags", "<u2"),
    ("rank", "<i4"),
    ("importance", "<f8"),
    ("history", "<f8"),
    *((name, "<u2") for name in ("status", "visits", "changes")),
    *((name, "<f8") for name in ("first_visit", "last_visit", "quiet_seconds", "dividend_mark")),
    *((name, "<f8") for name in ("site_changes", "site_watched")),
]


@dataclass(slots=True)
class PageRecord:
    """The record of every known URL. A visited page also has a `VISIT`."""

    cash: int
    history: float
    state: int
    flags: int
    depth: int
    rank: int
    hops: int
    attempts: int
    order: int
    referrer: bytes = NO_KEY
    reason: str = ""
    url: str = ""

    @property
    def importance(self) -> float:
        return self.history + self.cash / UNIT

    @property
    def is_asset(self) -> bool:
        return bool(self.flags & ASSET)

    def pack(self) -> bytes:
        return _PAGE.pack(*astuple(self)[:-2]) + f"{self.reason}\0{self.url}".encode()

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        record = cls(*_PAGE.unpack_from(data))
        record.cash = int(record.cash)
        record.reason, _, record.url = data[_PAGE.size :].decode().partition("\0")
        return record


_SITE_FIELDS = [field.name for field in fields(Site) if field.name in SITE.defaults.keys() - {"reason"}]


def site_record(found: SimpleNamespace) -> Site:
    """Convert a `SITE` to the store's record, which `Politeness` works on."""
    witness = int(bool(found.witness_key))  # a swarm has no doc ids
    return Site(0, witness=witness, **{name: getattr(found, name) for name in _SITE_FIELDS})


def site_values(site: Site) -> dict[str, Any]:
    return {name: getattr(site, name) for name in _SITE_FIELDS}
