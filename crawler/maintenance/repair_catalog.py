"""Copying what can still be read of a damaged catalog into a new one."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from crawler.errors import StoreError
from crawler.store import manifest
from crawler.store.catalog import Catalog
from crawler.store.files import sync_path
from crawler.store.index import fingerprint
from crawler.store.problems import Progress
from crawler.store.records import RECORD_SIZE
from crawler.store.schema import ADDED_IN, DERIVED, TABLES
from crawler.store.store import CATALOG, PAGES, REPAIRING, SITES

KEPT = f"{CATALOG}.damaged"
# A damaged schema can make SQLite's own messages undecodable, and a damaged length can be enormous.
UNREADABLE = (sqlite3.DatabaseError, UnicodeDecodeError, MemoryError)

_TYPES: dict[str, type | tuple[type, ...]] = {
    "INTEGER": int,
    "REAL": (int, float),
    "TEXT": str,
    "BLOB": bytes,
}
_SCHEMA = "SELECT name, rootpage, sql FROM sqlite_master"
_TABLE_LEAF = 13


def repair_catalog(directory: Path, progress: Progress) -> str:
    """Replace the catalog, keeping the old file. The derived tables are left empty."""
    path, draft, patched = (directory / f"{CATALOG}{suffix}" for suffix in ("", ".tmp", ".patched"))
    pages, sites = (record_count(directory / name) for name in (PAGES, SITES))
    _remove(draft, patched)
    try:
        with closing(Catalog(draft, writable=True)) as new:
            new.create_tables()
            new.empty_log()
            new.execute("BEGIN IMMEDIATE")
            with closing(_open_damaged(path, patched, new, draft)) as old:
                tables = [name for name in TABLES if name not in DERIVED]
                for done, table in enumerate(tables):
                    progress("salvage", done, len(tables))
                    _copy(old, new, table, sites if table in ("sites", "robots") else pages)
                _restore_site_names(old, new)
            urls = new.value("SELECT count(*) FROM urls JOIN sites USING (site_id)")
            if pages and not urls:
                raise StoreError(
                    f"cannot repair {directory}: no URL can be read from {CATALOG}, and no other file holds"
                    " them; restore it from a backup, or crawl into a new store"
                )
            new.set(REPAIRING, True)
            new.empty_log()
        _remove(directory / KEPT)
        with suppress(FileNotFoundError):
            shutil.copyfile(path, directory / KEPT)
        with suppress(FileNotFoundError):  # the old log must never meet the new file
            Path(f"{path}-wal").replace(directory / f"{KEPT}-wal")
        Path(f"{path}-shm").unlink(missing_ok=True)
        draft.replace(path)
        sync_path(directory)
        manifest.remove(directory)
    finally:
        _remove(draft, patched)
    return f"salvaged {CATALOG}, with {urls:,} URLs for {pages:,} pages; the damaged file is kept as {KEPT}"


def record_count(path: Path) -> int:
    return max(path.stat().st_size // RECORD_SIZE - 1, 0) if path.exists() else 0


def _remove(*databases: Path) -> None:
    for database in databases:
        for suffix in ("", "-wal", "-shm"):
            Path(f"{database}{suffix}").unlink(missing_ok=True)


def _connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, isolation_level=None)
    db.text_factory = lambda data: data.decode(errors="replace")
    db.execute("PRAGMA writable_schema = ON")  # makes SQLite put up with a file that was cut short
    return db


def _open_damaged(path: Path, patched: Path, new: Catalog, new_path: Path) -> sqlite3.Connection:
    """A damaged header, or if need be the whole first page with the schema, is taken from the new catalog."""
    if not path.exists():
        return sqlite3.connect(":memory:")
    if _has_schema(path, new):
        return _connect(path)
    with new_path.open("rb") as file:
        first_page = bytearray(file.read(new.value("PRAGMA page_size")))
    first_page[28:32] = bytes(4)  # no page count: SQLite then goes by the size of the file
    shutil.copyfile(path, patched)
    with suppress(FileNotFoundError):
        shutil.copyfile(f"{path}-wal", f"{patched}-wal")
    with patched.open("r+b", buffering=0) as copy:
        os.pwrite(copy.fileno(), first_page[:100], 0)
        if first_page[100] == _TABLE_LEAF and not _has_schema(patched, new):
            os.pwrite(copy.fileno(), first_page, 0)
    return _connect(patched)


def _has_schema(path: Path, new: Catalog) -> bool:
    """The first format's tables lie at the same places in every catalog. An upgrade puts its own anywhere."""
    with suppress(*UNREADABLE), closing(_connect(path)) as db:
        found, wanted = ({row[0]: row[1:] for row in one.execute(_SCHEMA)} for one in (db, new))
        return all(found.get(name) == wanted[name] for name in TABLES if name not in ADDED_IN) and all(
            name in wanted and sql == wanted[name][1] for name, (_, sql) in found.items()
        )
    return False


def _copy(old: sqlite3.Connection, new: Catalog, table: str, last_id: int) -> None:
    types = [_TYPES[column[2]] for column in new.execute(f"PRAGMA table_info({table})")]
    rows = (row for row in _rows(old, table, last_id) if all(map(isinstance, row, types)))
    new.many(f"INSERT OR IGNORE INTO {table} VALUES ({','.join('?' * len(types))})", rows)


def _rows(old: sqlite3.Connection, table: str, last_id: int) -> Iterator[tuple[Any, ...]]:
    with suppress(*UNREADABLE):
        yield from old.execute(f"SELECT * FROM {table} NOT INDEXED")
        return
    if "INTEGER PRIMARY KEY" not in TABLES[table]:
        return
    # A scan ends at the first bad spot; looking up each id gets round it.
    for row_id in range(1, last_id + 1):
        try:
            yield from old.execute(f"SELECT * FROM {table} WHERE rowid = ?", (row_id,))
        except UNREADABLE:
            if table == "links":
                yield row_id, b""  # fails its checksum, so the page is fetched again


def _restore_site_names(old: sqlite3.Connection, new: Catalog) -> None:
    """Losing a name loses all the site's URLs, but the table's index holds a second copy."""
    with suppress(*UNREADABLE):
        for site_id, name in old.execute(
            "SELECT site_id, name FROM sites INDEXED BY sqlite_autoindex_sites_1"
        ):
            urls = new.execute("SELECT fingerprint, path FROM urls WHERE site_id = ? LIMIT 3", (site_id,))
            if any(fingerprint(f"{name}{path}") == mark for mark, path in urls.fetchall()):
                new.execute("REPLACE INTO sites VALUES (?, ?)", (site_id, name))
