"""A store's locks, which die with their process: one for its writer, and one for backups."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crawler.errors import StoreLockedError

_TRIES = 10


class WriterLock:
    def __init__(self, directory: Path) -> None:
        self._descriptor = os.open(directory / "lock", os.O_RDWR | os.O_CREAT, 0o666)
        for _ in range(_TRIES):  # `is_locked` holds the lock for an instant
            if _take(self._descriptor, fcntl.LOCK_EX):
                return
            time.sleep(0.02)
        os.close(self._descriptor)
        raise StoreLockedError(f"the store {directory} is locked: another crawl or command is writing to it")

    def release(self) -> None:
        os.close(self._descriptor)


def is_locked(directory: Path) -> bool:
    try:
        with (directory / "lock").open("rb") as file:
            return not _take(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


@contextmanager
def backup_lock(directory: Path) -> Iterator[None]:
    """While this is held the writer keeps its journal, and overwrites no content."""
    with _opened(directory) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield


@contextmanager
def no_backups(directory: Path) -> Iterator[None]:
    """For work that replaces a store's files. A backup that starts meanwhile waits."""
    with _opened(directory) as descriptor:
        if not _take(descriptor, fcntl.LOCK_EX):
            raise StoreLockedError(f"{directory} is locked: a backup or another command is using it")
        yield


def is_being_backed_up(directory: Path) -> bool:
    with _opened(directory) as descriptor:
        return not _take(descriptor, fcntl.LOCK_EX) and _take(descriptor, fcntl.LOCK_SH)


@contextmanager
def _opened(directory: Path) -> Iterator[int]:
    # The directory itself is locked, so that a store on a read-only disk can be backed up.
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _take(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
