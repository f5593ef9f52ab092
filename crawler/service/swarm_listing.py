"""Lists of a swarm's pages. They have no order, so a cursor is a partition and a scan position."""

import re
from collections.abc import Sequence

from crawler.errors import OpicError, UsageError
from crawler.export.rows import Row, iso_time
from crawler.service.listing import Listing, PageFilter
from crawler.service.lookup import candidate_urls
from crawler.store.records import STATE_NAMES
from crawler.swarm.redis import queries
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.keys import KEY_SIZE, page_key, site_byte
from crawler.swarm.redis.records import PageRecord
from crawler.web.urls import split

_CURSOR = re.compile(r"(\d{1,4})-(\d{1,20})", re.ASCII)
_LARGEST_STEP = 2000  # so that no command holds up Redis
_MOST_EXAMINED = 100_000


def find_page(client: SwarmClient, text: str) -> PageRecord | None:
    return next(filter(None, queries.page_records(client, list(map(page_key, candidate_urls(text))))), None)


def known_page(client: SwarmClient, text: str) -> PageRecord:
    if page := find_page(client, text):
        return page
    raise OpicError(f"{candidate_urls(text)[0]} is not in the swarm; `opic explain` says why")


def list_pages(client: SwarmClient, wanted: PageFilter, cursor: str, limit: int) -> Listing:
    """About `limit` pages: a step of a scan is never cut in two."""
    if wanted.kind or wanted.change:
        raise UsageError("kinds and changes need the pages' content, which a swarm has once it is merged")
    found = _CURSOR.fullmatch(cursor or "0-0")
    if not found or int(found[1]) >= client.partitions or int(found[2]) >= 1 << 64:
        raise UsageError(f"{cursor[:50]!r} is not a position in this list")
    partition, place = map(int, found.groups())
    if wanted.linked_from:
        keys = _links(client, wanted.linked_from)
        pages = _admitted(wanted, queries.page_records(client, keys[place : place + limit]))
        return Listing(_rows(client, pages), f"0-{place + limit}" if place + limit < len(keys) else None)
    target = page_key(known_page(client, wanted.links_to).url) if wanted.links_to else None
    last = client.partitions - 1
    if wanted.site:
        partition = last = client.partition_of(site_byte(_sites(wanted)[0]))
    pages, examined = [], 0
    while len(pages) < limit and examined < _MOST_EXAMINED:
        step = min(max(limit, examined // 4), _LARGEST_STEP)
        place, entries = queries.scan(client, "links" if target else "pages", partition, place, step)
        examined += step
        if target:
            sources = [key for key, links in entries if target in links and target in _split(links)]
            pages += _admitted(wanted, queries.page_records(client, sources))
        else:
            pages += _admitted(wanted, [PageRecord.unpack(data) for _, data in entries])
        if not place:
            if partition == last:
                return Listing(_rows(client, pages), None)
            partition += 1
    return Listing(_rows(client, pages), f"{partition}-{place}")


def count_pages(client: SwarmClient, wanted: PageFilter) -> int | None:
    if wanted.names <= {"state", "cause", "assets"}:
        return wanted.count_in(queries.totals(client))
    if wanted.names <= {"state", "site"} and not queries.totals(client).count("asset queued"):
        sites = filter(None, queries.sites(client, _sites(wanted)))
        return sum(getattr(site, state) for site in sites for state in wanted.states)
    return len(_links(client, wanted.linked_from)) if wanted.names == {"linked_from"} else None


def _sites(wanted: PageFilter) -> list[str]:
    return [split(url)[0] for url in candidate_urls(wanted.site)]


def _links(client: SwarmClient, text: str) -> list[bytes]:
    key = page_key(known_page(client, text).url)
    return [*dict.fromkeys(_split(client.redis.ask("HGET", client.key_for("links", key), key) or b""))]


def _split(links: bytes) -> list[bytes]:
    return [links[at : at + KEY_SIZE] for at in range(0, len(links), KEY_SIZE)]


def _admitted(wanted: PageFilter, pages: Sequence[PageRecord | None]) -> list[PageRecord]:
    sites = _sites(wanted) if wanted.site else []
    return [
        page
        for page in pages
        if page
        and wanted.admits(page.state, page.reason, page.is_asset)
        and (not sites or split(page.url)[0] in sites)
        and wanted.admits_url(page.url)
    ]


def _rows(client: SwarmClient, pages: Sequence[PageRecord]) -> list[Row]:
    visits = queries.visits(client, [page_key(page.url) for page in pages])
    referrers = queries.page_records(client, [page.referrer for page in pages])
    return [
        {
            "url": page.url,
            "state": STATE_NAMES[page.state],
            "reason": page.reason or None,
            "status": visit.status or None,
            "depth": page.depth,
            "importance": page.importance,
            "last_visit": iso_time(visit.last_visit),
            "referrer": referrer and referrer.url,
        }
        for page, visit, referrer in zip(pages, visits, referrers, strict=True)
    ]
