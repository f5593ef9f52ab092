"""Rows of passages, in full or as an increment."""

import json
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from itertools import islice

from crawler.export.chunk_history import History, PageHistory
from crawler.export.rows import Row, is_unknown
from crawler.store import changes
from crawler.store.store import Store

FIELDS = ("id", "url", "anchor", "title", "heading_path", "page", "text")
_SOURCES = ("url", "content_type", "title", "text", "markdown", "headings")
PAGE_FIELDS = (*_SOURCES, "analysis_error")
_UNKNOWN = "?"  # in place of a digest: the chunk is not gone, and whether it has changed is found out later
_VERSION = 1  # raise it when the same page is cut differently
_BATCH_PAGES = 64


def of_page(page: Row, size: int) -> list[Row]:
    """The chunks of a row with `PAGE_FIELDS`. An id depends on the URL and the text alone."""
    from crawler.analysis import chunking  # markdown-it is slow to import

    rows, repeats = [], Counter[str]()
    for text, headings, anchor, number in chunking.of_analysis(page["content_type"], page, size):
        repeats[text] += 1
        chunk_id = _digest([page["url"], text, repeats[text]])
        values = (chunk_id, page["url"], anchor or None, page["title"], list(headings), number, text)
        rows.append(dict(zip(FIELDS, values, strict=True)))
    return rows


def rows(
    store: Store, pages: Iterator[Row], size: int, history: History, since: float | None
) -> Iterator[Row]:
    """The chunks of the whole export, which `pages` must be, or what has changed in them since a time.

    The history is saved before its rows go out, so it knows every id that a consumer can hold.
    """
    seen: set[str] = set()
    while batch := list(islice(pages, _BATCH_PAGES)):
        seen.update(page["url"] for page in batch)
        found = [row for page in batch for row in _page_rows(store, page, size, history, since)]
        history.save()
        yield from found
    for url in history.urls():
        if url not in seen:
            entry = history.get(url)
            if entry.signature:
                history.update(url, entry, "", {}, _touched(store, url))
            if since is not None:
                yield from _gone(url, entry, since)
    history.save()


def _page_rows(store: Store, page: Row, size: int, history: History, since: float | None) -> list[Row]:
    url, signature = page["url"], _digest([_VERSION, {name: page[name] for name in _SOURCES}])
    entry = history.get(url)
    if entry.signature == signature and since is not None and not entry.changed_since(since):
        return []
    chunks = of_page(page, size)
    if entry.signature != signature:
        digests = {chunk["id"]: _digest(chunk)[:16] for chunk in chunks}
        if is_unknown(page):
            digests = {chunk_id: _UNKNOWN for chunk_id, (digest, _) in entry.chunks.items() if digest}
        history.update(url, entry, signature, digests, _touched(store, url))
    if since is None:
        return chunks
    changed = entry.changed_since(since)
    return _gone(url, entry, since) + [
        chunk | {"change": "new"} for chunk in chunks if chunk["id"] in changed
    ]


def _gone(url: str, entry: PageHistory, since: float) -> list[Row]:
    return [
        dict.fromkeys(FIELDS) | {"id": chunk_id, "url": url, "change": "gone"}
        for chunk_id, digest in entry.changed_since(since).items()
        if not digest
    ]


def _touched(store: Store, url: str) -> float:
    return changes.touched_at(store.catalog, store.index.find(url) or 0)


def _digest(value: object) -> str:
    return sha256(json.dumps(value).encode()).hexdigest()[:32]
