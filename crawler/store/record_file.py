"""A file of fixed-size records, addressed by id, with a cache of the changes not yet committed."""

import os
import weakref
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic

from crawler.errors import StoreDamagedError
from crawler.store.files import open_with_header, sync_data, write_at
from crawler.store.records import PAGE_CODEC, RECORD_SIZE, Codec, Record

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
        self._committed: dict[int, bytes] = {}  # the images of cached records, as they lie in the file
        self._keeps_images = codec is PAGE_CODEC  # only pages are summarised
        self._committed_count = count
        self._journalled: dict[int, bytes] = {}
        self._journalled_ids: list[int] = []  # sorted, at the first scan
        self._descriptor = open_with_header(path, codec.magic, writable)
        self._close: Callable[[], object] = weakref.finalize(self, os.close, self._descriptor)

    def __getitem__(self, record_id: int) -> Record:
        record = self.cache.get(record_id)
        if record is None:
            # A reader can catch a record half written, so it looks twice.
            image = self._image(record_id)
            record = self.codec.unpack(record_id, image) or self.read(record_id)
            if record is None:
                raise StoreDamagedError(f"bad checksum in record {record_id} of {self.name}")
            if self._cache_size:
                self.cache[record_id] = record
                if self._keeps_images:
                    self._committed[record_id] = image
        return record

    def many(self, record_ids: Iterable[int]) -> list[Record]:
        cached = self.cache.get
        return [cached(record_id) or self[record_id] for record_id in record_ids]

    def read(self, record_id: int) -> Record | None:
        """The committed record, or None if it is damaged."""
        return self.codec.unpack(record_id, self._image(record_id))

    def whole(self, record_ids: Iterable[int]) -> Iterator[Record]:
        """Those of these records that exist and are not damaged, only to be read. None enters the cache."""
        found = (self.cache.get(at) or self.read(at) for at in record_ids if 0 < at <= self.count)
        return (record for record in found if record)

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

    def changes_in(self, entry: bytes) -> tuple["NDArray[Any]", "NDArray[Any]", "NDArray[Any]"]:
        """The ids of an entry being committed, and its records before and after. New ones were zeros."""
        import numpy as np

        (ids, images), committed = _split(entry), self._committed
        known = ids[: bisect_right(ids, self._committed_count)]
        old = b"".join([committed.get(record_id) or self._image(record_id) for record_id in known])
        committed.update(
            zip(
                ids, [images[at : at + RECORD_SIZE] for at in range(0, len(images), RECORD_SIZE)], strict=True
            )
        )
        self._committed_count = self.count
        return np.array(ids, "i8"), self.as_block(old.ljust(len(images), b"\0")), self.as_block(images)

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
            self._committed.clear()

    def scan(self, start: int = 1, stop: int | None = None) -> Iterator[tuple[int, "NDArray[Any]"]]:
        """Yield (first id, records) in blocks. Checksums are not checked: pick ids here, then read them."""
        stop = self.count + 1 if stop is None else min(stop, self.count + 1)
        if len(self._journalled_ids) != len(self._journalled):
            self._journalled_ids = sorted(self._journalled)
        ids = self._journalled_ids
        newer = {at: self._journalled[at] for at in ids[bisect_left(ids, start) : bisect_left(ids, stop)]}
        newer |= {record.id: self.codec.pack(record) for record in self.dirty if start <= record.id < stop}
        newer_ids = sorted(newer, reverse=True)
        for first in range(start, stop, _SCAN_RECORDS):
            size = min(_SCAN_RECORDS, stop - first) * RECORD_SIZE
            block = bytearray(os.pread(self._descriptor, size, first * RECORD_SIZE).ljust(size, b"\0"))
            while newer_ids and (at := (newer_ids[-1] - first) * RECORD_SIZE) < size:
                block[at : at + RECORD_SIZE] = newer[newer_ids.pop()]
            yield first, self.as_block(block)

    def gather(self, ids: Iterable[int]) -> "NDArray[Any]":
        """These records, as a block of `scan`."""
        cache, pack = self.cache, self.codec.pack
        images = (pack(cache[at]) if at in cache else self._image(at) for at in ids)
        return self.as_block(bytearray().join(images))

    def sync(self) -> None:
        sync_data(self._descriptor)

    def close(self) -> None:
        self._close()

    def _image(self, record_id: int) -> bytes:
        image = self._journalled.get(record_id) or os.pread(
            self._descriptor, RECORD_SIZE, record_id * RECORD_SIZE
        )
        return image.ljust(RECORD_SIZE, b"\0")

    def as_block(self, images: bytes | bytearray) -> "NDArray[Any]":
        import numpy as np

        return np.frombuffer(images, self._dtype)

    @cached_property
    def _dtype(self) -> Any:
        import numpy as np

        return np.dtype(self.codec.dtype())  # type: ignore[call-overload]


def _split(entry: bytes) -> tuple["array[int]", bytes]:
    boundary = len(entry) // (RECORD_SIZE + 4) * 4
    return array("I", entry[:boundary]), entry[boundary:]
