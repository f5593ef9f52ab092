"""A file of fixed-size records, addressed by id, with a cache of the changes not yet committed."""

import os
import weakref
from array import array
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic

from crawler.errors import StoreDamagedError
from crawler.store.files import open_with_header, sync_data, write_at
from crawler.store.records import RECORD_SIZE, Codec, Record

if TYPE_CHECKING:
    from numpy.typing import NDArray

_SCAN_RECORDS = 1 << 15


class RecordFile(Generic[Record]):
    """Record n lies at byte n * RECORD_SIZE, after a header in the place of record 0.

    The file only ever receives images that the catalog's journal already holds, so it can lag behind
    the last commit but never runs ahead of it. A changed record must be added to `dirty`, and no record
    may be kept across a commit, which can empty the cache.
    """

    def __init__(self, path: Path, codec: Codec[Record], writable: bool, count: int, cache_size: int) -> None:
        self.name = path.name
        self.count = count
        self.codec: Codec[Record] = codec
        self.dirty: set[Record] = set()
        self.cache: dict[int, Record] = {}
        self._cache_size = cache_size if writable else 0
        self._journalled: dict[int, bytes] = {}
        self._descriptor = open_with_header(path, codec.magic, writable)
        self._close: Callable[[], object] = weakref.finalize(self, os.close, self._descriptor)

    def __getitem__(self, record_id: int) -> Record:
        record = self.cache.get(record_id)
        if record is None:
            # A reader can catch a record half written, so it looks twice.
            record = self.read(record_id) or self.read(record_id)
            if record is None:
                raise StoreDamagedError(f"bad checksum in record {record_id} of {self.name}")
            if self._cache_size:
                self.cache[record_id] = record
        return record

    def read(self, record_id: int) -> Record | None:
        """The committed record, or None if it is damaged."""
        image = self._journalled.get(record_id) or os.pread(
            self._descriptor, RECORD_SIZE, record_id * RECORD_SIZE
        )
        return self.codec.unpack(record_id, image)

    def put(self, record: Record) -> Record:
        self.count = max(self.count, record.id)
        self.cache[record.id] = record
        self.dirty.add(record)
        return record

    def take_images(self) -> bytes:
        """The dirty records as one journal entry: their ids, then their images."""
        ids = sorted([record.id for record in self.dirty])
        self.dirty.clear()
        return array("I", ids).tobytes() + self.codec.pack_all(ids, map(self.cache.__getitem__, ids))

    def apply(self, entry: bytes) -> None:
        ids, images = _split(entry)
        start = 0
        for end in range(1, len(ids) + 1):
            if end == len(ids) or ids[end] != ids[end - 1] + 1:
                run = images[start * RECORD_SIZE : end * RECORD_SIZE]
                write_at(self._descriptor, run, ids[start] * RECORD_SIZE)
                start = end

    def overlay(self, entry: bytes) -> None:
        """A reader's `apply`: remember the images, and leave the file alone."""
        ids, images = _split(entry)
        for index, record_id in enumerate(ids):
            self._journalled[record_id] = images[index * RECORD_SIZE : (index + 1) * RECORD_SIZE]

    def trim_cache(self) -> None:
        if len(self.cache) > self._cache_size and not self.dirty:
            self.cache.clear()

    def scan(self, start: int = 1, stop: int | None = None) -> Iterator[tuple[int, "NDArray[Any]"]]:
        """Yield (first id, records) in blocks. Checksums are not checked: pick ids here, then read them."""
        import numpy as np

        dtype = np.dtype(self.codec.dtype())  # type: ignore[call-overload]
        stop = self.count + 1 if stop is None else min(stop, self.count + 1)
        changed = [record for record in self.dirty if start <= record.id < stop]
        newer = self._journalled | {record.id: self.codec.pack(record) for record in changed}
        newer_ids = sorted(newer_id for newer_id in newer if start <= newer_id < stop)[::-1]
        for first in range(start, stop, _SCAN_RECORDS):
            size = min(_SCAN_RECORDS, stop - first) * RECORD_SIZE
            block = bytearray(os.pread(self._descriptor, size, first * RECORD_SIZE).ljust(size, b"\0"))
            while newer_ids and (at := (newer_ids[-1] - first) * RECORD_SIZE) < size:
                block[at : at + RECORD_SIZE] = newer[newer_ids.pop()]
            yield first, np.frombuffer(block, dtype)

    def sync(self) -> None:
        sync_data(self._descriptor)

    def close(self) -> None:
        self._close()


def _split(entry: bytes) -> tuple["array[int]", bytes]:
    boundary = len(entry) // (RECORD_SIZE + 4) * 4
    return array("I", entry[:boundary]), entry[boundary:]
