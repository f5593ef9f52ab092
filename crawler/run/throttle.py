"""A token bucket for the crawl-wide limits on pages and bytes a second."""

import math

_BURST_SECONDS = 0.1


class Throttle:
    """A token bucket. It is given the running total, not each cost, so that an estimate can be corrected."""

    def __init__(self, rate: float, used: float, now: float) -> None:
        self.rate = rate
        self._used = used
        self._at = now
        self._balance = 0.0

    def room(self, used: float, each: float, now: float) -> int:
        """How many requests that cost `each` may start now. The last of them may run into debt."""
        earned = max(now - self._at, 0.0) * self.rate
        self._balance = min(self._balance + earned - (used - self._used), self.rate * _BURST_SECONDS)
        self._used, self._at = used, now
        return 0 if self._balance < 0 else 1 + math.floor(self._balance / each)

    @property
    def wait(self) -> float:
        return max(-self._balance, 0.0) / self.rate
