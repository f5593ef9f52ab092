"""Checking every checksum and invariant of a store, without changing it."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zlib import crc32

from crawler.errors import StoreDamagedError, StoreError, UsageError
from crawler.maintenance.invariants import Invariants
from crawler.store import manifest
from crawler.store.files import HEADER_SIZE, checked
from crawler.store.index import fingerprint
from crawler.store.lock import is_locked
from crawler.store.problems import Problems, Progress
from crawler.store.record_file import RecordFile
from crawler.store.records import RECORD_SIZE, Page
from crawler.store.store import BLOOM, CATALOG, PAGES, SEALED, Store, storage_errors

if TYPE_CHECKING:
    from numpy.typing import NDArray

CHECKSUMMED = {
    "meta": ("key", "value"),
    "dictionaries": ("id", "data"),
    "robots": ("site_id", "body"),
    "requests": ("doc_id", "request"),
    "reports": ("number", "report"),
    "cookies": ("rowid", "cookies"),
    "blocks": ("first", "summary"),
}


def verify(directory: Path, progress: Progress) -> list[str]:
    """Return the problems found. While a writer is at work only checksums are checked."""
    if not (directory / CATALOG).exists() and (directory / PAGES).exists():
        return [f"{CATALOG} is missing"] if (directory / PAGES).stat().st_size > HEADER_SIZE else []
    with storage_errors(directory):
        live = is_locked(directory)
        problems, disturbed = _verify(directory, progress, live)
        if problems and not live and (disturbed or is_locked(directory)):
            problems, _ = _verify(directory, progress, live=True)
    return problems


def _verify(directory: Path, progress: Progress, live: bool) -> tuple[list[str], bool]:
    """Return the problems, and whether a writer committed meanwhile."""
    problems, disturbed = Problems(), False
    broken = [] if live else manifest.broken(directory, SEALED)
    for name in broken:
        problems.add(f"{name} has changed since the store was closed")
    with problems.noting(), suppress(FileNotFoundError):
        checked((directory / BLOOM).read_bytes(), BLOOM)
    if CATALOG in broken:
        try:
            Store(directory).close()
        except StoreDamagedError:
            pass
        except StoreError as error:  # a newer format, or a changed byte that looks like one
            problems.add(str(error))
        return problems.lines(), disturbed
    try:
        with problems.noting(), Store(directory) as store:
            with problems.noting(), storage_errors(directory):
                _Checks(store, problems, progress, live).run()
            disturbed = not store.is_current
    except UsageError:
        if not (directory / CATALOG).exists():  # otherwise the first crawl ended before its first commit
            raise
    return problems.lines(), disturbed


class _Checks:
    """One pass of every check over an open store."""

    def __init__(self, store: Store, problems: Problems, progress: Progress, live: bool) -> None:
        self._store = store
        self._problems = problems
        self._progress = progress
        self._live = live
        self._invariants = None if live else Invariants(store, problems)

    def run(self) -> None:
        store = self._store
        self._catalog()
        for first, block in store.sites.scan():
            self._whole(store.sites, first, block)
        total = store.pages.count
        for first, block in store.pages.scan():
            whole = self._whole(store.pages, first, block)
            self._urls(first, block, whole)
            for index in (whole & ((block["body_at"] | block["headers_at"]) != 0)).nonzero()[0].tolist():
                with self._problems.noting(f"page {first + index}: "):
                    self._content(store.pages[first + index])
                if index % 256 == 0:
                    self._progress("pages", first + index, total)
            if self._invariants:
                self._invariants.count(first, block, whole)
            self._progress("pages", first + len(block) - 1, total)
        self._versions()
        self._links()
        if self._invariants:
            self._invariants.compare(self._progress)

    def _catalog(self) -> None:
        catalog = self._store.catalog
        self._progress("catalog", 0, 1)
        if not self._live:  # one long read would keep a crawl's log from being emptied
            with self._reading("its structure"):
                for fault in catalog.faults():
                    self._problems.add(f"{CATALOG}: {' '.join(str(fault).split())}")
        for table in filter(catalog.has, CHECKSUMMED):
            key, column = CHECKSUMMED[table]
            with self._reading(table):
                if table == "meta":
                    rows = iter(catalog.execute(f"SELECT {key}, {column} FROM {table}").fetchall())
                else:
                    rows = catalog.walk(table, column)
                for name, blob in rows:
                    with self._problems.noting():
                        checked(blob, f"row {name!r} of the table {table}")
        self._progress("catalog", 1, 1)

    @contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            self._problems.add(f"{CATALOG}: cannot read {what}: {error}")

    def _whole(self, records: RecordFile[Any], first: int, block: "NDArray[Any]") -> "NDArray[Any]":
        import numpy as np

        data = block.view(np.uint8).tobytes()
        starts = range(0, len(data), RECORD_SIZE)
        sums = [crc32(data[at : at + RECORD_SIZE - 4], number) for number, at in enumerate(starts, first)]
        whole: NDArray[Any] = np.frombuffer(data, "<u4")[RECORD_SIZE // 4 - 1 :: RECORD_SIZE // 4] == sums
        for index in (~whole).nonzero()[0].tolist():
            with self._problems.noting():
                records[first + index]  # looks again, in case a writer was half way through it
        return whole

    def _url_rows(self, first: int, count: int) -> dict[int, tuple[Any, ...]]:
        query = (
            "SELECT doc_id, site_id, fingerprint, name || path FROM urls JOIN sites USING (site_id)"
            " WHERE doc_id BETWEEN ? AND ?"
        )
        return {row[0]: row[1:] for row in self._store.catalog.execute(query, (first, first + count - 1))}

    def _urls(self, first: int, block: "NDArray[Any]", whole: "NDArray[Any]") -> None:
        rows = self._url_rows(first, len(block))
        records = zip(block["site_id"].tolist(), block["fingerprint"].tolist(), whole.tolist(), strict=True)
        for doc_id, (site_id, mark, is_whole) in enumerate(records, first):
            row = rows.get(doc_id)
            if row is None or row[2] is None:
                self._problems.add(f"page {doc_id} has no URL")
            elif fingerprint(row[2]) != row[1] or (is_whole and row[:2] != (site_id, mark)):
                self._problems.add(f"the URL of page {doc_id} does not match its record")

    def _content(self, page: Page) -> None:
        store = self._store
        if self._invariants is None:
            page, _, body = store.read_content(page)
            if body is not None and (len(body), store.contents.digest(body)) != (page.length, page.digest):
                raise StoreDamagedError("the body has another length or digest than its record")
            return
        if page.headers_at:
            self._invariants.extent(page.headers_at, store.contents.check_headers(page))
        if page.body_at and not page.points_to:
            self._invariants.extent(page.body_at, store.contents.check_body(page))
        if page.body_at:
            self._invariants.body(page)

    def _versions(self) -> None:
        store, total = self._store, self._store.pages.count
        for doc_id in store.versions.doc_ids():
            if doc_id > total and self._live:
                break
            with self._problems.noting(f"the versions of page {doc_id}: "):
                if self._invariants:
                    for version in store.versions.of(doc_id):
                        entry = store.content_file.read_packed(version.at, version.key)
                        self._invariants.extent(version.at, len(entry))
                store.read_copies(store.pages[doc_id], strictly=True)
            self._progress("versions", min(doc_id, total), total)

    def _links(self) -> None:
        store, total = self._store, self._store.pages.count
        for number, (doc_id, blob) in enumerate(store.catalog.walk("links", "targets")):
            if doc_id > total and self._live:
                break  # a crawl can add rows faster than this reads them
            with self._problems.noting():
                targets = memoryview(checked(blob, f"the links of page {doc_id}")).cast("I")
                if not self._live and not 1 <= min([doc_id, *targets]) <= max([doc_id, *targets]) <= total:
                    self._problems.add(f"the links of page {doc_id} name a page that does not exist")
            if number % 4096 == 0:
                self._progress("links", min(doc_id, total), total)
        self._progress("links", total, total)
