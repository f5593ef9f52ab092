"""One writer for each store, under a lock that dies with its process."""

import fcntl
import os
import time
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


def _take(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
