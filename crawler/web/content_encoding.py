"""Decompresses HTTP bodies within a size limit. A truncated body is an error."""

import re
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import brotli
import zstandard
from zlib_ng import zlib_ng as zlib  # inflates twice as fast as the standard library

ACCEPTED = "gzip, deflate, br, zstd"
_ZlibError: type[Exception] = zlib.error  # type: ignore[assignment]
_MOST_LAYERS = 3
_ZSTD_WINDOW = 1 << 25
_MOST_STRAY = 4096  # bytes after a brotli stream
_ZSTD_FRAME = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")
_ZSTD_STEP = 256  # input bytes; each can become 32 KB, and zstd offers no output limit


class TooLargeError(Exception):
    """The decompressed body exceeds the limit. `start` is the part within it."""

    def __init__(self, start: bytes) -> None:
        self.start = start


class BadCodingError(Exception):
    """The body is cut short, corrupt, or in a coding that we did not ask for."""


def decode_content(body: bytes, content_encoding: str, limit: int) -> bytes:
    names = [name.strip() for name in content_encoding.lower().split(",")]
    if len(names) > _MOST_LAYERS or "compress" in names:
        raise BadCodingError
    for name in reversed(names):
        # Servers put all sorts here ("none", "utf-8"), and mean no coding.
        if body and (decoder := _DECODERS.get(name)):
            try:
                body = decoder(body, limit + 1)
            except (_ZlibError, brotli.error, zstandard.ZstdError) as error:
                raise BadCodingError from error
            if len(body) > limit:
                raise TooLargeError(body[:limit])
    return body


def _inflate(data: bytes, most: int, window: int) -> tuple[bytes, bytes]:
    stream = zlib.decompressobj(window)
    output = stream.decompress(data, most)
    if (
        not stream.eof
        and len(output) < most
        and (window < 0 or not _lacks_only_trailer(stream, data, output))
    ):
        raise BadCodingError
    return output, stream.unused_data


def _lacks_only_trailer(stream: Any, data: bytes, output: bytes) -> bool:
    """Whether the stream ends once it is given the rest of the checksum that its output should have."""
    gzip_trailer = struct.pack("<II", zlib.crc32(output), len(output) & 0xFFFFFFFF)
    trailer = gzip_trailer if data.startswith(b"\x1f\x8b") else struct.pack(">I", zlib.adler32(output))
    for sent in range(len(trailer)):
        attempt = stream.copy()
        with suppress(_ZlibError):
            if not attempt.decompress(trailer[sent:], 1) and attempt.eof and not attempt.unused_data:
                return True
    return False


def _gzip(data: bytes, most: int) -> bytes:
    members = []
    for _ in range(1000):  # each costs a copy of the rest
        member, data = _inflate(data, most, 47)
        members.append(member)
        most -= len(member)
        if most <= 0 or not data.startswith(b"\x1f\x8b"):
            return b"".join(members)
    raise BadCodingError


def _deflate(data: bytes, most: int) -> bytes:
    try:
        return _inflate(data, most, 15)[0]
    except _ZlibError:  # many servers leave out the zlib wrapper
        return _inflate(data, most, -15)[0]


def _brotli(data: bytes, most: int) -> bytes:
    try:
        return _brotli_pieces([data], most)
    except brotli.error:  # also raised for bytes after the stream, whose end shows if they come one by one
        start = max(len(data) - _MOST_STRAY, 0)
        return _brotli_pieces([data[:start], *(data[at : at + 1] for at in range(start, len(data)))], most)


def _brotli_pieces(pieces: list[bytes], most: int) -> bytes:
    stream, output = brotli.Decompressor(), bytearray()
    for piece in pieces:
        more = stream.process(piece, output_buffer_limit=most)
        while more:
            output += more
            is_done = len(output) >= most or stream.is_finished()
            more = b"" if is_done else stream.process(b"", output_buffer_limit=most)
        if len(output) >= most or stream.is_finished():
            return bytes(output)
    raise BadCodingError


def _zstd(data: bytes, most: int) -> bytes:
    decompressor = zstandard.ZstdDecompressor(max_window_size=_ZSTD_WINDOW)
    stream, output = decompressor.decompressobj(), bytearray()
    for at in range(0, len(data), _ZSTD_STEP):
        piece = data[at : at + _ZSTD_STEP]
        end = at + len(piece)
        while piece:
            if stream.eof:
                if not _ZSTD_FRAME.match(data, end - len(piece)):
                    return bytes(output)
                stream = decompressor.decompressobj()
            output += stream.decompress(piece)
            if len(output) >= most:
                return bytes(output)
            piece = stream.unused_data if stream.eof else b""
    if not stream.eof:
        raise BadCodingError
    return bytes(output)


_DECODERS: dict[str, Callable[[bytes, int], bytes]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _deflate,
    "br": _brotli,
    "zstd": _zstd,
}
