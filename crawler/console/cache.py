"""A cache for one slow query, shared by concurrent requests."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

_COST_FACTOR = 10  # a value is kept this many times as long as a read takes, which bounds the CPU used


class Cached:
    def __init__(self, read: Callable[[], dict[str, Any]], seconds: float) -> None:
        self._read = read
        self._seconds = seconds
        self._value: dict[str, Any] = {}
        self._read_at = self._good_until = self._last_cost = 0.0
        self._lock = asyncio.Lock()

    @property
    def age(self) -> float:
        """The seconds since the value was read."""
        return time.monotonic() - self._read_at

    async def get(self) -> dict[str, Any]:
        async with self._lock:
            if (began := time.monotonic()) >= self._good_until:
                self._value = await asyncio.to_thread(self._read)
                ended = time.monotonic()
                # One slow read says little: the first also imports modules.
                cost, self._last_cost = min(self._last_cost, ended - began), ended - began
                self._read_at, self._good_until = began, ended + max(self._seconds, _COST_FACTOR * cost)
            return self._value

    async def expire(self) -> None:
        async with self._lock:  # a read under way may have missed the change
            self._good_until = 0.0
