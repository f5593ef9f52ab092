"""One descriptor of a SQLite database for the whole process, closed only when nothing here uses the file.

Closing any descriptor of a file cancels all of the process's POSIX locks on it, SQLite's too, and another
process may then delete the log of a database that is in use. So each connection holds this descriptor,
and whatever reads the file's bytes does so through it.
"""

import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_lock = threading.RLock()  # the garbage collector may end a use in the middle of another's start
_descriptors: dict[tuple[int, int], int] = {}
_users: Counter[tuple[int, int]] = Counter()


@contextmanager
def shared_descriptor(path: Path) -> Iterator[int]:
    """Open for reading. It has no position of its own, so use `os.pread`."""
    with _lock:
        status = path.stat()
        _users[key := (status.st_dev, status.st_ino)] += 1
    try:
        with _lock:
            if key not in _descriptors:
                _descriptors[key] = os.open(path, os.O_RDONLY)
        yield _descriptors[key]
    finally:
        with _lock:
            _users[key] -= 1
            if not _users[key]:
                del _users[key]
                if key in _descriptors:
                    os.close(_descriptors.pop(key))
