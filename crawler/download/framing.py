"""Rewrites the replies that browsers accept and aiohttp's parser does not, on their way to that parser."""

import asyncio
import re
from collections.abc import Callable

from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError

LONGEST_HEAD = 256 << 10  # as in Chromium

_HEAD_END = re.compile(rb"\n\r?\n")
_NAME = rb"[!#$%&'*+.^_`|~0-9A-Za-z-]++"
_REGULAR_HEAD = re.compile(rb"HTTP/1\.[01] \d{3} [ -~]*+\r\n(?>%b:[\t -~\x80-\xff]*+\r\n)*+\r\n" % _NAME)
_STATUS_LINE = re.compile(rb"\s*+.{0,4}?HTTP/?(\d(?:\.\d)?)?[ \t]++(\d{3})(?!\d)(.*)", re.IGNORECASE)
_FIELD = re.compile(rb"(%b)[ \t]*+:(.*)" % _NAME)
_FOLD = re.compile(rb"\r?\n[ \t]++")
_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_FRAMING = re.compile(rb"\n(content-length|transfer-encoding):([^\r]*+)\r", re.IGNORECASE)
_CHUNK_SIZE = re.compile(rb"([0-9A-Fa-f]{1,15})[ \t]*+(?:;.*)?\r?\n")


class _MalformedError(Exception):
    """No browser would load this reply."""


class Framing(asyncio.Protocol):
    """Stands between a socket and aiohttp. It finds where each reply ends, and drops what follows.

    It never ends a body itself, so aiohttp still reports one that is cut short.
    """

    def __init__(self, client: ResponseHandler) -> None:
        self._client = client
        self._held = bytearray()  # the start of a head or of a line
        self._output: list[bytes] = []
        self._left = 0
        self._bodiless = False
        self._spoiled = False
        # Each state takes the bytes received and an offset, and returns the offset that it has read up to.
        self._state: Callable[[bytes, int], int] = self._surplus
        self._after_bytes = self._state
        self.complaint = ""

    @classmethod
    def of(cls, transport: asyncio.Transport) -> "Framing":
        protocol = transport.get_protocol()
        if isinstance(protocol, ResponseHandler):
            transport.set_protocol(protocol := cls(protocol))
        assert isinstance(protocol, Framing)
        return protocol

    def expect_reply(self, method: str) -> None:
        self._state, self._bodiless = self._head, method == "HEAD"

    def data_received(self, data: bytes) -> None:
        if self.complaint:
            return
        at = 0
        try:
            while at < len(data):
                at = self._state(data, at)
        except _MalformedError as error:
            self.complaint = str(error)
        output, self._output = b"".join(self._output), []
        if output:
            self._client.data_received(output)
        if self.complaint:
            self._client.set_exception(HttpProcessingError(message=self.complaint))
        # After surplus bytes more may come, which would be taken for the next reply.
        if self._client.transport and (self.complaint or self._spoiled):
            self._client.transport.close()

    def eof_received(self) -> None:
        self._client.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._state == self._head and self._held and not _STATUS_LINE.match(self._held.lstrip()):
            self._client.set_exception(HttpProcessingError(message=_not_http(bytes(self._held))))
        self._client.connection_lost(exc)
        self._state = self._after_bytes = _closed  # bound methods would make this object cyclic garbage

    def pause_writing(self) -> None:
        self._client.pause_writing()

    def resume_writing(self) -> None:
        self._client.resume_writing()

    def _head(self, data: bytes, at: int) -> int:
        held = len(self._held)
        self._held += data[at : at + LONGEST_HEAD - held]
        if not (end := _HEAD_END.search(self._held, max(held - 2, 0))):
            if len(self._held) >= LONGEST_HEAD:
                raise _MalformedError(f"its headers are longer than {LONGEST_HEAD >> 10} KiB")
            return len(data)
        at += end.end() - held
        head = bytes(self._held[: end.end()])
        self._held.clear()
        if head.isspace():
            return at
        head, length, chunked = _with_plain_framing(head if _REGULAR_HEAD.fullmatch(head) else _regular(head))
        self._output.append(head)
        status = int(head[9:12])
        if 100 <= status < 200 and status != 101:
            return at  # the real head follows
        if self._bodiless or status in (204, 304) or length == 0:
            self._state = self._surplus
        elif chunked:
            self._state = self._chunk_size
        elif length:
            self._state, self._left, self._after_bytes = self._bytes, length, self._surplus
        else:
            self._state = self._until_closed
        return at

    def _bytes(self, data: bytes, at: int) -> int:
        self._output.append(piece := data[at : at + self._left])
        self._left -= len(piece)
        if not self._left:
            self._state = self._after_bytes
        return at + len(piece)

    def _until_closed(self, data: bytes, at: int) -> int:
        self._output.append(data[at:])
        return len(data)

    def _chunk_size(self, data: bytes, at: int) -> int:
        line, at = self._line(data, at)
        if not line:
            return at
        if not (size := _CHUNK_SIZE.fullmatch(line)):
            raise _MalformedError(f"{line[:40]!r} is not the size of a chunk")
        self._output.append(size[1] + b"\r\n")
        self._left, self._after_bytes = int(size[1], 16), self._chunk_end
        self._state = self._bytes if self._left else self._trailer
        return at

    def _chunk_end(self, data: bytes, at: int) -> int:
        line, at = self._line(data, at)
        if line.strip():
            raise _MalformedError("a chunk is longer than its size")
        if line:
            self._output.append(b"\r\n")
            self._state = self._chunk_size
        return at

    def _trailer(self, data: bytes, at: int) -> int:
        line, at = self._line(data, at)
        if line.isspace():
            self._output.append(b"\r\n")
            self._state = self._surplus
        return at

    def _surplus(self, data: bytes, at: int) -> int:
        self._spoiled = True
        return len(data)

    def _line(self, data: bytes, at: int) -> tuple[bytes, int]:
        """The next line, or nothing if its end has yet to arrive."""
        end = data.find(b"\n", at) + 1
        self._held += data[at : end or None]
        if len(self._held) > LONGEST_HEAD:
            raise _MalformedError("a line between its chunks has no end")
        if not end:
            return b"", len(data)
        line = bytes(self._held)
        self._held.clear()
        return line, end


def _closed(data: bytes, at: int) -> int:
    return len(data)


def _not_http(start: bytes) -> str:
    return f"it begins with {start[:40]!r}, which is no HTTP status line"


def _regular(head: bytes) -> bytes:
    """The head with folded lines joined, spaces and line ends put right, and nameless lines left out."""
    first, _, rest = head.lstrip().partition(b"\n")
    if not (status := _STATUS_LINE.match(first)):
        raise _MalformedError(_not_http(head))
    version = b"1.1" if (status[1] or b"") >= b"1.1" else b"1.0"
    lines = [b"HTTP/%b %b %b" % (version, status[2], status[3].strip())]
    fields = map(_FIELD.match, _FOLD.sub(b" ", rest).lstrip().splitlines())
    lines += [b"%b: %b" % (field[1], field[2].strip()) for field in fields if field]
    return b"\r\n".join([*(_CONTROL.sub(b" ", line) for line in lines), b"", b""])


def _with_plain_framing(head: bytes) -> tuple[bytes, int | None, bool]:
    """The head with at most one header that frames the body; the body's length; whether it is in chunks."""
    fields = [(name.lower(), value.strip().lower()) for name, value in _FRAMING.findall(head)]
    match fields:
        case []:
            return head, None, False
        case [(b"transfer-encoding", b"chunked")]:
            return head, None, True
        case [(b"content-length", value)] if value.isdigit() and len(value) < 19:
            return head, int(value), False
    values = {(name, part.strip()) for name, value in fields for part in value.split(b",")}
    others = _FRAMING.sub(b"", head).removesuffix(b"\r\n")
    if (b"transfer-encoding", b"chunked") in values:
        return others + b"Transfer-Encoding: chunked\r\n\r\n", None, True
    given = [value.removeprefix(b"+") for name, value in values if name == b"content-length"]
    lengths = {int(value) for value in given if value.isdigit() and len(value) < 19}
    if len(lengths) > 1:
        raise _MalformedError("its Content-Length headers disagree")
    if not lengths:
        return others + b"\r\n", None, False
    return others + b"Content-Length: %d\r\n\r\n" % min(lengths), min(lengths), False
