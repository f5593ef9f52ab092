"""Keeps the search index equal to the store: it holds the pages of a default export that can be analysed.

A page is indexed with a mark of its body, its analyser's version and any revision of its result. An update
compares the marks with the records. It then saves stamps of the store as it found it, so that the next
search can skip the comparison.
"""

import logging
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from typing import Any, TypeVar

import mmh3
import numpy as np
from numpy.typing import NDArray

from crawler.analysis.database import EVERY_PAGE
from crawler.analysis.results import RETRIED_ERRORS, Results
from crawler.analysis.search.database import SEARCH
from crawler.analysis.search.documents import Document
from crawler.analysis.search.editing import Editor
from crawler.analysis.side_database import SideDamageError, transaction
from crawler.analysis.value import ceiling, values_of
from crawler.formatting import plural
from crawler.store import manifest
from crawler.store.canonicals import original_of
from crawler.store.passages import may_be_home
from crawler.store.problems import Progress
from crawler.store.records import Page, PageFlag, original_pages
from crawler.store.store import Store

logger = logging.getLogger(__name__)

_BATCH_PAGES = 2000  # an interrupted update keeps its whole batches

Item = TypeVar("Item")


class _Analyses:
    """What decides a page's result besides its body, at one moment."""

    def __init__(self, store: Store) -> None:
        with Results(store) as results:
            self._revised = results.revisions()
            lost = self._revised.pop(EVERY_PAGE, "")
            self._analyser = f"{results.version}{lost}"
            self.due = [page for at in results.due if is_searchable(store, page := store.pages[at])]
        self.stamp = f"{self._analyser}{max(self._revised.values(), default='')}"

    def marks(self, doc_ids: NDArray[Any], digests: bytes) -> NDArray[Any]:
        marks: NDArray[Any] = np.frombuffer(digests, "<i8")[::2] ^ mmh3.hash64(self._analyser)[0]
        if self._revised:
            marks ^= np.array([self._revised.get(at, 0) for at in doc_ids.tolist()], "f8").view("i8") << 1
        marks |= 1
        return marks


@contextmanager
def current_index(store: Store, progress: Progress, updates: bool = True) -> Iterator[sqlite3.Connection]:
    """The index, brought up to the store's last commit. Without `updates`, any finished index will do."""
    with SEARCH.reader(store.directory) as db:
        if db and (_is_current(store, db) if updates else content_stamp(db)):
            if not updates:
                _catch_up(store)  # which may be older than the index
            yield db
            return
    with SEARCH.writer(store.directory) as db:
        _update(store, db, progress)
        yield db


def is_indexed(store: Store) -> bool:
    with suppress(SideDamageError), SEARCH.reader(store.directory) as db:
        return db is not None and _is_current(store, db)
    return False


def is_searchable(store: Store, page: Page) -> bool:
    return may_be_home(page) and not page.points_to and not original_of(store, page)


def remove_outdated(db: sqlite3.Connection, marks: NDArray[Any], progress: Progress) -> list[int]:
    """Remove the pages that are indexed with other marks than these. Return the doc ids that are missing."""
    rows = np.fromiter(db.execute("SELECT doc_id, mark FROM pages"), [("id", "i8"), ("mark", "i8")])
    valid = marks.take(rows["id"], mode="clip") == rows["mark"]
    valid &= rows["id"] < len(marks)
    outdated = rows["id"][~valid].tolist()
    for done, (editor, doc_id) in enumerate(_in_batches(db, outdated), 1):
        editor.remove(doc_id)
        progress("Removing old pages", done, len(outdated))
    missing = marks != 0
    missing[rows["id"][valid]] = False
    doc_ids: list[int] = missing.nonzero()[0].tolist()
    return doc_ids


def marks_of(store: Store, analyses: _Analyses | None = None) -> NDArray[Any]:
    """By doc id, the mark that a page should be indexed with, or 0 if it should not be indexed."""
    marks, analyses = np.zeros(store.pages.count + 1, "i8"), analyses or _Analyses(store)
    with Results(store) as results:
        for first, block in store.pages.scan():
            wanted = original_pages(block) & (block["body_at"] != 0)
            wanted &= block["flags"] & PageFlag.NOINDEX == 0
            for media_type in np.unique(block["media_type"][wanted]).tolist():
                if not results.analysable(Page(0, media_type=media_type, body_at=1)):
                    wanted &= block["media_type"] != media_type
            ids = np.arange(first, first + len(block))
            naming = (block["text_hash"] != 0) & (block["canonical"] != 0) & (block["canonical"] != ids)
            for doc_id in ids[wanted & naming].tolist():
                wanted[doc_id - first] = not original_of(store, store.pages[doc_id])
            marks[ids[wanted]] = analyses.marks(ids[wanted], block["digest"][wanted].tobytes())
    return marks


def _catch_up(store: Store) -> str | None:
    """Move to the last commit. Return a stamp of a closed store's seal, which every writer replaces."""
    stamp, seal = None, store.directory / manifest.NAME
    with suppress(FileNotFoundError):
        stamp = f"seal {seal.stat().st_mtime_ns} {seal.read_bytes().hex()}"
    if not store.is_current:
        store.reopen()
    return stamp


def _stamp_of(marks: NDArray[Any]) -> str:
    ids = marks.nonzero()[0]
    return f"marks {mmh3.hash128(ids.tobytes() + marks[ids].tobytes()):x}"


def content_stamp(db: sqlite3.Connection) -> str:
    """A stamp of the indexed pages and their marks. It is empty while an update is unfinished."""
    return str(
        db.execute("SELECT coalesce(max(stamp), '') FROM stamps WHERE stamp LIKE 'marks %'").fetchone()[0]
    )


def _is_current(store: Store, db: sqlite3.Connection) -> bool:
    stamps = {stamp for (stamp,) in db.execute("SELECT stamp FROM stamps")}
    seal, analyses = _catch_up(store), _Analyses(store)
    if analyses.due and SEARCH.is_writable(store.directory):
        return False
    if f"{seal} {analyses.stamp}" in stamps:
        return True
    if seal and SEARCH.is_writable(store.directory):
        return False  # the update saves the new seal
    return _stamp_of(marks_of(store, analyses)) in stamps


def _update(store: Store, db: sqlite3.Connection, progress: Progress) -> None:
    from crawler.analysis.runner import analysed

    seal, due = _catch_up(store), _Analyses(store).due
    failed = {page.id for page, result in analysed(store, due) if result and result["analysis_error"]}
    # This comes first, so that a page is never marked with a later version or revision than it has.
    analyses = _Analyses(store)
    marks = marks_of(store, analyses)
    missing = remove_outdated(db, marks, progress)
    with closing(analysed(store, (store.pages[doc_id] for doc_id in missing))) as answers:
        for done, (editor, (page, result)) in enumerate(_in_batches(db, answers), 1):
            # A running crawl may have changed the page since the scan.
            mark = analyses.marks(np.array([page.id]), page.digest).item()
            if mark != marks[page.id]:
                seal = None
            marks[page.id] = mark if result else 0
            if result:
                url, value, most = store.index.url(page), values_of(store).of(page), ceiling(store, page)
                document = Document.of(url, page.site_id, store.labels[page.media_type], result)
                editor.add(page.id, mark, url, value, value / most if most else 0, document)
                if result["analysis_error"] in RETRIED_ERRORS:
                    failed.add(page.id)
            progress("Analysing and indexing", done, len(missing))
    if failed:
        pages = plural(len(failed), "page")
        logger.warning("The analysis of %s failed, so the index holds earlier text or none", pages)
    with transaction(db):
        Editor(db).finish()
        db.execute("DELETE FROM stamps")
        stamps = [seal and f"{seal} {analyses.stamp}", _stamp_of(marks)]
        db.executemany("INSERT INTO stamps VALUES (?)", zip(filter(None, stamps)))


def _in_batches(db: sqlite3.Connection, items: Iterable[Item]) -> Iterator[tuple[Editor, Item]]:
    """Yield each item with an editor, and commit after each batch. An error leaves the last one open."""
    rest, editor = iter(items), Editor(db)
    for first in rest:
        db.execute("BEGIN IMMEDIATE")
        db.execute("DELETE FROM stamps")
        yield editor, first
        for item in islice(rest, _BATCH_PAGES - 1):
            yield editor, item
        editor.flush()
        db.execute("COMMIT")
