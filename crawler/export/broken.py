"""The rows of `opic export --broken`: each bad address, with the page on which to mend it."""

from collections.abc import Iterable, Iterator
from itertools import islice
from mimetypes import guess_type

import numpy as np

from crawler.export.rows import Row, url_of
from crawler.formatting import plural
from crawler.frontier.config import stored_rules
from crawler.store.assets import needed_by
from crawler.store.reading import along_redirects
from crawler.store.records import Page, PageFlag, SiteFlag, State
from crawler.store.site_pages import failing_sites
from crawler.store.store import Store

FIELDS = ("problem", "url", "found_in", "status", "reason", "redirects", "final_url")

_LEAST_CHAIN = 2  # redirects in a row
_LONGEST_CHAIN = 255


def rows(store: Store, pages: Iterable[Page], with_unlinked: bool) -> Iterator[Row]:
    """Page by page. `with_unlinked` adds the seeds and the entries of sitemaps."""
    is_suspect, named = _suspects(store)
    for page in pages:
        if page.state != State.FETCHED:
            continue  # a redirect is mended where it is linked
        assets = {asset.id for asset in needed_by(store, page)}
        for doc_id in dict.fromkeys([*store.index.links(page.id), *sorted(assets)]):
            if doc_id < len(is_suspect) and is_suspect[doc_id]:
                yield from _row(store, store.pages[doc_id], url_of(store, page.id), doc_id in assets)
    for page in map(store.pages.__getitem__, named if with_unlinked else ()):
        yield from _row(store, page, "seeds" if page.flags & PageFlag.SEED else "sitemap", False)


def unchecked(store: Store) -> Iterator[str]:
    """What the crawl has not requested, and so cannot tell of."""
    totals = store.totals
    counts = {"queued": totals.count("queued") + totals.count("asset queued"), **totals.reasons("excluded")}
    if causes := ", ".join(f"{cause} {count:,}" for cause, count in counts.items() if count):
        yield f"Not fetched, and so not checked: {plural(sum(counts.values()), 'URL')} ({causes})"
    if not stored_rules(store.catalog).assets:
        yield "Images are checked only by a crawl with --assets"


def _suspects(store: Store) -> tuple[bytes, list[int]]:
    """By doc id, whether a URL may be a problem; and those of them that a seed or a sitemap names."""
    fails = failing_sites(store)
    masks, named = [np.zeros(1, bool)], []
    for first, block in store.pages.scan():
        mask = np.isin(block["state"], [State.FAILED, State.GONE, State.REDIRECTED])
        mask |= (block["state"] == State.QUEUED) & fails.take(block["site_id"], mode="clip")
        is_named = (block["listed"] != 0) | (block["flags"] & PageFlag.SEED != 0)
        named += (np.flatnonzero(mask & is_named) + first).tolist()
        masks.append(mask)
    return np.concatenate(masks).tobytes(), named


def _row(store: Store, first: Page, found_in: str | None, is_asset: bool) -> Iterator[Row]:
    *hops, last = islice(along_redirects(store, first), _LONGEST_CHAIN + 1)
    redirects = sum(bool(hop.status) for hop in hops)  # our own fallback from https to http has no status
    site, url = store.sites[last.site_id], url_of(store, first.id) or ""
    is_unreachable = last.state == State.QUEUED and site.reason and not site.flags & SiteFlag.ANSWERED
    if last.state in (State.FAILED, State.GONE) or is_unreachable:
        is_image = (guess_type(url.partition("?")[0])[0] or "").startswith("image/")
        problem = "broken_link" if not is_asset else "broken_image" if is_image else "broken_asset"
    elif redirects >= _LEAST_CHAIN:
        problem = "redirect_chain"
    else:
        return
    reason = site.reason if is_unreachable else last.reason if last.state != State.FETCHED else 0
    yield {
        "problem": problem,
        "url": url,
        "found_in": found_in,
        "status": last.status or None,
        "reason": store.labels[reason] or None,
        "redirects": redirects,
        "final_url": url_of(store, last.id),
    }
