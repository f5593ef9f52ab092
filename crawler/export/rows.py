"""A page as a row of plain values, the same in every format and in a crawl's items."""

import time
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from crawler.errors import StoreDamagedError
from crawler.store.importance import importance
from crawler.store.records import NO_DIGEST, STATE_NAMES, Page, PageFlag
from crawler.store.store import Store

Row = dict[str, Any]

FIELDS = (
    "url",
    "doc_id",
    "site",
    "state",
    "reason",
    "status",
    "content_type",
    "depth",
    "importance",
    "pagerank",
    "first_visit",
    "last_visit",
    "visits",
    "changes",
    "length",
    "digest",
    "duplicate_of",
    "redirect_to",
    "noindex",
    "rendered",
    "referrer",
)

# Many rows name the same referrer, and a page's URL never changes.
_CACHED_URLS = 20_000
_urls: WeakKeyDictionary[Store, dict[int, str]] = WeakKeyDictionary()


def page_row(store: Store, page: Page, url: str | None = None) -> Row:
    """Pass `url` if it is at hand, to save a look-up."""
    has_body = page.digest != NO_DIGEST
    state = STATE_NAMES[page.state]
    target = url_of(store, page.points_to)
    return {
        "url": url or store.index.url(page),
        "doc_id": page.id,
        "site": store.index.site_name(page.site_id),
        "state": state,
        "reason": store.labels[page.reason] or None,
        "status": page.status or None,
        "content_type": store.labels[page.media_type] or None,
        "depth": page.depth,
        "importance": importance(store, page),
        "pagerank": page.pagerank or None,
        "first_visit": iso_time(page.first_visit),
        "last_visit": iso_time(page.last_visit),
        "visits": page.visits,
        "changes": page.changes,
        "length": page.length if has_body else None,
        "digest": page.digest.hex() if has_body else None,
        "duplicate_of": target if state == "fetched" else None,
        "redirect_to": target if state == "redirected" else None,
        "noindex": bool(page.flags & PageFlag.NOINDEX),
        "rendered": bool(page.flags & PageFlag.RENDERED),
        "referrer": url_of(store, page.referrer),
    }


def page_at(store: Store, doc_id: int) -> Page:
    """A page's record, even if a running crawl added it after this reader opened the store."""
    if doc_id > store.pages.count and not store.writable:
        store.reopen()
    if doc_id > store.pages.count:
        raise StoreDamagedError(f"page {doc_id} has no record")
    return store.pages[doc_id]


def url_of(store: Store, doc_id: int) -> str | None:
    if not doc_id:
        return None
    urls = _urls.setdefault(store, {})
    if doc_id not in urls:
        if len(urls) >= _CACHED_URLS:
            urls.clear()
        urls[doc_id] = store.index.url(page_at(store, doc_id))
    return urls[doc_id]


@lru_cache(4096)
def iso_time(epoch: float) -> str | None:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(epoch)) if epoch else None
