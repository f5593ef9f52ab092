"""What the next owner of a site must know of it: its record, robots.txt, sitemaps and yields."""

from dataclasses import astuple, dataclass, field
from typing import Self

import msgpack
import zstandard
from msgspec import structs

from crawler.frontier.frontier import Frontier
from crawler.frontier.learning.site_model import SiteModel
from crawler.frontier.robots_cache import ROBOTS_SECONDS
from crawler.frontier.sitemap_queue import stored_sitemaps
from crawler.store.records import SITE_CODEC, Site, SiteFlag
from crawler.store.store import Store

_TAKEN_FLAGS = SiteFlag.SEED | SiteFlag.ANSWERED | SiteFlag.RESOLVED | SiteFlag.LOGIN


@dataclass
class SiteRow:
    """It is published at every commit that changes the site."""

    member: str
    site: Site
    reason: str

    def pack(self) -> bytes:
        site = self.site
        others = {
            "fetched": site.fetched + site.visited_elsewhere,
            "excluded": site.excluded - site.visited_elsewhere,
        }
        image = SITE_CODEC.pack(structs.replace(site, id=0, visited_elsewhere=0, **others))
        return bytes(msgpack.packb([self.member, image, self.reason]))

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        member, image, reason = msgpack.unpackb(data)
        return cls(member, SITE_CODEC.unpack(0, image) or Site(0), reason)


@dataclass
class SiteDetails:
    """They are published when robots.txt or a sitemap has been read, and with each snapshot."""

    robots: bytes | None = None
    robots_at: float = 0.0
    sitemaps: list[tuple[str, int, int]] = field(default_factory=list)  # URL, level and tries left
    model: bytes = b""

    @classmethod
    def of(cls, store: Store, frontier: Frontier, site: Site) -> Self:
        model = frontier.learner.models[store.index.site_name(site.id)]
        robots_at = max(site.robots_until - ROBOTS_SECONDS, 0)
        return cls(
            frontier.robots.stored(site),
            robots_at,
            stored_sitemaps(store.catalog, site.id),
            model.summary().pack(),
        )

    def pack(self) -> bytes:
        return zstandard.compress(msgpack.packb(astuple(self)))

    @classmethod
    def unpack(cls, data: bytes | None) -> Self:
        return cls(*msgpack.unpackb(zstandard.decompress(data))) if data else cls()


def adopt_site(
    store: Store, frontier: Frontier, name: str, row: SiteRow, details: SiteDetails, stale: float
) -> None:
    """Take a site over from another member. What was read before the time `stale` is read again."""
    site, theirs, now = store.site_named(name), row.site, frontier.now()
    site.flags |= theirs.flags & _TAKEN_FLAGS
    if theirs.flags & SiteFlag.RESOLVED:
        site.address, site.latency = theirs.address, theirs.latency
    is_fresh = details.robots_at >= int(stale)
    if details.robots is not None and is_fresh and details.robots_at + ROBOTS_SECONDS > site.robots_until:
        frontier.robots.save(site, details.robots, details.robots_at)
    site.crawl_delay = site.crawl_delay or theirs.crawl_delay
    if theirs.ready_at:
        # A member that died may have sent more requests after its last word on the site.
        since = frontier.config.politeness.site_delay(site, name) if theirs.ready_at > now - 3600 else 0
        site.ready_at = max(site.ready_at, theirs.ready_at, now + since)
    frontier.sitemaps.adopt(site, details.sitemaps, read_again=not is_fresh)
    if details.model:
        frontier.learner.models.adopt(name, SiteModel.unpack(details.model))
    store.sites.dirty.add(site)
