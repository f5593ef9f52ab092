"""The page feed: a durable queue of the pages that a crawl has stored for a consumer in another process.

Each commit adds its pages as one catalog entry, named by the number of pages queued so far. The consumer
keeps its position in that count in a file, and the crawl removes the entries that lie behind it.
"""

import fcntl
import os
from array import array
from contextlib import suppress
from pathlib import Path

from crawler.errors import StoreDamagedError, StoreLockedError
from crawler.store.catalog import Catalog
from crawler.store.files import checked, checksummed
from crawler.store.store import Store

POSITION = "feed.position"
_PREFIX = "feed "
_END = 10**16 - 1


def _key(position: int) -> str:
    return f"{_PREFIX}{position:016d}"


def _saved_position(directory: Path) -> int:
    """Without a readable position the feed starts at its first entry, which repeats pages and loses none."""
    with suppress(FileNotFoundError, StoreDamagedError):
        return int.from_bytes(checked((directory / POSITION).read_bytes(), POSITION), "little")
    return 0


class FeedWriter:
    """The crawl's end. A page is queued in the same commit that stores it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._added = array("I")
        last = store.catalog.key_between(_key(0), _key(_END), highest=True) or _key(0)
        self._end = max(int(last.removeprefix(_PREFIX)), _saved_position(store.directory))
        store.before_commit.append(self._save)

    def add(self, doc_id: int) -> None:
        self._added.append(doc_id)

    def _save(self) -> None:
        catalog = self._store.catalog
        catalog.delete_between(_key(0), _key(_saved_position(self._store.directory)))
        if self._added:
            self._end += len(self._added)
            catalog.set_bytes(_key(self._end), self._added.tobytes())
            del self._added[:]


class FeedReader:
    """The consumer's end. A store has one consumer at a time."""

    def __init__(self, directory: Path) -> None:
        self._file = os.fdopen(os.open(directory / POSITION, os.O_RDWR | os.O_CREAT, 0o666), "r+b", 0)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file.close()
            raise StoreLockedError(f"the store {directory} is locked: another loop is reading it") from None
        self._position = _saved_position(directory)

    def read(self, catalog: Catalog) -> list[tuple[int, int]]:
        """The next commit's doc ids, each after the position to `confirm` once it is consumed."""
        key = catalog.key_between(_key(self._position), _key(_END))
        if key is None:
            return []
        doc_ids, end = array("I", catalog.get_bytes(key) or b""), int(key.removeprefix(_PREFIX))
        found = [entry for entry in enumerate(doc_ids, end - len(doc_ids) + 1) if entry[0] > self._position]
        self._position = end
        return found

    def confirm(self, position: int) -> None:
        os.pwrite(self._file.fileno(), checksummed(position.to_bytes(8, "little")), 0)

    def close(self) -> None:
        fcntl.flock(self._file, fcntl.LOCK_UN)  # a forked process may hold the descriptor too
        self._file.close()
