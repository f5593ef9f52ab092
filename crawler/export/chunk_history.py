"""`chunks.db`: the id of every chunk that has been exported, and when it last came, changed or went.

Exports with the same size and filters form a series, and each series has a history of its own. A change
is dated no earlier than the last export that lacked it. So an increment since any time before an export
holds all that has changed after that export, however many others ran in between.
"""

import fcntl
import json
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from zlib import crc32

from crawler.analysis.side_database import SideDamageError, SideDatabase, transaction
from crawler.errors import StoreError, StoreLockedError

NAME = "chunks.db"
CHUNKS = SideDatabase(
    NAME,
    format=1,
    schema=(
        "CREATE TABLE IF NOT EXISTS series (id INTEGER PRIMARY KEY, options TEXT UNIQUE, started REAL)",
        "CREATE TABLE IF NOT EXISTS pages (series INTEGER, url TEXT, signature TEXT, chunks TEXT,"
        " checksum INTEGER, PRIMARY KEY (series, url))",
    ),
)


@dataclass
class PageHistory:
    """One page's history. `chunks` gives each id the digest of its row, empty once it is gone, and a time."""

    signature: str = ""  # of what the chunks were made from; empty if the page is not in the export
    chunks: dict[str, tuple[str, float]] = field(default_factory=dict)

    def changed_since(self, moment: float) -> dict[str, str]:
        return {chunk_id: digest for chunk_id, (digest, at) in self.chunks.items() if at >= moment}


class History:
    """The history of one series, during one export."""

    def __init__(self, directory: Path, db: sqlite3.Connection, options: str) -> None:
        self._directory, self._db = directory, db
        self._unsaved: list[tuple[object, ...]] = []
        self._started = time.time()
        with transaction(db):
            db.execute("INSERT OR IGNORE INTO series (options, started) VALUES (?, 0)", (options,))
            found = db.execute("SELECT id, started FROM series WHERE options = ?", (options,))
            self._series, self._previous = found.fetchone()
            db.execute(
                "UPDATE series SET started = max(started, ?) WHERE id = ?", (self._started, self._series)
            )

    @property
    def is_new(self) -> bool:
        return not self._previous

    def get(self, url: str) -> PageHistory:
        query = "SELECT * FROM pages WHERE series = ? AND url = ?"
        with _errors(self._directory):
            if (row := self._db.execute(query, (self._series, url)).fetchone()) is None:
                return PageHistory()
            if _checksum(row[:-1]) != row[-1]:
                raise sqlite3.DatabaseError("bad checksum")
        return PageHistory(row[2], json.loads(row[3]))

    def urls(self) -> Iterator[str]:
        query, after = "SELECT url FROM pages WHERE series = ? AND url > ? ORDER BY url LIMIT 500", ""
        with _errors(self._directory):
            while found := self._db.execute(query, (self._series, after)).fetchall():
                yield from (url for (url,) in found)
                after = found[-1][0]

    def update(
        self, url: str, entry: PageHistory, signature: str, digests: Mapping[str, str], touched: float
    ) -> None:
        """Bring the entry up to date with the page's chunks. `touched` is when the crawl last changed it."""
        # Otherwise the cause is not the page: new selectors, say, or a better page under --top.
        at = touched if touched >= self._previous else max(self._started, self._previous)
        for chunk_id in {**entry.chunks, **digests}:
            before, earlier = entry.chunks.get(chunk_id, ("", 0.0))
            if (digest := digests.get(chunk_id, "")) != before:
                entry.chunks[chunk_id] = digest, max(at, earlier)
        entry.signature = signature
        values = (self._series, url, signature, json.dumps(entry.chunks))
        self._unsaved.append((*values, _checksum(values)))

    def save(self) -> None:
        if self._unsaved:
            with _errors(self._directory), transaction(self._db):
                self._db.executemany("REPLACE INTO pages VALUES (?, ?, ?, ?, ?)", self._unsaved)
            self._unsaved.clear()


@contextmanager
def opened(directory: Path, options: str) -> Iterator[History]:
    """The history of the series with these options. No other process may have the same one open."""
    with ExitStack() as stack:
        stack.callback(os.close, lock := os.open(directory / CHUNKS.lock_name, os.O_RDWR | os.O_CREAT, 0o666))
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, crc32(options.encode()))
        except (BlockingIOError, PermissionError):
            raise StoreLockedError("another export of the same chunks is running") from None
        with _errors(directory):
            history = History(directory, stack.enter_context(closing(CHUNKS.open_writer(directory))), options)
        yield history


def copy(source: Path, target: Path) -> None:
    """Copy a store's history, if it has one, to another directory."""
    with _errors(source):
        CHUNKS.copy(source, target)


@contextmanager
def _errors(directory: Path) -> Iterator[None]:
    """The history cannot be made again, so the user decides to discard it."""
    try:
        with CHUNKS.errors(directory):
            yield
    except SideDamageError as error:
        raise StoreError(
            f"{directory / NAME} is damaged: delete it, and export all the chunks again"
        ) from error


def _checksum(values: Sequence[object]) -> int:
    total = 0
    for value in values:
        data = ascii(value).encode()
        total = crc32(data, crc32(len(data).to_bytes(4, "little"), total))
    return total
