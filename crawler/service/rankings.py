"""The best pages and sites of a store, and the row that describes a site."""

import time
from typing import TYPE_CHECKING

from msgspec import structs

from crawler.analysis import value
from crawler.errors import OpicError
from crawler.export.rows import Row, iso_time
from crawler.frontier.politeness import Politeness
from crawler.frontier.steering import Steering
from crawler.store.importance import best_blocks, best_pages
from crawler.store.problems import Progress
from crawler.store.records import STATE_NAMES, Page, Site
from crawler.store.store import Store
from crawler.store.summaries import BLOCK
from crawler.web.addresses import unpack_address
from crawler.web.scope import host_key

if TYPE_CHECKING:
    from crawler.analysis.pagerank import Ranks


def top_pages(store: Store, count: int, by: str, progress: Progress) -> list[Page]:
    if by == "importance":
        return best_pages(store, count)
    if by == "value":
        return value.best_pages(store, count, progress)
    if by == "quick_value":
        return value.quick_best_pages(store, count)
    if by == "discounted_pagerank":
        from crawler.analysis import pagerank

        return _best_by_rank(store, pagerank.compute(store, progress, discount_templates=True), count)
    blocks = best_blocks((summary.pagerank, summary.first) for summary in store.summaries.all())
    pages = best_pages(store, count, lambda _, block: block["pagerank"], blocks)
    if pages and not pages[0].pagerank:
        raise OpicError("no page has a PageRank yet; run `opic rank` first")
    return pages


def rank(store: Store, count: int, discount_templates: bool, progress: Progress) -> Row:
    """Compute the ranks, save them if the store is writable, and return `opic rank`'s document."""
    from crawler.analysis import pagerank

    ranks = pagerank.compute(store, progress, discount_templates)
    if store.writable:
        pagerank.save(store, ranks, progress)
    pages = _best_by_rank(store, ranks, count)
    site_ids = [at for at in (-ranks.sites).argsort(kind="stable")[:count].tolist() if ranks.sites[at]]
    return {"nodes": ranks.nodes, "links": ranks.links, "saved": store.writable} | {
        "pages": [{"url": store.index.url(page), "pagerank": page.pagerank} for page in pages],
        "sites": [{"site": store.index.site_name(at), "siterank": ranks.sites.item(at)} for at in site_ids],
    }


def _best_by_rank(store: Store, ranks: "Ranks", count: int) -> list[Page]:
    firsts = range(1, len(ranks.pages), BLOCK)
    blocks = best_blocks((ranks.pages[first : first + BLOCK].max(), first) for first in firsts)
    pages = best_pages(store, count, lambda first, block: ranks.pages[first : first + len(block)], blocks)
    return [structs.replace(page, pagerank=ranks.pages.item(page.id)) for page in pages]


def best_sites(store: Store, count: int | None) -> list[tuple[Site, float]]:
    """Sites by SiteRank and then by their pages' summed importance, each with that sum."""
    import numpy as np

    # Sums that are kept up commit by commit differ in their last digits, which must not decide a tie.
    summed = store.summaries.site_sums().round(7) * store.totals.importance_scale
    ranks = np.concatenate([[0.0], *(block["siterank"] for _, block in store.sites.scan())])
    order = (np.lexsort((-summed[1:], -ranks[1:])) + 1)[:count].tolist()
    return [(store.sites[at], summed.item(at)) for at in order]


def site_row(name: str, site: Site, reason: str, run_delay: float | None, steering: Steering) -> Row:
    delay = Politeness(delay=run_delay or 0.0, steered_delays=steering.delays).site_delay(site, name)
    waits = site.ready_at > time.time() + (delay if run_delay is not None else max(delay, 1.0))
    return {
        "site": name,
        "site_id": site.id,
        "address": unpack_address(site.address),
        "siterank": site.siterank or None,
        **{state: getattr(site, state) for state in STATE_NAMES},
        "delay": delay if delay or run_delay is not None else None,
        "crawl_delay": site.crawl_delay or None,
        "latency": round(site.latency, 4) or None,
        "paused_until": iso_time(site.ready_at) if waits else None,
        "blocked": host_key(name) in steering.blocked,
        "set_aside": iso_time(site.suspended_at),
        "reason": reason or None,
    }


def condition(row: Row) -> str:
    """Why a site is not being crawled normally, or an empty string."""
    cause = f" ({row['reason']})" if row["reason"] else ""
    if row["blocked"]:
        return "blocked by `opic set`"
    if row["set_aside"]:
        return f"set aside at {row['set_aside']}{cause}"
    if row["paused_until"]:
        return f"paused until {row['paused_until']}{cause}"
    return f"failing{cause}" if cause else ""
