"""`analysis.db`, the SQLite database of analysis results. It is a cache, and is discarded when damaged.

It takes any number of readers and writers. The lock only keeps its making apart from its removal.
"""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import zstandard

from crawler.analysis.side_database import WAL, SideDamageError, SideDatabase
from crawler.errors import StoreError

NAME = "analysis.db"
RESULT_COLUMNS = "doc_id, digest, version, kind, language, error, simhash, title, data"
EVERY_PAGE = 0  # the doc id in `revisions` that says that an earlier database was lost
_SINCE_FORMAT_2 = (
    "failures (doc_id INTEGER PRIMARY KEY, tries INTEGER, at REAL)",
    "revisions (doc_id INTEGER PRIMARY KEY, at REAL, next_run REAL)",
    "left_out (doc_id INTEGER PRIMARY KEY, is_out INTEGER, at REAL)",  # by --distinct, and since when
)
ANALYSIS = SideDatabase(
    NAME,
    format=2,  # format 1 has a further column in `results` and `near`, which is ignored
    schema=(
        "CREATE TABLE IF NOT EXISTS results (doc_id INTEGER PRIMARY KEY, digest BLOB, version TEXT,"
        " kind TEXT, language TEXT, error TEXT, simhash TEXT, title TEXT, data BLOB)",
        "CREATE INDEX IF NOT EXISTS results_by_kind ON results (version, error, kind, language)",
        "CREATE TABLE IF NOT EXISTS near (doc_id INTEGER PRIMARY KEY, digest BLOB, first INTEGER)",
        *(f"CREATE TABLE IF NOT EXISTS {table}" for table in _SINCE_FORMAT_2),
        f"PRAGMA application_id = {int.from_bytes(b'OPIA')}",
    ),
    # Results lost in a power cut can be made again. `fullfsync` is for macOS.
    pragmas=(WAL, "synchronous = NORMAL", "fullfsync = ON", "secure_delete = ON"),
)

Row = tuple[Any, ...]


def open_reader(directory: Path) -> sqlite3.Connection | None:
    """A connection, or None if nothing has been analysed."""
    db = ANALYSIS.open_reader(directory)
    if db and db.execute("PRAGMA user_version").fetchone()[0] < 2:
        for table in _SINCE_FORMAT_2:
            db.execute(f"CREATE TEMP TABLE {table}")
    return db


def open_writer(directory: Path) -> sqlite3.Connection:
    _check_writable(directory)
    with ANALYSIS.locked(directory), ANALYSIS.errors(directory):
        return ANALYSIS.open_writer(directory)


def discard(directory: Path) -> None:
    """Replace the database by an empty one. Which pages had failed is lost, so all count as revised."""
    _check_writable(directory)
    with ANALYSIS.locked(directory), ANALYSIS.errors(directory):
        ANALYSIS.remove(directory)
        with closing(ANALYSIS.open_writer(directory)) as db:
            db.execute("INSERT INTO revisions VALUES (?, ?, NULL)", (EVERY_PAGE, time.time()))


def _check_writable(directory: Path) -> None:
    if not ANALYSIS.is_writable(directory):
        raise StoreError(f"cannot save the analysis: {directory} is read-only; work on a writable copy")


def pack(result: dict[str, Any]) -> bytes:
    data = json.dumps(result, ensure_ascii=False).encode(errors="replace")
    return zstandard.ZstdCompressor(write_checksum=True).compress(data)


def unpack(data: bytes) -> dict[str, Any]:
    try:
        # Unlike `decompress`, this does not allocate whatever size a damaged header declares.
        return dict(json.loads(zstandard.ZstdDecompressor().decompressobj().decompress(data)))
    except (TypeError, ValueError) as error:
        raise SideDamageError(f"{NAME} has an unreadable result") from error


def walk(db: sqlite3.Connection, columns: str) -> Iterator[Row]:
    """Yield the rows of `results` in short reads, so as not to block a writer. `doc_id` must come first."""
    query, after = f"SELECT {columns} FROM results WHERE doc_id > ? ORDER BY doc_id LIMIT 200", -(1 << 63)
    while rows := db.execute(query, (after,)).fetchall():
        if not isinstance(rows[-1][0], int) or rows[-1][0] <= after:
            raise SideDamageError(f"the rows of {NAME} are out of order")
        yield from rows
        after = rows[-1][0]
