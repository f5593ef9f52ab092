"""Reading a response's head as browsers do, and the body of one that libcurl refuses."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import NamedTuple

LONGEST_HEAD = 256 << 10  # as in Chromium
_MOST_HEADERS = 4096

_NAME = rb"[!#$%&'*+.^_`|~0-9A-Za-z-]++"
_REGULAR_HEAD = re.compile(
    rb"HTTP/(?:1\.[01]|2) \d{3} [ -~]*+\r\n(?>%b:[\t -~\x80-\xff]*+\r\n)*+\r\n" % _NAME
)
_STATUS_LINE = re.compile(rb"\s*+.{0,4}?HTTP/?(\d(?:\.\d)?)?[ \t]++(\d{3})(?!\d)(.*)", re.IGNORECASE)
_FIELD = re.compile(rb"(%b)[ \t]*+:(.*)" % _NAME)
_FOLD = re.compile(rb"\r?\n[ \t]++")
_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_FRAMING = re.compile(rb"\n(content-length|transfer-encoding):([^\r]*+)\r", re.IGNORECASE)
_CHUNK_SIZE = re.compile(rb"([0-9A-Fa-f]{1,15})[ \t]*+(?:;.*)?\r?\n")
_COMPRESSIONS = (b"gzip", b"x-gzip", b"deflate", b"br", b"zstd", b"compress")


class MalformedError(Exception):
    """No browser would load this reply."""


class Head(NamedTuple):
    text: bytes  # the status line and the headers, each with its CRLF, of which at most one frames the body
    status: int
    length: int | None
    chunked: bool

    @property
    def is_interim(self) -> bool:
        return 100 <= self.status < 200 and self.status != 101

    @property
    def protocol(self) -> str:
        return self.text.partition(b" ")[0].decode()

    def fields(self) -> Iterator[tuple[bytes, bytes]]:
        for line in self.text.split(b"\r\n")[1:-1]:
            name, _, value = line.partition(b":")
            yield name, value.strip()


def read_head(raw: bytes) -> Head:
    """`raw` ends with its empty line."""
    if len(raw) > LONGEST_HEAD or raw.count(b"\n") > _MOST_HEADERS + 2:
        raise MalformedError(f"its headers are over {_MOST_HEADERS:,} lines or {LONGEST_HEAD >> 10} KiB")
    text = (raw if _REGULAR_HEAD.fullmatch(raw) else _regular(raw))[:-2]
    status = int(text.split(b" ", 2)[1])
    fields = [(name.lower(), value.strip().lower()) for name, value in _FRAMING.findall(text)]
    match fields:
        case []:
            return Head(text, status, None, False)
        case [(b"transfer-encoding", b"chunked")]:
            return Head(text, status, None, True)
        case [(b"content-length", value)] if value.isdigit() and len(value) < 19:
            return Head(text, status, int(value), False)
    values = [(name, part.strip()) for name, value in fields for part in value.split(b",")]
    codings = [value for name, value in values if name == b"transfer-encoding"]
    text = _FRAMING.sub(b"", text)
    text += b"".join(b"Content-Encoding: %b\r\n" % one for one in codings if one in _COMPRESSIONS)
    if b"chunked" in codings:
        return Head(text + b"Transfer-Encoding: chunked\r\n", status, None, True)
    given = [value.removeprefix(b"+") for name, value in values if name == b"content-length"]
    lengths = {int(value) for value in given if value.isdigit() and len(value) < 19}
    if len(lengths) > 1:
        raise MalformedError("its Content-Length headers disagree")
    if not lengths:
        return Head(text, status, None, False)
    return Head(text + b"Content-Length: %d\r\n" % min(lengths), status, min(lengths), False)


def _regular(raw: bytes) -> bytes:
    """The head with folded lines joined, spaces and line ends put right, and nameless lines left out."""
    first, _, rest = raw.lstrip().partition(b"\n")
    status = _status_line(first)
    version = b"2" if status[1] == b"2" else b"1.1" if (status[1] or b"") >= b"1.1" else b"1.0"
    lines = [b"HTTP/%b %b %b" % (version, status[2], status[3].strip())]
    fields = map(_FIELD.match, _FOLD.sub(b" ", rest).lstrip().splitlines())
    lines += [b"%b: %b" % (field[1], field[2].strip()) for field in fields if field]
    return b"\r\n".join([*(_CONTROL.sub(b" ", line) for line in lines), b"", b""])


def _status_line(line: bytes) -> re.Match[bytes]:
    if not (status := _STATUS_LINE.match(line)):
        raise MalformedError(f"it begins with {line[:40]!r}, which is no HTTP status line")
    return status


class LenientReader:
    """Reads one HTTP/1 response from a stream. It raises `EOFError` if the response is cut short."""

    def __init__(self, receive: Callable[[], Awaitable[bytes]]) -> None:
        self._receive = receive
        self._held = b""

    async def head(self) -> Head:
        while True:
            while (line := await self._line()).isspace():
                pass
            raw = bytearray(line)
            if line:
                _status_line(line)
            while not (line in (b"\r\n", b"\n") or len(raw) > LONGEST_HEAD):
                if not (line := await self._line()):
                    raise EOFError
                raw += line
            if not (head := read_head(bytes(raw))).is_interim:
                return head

    async def body(self, head: Head) -> AsyncIterator[bytes]:
        if head.status in (204, 304):
            return
        if not head.chunked and head.length is None:
            while piece := self._held or await self._receive():
                self._held = b""
                yield piece
            return
        left = head.length or 0
        while left or (head.chunked and (left := await self._chunk_size())):
            if not (held := self._held or await self._receive()):
                raise EOFError
            piece, self._held = held[:left], held[left:]
            left -= len(piece)
            yield piece
            if head.chunked and not left and (await self._line()).strip():
                raise MalformedError("a chunk is longer than its size")

    async def _chunk_size(self) -> int:
        if not (line := await self._line()).endswith(b"\n"):
            raise EOFError
        if not (size := _CHUNK_SIZE.fullmatch(line)):
            raise MalformedError(f"{line[:40]!r} is not the size of a chunk")
        return int(size[1], 16)

    async def _line(self) -> bytes:
        """With its line feed, unless the stream ends first."""
        while b"\n" not in self._held:
            if len(self._held) > LONGEST_HEAD:
                raise MalformedError(f"it has a line of over {LONGEST_HEAD >> 10} KiB")
            if not (more := await self._receive()):
                break
            self._held += more
        line, end, self._held = self._held.partition(b"\n")
        return line + end
