"""`SideDatabase`: a SQLite file that lies in a store's directory and is no part of its commits."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import zstandard

from crawler.errors import StoreDamagedError, StoreError
from crawler.store.store import storage_errors

WAL = "journal_mode = WAL"
_WAIT_SECONDS = 60
_SYSTEM_ERRORS = ("FULL", "IOERR", "BUSY", "PROTOCOL", "READONLY", "CANTOPEN")


class SideDamageError(StoreDamagedError):
    """A side database is damaged, though the rest of the store may be sound."""


@dataclass(frozen=True)
class SideDatabase:
    """The files, lock, format and errors of `analysis.db`, `search.db`, `embeddings.db` or `chunks.db`.

    None of them needs the crawl's lock. Only SQLite may open such a file, as closing any other descriptor
    of it would cancel the process's locks.
    """

    name: str
    format: int  # its `user_version`
    schema: tuple[str, ...]  # also run on an older format, to upgrade it
    pragmas: tuple[str, ...] = ()  # for each connection that writes
    replaces_other_formats: bool = False  # otherwise an older one is read, and a newer one refused

    @property
    def lock_name(self) -> str:
        return self.name.replace(".db", ".lock")

    @property
    def files(self) -> tuple[str, ...]:
        return *(self.name + ending for ending in ("-wal", "-shm", "-journal", "")), self.lock_name

    def is_writable(self, directory: Path) -> bool:
        return all(os.access(path, os.W_OK) for path in (directory, directory / self.name) if path.exists())

    @contextmanager
    def locked(self, directory: Path, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
        """Hold `flock` on the lock file. A read-only store that has none needs none."""
        with storage_errors(directory), ExitStack() as held:
            if os.access(directory, os.W_OK) or (directory / self.lock_name).exists():
                descriptor = os.open(directory / self.lock_name, os.O_RDONLY | os.O_CREAT, 0o666)
                held.callback(os.close, descriptor)
                fcntl.flock(descriptor, mode)
            yield

    @contextmanager
    def errors(self, directory: Path) -> Iterator[None]:
        """Turn SQLite's errors into ours. One that the system did not cause means damage."""
        with storage_errors(directory):
            try:
                yield
            except (sqlite3.DatabaseError, zstandard.ZstdError, UnicodeDecodeError) as error:
                code = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
                # A damaged header can make SQLite call a file read-only.
                is_header = code == "READONLY" and self.is_writable(directory)
                if code.startswith(_SYSTEM_ERRORS) and not is_header:
                    raise
                raise SideDamageError(f"{self.name}: {error}") from error

    @contextmanager
    def reader(self, directory: Path) -> Iterator[sqlite3.Connection | None]:
        """A connection under the shared lock, or None if there is nothing that this release can read."""
        if not (directory / self.name).exists():
            yield None
            return
        with self.locked(directory, fcntl.LOCK_SH), self.errors(directory), ExitStack() as opened:
            db = self.open_reader(directory)
            yield db and opened.enter_context(closing(db))

    @contextmanager
    def writer(self, directory: Path) -> Iterator[sqlite3.Connection]:
        """A connection under the exclusive lock."""
        if not self.is_writable(directory):
            raise StoreError(
                f"{self.name} is missing or outdated, and {directory} is read-only:"
                " run this once as a user who may write to it, or on a writable copy"
            )
        with self.locked(directory), self.errors(directory), closing(self.open_writer(directory)) as db:
            yield db

    def discard(self, directory: Path) -> bool:
        """Remove the database, and return whether there was one."""
        if existed := (directory / self.name).exists():
            with self.locked(directory):
                self.remove(directory)
        return existed

    def copy(self, source: Path, target: Path) -> None:
        """Copy the database, if there is one, to another directory."""
        if db := self.open_reader(source):
            target.mkdir(parents=True, exist_ok=True)
            with closing(db), closing(sqlite3.connect(target / self.name)) as other:
                db.backup(other)

    def open_reader(self, directory: Path) -> sqlite3.Connection | None:
        """A connection, or None if there is nothing that this release can read."""
        if not (path := directory / self.name).exists():
            return None
        # Mode `rw` falls back on reading. Unlike `ro` it undoes a killed write, and removes its log files.
        can_open_log = os.access(directory, os.W_OK) or (directory / f"{self.name}-wal").exists()
        db = _connect(path, "immutable=1" if WAL in self.pragmas and not can_open_log else "mode=rw")
        with ExitStack() as unless_usable:
            unless_usable.callback(db.close)
            if not self._usable_format(db, path):
                return None
            unless_usable.pop_all()
        return db

    def open_writer(self, directory: Path) -> sqlite3.Connection:
        """A connection to the database, which is made or upgraded if need be."""
        path = directory / self.name
        if self.replaces_other_formats:
            with closing(_connect(path, "mode=rwc")) as db:
                is_usable = self._usable_format(db, path)
            if not is_usable:
                self.remove(directory)
        with ExitStack() as unless_usable:
            db = unless_usable.enter_context(closing(_connect(path, "mode=rwc")))
            found = self._usable_format(db, path)
            for pragma in self.pragmas:
                _set(db, pragma)
            if found < self.format:
                with transaction(db):
                    for statement in (*self.schema, f"PRAGMA user_version = {self.format}"):
                        db.execute(statement)
            unless_usable.pop_all()
        return db

    def remove(self, directory: Path) -> None:
        """Call this under the lock. A process that has the files open keeps them until it closes them."""
        for name in self.files[:-1]:
            (directory / name).unlink(missing_ok=True)

    def check(self, db: sqlite3.Connection) -> None:
        """Raise if the file's structure is damaged."""
        if (fault := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise SideDamageError(f"{self.name}: {' '.join(str(fault).split())}")

    def _usable_format(self, db: sqlite3.Connection, path: Path) -> int:
        """The file's format, or 0 if it is empty or must be replaced."""
        found: int = db.execute("PRAGMA user_version").fetchone()[0]
        if self.replaces_other_formats and found != self.format:
            return 0
        if found > self.format:
            raise StoreError(
                f"{path} has format {found}, and this release reads up to {self.format}: upgrade opic"
            )
        return found


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def _connect(path: Path, options: str) -> sqlite3.Connection:
    uri = f"{path.resolve().as_uri()}?{options}"
    return sqlite3.connect(
        uri, uri=True, isolation_level=None, check_same_thread=False, timeout=_WAIT_SECONDS
    )


def _set(db: sqlite3.Connection, pragma: str) -> None:
    for tries_left in reversed(range(100)):
        try:
            db.execute(f"PRAGMA {pragma}")
            return
        except sqlite3.OperationalError as error:  # SQLite does not wait to change the journal mode
            if not tries_left or not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise
            time.sleep(0.05)
