"""`analysis.db`, the SQLite database of analysis results: its schema, locking and checksums.

It takes any number of readers and writers, and none needs the crawl's lock. Each row ends with a checksum.
It is a cache: a damaged row counts as missing, and a damaged file is discarded. Only SQLite may open the
file, as closing any other descriptor of it would cancel the process's locks.
"""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from zlib import crc32

from crawler.errors import StoreDamagedError, StoreError
from crawler.store.store import storage_errors

NAME = "analysis.db"
LOCK = "analysis.lock"
_PARTS = (f"{NAME}-wal", f"{NAME}-shm", NAME)
FILES = (*_PARTS, LOCK)
FORMAT = 1
APPLICATION_ID = int.from_bytes(b"OPIA", "big")
SCHEMA = (
    "CREATE TABLE results (doc_id INTEGER PRIMARY KEY, digest BLOB, version TEXT, kind TEXT, language TEXT,"
    " error TEXT, simhash TEXT, title TEXT, data BLOB, checksum INTEGER)",
    "CREATE INDEX results_by_kind ON results (version, error, kind, language)",
    "CREATE TABLE near (doc_id INTEGER PRIMARY KEY, digest BLOB, first INTEGER, checksum INTEGER)",
)
_WAIT_SECONDS = 60

Row = tuple[Any, ...]


class AnalysisDamagedError(StoreDamagedError):
    """The analysis is damaged, though the rest of the store may be sound."""


def checksum(values: Sequence[object]) -> int:
    total = 0
    for value in values:
        data = value if isinstance(value, bytes) else ascii(value).encode()
        total = crc32(data, crc32(len(data).to_bytes(4, "little"), total))
    return total


def is_intact(row: Row) -> bool:
    return bool(checksum(row[:-1]) == row[-1])


@contextmanager
def analysis_errors(directory: Path) -> Iterator[None]:
    """Turn SQLite's errors into ours. One that the system did not cause means damage."""
    with storage_errors(directory):
        try:
            yield
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorname", "")
            # A damaged header can make SQLite call a file read-only.
            is_writable = all(os.access(path, os.W_OK) for path in (directory, directory / NAME))
            if code.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")) and not (
                code == "SQLITE_READONLY" and is_writable
            ):
                raise _read_only(directory) from error
            if code.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_BUSY", "SQLITE_PROTOCOL")):
                raise
            raise AnalysisDamagedError(f"{NAME}: {error}") from error


def _read_only(directory: Path) -> StoreError:
    return StoreError(f"cannot save the analysis: {directory} is read-only; work on a writable copy")


@contextmanager
def _locked(directory: Path) -> Iterator[None]:
    """Keeps the making of the database apart from its removal."""
    if not os.access(directory, os.W_OK):
        raise _read_only(directory)
    descriptor = os.open(directory / LOCK, os.O_RDONLY | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def discard(directory: Path) -> None:
    """Remove the database. A process that has it open keeps the old files until it closes them."""
    with storage_errors(directory), _locked(directory):
        for name in _PARTS:
            (directory / name).unlink(missing_ok=True)


def connect(path: Path, options: str = "mode=rw") -> sqlite3.Connection:
    uri = f"{path.resolve().as_uri()}?{options}"
    db = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False, timeout=_WAIT_SECONDS)
    db.text_factory = lambda data: data.decode(errors="replace")  # the checksum reports bad UTF-8
    return db


def _has_tables(db: sqlite3.Connection, path: Path) -> bool:
    version, owner, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version, pragma_application_id"
    ).fetchone()
    if (version or tables) and (owner != APPLICATION_ID or version < 1):
        raise AnalysisDamagedError(f"{NAME} is another program's database")
    if version > FORMAT:
        raise StoreError(
            f"{path} has format {version}, and this release reads up to {FORMAT}: upgrade opic, or delete it"
        )
    return bool(version)


def open_reader(directory: Path) -> sqlite3.Connection | None:
    """A read-only connection, or None if nothing has been analysed."""
    path = directory / NAME
    if not path.exists():
        return None
    # Only a connection that could write removes SQLite's log files when it closes.
    frozen = not os.access(directory, os.W_OK) and not (directory / f"{NAME}-wal").exists()
    db = connect(path, "immutable=1" if frozen else "mode=rw")
    with ExitStack() as unless_usable:
        unless_usable.callback(db.close)
        db.execute("PRAGMA query_only = ON")
        if not _has_tables(db, path):
            return None
        unless_usable.pop_all()
    return db


def open_writer(directory: Path) -> sqlite3.Connection:
    path = directory / NAME
    with _locked(directory), ExitStack() as unless_usable:
        db = connect(path, "mode=rwc")
        unless_usable.callback(db.close)
        _has_tables(db, path)
        _prepare(db, path)
        unless_usable.pop_all()
    return db


def _prepare(db: sqlite3.Connection, path: Path) -> None:
    for tries_left in reversed(range(100)):
        try:
            db.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:  # SQLite does not wait when two create the file at once
            if not tries_left or not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise
            time.sleep(0.05)
    db.execute("PRAGMA synchronous = NORMAL")  # results lost in a power cut can be recomputed
    db.execute("PRAGMA fullfsync = ON")  # for macOS
    db.execute("PRAGMA secure_delete = ON")
    with transaction(db):
        if not _has_tables(db, path):
            _create_tables(db)


def _create_tables(db: sqlite3.Connection) -> None:
    for statement in SCHEMA:
        db.execute(statement)
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {FORMAT}")


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def walk(db: sqlite3.Connection, table: str, columns: str = "*") -> Iterator[Row]:
    """Yield a table's rows in short reads, so as not to block a writer. `doc_id` must come first."""
    query, after = f"SELECT {columns} FROM {table} WHERE doc_id > ? ORDER BY doc_id LIMIT 200", -(1 << 63)
    while rows := db.execute(query, (after,)).fetchall():
        if not isinstance(rows[-1][0], int) or rows[-1][0] <= after:
            raise AnalysisDamagedError(f"the rows of {NAME} are out of order")
        yield from rows
        after = rows[-1][0]
