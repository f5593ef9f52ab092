"""Reads and writes analysis results. One is valid for a doc id, a body's digest and an analyser version.

A failure never replaces text: the page keeps its last good result, with the `analysis_error` added. A result
is *revised* when that error comes or goes, or other pages change its kind, while the body stays the same. The
crawl's record of changes cannot show that, so increments and the search index ask here.

A result's data has the kind that the page seems to be by itself, and its row the kind that was last served.
"""

import json
import logging
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cached_property
from hashlib import sha256
from itertools import compress
from typing import Any

from crawler.analysis import database, selectors, views
from crawler.analysis.database import ANALYSIS, EVERY_PAGE, RESULT_COLUMNS, Row
from crawler.analysis.near_duplicates import NearDuplicates, is_simhash
from crawler.analysis.side_database import SideDamageError, transaction
from crawler.store import changes
from crawler.store.canonicals import original_of
from crawler.store.importance import importance
from crawler.store.problems import Progress
from crawler.store.records import Page, PageFlag
from crawler.store.store import Store
from crawler.web import documents

logger = logging.getLogger(__name__)

Result = dict[str, Any]

MEDIA_TYPES = documents.TYPES | {"text/html", "application/xhtml+xml", "text/plain", *documents.ALIASES}
RETRIED_ERRORS = ("timeout", "memory", "crash")  # the machine may be the cause
MOST_TRIES = 5
_RETRY_SECONDS = 3600
_SAVE_SECONDS = 0.5
_SAVE_ROWS = 200


def failure(cause: str) -> Result:
    """The empty result of a page that could not be analysed."""
    texts = dict.fromkeys(("title", "description", "text", "markdown", "summary"), "")
    unknown = dict.fromkeys(("language", "kind", "simhash", "published", "modified", "author", "canonical"))
    unknown |= {"data": None, "product": None}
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
        self._unsaved_notes: list[tuple[str, Row]] = []  # rows of `failures` and `revisions`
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

    @cached_property
    def due(self) -> dict[int, int]:
        """The pages whose failed analysis is to be tried again, each with its tries so far.

        The second try comes with the next command. Each later one waits for another run, or for an hour.
        """
        if not ANALYSIS.is_writable(self._directory) or not self._reader():
            return {}
        query = (
            "SELECT doc_id, digest, version, coalesce(tries, 1) FROM results"
            f" LEFT JOIN failures USING (doc_id) WHERE version = ? AND error IN {RETRIED_ERRORS}"
            " AND (coalesce(tries, 1) = 1 OR tries < ? AND at < ?)"
        )
        waited = max(changes.last(self._store.catalog), time.time() - _RETRY_SECONDS)
        rows = self._select(query, self.version, MOST_TRIES, waited)
        return {row[0]: row[3] for row in rows if self._page_of(row)}

    def revisions(self) -> dict[int, float]:
        """When each revised result was revised, by doc id or `EVERY_PAGE`."""
        return dict(self._select("SELECT doc_id, at FROM revisions WHERE typeof(at) = 'real'"))

    def revised_since(self, moment: float) -> set[int]:
        """The doc ids that an increment must hold although the crawl has not touched them.

        A revision may follow the export of its own run, so it is dated by the start of the next one.
        """
        last = changes.last(self._store.catalog)
        is_undated = "next_run IS NULL AND at < ?1"
        if self._select(f"SELECT 1 FROM revisions WHERE {is_undated}", last) and ANALYSIS.is_writable(
            self._directory
        ):
            with self._unless_damaged():
                self.writer().execute(f"UPDATE revisions SET next_run = ?1 WHERE {is_undated}", (last,))
        query = "SELECT doc_id FROM revisions WHERE coalesce(next_run, max(at, ?)) >= ?"
        found = {doc_id for (doc_id,) in self._select(query, last, moment)} | self.due.keys()
        if EVERY_PAGE in found or self.was_discarded:
            return set(originals(self._store))
        return {doc_id for doc_id in found if 0 < doc_id <= self._store.pages.count}

    def left_out(self) -> set[int]:
        """The doc ids that --distinct left out when it last met them."""
        return {doc_id for (doc_id,) in self._select("SELECT doc_id FROM left_out WHERE is_out")}

    def note_left_out(self, turned: Mapping[int, bool]) -> None:
        """Record the pages that --distinct now treats the other way."""
        if turned and ANALYSIS.is_writable(self._directory):
            with self._unless_damaged(), transaction(db := self.writer()):
                rows = ((doc_id, is_out, time.time()) for doc_id, is_out in turned.items())
                db.executemany("REPLACE INTO left_out VALUES (?, ?, ?)", rows)

    def turned_since(self, moment: float) -> set[int]:
        return {doc_id for (doc_id,) in self._select("SELECT doc_id FROM left_out WHERE at >= ?", moment)}

    def analysable(self, page: Page) -> bool:
        return bool(page.body_at) and self._store.labels[page.media_type] in MEDIA_TYPES

    def has(self, page: Page) -> bool:
        """Whether the page has a current result that is not due for another try."""
        row = self._row(page)
        return row is not None and row[1:3] == (page.digest, self.version) and row[0] not in self.due

    def saved(self, page: Page) -> Result | None:
        """As `get`, but quick: its kind is that of the page by itself."""
        row = self._row(page) if self.analysable(page) else None
        return self._unpacked(row) if row and row[1:3] == (page.digest, self.version) else None

    def get(self, page: Page) -> Result | None:
        """The result for the page's current body, if any. A duplicate gets its original's."""
        row = self._row(page) if self.analysable(page) else None
        if row is None or row[1:3] != (page.digest, self.version):
            return None
        query = "SELECT first FROM near WHERE doc_id = ? AND digest = ? AND first BETWEEN 1 AND ?"
        near = self._select(query, row[0], page.digest, self._store.pages.count)
        if not (result := self._unpacked(row)):
            return None
        kind = views.kind_of(self._store, page, result)
        if kind != row[3] and not page.points_to and ANALYSIS.is_writable(self._directory):
            self._unsaved_notes.append(("revisions", (page.id, time.time(), None)))
            self._add((*row[:3], kind, *row[4:]))
        return result | {"kind": kind, "near_duplicate_of": near[0][0] if near else None}

    def revise_kinds(self) -> None:
        """Bring every saved kind up to date with the other pages of its site."""
        if (db := self._reader()) is None:
            return
        with self._unless_damaged():
            rows = database.walk(
                self.writer() if ANALYSIS.is_writable(self._directory) else db, "doc_id, digest, version"
            )
            for page in filter(None, map(self._page_of, rows)):
                self.get(page)
        self.save()

    def put(self, page: Page, result: Result, compares: bool = True) -> Result:
        """Save a new result. Return it as it will be served, with the earlier text if it is a failure.

        Unless it `compares` the page with its site's others, the next `get` does.
        """
        doc_id, error, row = page.points_to or page.id, result["analysis_error"] or None, self._row(page)
        tries = self.due.pop(doc_id, 0)
        if error and row and (earlier := self._unpacked(row)):
            result = result | (earlier if earlier["kind"] else {}) | {"analysis_error": error}
        is_same_body = row is not None and row[1] == page.digest
        if row and is_same_body and row[5] != error:
            self._unsaved_notes.append(("revisions", (doc_id, time.time(), None)))
        # A duplicate, or another process, may report the try that has just been counted.
        if error and (tries or not (row and is_same_body and row[2] == self.version and row[5])):
            self._unsaved_notes.append(("failures", (doc_id, tries * is_same_body + 1, time.time())))
        served = result | {"kind": views.kind_of(self._store, page, result)} if compares else result
        columns = (
            served[name] or None for name in ("kind", "language", "analysis_error", "simhash", "title")
        )
        self._add((doc_id, page.digest, self.version, *columns, database.pack(result)))
        return served

    def _add(self, row: Row) -> None:
        self._unsaved[row[0]] = row
        if len(self._unsaved) >= _SAVE_ROWS or time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        rows, self._unsaved, self._saved_at = self._unsaved, {}, time.monotonic()
        notes, self._unsaved_notes = self._unsaved_notes, []
        if rows:
            with self._unless_damaged(), transaction(db := self.writer()):
                places = ", ".join("?" * 9)
                db.executemany(f"REPLACE INTO results ({RESULT_COLUMNS}) VALUES ({places})", rows.values())
                for table, row in notes:
                    db.execute(f"REPLACE INTO {table} VALUES (?, ?, ?)", row)

    def writer(self) -> sqlite3.Connection:
        if not self._writing:
            self._disconnect()
            with self._unless_damaged():
                self._db = database.open_writer(self._directory)
        if self._db is None:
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
            work.execute("CREATE TABLE near (doc_id INTEGER PRIMARY KEY, digest, first)")
            total = work.executemany(
                "INSERT INTO pages VALUES (?, ?, ?, ?, ?, ?)", self._simhash_rows()
            ).rowcount
            # A noindex page or a copy is not exported, so it must not represent a group. Nor may a view.
            ranked = work.execute("SELECT * FROM pages ORDER BY left_out, importance DESC, doc_id")
            for done, (_, _, doc_id, digest, simhash, title) in enumerate(ranked, 1):
                if first := index.first_like(doc_id, {"simhash": simhash, "title": title}):
                    work.execute("INSERT INTO near VALUES (?, ?, ?)", (doc_id, digest, first))
                if done % 64 == 0:
                    progress("near-duplicates", done, total)
            with transaction(db := self.writer()):
                db.execute("DELETE FROM near")
                db.executemany(
                    "INSERT INTO near (doc_id, digest, first) VALUES (?, ?, ?)",
                    work.execute("SELECT * FROM near"),
                )

    def summary(self) -> dict[str, Any] | None:
        """Counts of the results that this version of the analyser has saved, or None if there are none."""
        query = "SELECT error, kind, language, count(*) FROM results WHERE version = ? GROUP BY 1, 2, 3"
        near = self._select("SELECT count(*) FROM near")
        if not near or not (rows := self._select(query, self.version)):
            return None
        counts: dict[str, Counter[str]] = {"kinds": Counter(), "languages": Counter(), "skipped": Counter()}
        for error, kind, language, count in rows:
            for name, value in [("skipped", error)] if error else [("kinds", kind), ("languages", language)]:
                counts[name][str(value or "unknown")] += count
        totals = {"pages": counts["kinds"].total(), "near_duplicates": near[0][0]}
        return totals | {name: dict(found.most_common()) for name, found in counts.items()}

    def of_kind(self, kind: str, after: int) -> list[int]:
        """The doc ids above `after` that `summary` counts under a kind, in order."""
        query = "SELECT doc_id FROM results WHERE version = ? AND error IS NULL AND kind = ? AND +doc_id > ?"
        return (
            sorted(doc_id for (doc_id,) in self._select(query, self.version, kind, after))
            if self._reader()
            else []
        )

    def forget(self, doc_ids: Iterable[int]) -> None:
        """Remove these pages' results."""
        self._change("DELETE FROM results WHERE doc_id = ?", zip(doc_ids))

    def expire(self) -> None:
        """Have every page analysed again. Its result stays, in case that fails."""
        self._change("UPDATE results SET version = ''", [()])

    def drop_stale(self) -> None:
        """Remove the results of pages that have no body of their own, and expire those of other bodies.

        No crawl may be running, as its newer pages would look outdated.
        """
        if self._reader() is None:
            return
        with self._unless_damaged():
            rows = database.walk(self.writer(), "doc_id, digest, version")
            stale = {row[0] for row in rows if self._page_of(row) is None}
            kept = stale.intersection(originals(self._store) if stale else ())
            self.forget(stale - kept)
            self._change("UPDATE results SET version = '' WHERE doc_id = ?", zip(kept))

    def vacuum(self) -> None:
        with self._unless_damaged():
            self.writer().execute("VACUUM")

    def _change(self, statement: str, rows: Iterable[Row]) -> None:
        """Remove or expire results, and the near-duplicate marks that rest on them."""
        if self._reader() is None:
            return
        with self._unless_damaged(), transaction(db := self.writer()):
            db.executemany(statement, rows)
            current = "(SELECT doc_id FROM results WHERE version != '')"
            db.execute(f"DELETE FROM near WHERE doc_id NOT IN {current} OR first NOT IN {current}")

    def _simhash_rows(self) -> Iterator[Row]:
        for row in database.walk(self.writer(), "doc_id, digest, version, simhash, title"):
            simhash, title = row[3:]
            if is_simhash(simhash) and (page := self._page_of(row)):
                left_out = 2 * bool(page.flags & PageFlag.NOINDEX or original_of(self._store, page))
                left_out = left_out or views.repeats(self._store, page)
                yield left_out, importance(self._store, page), page.id, row[1], simhash, str(title or "")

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

    def _row(self, page: Page) -> Row | None:
        """The row of the page or its original, current or not."""
        doc_id, query = page.points_to or page.id, f"SELECT {RESULT_COLUMNS} FROM results WHERE doc_id = ?"
        return self._unsaved.get(doc_id) or next(iter(self._select(query, doc_id)), None)

    def _unpacked(self, row: Row) -> Result | None:
        with self._unless_damaged():
            return database.unpack(row[-1])
        return None

    def _select(self, query: str, *values: object) -> list[Row]:
        if db := self._reader():
            with self._unless_damaged():
                return db.execute(query, values).fetchall()
        return []

    @contextmanager
    def _unless_damaged(self) -> Iterator[None]:
        """Damage ends the block without an error."""
        try:
            with ANALYSIS.errors(self._directory):
                yield
        except SideDamageError as error:
            self._disconnect()
            database.discard(self._directory)
            self.was_discarded = True
            logger.warning("Discarded the damaged analysis (%s); pages are analysed again", error.what)

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
        self._db, self._writing = None, False
