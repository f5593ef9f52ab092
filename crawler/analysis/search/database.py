"""`search.db`, the SQLite database of the search index: its schema and locking.

Searches share a lock, and an update holds it alone. So the database needs no write-ahead log, where the text
of a deleted page could stay behind. Everything in it is derived: one that cannot be used is discarded.
"""

import fcntl
import os
import sqlite3
import unicodedata
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import zstandard

from crawler.analysis.database import connect, transaction
from crawler.analysis.search.terms import TOKENIZER
from crawler.errors import StoreDamagedError, StoreError
from crawler.store.store import storage_errors

NAME = "search.db"
LOCK = "search.lock"
FILES = (NAME, f"{NAME}-journal", LOCK)
FORMAT = 1  # raise it when the schema or a page's terms change
SCHEMA = (
    "CREATE TABLE stamps (stamp TEXT PRIMARY KEY)",
    "CREATE TABLE pages (doc_id INTEGER PRIMARY KEY, mark INTEGER, url_key INTEGER, worth REAL)",
    "CREATE INDEX pages_by_url ON pages (url_key)",
    "CREATE TABLE documents (doc_id INTEGER PRIMARY KEY, data BLOB)",
    "CREATE TABLE anchors (url_key INTEGER, text TEXT, count INTEGER, PRIMARY KEY (url_key, text))"
    " WITHOUT ROWID",
    "CREATE TABLE relabel (url_key INTEGER PRIMARY KEY)",
    "CREATE VIRTUAL TABLE texts USING fts5"
    f"(title, headings, leads, text, extras, filters, content='', tokenize=\"{TOKENIZER}\")",
    f'CREATE VIRTUAL TABLE labels USING fts5(title, headings, anchors, filters, tokenize="{TOKENIZER}")',
)
# A row of `texts` is removed by giving its terms again, and those depend on Python's Unicode tables.
_VERSION = FORMAT * 1000 + int(unicodedata.unidata_version.partition(".")[0])
_CACHE_KIB = 64 * 1024


class IndexDamagedError(StoreDamagedError):
    """The search index is damaged, though the rest of the store may be sound."""


def is_writable(directory: Path) -> bool:
    return all(os.access(path, os.W_OK) for path in (directory, directory / NAME) if path.exists())


@contextmanager
def reader(directory: Path) -> Iterator[sqlite3.Connection | None]:
    """A connection, or None if there is no index that this release can use."""
    if not (directory / NAME).exists():
        yield None
        return
    with _locked(directory, fcntl.LOCK_SH), _errors(), ExitStack() as opened:
        # Mode `rw` falls back on reading, and can roll back an update that was killed.
        db = opened.enter_context(closing(connect(directory / NAME))) if (directory / NAME).exists() else None
        yield db if db and _is_usable(db) else None


@contextmanager
def writer(directory: Path) -> Iterator[sqlite3.Connection]:
    if not is_writable(directory):
        raise StoreError(
            f"the search index is missing or outdated, and {directory} is read-only:"
            " search once as a user who may write to it, or search a writable copy"
        )
    with _locked(directory, fcntl.LOCK_EX), _errors():
        with closing(connect(directory / NAME, "mode=rwc")) as db:
            usable = _is_usable(db)
        if not usable:
            _remove(directory)
        with closing(connect(directory / NAME, "mode=rwc")) as db:
            db.execute("PRAGMA secure_delete = ON")
            db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            if not usable:
                with transaction(db):
                    for statement in SCHEMA:
                        db.execute(statement)
                    db.execute(f"PRAGMA user_version = {_VERSION}")
            yield db


def discard(directory: Path) -> bool:
    """Remove the index, and return whether there was one."""
    if existed := (directory / NAME).exists():
        with _locked(directory, fcntl.LOCK_EX):
            _remove(directory)
    return existed


def _remove(directory: Path) -> None:
    for name in (NAME, f"{NAME}-journal"):
        (directory / name).unlink(missing_ok=True)


def _is_usable(db: sqlite3.Connection) -> bool:
    return bool(db.execute("PRAGMA user_version").fetchone()[0] == _VERSION)


@contextmanager
def _locked(directory: Path, mode: int) -> Iterator[None]:
    with storage_errors(directory), ExitStack() as held:
        if os.access(directory, os.W_OK) or (directory / LOCK).exists():
            descriptor = os.open(directory / LOCK, os.O_RDONLY | os.O_CREAT, 0o666)
            held.callback(os.close, descriptor)
            fcntl.flock(descriptor, mode)
        yield


@contextmanager
def _errors() -> Iterator[None]:
    """An error that the system did not cause means damage."""
    try:
        yield
    except (sqlite3.DatabaseError, zstandard.ZstdError, UnicodeDecodeError) as error:
        if "no such module" in str(error):
            raise StoreError("search needs FTS5, and this Python's SQLite was built without it") from error
        causes = ("FULL", "IOERR", "BUSY", "READONLY", "CANTOPEN")
        if getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_").startswith(causes):
            raise
        raise IndexDamagedError(f"{NAME}: {error}") from error
