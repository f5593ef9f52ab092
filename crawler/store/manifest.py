"""The manifest (the file `seal`): whole-file checksums of a closed store, for bytes outside any record."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from zlib import crc32

from crawler.errors import StoreDamagedError
from crawler.store.files import checked, checksummed, replace_file, sync_path
from crawler.store.shared_descriptors import shared_descriptor

NAME = "seal"
# Past this size a file is left to its records' checksums, so that opening and closing stay quick.
LARGEST_FILE = 256 << 20
_QUICK_BYTES = 16 << 20


def write(directory: Path, names: Iterable[str]) -> None:
    paths = [directory / name for name in names]
    sums = {
        path.name: _checksum(path) for path in paths if path.exists() and path.stat().st_size <= LARGEST_FILE
    }
    replace_file(directory / NAME, checksummed(json.dumps(sums).encode()))


def broken(directory: Path, names: Iterable[str], *, quick: bool = False) -> list[str]:
    """Those of the named files that have changed since the store was closed.

    A `quick` look trusts a large file that nothing has written to since then.
    """
    try:
        sealed = (directory / NAME).read_bytes()
        sums = json.loads(checked(sealed, NAME))
        present = [name for name in names if name in sums and (directory / name).exists()]
        if quick:
            present = [name for name in present if not _is_large_and_untouched(directory / name)]
        changed = [name for name in present if _checksum(directory / name) != sums[name]]
        # A writer may have come in the meantime.
        return changed if (directory / NAME).read_bytes() == sealed else []
    except FileNotFoundError:
        return []
    except StoreDamagedError:
        return [NAME]


def remove(directory: Path) -> bool:
    """Return whether there was a manifest, that is, whether the last writer closed the store."""
    if not (directory / NAME).exists():
        return False
    (directory / NAME).unlink()
    sync_path(directory)
    return True


def _is_large_and_untouched(path: Path) -> bool:
    status = path.stat()
    return status.st_size > _QUICK_BYTES and status.st_mtime_ns < path.with_name(NAME).stat().st_mtime_ns


def _checksum(path: Path) -> int:
    total = offset = 0
    with shared_descriptor(path) as descriptor:
        while block := os.pread(descriptor, 1 << 20, offset):
            total, offset = crc32(block, total), offset + len(block)
    return total
