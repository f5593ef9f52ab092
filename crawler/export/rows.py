"""A page as a row of plain values, the same in every format and in a crawl's items."""

import time
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from crawler.store.canonicals import original_of
from crawler.store.importance import importance
from crawler.store.index import fingerprint
from crawler.store.reading import page_at
from crawler.store.records import NO_DIGEST, STATE_NAMES, Page, PageFlag
from crawler.store.store import Store
from crawler.web.depth import public_depth
from crawler.web.urls import split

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

TEXT_FIELDS = (
    "title",
    "description",
    "language",
    "text",
    "summary",
    "keywords",
    "images",
    "kind",
    "near_duplicate_of",
    "published",
    "modified",
    "author",
    "canonical",
    "analysis_error",
)
ANALYSIS_FIELDS = (*TEXT_FIELDS, "markdown", "links", "headings", "data", "product")
EDGE_FIELDS = ("source", "target")

AHEAD = 256

# Many rows name the same referrer, and a page's URL never changes.
_CACHED_URLS = 20_000
_urls: WeakKeyDictionary[Store, dict[int, str]] = WeakKeyDictionary()


def page_row(store: Store, page: Page, url: str | None = None) -> Row:
    """The page's `FIELDS`. Passing its `url` saves a look-up."""
    has_body = page.digest != NO_DIGEST
    state = STATE_NAMES[page.state]
    known = _urls.get(store) or {}
    if not url and ((url := known.get(page.id)) is None or fingerprint(url) != page.fingerprint):
        url = store.index.url(page)
    target = url_of(store, original_of(store, page) if state == "fetched" else page.points_to)
    return {
        "url": url,
        "doc_id": page.id,
        "site": split(url)[0],
        "state": state,
        "reason": store.labels[page.reason] if page.reason and state != "fetched" else None,
        "status": page.status or None,
        "content_type": store.labels[page.media_type] if page.media_type else None,
        "depth": public_depth(page.depth),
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
        "referrer": known.get(page.referrer) or url_of(store, page.referrer),
    }


def analysis_row(store: Store, analysis: Row | None) -> Row:
    if analysis is None:
        return dict.fromkeys(ANALYSIS_FIELDS)
    row = {name: analysis.get(name) for name in ANALYSIS_FIELDS}
    return row | {"near_duplicate_of": url_of(store, analysis.get("near_duplicate_of") or 0)}


def is_unknown(row: Row) -> bool:
    """Whether the page's analysis failed, and there is no earlier text to stand in."""
    return bool(row.get("analysis_error")) and not row["markdown"]


def edge_rows(store: Store, page: Page) -> Iterator[Row]:
    source, targets = url_of(store, page.id), list(dict.fromkeys(store.index.links(page.id)))
    for at in range(0, len(targets), AHEAD):
        batch = targets[at : at + AHEAD]
        urls = store.index.urls(batch)
        for target in batch:
            yield {"source": source, "target": urls.get(target) or url_of(store, target)}


def read_urls_ahead(store: Store, pages: Sequence[Page]) -> None:
    """Cache, with one query, the URLs that the rows of up to `AHEAD` pages need."""
    urls = _urls.setdefault(store, {})
    if len(urls) >= _CACHED_URLS - 3 * AHEAD:
        urls.clear()
    wanted = {doc_id for page in pages for doc_id in (page.id, page.referrer, page.points_to) if doc_id}
    urls.update(store.index.urls(wanted.difference(urls)))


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
