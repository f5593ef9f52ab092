"""A cache for one slow query, shared by concurrent requests."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

_COST_FACTOR = 10  # a value is kept this many times as long as it took to read, which bounds the CPU used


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
                self._good_until = ended + max(self._seconds, _COST_FACTOR * (ended - began))
            return self._value

    async def expire(self) -> None:
        async with self._lock:  # a read under way may have missed the change
            self._good_until = 0.0
