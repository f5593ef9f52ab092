"""`Fetcher`: asks a crawl for single pages and sitemaps. `ChildFetcher` runs that in a child process."""

import asyncio
import json
import time
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple, Protocol

from crawler.api.process import CrawlProcess
from crawler.config.options import read_options
from crawler.errors import OpicError, StoreLockedError

NO_FILES = {"FEEDS": None, "LOG_FILE": None}  # those of a crawl file belong to its crawls
IDLE_SECONDS = 10.0  # after which the child ends, so that a crawl can have the store
_LOCKED_SECONDS = 2.0  # between tries while another process has the store
_MOST_STARTS = 3  # for one question, if the child keeps dying


class Answer(NamedTuple):
    """What came of one request. By then the store has it."""

    result: str  # the name of a `Result`
    reason: str
    seconds: float = 0  # for which the site must be left alone
    listed: list[tuple[str, bool]] | None = None  # a sitemap's URLs, and whether each is another sitemap
    status: int = 0
    location: str = ""
    media_type: str = ""


class Fetcher(Protocol):
    async def fetch(
        self, url: str, *, is_sitemap: bool = False, is_urgent: bool = True, patience: float
    ) -> Answer:
        """`patience` is the longest that it waits for a site which must be left alone, in seconds."""


class _Child(CrawlProcess):
    def __init__(self, job: str, loop: asyncio.AbstractEventLoop) -> None:
        self.waiting: dict[int, asyncio.Future[Answer | None]] = {}
        self._loop = loop
        super().__init__(job, keeps_input=True)

    def _receive(self, message: Any) -> None:
        match message:
            case ["answer", number, fields]:
                self._soon(self._resolve, number, Answer(**fields))
            case _:
                super()._receive(message)

    def _listen(self) -> None:
        try:
            super()._listen()
        finally:
            self._soon(self._give_up)

    def _give_up(self) -> None:
        for number in self.waiting:
            self._resolve(number, None)

    def _soon(self, *call: Any) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(*call)

    def _resolve(self, number: int, answer: Answer | None) -> None:
        if (future := self.waiting.get(number)) and not future.done():
            future.set_result(answer)


class ChildFetcher:
    """The child starts when it is needed. All requests pass through its one frontier, so they are polite."""

    def __init__(self, arguments: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
        read_options(settings, arguments, {}, ())  # refuses bad ones now
        settings = {**NO_FILES, **settings, "FETCH_ON_REQUEST": "untrusted"}
        self._job = json.dumps({"arguments": arguments, "settings": settings})
        self._child: _Child | None = None
        self._numbers = count(1)
        self._idle: asyncio.TimerHandle | None = None
        self._stopping: asyncio.Future[None] | None = None
        self._locked_until = 0.0

    def _start(self) -> _Child:
        if not self._child or self._child.ended.is_set():
            self._child = _Child(self._job, asyncio.get_running_loop())
        return self._child

    async def fetch(
        self, url: str, *, is_sitemap: bool = False, is_urgent: bool = True, patience: float
    ) -> Answer:
        """Raises `StoreLockedError` if another process has the store."""
        for _ in range(_MOST_STARTS):
            if self._stopping:
                await asyncio.shield(self._stopping)
            if self._child and time.monotonic() < self._locked_until:
                break
            child = self._start()
            if answer := await self._ask(child, [url, is_sitemap, is_urgent, patience]):
                return answer
            if isinstance(child.error, StoreLockedError):
                self._locked_until = time.monotonic() + _LOCKED_SECONDS
            elif child.error and not child.directory:  # it cannot start, as with a bad setting
                break
        raise self._child.error if self._child and self._child.error else OpicError("the crawl was stopped")

    async def close(self) -> None:
        child, self._child = self._child, None
        if self._idle:
            self._idle.cancel()
        if child:
            self._stopping = asyncio.ensure_future(asyncio.to_thread(child.stop))
        if stopping := self._stopping:
            await asyncio.shield(stopping)
            self._stopping = None

    async def _ask(self, child: _Child, question: list[Any]) -> Answer | None:
        """None if the child has ended."""
        loop, number = asyncio.get_running_loop(), next(self._numbers)
        child.waiting[number] = future = loop.create_future()
        try:
            child.tell(["ask", number, *question])
            answer: Answer | None = await future
            return answer
        except asyncio.CancelledError:
            child.tell(["cancel", number])
            raise
        finally:
            del child.waiting[number]
            if self._idle:
                self._idle.cancel()
            self._idle = loop.call_later(IDLE_SECONDS, self._end_if_idle)

    def _end_if_idle(self) -> None:
        if self._child and not self._child.waiting:
            child, self._child = self._child, None
            self._stopping = asyncio.ensure_future(asyncio.to_thread(child.stop))
