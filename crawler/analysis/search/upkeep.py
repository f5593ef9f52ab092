"""`opic verify`, `verify --repair`, `delete` and `compact` for `search.db` and `embeddings.db`."""

import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any

from crawler.analysis.search.database import EMBEDDINGS, SEARCH
from crawler.analysis.side_database import SideDamageError, SideDatabase, transaction
from crawler.errors import StoreError
from crawler.store.store import Store


def verify(directory: Path) -> list[str]:
    return _problems(directory, SEARCH, _check_index) + _problems(directory, EMBEDDINGS, _check_vectors)


def repair(directory: Path) -> list[str]:
    """The index is always removed. The vectors take long to make, so they go only if they are damaged."""
    chosen = [SEARCH, EMBEDDINGS] if _problems(directory, EMBEDDINGS, _check_vectors) else [SEARCH]
    return [
        f"Removed {one.name}; the next search builds it again." for one in chosen if one.discard(directory)
    ]


def purge(store: Store, *, shrink: bool = False) -> None:
    """Erase all text that the store no longer has. If that fails, as on a full disk, the whole file goes."""
    for side, erase in (SEARCH, _erase_words), (EMBEDDINGS, _erase_vectors):
        if not (store.directory / side.name).exists():
            continue
        from crawler.analysis.search.updating import marks_of

        try:
            with side.writer(store.directory) as db:
                erase(db, marks_of(store))
                if shrink:
                    db.execute("VACUUM")
        except StoreError:
            side.discard(store.directory)


def _problems(directory: Path, side: SideDatabase, check: Callable[[sqlite3.Connection], None]) -> list[str]:
    try:
        with side.reader(directory) as db:
            if db:
                side.check(db)
                check(db)
    except SideDamageError as error:
        return [error.what]
    return []


def _check_index(db: sqlite3.Connection) -> None:
    from crawler.analysis.search import segments
    from crawler.analysis.search.documents import Document

    segments.check(db)
    for (doc_id,) in db.execute("SELECT doc_id FROM pages").fetchall():
        Document.read(db, doc_id)


def _check_vectors(db: sqlite3.Connection) -> None:
    from crawler.analysis.search import vectors

    vectors.check(db)


def _erase_words(db: sqlite3.Connection, marks: Any) -> None:
    from crawler.analysis.search.editing import Editor
    from crawler.analysis.search.updating import remove_outdated

    remove_outdated(db, marks, lambda *_: None)
    with transaction(db):
        Editor(db).finish(erase=True)


def _erase_vectors(db: sqlite3.Connection, marks: Any) -> None:
    from crawler.analysis.search import vectors

    embedded = [doc_id for (doc_id,) in db.execute("SELECT doc_id FROM pages")]
    vectors.remove(db, [doc_id for doc_id in embedded if doc_id >= len(marks) or not marks[doc_id]])
