"""The file of variable-size, compressed, checksummed records that holds bodies and headers."""

import os
import struct
import weakref
from pathlib import Path

from zlib_ng.zlib_ng import crc32

from crawler.errors import StoreDamagedError
from crawler.store.catalog import Catalog
from crawler.store.compression import NEIGHBOUR, Compression, compress_against
from crawler.store.files import open_with_header, sync_data, write_at
from crawler.store.free_list import FreeList

MAGIC = b"OPICBODY"
_PREFIX = struct.Struct("<IIH")  # checksum, size, dictionary
_FIRST_READ = 8192


def _record(compressed: bytes, key: int, dictionary: int) -> bytes:
    size = _PREFIX.size + len(compressed)
    checksum = crc32(compressed, crc32(_PREFIX.pack(0, size, dictionary)[4:], key))
    return _PREFIX.pack(checksum, size, dictionary) + compressed


class PageStore:
    """Nothing that the last commit refers to is overwritten: space freed now is reused after the next.

    Each record's checksum is seeded with a key that its owner knows, so a reader that holds an outdated
    offset gets an error and never another page's bytes.
    """

    def __init__(self, path: Path, catalog: Catalog, writable: bool, end: int) -> None:
        self.name = path.name
        self.compression = Compression(catalog)
        self.space = FreeList(end, catalog.execute("SELECT start, size FROM holes") if writable else ())
        self.freed_bytes = 0
        self.append_only = False
        self._catalog = catalog
        self._freed: list[tuple[int, int]] = []
        self._unsynced = False
        self._descriptor = open_with_header(path, MAGIC, writable)
        self._close = weakref.finalize(self, os.close, self._descriptor)

    def write(self, data: bytes, key: int, dictionary: int) -> int:
        return self.write_packed(self.pack(data, key, dictionary))

    def write_compressed(self, data: bytes, key: int, dictionary: int) -> int:
        return self.write_packed(_record(data, key, dictionary))

    def pack(self, data: bytes, key: int, dictionary: int) -> bytes:
        return _record(self.compression.compressor(dictionary).compress(data), key, dictionary)

    def pack_against(self, neighbour: bytes, data: bytes, key: int) -> bytes:
        return _record(compress_against(neighbour, data), key, NEIGHBOUR)

    def write_packed(self, record: bytes, at_end: bool = False) -> int:
        at_end = at_end or self.append_only
        offset = self.space.append(len(record)) if at_end else self.space.allocate(len(record))
        write_at(self._descriptor, record, offset)
        self._unsynced = True
        return offset

    def read(self, offset: int, key: int) -> bytes:
        return self.unpack(self.read_packed(offset, key))

    def read_compressed(self, offset: int, key: int) -> tuple[int, bytes]:
        """The record's dictionary and compressed data."""
        record = self.read_packed(offset, key)
        return _PREFIX.unpack_from(record)[2], record[_PREFIX.size :]

    def unpack(self, record: bytes, neighbour: bytes = b"") -> bytes:
        return self.compression.decompress(record[_PREFIX.size :], _PREFIX.unpack_from(record)[2], neighbour)

    def read_packed(self, offset: int, key: int) -> bytes:
        record = os.pread(self._descriptor, _FIRST_READ, offset)
        if len(record) >= _PREFIX.size:
            checksum, size, _ = _PREFIX.unpack_from(record)
            if len(record) < size <= self.file_size() - offset:
                record = os.pread(self._descriptor, size, offset)
            record = record[:size]
            if size >= _PREFIX.size and crc32(record[4:], key) == checksum:
                return record
        raise StoreDamagedError(f"bad checksum at byte {offset} of {self.name}")

    def free(self, offset: int, key: int) -> None:
        try:
            size = len(self.read_packed(offset, key))
        except StoreDamagedError:
            return  # its size cannot be trusted; `verify --repair` takes the space back
        self._freed.append((offset, size))
        self.freed_bytes += size

    def stage(self) -> None:
        """Write the free list as it stands once this commit is done. Nothing may be written until then."""
        for offset, size in self._freed:
            self.space.free(offset, size)
        self._freed.clear()
        self.freed_bytes = 0
        holes, changed = self.space.holes, sorted(self.space.changed)
        self._catalog.many("DELETE FROM holes WHERE start = ?", [(at,) for at in changed if at not in holes])
        self._catalog.many(
            "REPLACE INTO holes VALUES (?, ?)", [(at, holes[at]) for at in changed if at in holes]
        )
        self.space.changed.clear()

    def sync(self) -> None:
        if self._unsynced:
            sync_data(self._descriptor)
            self._unsynced = False

    def release_space(self, for_backup: bool) -> None:
        """After a commit, let freed space be reused, unless a backup may still have to read it."""
        self.append_only = for_backup
        if for_backup:
            self.space.extend(self.file_size())
        elif self.file_size() > self.space.end:
            os.ftruncate(self._descriptor, self.space.end)

    def file_size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def close(self) -> None:
        self._close()
