"""The stream of messages between a crawl's owner and one of its workers.

msgspec takes a message apart and builds it again from the types in `messages`, so no other class can be
named. msgpack writes the parts: it also marks where each message ends, and accepts any Python string.
"""

import asyncio
import math
import socket
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgpack
import msgspec

from crawler.web.robots import RobotsRules
from crawler.workers.messages import Message

_ANY_TEXT: dict[str, Any] = {"unicode_errors": "surrogatepass"}
_CONTAINERS = (tuple, set, frozenset)  # each goes by its index
_PATH = len(_CONTAINERS)
_ROBOTS_BYTES = 4 << 20
_READ_BYTES = 1 << 20
_GATHER_SECONDS = 0.04
_STEP_SECONDS = 0.001


class _Batch(msgspec.Struct, array_like=True):
    """A class of its own, because msgspec reads a bare annotation anew at each call."""

    messages: list[Message]


class Encoder:
    """Writes messages. Each robots.txt is sent once, and then goes by its number."""

    def __init__(self) -> None:
        self._packer = msgpack.Packer(**_ANY_TEXT)
        self._robots: dict[RobotsRules, int] = {}
        self._robots_bytes = 0

    def encode(self, message: Message) -> bytes:
        parts = msgspec.to_builtins(message, builtin_types=(bytes,), enc_hook=self._robots_parts)
        return bytes(self._packer.pack(parts))

    def _robots_parts(self, rules: object) -> list[object]:
        if not isinstance(rules, RobotsRules):
            raise _unsendable(rules)
        if rules in self._robots:
            return [self._robots[rules]]
        if self._robots_bytes > _ROBOTS_BYTES:
            self._robots, self._robots_bytes = {}, 0
        self._robots_bytes += len(rules.body) + 200
        return [self._robots.setdefault(rules, len(self._robots)), rules.body, rules.agent]


class Decoder:
    def __init__(self) -> None:
        self._unpacker = msgpack.Unpacker(strict_map_key=False, max_buffer_size=0, **_ANY_TEXT)
        self._robots: list[RobotsRules] = []

    def decode(self, data: bytes) -> list[Message]:
        """The messages that these bytes complete."""
        self._unpacker.feed(data)
        parts = [list(self._unpacker)]
        return msgspec.convert(parts, _Batch, builtin_types=(bytes,), dec_hook=self._robots_of).messages

    def _robots_of(self, _: type, parts: list[Any]) -> RobotsRules:
        number: int = parts[0]
        if source := parts[1:]:
            self._robots[number:] = [RobotsRules(*source)]
        return self._robots[number]


class Channel:
    """One end of a socket. What is sent in one turn of the event loop is written together."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._encoder = Encoder()
        self._unsent: list[bytes] = []
        self._is_due = False
        self._timer: asyncio.TimerHandle | None = None
        writer.transport.set_write_buffer_limits(0)  # so that `drain` waits for every byte

    @classmethod
    async def open(cls, end: socket.socket) -> "Channel":
        return cls(*await asyncio.open_connection(sock=end, limit=_READ_BYTES))

    def send(self, message: Message) -> None:
        self._unsent.append(self._encoder.encode(message))
        if not self._is_due:
            self._is_due = True
            asyncio.get_running_loop().call_soon(self.flush)

    def send_with_others(self, message: Message, most: int) -> None:
        """While this process is busy, gather up to `most` messages: a batch costs the other end far less."""
        if len(self._unsent) >= most:
            self.send(message)
            return
        self._unsent.append(self._encoder.encode(message))
        if not self._timer:
            self._gather(time.monotonic() + _GATHER_SECONDS)

    def flush(self) -> None:
        if self._unsent and not self._writer.is_closing():
            self._writer.write(b"".join(self._unsent))
        self._unsent.clear()
        if self._timer:
            self._timer.cancel()
        self._timer, self._is_due = None, False

    def _gather(self, deadline: float, used: float = -math.inf) -> None:
        now_used = time.thread_time()
        if now_used - used < _STEP_SECONDS / 2 or time.monotonic() > deadline:
            self.flush()
        else:
            self._timer = asyncio.get_running_loop().call_later(
                _STEP_SECONDS, self._gather, deadline, now_used
            )

    async def drain(self) -> None:
        self.flush()
        with suppress(ConnectionError):
            await self._writer.drain()

    async def batches(self) -> AsyncIterator[list[Message]]:
        """The messages as they arrive, until the other process ends."""
        decoder = Decoder()
        with suppress(ConnectionError):
            while data := await self._reader.read(_READ_BYTES):
                yield decoder.decode(data)

    def close(self) -> None:
        self._writer.transport.abort()


def pack_value(value: object) -> bytes | None:
    """A value of no declared type, such as a setting. None unless it is plain data."""
    try:
        return _pack(value)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return None


def unpack_value(data: bytes) -> Any:
    def build(code: int, inner: bytes) -> object:
        return (Path if code == _PATH else _CONTAINERS[code])(unpack_value(inner))

    return msgpack.unpackb(data, ext_hook=build, strict_map_key=False, **_ANY_TEXT)


def _pack(value: object) -> bytes:
    def extend(part: Any) -> object:
        if isinstance(part, Path):
            return msgpack.ExtType(_PATH, _pack(str(part)))
        if type(part) not in _CONTAINERS:
            raise _unsendable(part)
        return msgpack.ExtType(_CONTAINERS.index(type(part)), _pack(list(part)))

    return bytes(msgpack.packb(value, default=extend, strict_types=True, **_ANY_TEXT))


def _unsendable(value: object) -> TypeError:
    return TypeError(f"a {type(value).__qualname__} cannot be sent to another process")
