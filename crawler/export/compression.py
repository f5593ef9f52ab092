"""gzip and zstd output. After an error no trailer is written, so a reader sees that it is incomplete."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast


class _Compressing:
    def __init__(self, file: BinaryIO, compressor: Any) -> None:
        self._file = file
        self._compressor = compressor

    def write(self, data: bytes) -> int:
        self._file.write(self._compressor.compress(data))
        return len(data)


@contextmanager
def compressed(file: BinaryIO, suffix: str) -> Iterator[BinaryIO]:
    """Wrap the file in the compressor that the suffix names, if any. The wrapper has only `write`."""
    if not suffix:
        yield file
        return
    import zstandard

    compressor = (
        zlib.compressobj(wbits=zlib.MAX_WBITS + 16)
        if suffix == ".gz"
        else zstandard.ZstdCompressor(write_checksum=True).compressobj()
    )
    yield cast(BinaryIO, _Compressing(file, compressor))
    file.write(compressor.flush())
