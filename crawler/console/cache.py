"""Sharing one slow read among all who ask for it."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

_REST = 10  # times as long as the read took, so that watching a large crawl leaves it the machine


class Cached:
    def __init__(self, read: Callable[[], dict[str, Any]], seconds: float) -> None:
        self._read = read
        self._seconds = seconds
        self._value: dict[str, Any] = {}
        self._good_until = 0.0
        self._lock = asyncio.Lock()

    async def get(self) -> dict[str, Any]:
        async with self._lock:
            if (began := time.monotonic()) >= self._good_until:
                self._value = await asyncio.to_thread(self._read)
                ended = time.monotonic()
                self._good_until = ended + max(self._seconds, _REST * (ended - began))
            return self._value

    async def expire(self) -> None:
        async with self._lock:  # a read under way may have missed the change
            self._good_until = 0.0
