"""`search.db`, the SQLite database of the search index: its schema and locking.

Searches share a lock, and an update holds it alone. So the database needs no write-ahead log, where the text
of a deleted page could stay behind. Everything in it is derived: one that cannot be used is discarded.
"""

import fcntl
import sqlite3
import unicodedata
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from crawler.analysis.search.terms import TOKENIZER
from crawler.analysis.side_database import SideDatabase
from crawler.errors import StoreError

NAME = "search.db"
FORMAT = 1  # raise it when the schema or a page's terms change
_SCHEMA = (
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
SEARCH = SideDatabase(
    NAME,
    # A row of `texts` is removed by giving its terms again, and those depend on Python's Unicode tables.
    format=FORMAT * 1000 + int(unicodedata.unidata_version.partition(".")[0]),
    schema=_SCHEMA,
    pragmas=("secure_delete = ON", "cache_size = -65536"),
    replaces_other_formats=True,
)


@contextmanager
def reader(directory: Path) -> Iterator[sqlite3.Connection | None]:
    """A connection, or None if there is no index that this release can use."""
    if not (directory / NAME).exists():
        yield None
        return
    with SEARCH.locked(directory, fcntl.LOCK_SH), SEARCH.errors(directory), ExitStack() as opened:
        db = SEARCH.open_reader(directory)
        yield db and opened.enter_context(closing(db))


@contextmanager
def writer(directory: Path) -> Iterator[sqlite3.Connection]:
    if not SEARCH.is_writable(directory):
        raise StoreError(
            f"the search index is missing or outdated, and {directory} is read-only:"
            " search once as a user who may write to it, or search a writable copy"
        )
    with SEARCH.locked(directory), SEARCH.errors(directory), closing(SEARCH.open_writer(directory)) as db:
        yield db


def discard(directory: Path) -> bool:
    """Remove the index, and return whether there was one."""
    if existed := (directory / NAME).exists():
        with SEARCH.locked(directory):
            SEARCH.remove(directory)
    return existed
