"""The store's SQLite database. A commit of this database is the store's one commit point."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from typing import Any

from crawler.errors import StoreDamagedError, StoreError
from crawler.store.buffers import LARGE
from crawler.store.files import checked, checksummed, refuse_newer
from crawler.store.records import FORMAT_VERSION
from crawler.store.schema import ADDED_IN, INDEXES, TABLES
from crawler.store.shared_descriptors import shared_descriptor

_APPLICATION_ID = int.from_bytes(b"OPIC", "big")
_OLDEST_SQLITE = (3, 34)
_BATCH_ROWS = 1000
_PAIRS_AT_ONCE = 32
_MORE_PAIRS = ", (?, ?)" * (_PAIRS_AT_ONCE - 1)


class Catalog:
    """A writer always has a transaction open. A reader never keeps one, which would make the log grow."""

    def __init__(self, path: Path, writable: bool, cache_bytes: int = LARGE.catalog_bytes) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StoreError(f"opic needs SQLite 3.34 or later, and this Python has {sqlite3.sqlite_version}")
        self._path = path
        with ExitStack() as opened:
            if writable and not path.exists():
                path.touch()
            opened.enter_context(shared_descriptor(path))
            self._db = opened.enter_context(closing(_connect(path, writable)))
            self._opened = opened.pop_all()
        self.execute = self._db.execute
        self.many = self._db.executemany
        try:
            self.read_version()
            self.value("SELECT 1 FROM sqlite_master")  # parses the schema
            if writable:
                self.execute("PRAGMA journal_mode = WAL")
                self.execute("PRAGMA synchronous = FULL")
                self.execute("PRAGMA fullfsync = ON")  # for macOS
                self.execute("PRAGMA wal_autocheckpoint = 8000")
                self.execute(f"PRAGMA cache_size = -{cache_bytes >> 10}")
                self.execute("BEGIN IMMEDIATE")
        except BaseException as error:
            self.close()
            if isinstance(error, UnicodeDecodeError):  # SQLite's message quotes the damaged bytes
                raise StoreDamagedError(f"{path.name} has a malformed schema") from error
            raise

    def read_version(self) -> None:
        self.version: int = self.value("PRAGMA user_version")
        if self.version and self.value("PRAGMA application_id") != _APPLICATION_ID:
            raise StoreDamagedError(f"{self._path.name} is another program's database")
        refuse_newer(self.version, self._path)

    def create_tables(self) -> None:
        """Create the tables and indexes that this catalog's format lacks, in the open transaction."""
        for name, columns in TABLES.items():
            if not self.has(name):
                self.execute(f"CREATE TABLE {name} {columns}")
        for name, columns in INDEXES.items():
            if not self.has(name):
                self.execute(f"CREATE INDEX {name} ON {columns}")
        self.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        self.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        self.version = FORMAT_VERSION

    def has(self, name: str) -> bool:
        """Whether this catalog's format has the table or index. A reader does not upgrade an old one."""
        return self.version >= ADDED_IN.get(name, 1)

    def value(self, query: str, parameters: Sequence[object] = ()) -> Any:
        """The first column of the first row, or None."""
        row = self.execute(query, parameters).fetchone()
        return None if row is None else row[0]

    def insert_pairs(self, table: str, rows: Sequence[tuple[int, int]]) -> None:
        """Many rows to a statement, which costs half as much as one each."""
        query, whole = f"INSERT OR FAIL INTO {table} VALUES (?, ?)", len(rows) - len(rows) % _PAIRS_AT_ONCE
        for at in range(0, whole, _PAIRS_AT_ONCE):
            self.execute(query + _MORE_PAIRS, [*chain.from_iterable(rows[at : at + _PAIRS_AT_ONCE])])
        self.many(query, rows[whole:])

    def walk(self, table: str, columns: str, after: int = 0) -> Iterator[tuple[Any, ...]]:
        """Yield (rowid, columns...) for a whole table, in many short reads."""
        query = f"SELECT rowid, {columns} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT {_BATCH_ROWS}"
        while rows := self.execute(query, (after,)).fetchall():
            if rows[-1][0] <= after:  # the same rows would come for ever
                raise StoreDamagedError(f"the rows of the table {table} are out of order")
            yield from rows
            after = rows[-1][0]

    def get(self, key: str, default: Any = None) -> Any:
        data = self.get_bytes(key)
        return default if data is None else json.loads(data)

    def set(self, key: str, value: object) -> None:
        self.set_bytes(key, json.dumps(value).encode())

    def delete(self, key: str) -> None:
        self.execute("DELETE FROM meta WHERE key = ?", (key,))

    def keys_after(self, prefix: str) -> list[str]:
        """The rest of each key that starts so."""
        rows = self.execute("SELECT key FROM meta WHERE key GLOB ?", (f"{prefix}*",))
        return [key.removeprefix(prefix) for (key,) in rows]

    def key_between(self, after: str, last: str, highest: bool = False) -> str | None:
        """The lowest or the highest key that is above `after` and not above `last`."""
        query = f"SELECT {'max' if highest else 'min'}(key) FROM meta WHERE key > ? AND key <= ?"
        key: str | None = self.value(query, (after, last))
        return key

    def delete_between(self, after: str, last: str) -> None:
        self.execute("DELETE FROM meta WHERE key > ? AND key <= ?", (after, last))

    def get_bytes(self, key: str) -> bytes | None:
        blob = self.value("SELECT value FROM meta WHERE key = ?", (key,))
        return None if blob is None else checked(blob, f"the catalog's entry {key!r}")

    def set_bytes(self, key: str, data: bytes) -> None:
        self.execute("REPLACE INTO meta VALUES (?, ?)", (key, checksummed(data)))

    def commit(self) -> None:
        self.execute("COMMIT")
        self.execute("BEGIN IMMEDIATE")

    def copy_to(self, path: Path) -> None:
        """Copy the last commit to a new file, in one read."""
        with closing(sqlite3.connect(path)) as copy:
            self._db.backup(copy)

    def vacuum(self) -> None:
        self.execute("COMMIT")
        try:
            self.execute("VACUUM")
        finally:
            self.execute("BEGIN IMMEDIATE")

    @property
    def in_transaction(self) -> bool:
        """False for a writer once SQLite has rolled back by itself, as it may on a full disk."""
        return self._db.in_transaction

    def empty_log(self) -> bool:
        """End a writer's work by moving the log into the database file. A reader can prevent that."""
        self.execute("COMMIT")
        self.execute("PRAGMA busy_timeout = 1000")
        return not self.value("PRAGMA wal_checkpoint(TRUNCATE)")

    def faults(self) -> list[str]:
        faults = [text for (text,) in self.execute("PRAGMA integrity_check(20)") if text != "ok"]
        found = dict(self.execute("SELECT name, sql FROM sqlite_master"))
        changed = [
            name
            for name in filter(self.has, TABLES)
            if found.get(name) != f"CREATE TABLE {name} {TABLES[name]}"
        ]
        return faults + [f"the table {name} is missing or has other columns" for name in changed]

    def close(self) -> None:
        self._opened.close()


def _connect(path: Path, writable: bool) -> sqlite3.Connection:
    def connect(options: str) -> sqlite3.Connection:
        # The slow half of a commit runs on another thread, while nothing else uses the connection.
        uri = f"{path.resolve().as_uri()}?{options}"
        return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False, timeout=30)

    if writable:
        return connect("mode=rwc")
    db = connect("mode=ro")
    try:
        db.execute("PRAGMA user_version")
    except sqlite3.OperationalError:
        db.close()
        log = path.with_name(f"{path.name}-wal")
        if log.exists() and log.stat().st_size:
            raise
        return connect("immutable=1")  # a closed store on a read-only or full disk
    return db
