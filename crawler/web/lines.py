"""The lines of a text file, gzipped or not, in any common encoding and with any line end."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from crawler.errors import UsageError
from crawler.web.charsets import detect

MAX_LINE = 1_000_000
_HEAD = 64 * 1024
_NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF-", b"{\\rtf", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")


class _Rejoined(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: BinaryIO | gzip.GzipFile) -> None:
        self._head = head
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head[: len(buffer)] or self._rest.read(len(buffer))
        self._head = self._head[len(data) :]
        buffer[: len(data)] = data
        return len(data)


def read_lines(stream: BinaryIO, name: str) -> Iterator[str]:
    """Each line without its end. A line of MAX_LINE characters or more is cut to that length."""
    try:
        source: BinaryIO | gzip.GzipFile = stream
        head = stream.read(_HEAD)
        if head.startswith(b"\x1f\x8b"):
            source = gzip.GzipFile(fileobj=io.BufferedReader(_Rejoined(head, stream)))
            head = source.read(_HEAD)
        if head.startswith(_NOT_TEXT):
            raise UsageError(f"{name} is a workbook, document or archive; save it as CSV or plain text")
        text = io.TextIOWrapper(io.BufferedReader(_Rejoined(head, source)), _codec(head), "replace")
        while line := text.readline(MAX_LINE):
            yield line.rstrip("\n").lstrip("\ufeff")
            while len(line) == MAX_LINE and not line.endswith("\n"):
                line = text.readline(MAX_LINE)
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise UsageError(f"cannot read {name}: {error}") from None


def _codec(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) // 4 and abs(even - odd) > len(head) // 8:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8" if head.isascii() else detect(head, "text/plain")
