"""What has worked with each site, and what to try when it stops working."""

import time
from dataclasses import dataclass

from crawler.download import failures
from crawler.download.connections import Mode
from crawler.download.transfer import ResendError

_SITES = 10_000
_SECONDS = 3600.0


@dataclass(slots=True)
class SiteMemory:
    until: float
    mode: Mode = Mode.HTTP2
    speaks_http2: bool = False
    address: str | None = None
    authorities: int = 0

    def fall_back(self, mode: Mode, error: Exception, is_sent: bool, is_first: bool) -> bool:
        """Choose the mode after a failure in `mode`. Return whether asking again should cure it."""
        if mode is not Mode.LENIENT and is_sent and failures.is_refused_head(error):
            self.mode = Mode.LENIENT
            return True
        if mode is not Mode.HTTP2:  # it was no help, and a few servers speak only HTTP/2
            self.mode = Mode.HTTP2
            return False
        is_turned_away = isinstance(error, ResendError) and self.speaks_http2
        if is_turned_away and is_first:  # as a server does when it retires a connection
            return True
        if is_sent or failures.is_broken_http2(error):
            self.mode = Mode.HTTP1
        return is_turned_away or failures.is_broken_http2(error)


class SiteMemories:
    """Those of the sites asked last. Each lasts an hour, as servers get mended."""

    def __init__(self) -> None:
        self._memories: dict[str, SiteMemory] = {}

    def __getitem__(self, site: str) -> SiteMemory:
        memory, now = self._memories.pop(site, None), time.monotonic()
        if not memory or memory.until < now:
            memory = SiteMemory(now + _SECONDS)
        if len(self._memories) >= _SITES:
            del self._memories[next(iter(self._memories))]
        self._memories[site] = memory
        return memory
