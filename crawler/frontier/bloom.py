"""The Bloom filter that answers "new" without a disk read."""

import io
import struct
from contextlib import suppress

import numpy as np
from pybloom_live import BloomFilter

from crawler.errors import StoreDamagedError
from crawler.store.files import checked, checksummed, replace_file
from crawler.store.store import BLOOM, Store

SMALLEST_CAPACITY = 1 << 19
# A false "seen" costs one index look-up, and each further hash costs every URL. So there are only three
# hashes, in a filter that is at most half full and then errs once in 40.
_HASHES = 3
_ERROR_RATE = 0.13  # when full; the library derives the number of hashes from it
_CATCH_UP_RECORDS = 1 << 15
_MIX = 0x9E3779B1
_COVERED = struct.Struct("<Q")


class SeenFilter:
    """A Bloom filter over the URLs of pages 1 to `covered`. It says "new" only when it covers all pages.

    So it is never wrong about "new", and after a crash or when it outgrows its size it can be rebuilt from
    the records a little at a time while the crawl goes on.
    """

    def __init__(self, store: Store, capacity: int = SMALLEST_CAPACITY) -> None:
        self._store = store
        self._smallest = capacity
        self.covered = 0
        try:
            data = checked((store.directory / BLOOM).read_bytes(), BLOOM)
            (self.covered,) = _COVERED.unpack_from(data)
            self._use(BloomFilter.fromfile(io.BytesIO(data[_COVERED.size :])))
        except (OSError, StoreDamagedError):
            self._start_over()
        if self.covered > store.pages.count or self._filter.num_slices != _HASHES:
            self._start_over()

    def is_new(self, site_id: int, fingerprint: int) -> bool:
        if self.covered != self._store.pages.count:
            return False
        bits, width = self._bits, self._width
        start = fingerprint & 0xFFFFFFFF
        if not bits[start % width]:
            return True
        step = (start >> 5 ^ site_id) * _MIX >> 16 & 0xFFFFFFFF
        return not (bits[(start + step) % width + width] and bits[(start + 2 * step) % width + 2 * width])

    def add(self, doc_id: int, site_id: int, fingerprint: int) -> None:
        if self.covered == doc_id - 1:
            bits, width = self._bits, self._width
            start = fingerprint & 0xFFFFFFFF
            step = (start >> 5 ^ site_id) * _MIX >> 16 & 0xFFFFFFFF
            bits[start % width] = bits[(start + step) % width + width] = True
            bits[(start + 2 * step) % width + 2 * width] = True
            self.covered = doc_id

    def catch_up(self) -> None:
        pages = self._store.pages
        if pages.count * 2 > self._filter.capacity:
            self._start_over()
        if self.covered == pages.count:
            return
        bits, width = np.frombuffer(self._filter.bitarray, np.uint8), self._filter.bits_per_slice
        for first, block in pages.scan(self.covered + 1, self.covered + 1 + _CATCH_UP_RECORDS):
            start = block["fingerprint"].astype(np.int64) & 0xFFFFFFFF
            step = (start >> 5 ^ block["site_id"].astype(np.int64)) * _MIX >> 16 & 0xFFFFFFFF
            for index in range(_HASHES):
                positions = (start + index * step) % width + index * width
                np.bitwise_or.at(bits, positions >> 3, (1 << (positions & 7)).astype(np.uint8))
            self.covered = first + len(block) - 1

    def save(self) -> None:
        """Call only when every page is committed: ids that a crash takes back are given out again."""
        buffer = io.BytesIO()
        self._filter.tofile(buffer)
        with suppress(OSError):  # it can always be rebuilt
            replace_file(
                self._store.directory / BLOOM, checksummed(_COVERED.pack(self.covered) + buffer.getvalue())
            )

    def _start_over(self) -> None:
        self.covered = 0
        self._use(BloomFilter(max(self._smallest, self._store.pages.count * 8), _ERROR_RATE))

    def _use(self, bloom: BloomFilter) -> None:
        # The library sizes and saves the bits. Its own `add` and `in` would hash the fingerprint again and
        # cost several times as much, so the positions are worked out here.
        self._filter, self._bits, self._width = bloom, bloom.bitarray, bloom.bits_per_slice
