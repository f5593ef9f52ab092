"""Choosing pages and putting them in order, in memory that does not grow with the store."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from crawler.analysis.value import Leaders
from crawler.errors import OpicError
from crawler.export.rows import AHEAD, read_urls_ahead
from crawler.store import canonicals, changes
from crawler.store.importance import importances
from crawler.store.problems import Progress
from crawler.store.records import RECORD_SIZE, Page, PageFlag, State
from crawler.store.store import Store

_ENTRY = np.dtype([("key", "<f8"), ("id", "<u4")])
_IN_MEMORY_BYTES = 32 << 20
_READ_ENTRIES = 256


@dataclass(frozen=True)
class Selection:
    """Which pages to export. The default is fetched pages that are neither duplicates nor `noindex`."""

    every_url: bool = False
    noindex: bool = False
    top: int | None = None
    by: str = "importance"
    since: float | None = None  # only pages touched since then, including those that are gone
    responses: bool = False  # for WARC: every stored response, duplicates and redirects included
    versions: bool = False  # for WARC: also pages that are gone, and may have left earlier copies
    site_ids: frozenset[int] | None = None
    statuses: frozenset[int] = frozenset()  # a page needs one of these or one of the states
    states: frozenset[int] = frozenset()

    def wants(self, field: Callable[[str], Any]) -> Any:
        """Whether a record is selected, or a mask for a block. `field` gives a value or column by name."""
        wanted = self._belongs(field)
        if self.since is not None and not self.responses:
            wanted = wanted | (field("visits") > 1) | (field("body_at") == 0)
            # An earlier export may have held a copy that its canonical page has since replaced.
            wanted = wanted | (field("canonical") != 0) & (field("first_visit") <= self.since)
        if self.statuses or self.states:
            if not self.responses:  # --status 404 must find failed pages without --all
                wanted = wanted | (field("state") != State.FETCHED)
            wanted = wanted & (_among(field("status"), self.statuses) | _among(field("state"), self.states))
        if not self.responses or self.top is not None:
            wanted = wanted & (field("flags") & PageFlag.ASSET == 0)
        return wanted if self.site_ids is None else wanted & _among(field("site_id"), self.site_ids)

    def change(self, store: Store, page: Page) -> str:
        """Whether the page is "new", "changed" or "gone" since `since`."""
        belongs = self._belongs(_fields_of(store, page))
        return changes.kind_since(store.catalog, page, self.since or 0.0) if belongs else "gone"

    def _belongs(self, field: Callable[[str], Any]) -> Any:
        fetched = field("state") == State.FETCHED
        allowed = (field("flags") & PageFlag.NOINDEX == 0) | self.noindex | self.every_url
        if self.responses:
            lost = (field("visits") > 1) & (field("state") != State.FETCHED) & self.versions
            return (fetched | lost) & allowed | (field("state") == State.REDIRECTED)
        return fetched & (field("points_to") == 0) & allowed | self.every_url


def _fields_of(store: Store, page: Page) -> Callable[[str], Any]:
    """A page's fields, where a copy of its canonical page points to it as any duplicate does."""
    if page.text_hash and (original := canonicals.original_of(store, page)):
        page = replace(page, points_to=original)
    return page.__getattribute__


def _among(value: Any, choices: frozenset[int]) -> Any:
    return value in choices if isinstance(value, int) else np.isin(value, list(choices))


def best_first(store: Store, selection: Selection, progress: Progress) -> Iterator[Page]:
    """A merge sort: each block of records is sorted into a run, and the runs spill to a temporary file."""
    with SpooledTemporaryFile(_IN_MEMORY_BYTES) as spill:
        runs, total, eligible = [], 0, _eligible(store, selection)
        valued = Leaders(store, selection.top, progress)
        for first, block in store.pages.scan():
            _check(store, first, block)
            touched = _mark_copies(store, selection, first, block, eligible)
            found = np.flatnonzero(selection.wants(block.__getitem__) & touched)
            run = _sorted_run(store, selection, first, block, found, valued)
            try:
                spill.write(run.tobytes())
                spill.flush()
            except OSError as error:
                raise OpicError(f"cannot sort in the temporary directory: {error}; set TMPDIR") from error
            runs.append(_read_run(spill, total, total + len(run)))
            total += len(run)
            progress("Sorting", first + len(block) - 1, store.pages.count)
        total = total if selection.top is None else min(total, selection.top)
        merged = islice(heapq.merge(*runs), total)
        for done in range(0, total, AHEAD):
            pages = [store.pages[doc_id] for _, doc_id in islice(merged, AHEAD)]
            if selection != Selection(every_url=True):  # a running crawl may have changed some since
                pages = [page for page in pages if selection.wants(_fields_of(store, page))]
            read_urls_ahead(store, pages)
            yield from pages
            progress("Writing", min(done + AHEAD, total), total)


def _eligible(store: Store, selection: Selection) -> NDArray[Any]:
    """A mask by doc id of the pages touched since `selection.since`, or of all pages."""
    if selection.since is None:
        return np.broadcast_to(True, store.pages.count + 1)
    eligible = np.zeros(store.pages.count + 1, bool)
    for doc_id, _ in changes.since(store.catalog, selection.since, "touched"):
        eligible[doc_id : doc_id + 1] = True  # a running crawl may have added it since we opened
    return eligible


def _check(store: Store, first: int, block: NDArray[Any]) -> None:
    """Verify every record's checksum, so that damage cannot silently leave a page out."""
    data = block.view("u1").tobytes()
    sums = np.frombuffer(data, "<u4").reshape(len(block), -1)[:, -1].tolist()
    starts = range(0, len(data), RECORD_SIZE)
    for doc_id, (at, expected) in enumerate(zip(starts, sums, strict=True), first):
        if crc32(data[at : at + RECORD_SIZE - 4], doc_id) != expected:
            # Raises, unless the scan only caught a crawl half way through writing the record.
            image = store.pages.codec.pack(store.pages[doc_id])
            block.view("u1")[at : at + RECORD_SIZE] = np.frombuffer(image, "u1")


def _mark_copies(
    store: Store, selection: Selection, first: int, block: NDArray[Any], eligible: NDArray[Any]
) -> NDArray[Any]:
    """Point the block's copies to their canonical pages. Return its part of `eligible`, with the pages
    that became or ceased to be copies through a change to another page.
    """
    touched = eligible[first : first + len(block)].copy()
    naming = (block["text_hash"] != 0) & (block["canonical"] != 0) & (block["points_to"] == 0)
    for at in np.flatnonzero(naming & (not selection.responses)).tolist():
        page = store.pages[first + at]
        block["points_to"][at] = canonicals.original_of(store, page)
        if selection.since is not None:
            touched[at] |= canonicals.affected_since(store, page, selection.since)
    return touched


def _sorted_run(
    store: Store, selection: Selection, first: int, block: NDArray[Any], found: NDArray[Any], valued: Leaders
) -> NDArray[Any]:
    if selection.by == "value":
        found, values = valued.among(first, block, found)
    else:
        values = importances(store, block[found])
    order = np.argsort(-values, kind="stable")[: selection.top]
    run = np.empty(len(order), _ENTRY)
    run["key"], run["id"] = -values[order], found[order] + first
    return run


def _read_run(spill: IO[bytes], start: int, stop: int) -> Iterator[tuple[float, int]]:
    for at in range(start, stop, _READ_ENTRIES):
        spill.seek(at * _ENTRY.itemsize)
        yield from np.frombuffer(spill.read(min(_READ_ENTRIES, stop - at) * _ENTRY.itemsize), _ENTRY).tolist()
