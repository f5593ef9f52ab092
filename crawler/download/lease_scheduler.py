"""The part of a scheduler that turns leases into downloads."""

import asyncio
from collections import deque
from collections.abc import Coroutine
from typing import Any, cast

from scrapy import Request, signals
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest

from crawler import scrapy_compat
from crawler.download.prerequisites import LeasedDownloader, PrerequisiteFetcher
from crawler.download.requests import Requests
from crawler.frontier.leases import Kind, Lease
from crawler.run.component import Component
from crawler.run.fetch import Fetch, fetch_of
from crawler.web.outcome import DROPPED, Outcome, Result


class LeaseScheduler(Component, BaseScheduler):
    """The base of the schedulers. A page's request waits for the engine; any other lease gets a task."""

    _callbacks: dict[str, Any]

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._engine = crawler.engine
        self._downloader = cast(LeasedDownloader, self._engine.downloader)
        self._requests = Requests(self._session)
        self._prerequisites = PrerequisiteFetcher(crawler, self._requests, self._downloader)
        self._ready: deque[Request] = deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self._fetches_apart: set[Fetch] = set()
        self._maybe_lost: set[Fetch] = set()

    def enqueue_request(self, request: Request) -> bool:
        if fetch_of(request) in self._session.fetches:  # a middleware sends it again under the same lease
            self._ready.append(request)
            return True
        return False

    def _begin_fetch(self, lease: Lease) -> Fetch:
        fetch = self._requests.fetch(lease)
        self._session.begin(fetch)
        return fetch

    def _start(self, lease: Lease) -> Fetch:
        fetch = self._begin_fetch(lease)
        if lease.kind is Kind.PAGE and not self._requests.lacks_login(lease):
            self._send(fetch)
        else:
            self._run_apart(fetch, self._prerequisites.run(fetch))
        return fetch

    def _run_apart(self, fetch: Fetch, work: Coroutine[Any, Any, None]) -> None:
        """Give a fetch a task of its own, outside the engine."""
        self._fetches_apart.add(fetch)
        self._spawn(work).add_done_callback(lambda _: self._fetches_apart.remove(fetch))

    def _send(self, fetch: Fetch) -> None:
        request = self._requests.request(fetch, fetch.lease.url, **self._callbacks)
        if refusal := self._send_signal(signals.request_scheduled, IgnoreRequest, request=request):
            fetch.error = refusal
        self._ready.append(request)

    def _in_progress(self) -> set[Fetch | None]:
        return set(map(fetch_of, (*scrapy_compat.requests_in_progress(self._engine), *self._ready)))

    async def _settle_lost(self) -> None:
        """Call at each tick. Scrapy has no signal for "finished", and a middleware can drop a request."""
        session = self._session
        lost = session.fetches - self._in_progress() - self._fetches_apart
        for fetch in lost & self._maybe_lost:
            await session.end(fetch, Outcome(Result.RETRY, DROPPED))
        self._maybe_lost = lost

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            self._session.fail(error)
