"""The selected pages, best first, in memory that does not grow with the store."""

import heapq
from collections.abc import Iterator
from itertools import islice
from math import inf
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from crawler.analysis.value import Leaders, blocks_by_value
from crawler.errors import OpicError
from crawler.export.rows import AHEAD, read_urls_ahead
from crawler.export.selection import Selection, fields_of
from crawler.store import canonicals, changes
from crawler.store.importance import Bound, blocks_by_importance, importances
from crawler.store.problems import Progress
from crawler.store.records import RECORD_SIZE, Page
from crawler.store.site_pages import pages_of_small_sites
from crawler.store.store import Store
from crawler.store.summaries import BLOCK, NAMES_CANONICAL, names_canonical

_ENTRY = np.dtype([("key", "<f8"), ("id", "<u4")])
_IN_MEMORY_BYTES = 32 << 20
_READ_ENTRIES = 256
_BATCH = 32 * BLOCK
_NO_BOUND = (-inf, 0)


class _Batch(NamedTuple):
    """Records that are sorted together. No page in it, or in a later batch, sorts before its bound."""

    bound: Bound
    ids: NDArray[Any]


def best_first(
    store: Store, selection: Selection, progress: Progress, *, lazily: bool = False
) -> Iterator[Page]:
    """With `lazily` or a `top`, the first pages come without reading every record."""
    with SpooledTemporaryFile(_IN_MEMORY_BYTES) as spill:
        sort = _Sort(store, selection, spill, progress)
        doc_ids = islice(
            sort.merged(_batches(store, selection, lazily or selection.top is not None)), selection.top
        )
        done = 0
        while pages := [store.pages[doc_id] for doc_id in islice(doc_ids, AHEAD)]:
            done += len(pages)
            if selection != Selection(every_url=True):  # a running crawl may have changed some since
                pages = [page for page in pages if selection.wants(fields_of(store, page))]
            read_urls_ahead(store, pages)
            yield from pages
            progress("Writing", done, min(sort.total, selection.top or sort.total))


def _batches(store: Store, selection: Selection, lazily: bool) -> Iterator[_Batch]:
    count = store.pages.count
    if (ids := _candidates(store, selection)) is not None:
        ids = ids[ids <= count]  # a running crawl may have added some since we opened
        yield from (_Batch(_NO_BOUND, ids[at : at + _BATCH]) for at in range(0, len(ids), _BATCH))
    elif not lazily:
        for first in range(1, count + 1, _BATCH):
            yield _Batch(_NO_BOUND, np.arange(first, min(first + _BATCH, count + 1)))
    else:
        blocks, size = iter((blocks_by_value if selection.by == "value" else blocks_by_importance)(store)), 1
        while bounds := list(islice(blocks, size)):
            bound = (bounds[0][0], 0) if selection.by == "value" else bounds[0]
            firsts = sorted(first for _, first in bounds)
            yield _Batch(bound, np.concatenate([np.arange(at, min(at + BLOCK, count + 1)) for at in firsts]))
            size = min(size * 2, _BATCH // BLOCK)


def _candidates(store: Store, selection: Selection) -> NDArray[Any] | None:
    """The sorted doc ids that an index narrows the selection to, or None for all."""
    if selection.since is not None:
        ids = np.fromiter(
            (doc_id for doc_id, _ in changes.since(store.catalog, selection.since, "touched")), "u4"
        )
        ids = np.union1d(ids, np.fromiter(selection.revised, "u4"))
        return (
            ids
            if selection.responses
            else np.union1d(ids, np.fromiter(_affected(store, selection.since), "u4"))
        )
    return pages_of_small_sites(store, selection.site_ids or ())


def _affected(store: Store, since: float) -> Iterator[int]:
    """The pages that became copies of their canonical pages, or ceased to be, through a change to another."""
    for first, block in store.summaries.scan(NAMES_CANONICAL):
        for doc_id in (np.flatnonzero(names_canonical(block)) + first).tolist():
            if canonicals.affected_since(store, store.pages[doc_id], since):
                yield doc_id


class _Sort:
    """A merge sort: each batch is sorted into a run, and the runs spill to a temporary file."""

    def __init__(self, store: Store, selection: Selection, spill: IO[bytes], progress: Progress) -> None:
        self.total = 0  # entries in the runs so far
        self._store = store
        self._selection = selection
        self._spill = spill
        self._progress = progress
        self._leaders = Leaders(store, selection.top, progress)
        self._heads: list[tuple[Bound, Iterator[Bound]]] = []

    def merged(self, batches: Iterator[_Batch]) -> Iterator[int]:
        read = 0
        for bound, ids in batches:
            yield from self._before(bound)
            entries = self._save(self._sorted_run(ids))
            if head := next(entries, None):
                heapq.heappush(self._heads, (head, entries))
            read += len(ids)
            self._progress("Sorting", read, self._store.pages.count)
        yield from self._before((inf, 0))

    def _before(self, bound: Bound) -> Iterator[int]:
        heads = self._heads
        while heads and heads[0][0] < bound:
            (_, doc_id), entries = heads[0]
            yield doc_id
            if head := next(entries, None):
                heapq.heapreplace(heads, (head, entries))
            else:
                heapq.heappop(heads)

    def _sorted_run(self, ids: NDArray[Any]) -> NDArray[Any]:
        store, selection = self._store, self._selection
        block = _read(store, ids)
        # A copy of its canonical page points to it, as any duplicate does.
        for at in np.flatnonzero(names_canonical(block) & (not selection.responses)).tolist():
            block["points_to"][at] = canonicals.original_of(store, store.pages[ids.item(at)])
        found = np.flatnonzero(selection.wants(block.__getitem__))
        if selection.by == "value":
            found, values = self._leaders.among(ids, block, found)
        else:
            values = importances(store, block[found])
        order = np.argsort(-values, kind="stable")[: selection.top]
        run = np.empty(len(order), _ENTRY)
        run["key"], run["id"] = -values[order], ids[found[order]]
        return run

    def _save(self, run: NDArray[Any]) -> Iterator[Bound]:
        try:
            self._spill.seek(self.total * _ENTRY.itemsize)
            self._spill.write(run.tobytes())
            self._spill.flush()
        except OSError as error:
            raise OpicError(f"cannot sort in the temporary directory: {error}; set TMPDIR") from error
        self.total += len(run)
        return _read_run(self._spill, self.total - len(run), self.total)


def _read(store: Store, ids: NDArray[Any]) -> NDArray[Any]:
    """These records. Every checksum is verified, so that damage cannot silently leave a page out."""
    pages, stretches = store.pages, np.split(ids, np.flatnonzero(np.diff(ids) != 1) + 1)
    if len(stretches) > len(ids) // 32:
        data = bytearray(pages.gather(ids.tolist()).view("u1").data)
    else:
        blocks = (block for one in stretches for _, block in pages.scan(one.item(0), one.item(-1) + 1))
        data = bytearray().join(block.view("u1").data for block in blocks)
    sums = np.frombuffer(data, "<u4").reshape(len(ids), -1)[:, -1].tolist()
    for doc_id, at, expected in zip(ids.tolist(), range(0, len(data), RECORD_SIZE), sums, strict=True):
        if crc32(data[at : at + RECORD_SIZE - 4], doc_id) != expected:
            # Raises, unless the scan only caught a crawl half way through writing the record.
            data[at : at + RECORD_SIZE] = pages.codec.pack(pages[doc_id])
    return pages.as_block(data)


def _read_run(spill: IO[bytes], start: int, stop: int) -> Iterator[tuple[float, int]]:
    for at in range(start, stop, _READ_ENTRIES):
        spill.seek(at * _ENTRY.itemsize)
        yield from np.frombuffer(spill.read(min(_READ_ENTRIES, stop - at) * _ENTRY.itemsize), _ENTRY).tolist()
