"""Reads and writes analysis results. One is valid for a doc id, a body's digest and an analyser version."""

import json
import logging
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cached_property
from hashlib import sha256
from itertools import compress
from typing import Any

import zstandard

from crawler.analysis import database, selectors
from crawler.analysis.database import (
    AnalysisDamagedError,
    Row,
    analysis_errors,
    checksum,
    is_intact,
    transaction,
)
from crawler.analysis.near_duplicates import NearDuplicates
from crawler.store import changes
from crawler.store.canonicals import original_of
from crawler.store.importance import importance
from crawler.store.problems import Progress
from crawler.store.records import Page, PageFlag
from crawler.store.store import Store

logger = logging.getLogger(__name__)

Result = dict[str, Any]

MEDIA_TYPES = ("text/html", "application/xhtml+xml", "text/plain", "application/pdf")
_SAVE_SECONDS = 0.5
_SAVE_ROWS = 200


def failure(cause: str) -> Result:
    """The empty result of a page that could not be analysed."""
    texts = dict.fromkeys(("title", "description", "text", "markdown", "summary"), "")
    unknown = dict.fromkeys(("language", "kind", "simhash", "published", "modified", "author", "canonical"))
    lists: Result = {name: [] for name in ("keywords", "images", "links", "headings")}
    return {**texts, **unknown, **lists, "analysis_error": cause}


def originals(store: Store, changed_since: float = 0) -> Iterator[int]:
    """The doc ids of the pages that have a body and are not duplicates."""
    if changed_since:
        recent = [
            at for at, _ in changes.since(store.catalog, changed_since, "touched") if at <= store.pages.count
        ]
        yield from compress(recent, _is_original(store.pages.gather(recent)))
        return
    for first, block in store.pages.scan():
        yield from (_is_original(block).nonzero()[0] + first).tolist()


def _is_original(block: Any) -> Any:
    return (block["body_at"] != 0) & (block["points_to"] == 0) & (block["flags"] & PageFlag.ASSET == 0)


class Results(AbstractContextManager["Results"]):
    """A store's analysis results. Writes are batched, and reading never creates the database.

    A database that proves damaged is discarded, and the work goes on as if nothing had been analysed.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._directory = store.directory
        self._db: sqlite3.Connection | None = None
        self._writing = False
        self.was_discarded = False
        self._unsaved: dict[int, Row] = {}
        self._saved_at = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        try:
            self.save()
        finally:
            self._disconnect()

    @cached_property
    def selectors(self) -> dict[str, Any]:
        """The store's selectors, as they were at first use."""
        return selectors.stored(self._store.catalog)

    @cached_property
    def version(self) -> str:
        """What a current result was made with: the analyser's version, and a hash of any selectors."""
        from crawler.analysis.page import VERSION  # a store without analyses never loads the analyser

        chosen = [self.selectors.get(name, "") for name in selectors.NAMES]
        if sites := self.selectors.get("sites"):
            chosen.append(sorted(sites.items()))
        if not any(chosen):
            return str(VERSION)
        return f"{VERSION}+{sha256(json.dumps(chosen).encode()).hexdigest()[:16]}"

    def analysable(self, page: Page) -> bool:
        return bool(page.body_at) and self._store.labels[page.media_type] in MEDIA_TYPES

    def has(self, page: Page) -> bool:
        """Whether the page has a current result."""
        doc_id = page.points_to or page.id
        row = self._unsaved.get(doc_id) or self._checked("results", doc_id)
        return row is not None and row[1:3] == (page.digest, self.version)

    def get(self, page: Page) -> Result | None:
        """The result for the page's current body, if any. A duplicate gets its original's."""
        if not self.analysable(page):
            return None
        doc_id = page.points_to or page.id
        row = self._unsaved.get(doc_id) or self._checked("results", doc_id)
        if row is None or row[1:3] != (page.digest, self.version):
            return None
        near = self._checked("near", doc_id)
        result: Result = json.loads(zstandard.decompress(row[-2]))
        return result | {"near_duplicate_of": near[2] if near and near[1] == page.digest else None}

    def put(self, page: Page, result: Result) -> None:
        data = zstandard.compress(json.dumps(result, ensure_ascii=False).encode(errors="replace"))
        doc_id = page.points_to or page.id
        columns = (
            result[name] or None for name in ("kind", "language", "analysis_error", "simhash", "title")
        )
        values = (doc_id, page.digest, self.version, *columns, data)
        self._unsaved[doc_id] = (*values, checksum(values))
        if len(self._unsaved) >= _SAVE_ROWS or time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        rows, self._unsaved, self._saved_at = self._unsaved, {}, time.monotonic()
        if rows:
            with self._unless_damaged(), transaction(db := self.writer()):
                db.executemany("REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows.values())

    def writer(self) -> sqlite3.Connection:
        if not self._writing:
            self._disconnect()
            with self._unless_damaged():
                self._db = database.open_writer(self._directory)
        if self._db is None:
            with analysis_errors(self._directory):
                self._db = database.open_writer(self._directory)
        self._writing = True
        return self._db

    def group(self, progress: Progress = lambda *_: None) -> None:
        """Mark each near-duplicate with the most important page that it resembles."""
        self.save()
        if self._reader() is None:
            return
        with (
            self._unless_damaged(),
            closing(sqlite3.connect("")) as work,
            NearDuplicates() as index,
        ):
            work.execute("CREATE TABLE pages (left_out, importance, doc_id, digest, simhash, title)")
            work.execute("CREATE TABLE near (doc_id INTEGER PRIMARY KEY, digest, first, checksum)")
            total = work.executemany(
                "INSERT INTO pages VALUES (?, ?, ?, ?, ?, ?)", self._simhash_rows()
            ).rowcount
            # A noindex page or a copy is not exported, so it must not represent a group.
            ranked = work.execute("SELECT * FROM pages ORDER BY left_out, importance DESC, doc_id")
            for done, (_, _, doc_id, digest, simhash, title) in enumerate(ranked, 1):
                if first := index.first_like(doc_id, {"simhash": simhash, "title": title}):
                    values = (doc_id, digest, first)
                    work.execute("INSERT INTO near VALUES (?, ?, ?, ?)", (*values, checksum(values)))
                if done % 64 == 0:
                    progress("near-duplicates", done, total)
            with transaction(db := self.writer()):
                db.execute("DELETE FROM near")
                db.executemany("INSERT INTO near VALUES (?, ?, ?, ?)", work.execute("SELECT * FROM near"))

    def summary(self) -> dict[str, Any] | None:
        """Counts of the results that this version of the analyser has saved, or None if there are none."""
        if (db := self._reader()) is None:
            return None
        query = "SELECT error, kind, language, count(*) FROM results WHERE version = ? GROUP BY 1, 2, 3"
        rows, near = [], 0
        with self._unless_damaged():
            (near,) = db.execute("SELECT count(*) FROM near").fetchone()
            rows = db.execute(query, (self.version,)).fetchall()
        counts: dict[str, Counter[str]] = {"kinds": Counter(), "languages": Counter(), "skipped": Counter()}
        for error, kind, language, count in rows:
            for name, value in [("skipped", error)] if error else [("kinds", kind), ("languages", language)]:
                counts[name][str(value or "unknown")] += count
        totals = {"pages": counts["kinds"].total(), "near_duplicates": near}
        return totals | {name: dict(found.most_common()) for name, found in counts.items()} if rows else None

    def of_kind(self, kind: str, after: int) -> list[int]:
        """The doc ids above `after` that `summary` counts under a kind, in order."""
        if (db := self._reader()) is None:
            return []
        query = "SELECT doc_id FROM results WHERE version = ? AND error IS NULL AND kind = ? AND +doc_id > ?"
        with self._unless_damaged():
            return sorted(doc_id for (doc_id,) in db.execute(query, (self.version, kind, after)))
        return []

    def forget(self, doc_ids: Iterable[int] | None = None) -> None:
        """Remove these pages' results, or all."""
        if self._reader() is None:
            return
        with self._unless_damaged(), transaction(db := self.writer()):
            if doc_ids is None:
                db.execute("DELETE FROM results")
            else:
                db.executemany("DELETE FROM results WHERE doc_id = ?", ((doc_id,) for doc_id in doc_ids))
            db.execute(
                "DELETE FROM near WHERE doc_id NOT IN (SELECT doc_id FROM results)"
                " OR first NOT IN (SELECT doc_id FROM results)"
            )

    def drop_stale(self) -> None:
        """Remove outdated results. No crawl may be running, as its newer pages would look outdated."""
        if self._reader() is not None:
            rows = database.walk(self.writer(), "results", "doc_id, digest, version")
            self.forget(row[0] for row in rows if self._page_of(row) is None)

    def vacuum(self) -> None:
        with self._unless_damaged():
            self.writer().execute("VACUUM")

    def _simhash_rows(self) -> Iterator[Row]:
        for row in filter(is_intact, database.walk(self.writer(), "results")):
            simhash, title = row[6:8]
            if simhash and (page := self._page_of(row)):
                left_out = bool(page.flags & PageFlag.NOINDEX or original_of(self._store, page))
                yield left_out, importance(self._store, page), page.id, row[1], simhash, title

    def _page_of(self, row: Row) -> Page | None:
        """The row's page, or None if the row is outdated."""
        if not 1 <= row[0] <= self._store.pages.count:
            return None
        page = self._store.pages[row[0]]
        self._store.pages.trim_cache()
        return page if not page.points_to and row[1:3] == (page.digest, self.version) else None

    def _reader(self) -> sqlite3.Connection | None:
        if self._db is None:
            with self._unless_damaged():
                self._db = database.open_reader(self._directory)
        return self._db

    def _checked(self, table: str, doc_id: int) -> Row | None:
        row: Row | None = None
        if db := self._reader():
            with self._unless_damaged():
                row = db.execute(f"SELECT * FROM {table} WHERE doc_id = ?", (doc_id,)).fetchone()
        return row if row and is_intact(row) else None

    @contextmanager
    def _unless_damaged(self) -> Iterator[None]:
        """Damage ends the block without an error."""
        try:
            with analysis_errors(self._directory):
                yield
        except AnalysisDamagedError as error:
            self._disconnect()
            database.discard(self._directory)
            self.was_discarded = True
            logger.warning("Discarded the damaged analysis (%s); pages are analysed again", error.what)

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
        self._db, self._writing = None, False
