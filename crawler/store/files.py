"""File primitives shared by the store's parts."""

import errno
import fcntl
import os
import struct
from pathlib import Path

from zlib_ng.zlib_ng import crc32

from crawler.errors import StoreDamagedError, StoreError
from crawler.store.records import FORMAT_VERSION

HEADER_SIZE = 128
_HEADER = struct.Struct(f"<8sI{HEADER_SIZE - 16}x")


def sync_file(descriptor: int) -> None:
    """Wait until the file is on the disk. On macOS `fsync` leaves it in the drive's cache."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        try:
            fcntl.fcntl(descriptor, full_sync)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):  # the file system lacks it
                raise
    os.fsync(descriptor)


def sync_data(descriptor: int) -> None:
    """`sync_file` without the file's times, where the system can leave them out."""
    (sync_file if hasattr(fcntl, "F_FULLFSYNC") else getattr(os, "fdatasync", sync_file))(descriptor)


def checksummed(data: bytes) -> bytes:
    return data + crc32(data).to_bytes(4, "little")


def checked(blob: object, what: str) -> bytes:
    """Undo `checksummed`."""
    if not isinstance(blob, bytes) or checksummed(blob[:-4]) != blob:
        raise StoreDamagedError(f"bad checksum in {what}")
    return blob[:-4]


def header(magic: bytes) -> bytes:
    return checksummed(_HEADER.pack(magic, FORMAT_VERSION))


def refuse_newer(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise StoreError(
            f"{path} has store format {version}, and this release reads up to {FORMAT_VERSION}: upgrade opic"
        )


def open_with_header(path: Path, magic: bytes, writable: bool) -> int:
    try:
        with path.open("rb") as file:
            found, version = _HEADER.unpack(checked(file.read(HEADER_SIZE), f"the header of {path.name}"))
    except (FileNotFoundError, struct.error):
        raise StoreDamagedError(f"{path.name} is missing or cut short") from None
    if found != magic:
        raise StoreDamagedError(f"{path.name} is another kind of file")
    refuse_newer(version, path)
    return os.open(path, os.O_RDWR if writable else os.O_RDONLY)


def write_at(descriptor: int, data: bytes, offset: int) -> None:
    # A write that fills the disk is short; only the next one names the cause.
    while (written := os.pwrite(descriptor, data, offset)) < len(data):
        data, offset = data[written:], offset + written


def sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync_file(descriptor)
    finally:
        os.close(descriptor)


def replace_file(path: Path, data: bytes) -> None:
    """Write a whole file so that a crash leaves the old one or the new one."""
    draft = path.with_name(f"{path.name}.tmp")
    try:
        draft.write_bytes(data)
        sync_path(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_path(path.parent)
