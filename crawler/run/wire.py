"""The stream of messages between a crawl's owner and one of its local workers, in msgpack.

A value is plain data, or one of the crawler's own dataclasses, named tuples or enums. Those go by their
names and fields, so a new field needs no code here. No other class can be named.
"""

import asyncio
import math
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import msgpack

from crawler.web.robots import RobotsRules

_TAG = msgpack.ExtType(0, b"")  # opens the list that stands for an object
_CONTAINERS: dict[str, type] = {kind.__name__: kind for kind in (tuple, set, frozenset)}
_ROBOTS_BYTES = 4 << 20
_READ_BYTES = 1 << 20
_GATHER_SECONDS = 0.04
_STEP_SECONDS = 0.001


class Encoder:
    """Raises TypeError for a value that cannot be sent. Each robots.txt is sent once, and then numbered."""

    def __init__(self) -> None:
        packer = msgpack.Packer(default=self._as_list, strict_types=True, unicode_errors="surrogatepass")
        self.encode: Callable[[object], bytes] = packer.pack
        self._robots: dict[RobotsRules, int] = {}
        self._robots_bytes = 0

    def _as_list(self, value: Any) -> list[Any]:
        if not isinstance(value, RobotsRules):
            kind: type = type(value)
            name, parts = _taking_apart(kind)
            return [_TAG, name, *parts(value)]
        if value in self._robots:
            return [_TAG, "robots", self._robots[value]]
        if self._robots_bytes > _ROBOTS_BYTES:
            self._robots, self._robots_bytes = {}, 0
        self._robots_bytes += len(value.body) + 200
        return [_TAG, "robots", self._robots.setdefault(value, len(self._robots)), value.body, value.agent]


class Decoder:
    def __init__(self) -> None:
        self._robots: list[RobotsRules] = []
        self._unpacker = msgpack.Unpacker(
            ext_hook=lambda *_: _TAG,
            list_hook=self._from_list,
            strict_map_key=False,
            unicode_errors="surrogatepass",
            max_buffer_size=0,
        )

    def decode(self, data: bytes) -> list[Any]:
        """The messages that these bytes complete."""
        self._unpacker.feed(data)
        return list(self._unpacker)

    def _from_list(self, items: list[Any]) -> Any:
        if not items or items[0] is not _TAG:
            return items
        if items[1] != "robots":
            return _putting_together(items[1])(items[2:])
        number, *source = items[2:]
        if source:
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

    def send(self, message: object) -> None:
        self._unsent.append(self._encoder.encode(message))
        if not self._is_due:
            self._is_due = True
            asyncio.get_running_loop().call_soon(self.flush)

    def send_with_others(self, message: object, most: int) -> None:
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

    async def batches(self) -> AsyncIterator[list[Any]]:
        """The messages as they arrive, until the other process ends."""
        decoder = Decoder()
        with suppress(ConnectionError):
            while data := await self._reader.read(_READ_BYTES):
                yield decoder.decode(data)

    def close(self) -> None:
        self._writer.transport.abort()


def can_send(value: object) -> bool:
    try:
        Encoder().encode(value)
    except (TypeError, ValueError, OverflowError):
        return False
    return True


@cache
def _taking_apart(kind: type) -> tuple[str, Callable[[Any], Any]]:
    """A class's name on the wire, and the function that gives an object's parts."""
    if kind in _CONTAINERS.values():
        return kind.__name__, iter
    if issubclass(kind, Path):
        return "path", lambda path: [str(path)]
    name = f"{kind.__module__}:{kind.__qualname__}"
    if name.startswith("crawler."):
        if issubclass(kind, Enum):
            return name, lambda member: [member.value]
        if issubclass(kind, tuple):
            return name, iter
        if is_dataclass(kind):
            names = _field_names(kind)
            return name, lambda value: [getattr(value, field) for field in names]
    raise TypeError(f"a {kind.__qualname__} cannot be sent to another process")


@cache
def _putting_together(name: str) -> Callable[[list[Any]], Any]:
    if name in _CONTAINERS:
        return _CONTAINERS[name]
    if name == "path":
        return lambda parts: Path(*parts)
    module, _, attribute = name.partition(":")
    kind: Any = getattr(import_module(module), attribute) if module.startswith("crawler.") else None
    if not isinstance(kind, type) or _taking_apart(kind)[0] != name:
        raise TypeError(f"{name} cannot be received from another process")
    if is_dataclass(kind) and any(field.kw_only for field in fields(kind)):
        names = _field_names(kind)
        return lambda parts: kind(**dict(zip(names, parts, strict=True)))
    return lambda parts: kind(*parts)


def _field_names(kind: type) -> list[str]:
    return [field.name for field in fields(kind) if field.init]
