"""`opic verify`, `verify --repair`, `delete` and `compact` for `search.db`."""

from pathlib import Path

from crawler.analysis.search import database
from crawler.analysis.search.database import NAME, SEARCH
from crawler.analysis.search.documents import Document, Editor
from crawler.analysis.side_database import SideDamageError, transaction
from crawler.errors import StoreError
from crawler.store.store import Store


def verify(directory: Path) -> list[str]:
    try:
        with database.reader(directory) as db:
            if db is None:
                return []
            SEARCH.check(db)
            for (doc_id,) in db.execute("SELECT doc_id FROM pages").fetchall():
                Document.read(db, doc_id)
            # FTS5's own check changes nothing, but needs the right to write.
            for table in ("texts", "labels") if database.SEARCH.is_writable(directory) else ():
                db.execute("BEGIN")
                db.execute(f"INSERT INTO {table} ({table}) VALUES ('integrity-check')")
                db.execute("ROLLBACK")
    except SideDamageError as error:
        return [error.what]
    return []


def repair(directory: Path) -> list[str]:
    return [f"Removed {NAME}; the next search builds it again."] if database.discard(directory) else []


def purge(store: Store, *, shrink: bool = False) -> None:
    """Erase all text that the store no longer has. If that fails, as on a full disk, the whole index goes."""
    if not (store.directory / NAME).exists():
        return
    from crawler.analysis.search.updating import marks_of, merge_segments, remove_outdated

    try:
        with database.writer(store.directory) as db:
            remove_outdated(db, marks_of(store), lambda *_: None)
            with transaction(db):
                Editor(db).relabel()
                merge_segments(db)
            if shrink:
                db.execute("VACUUM")
    except StoreError:
        database.discard(store.directory)
