"""A worker's scheduler, which takes its leases from the owner."""

import asyncio
import os
from collections.abc import Callable
from functools import partial

from scrapy import Request, Spider
from scrapy.http import Response

from crawler import scrapy_compat, scrapy_fast_path
from crawler.download.lease_scheduler import LeaseScheduler
from crawler.run.fetch import fetch_of
from crawler.run.supervisor import TICK_SECONDS
from crawler.spiders import OpicSpider
from crawler.workers import messages
from crawler.workers.worker.session import WorkerSession

_CONNECT_SECONDS = 0.05  # for which a request that is not yet written keeps its address from other sites
_EXIT_SECONDS = 4.0


class WorkerScheduler(LeaseScheduler):
    """Downloads and parses each lease that the owner assigns, and reports its outcome."""

    _session: WorkerSession

    def open(self, spider: Spider) -> None:
        assert isinstance(spider, OpicSpider)
        self._parser = spider._parser()
        self._callbacks = {"callback": self._on_response, "errback": spider._on_failure}
        scrapy_fast_path.shorten_paths(self._crawler, self._downloader.fetch_leased)
        self._downloader.total_concurrency = 1 << 30  # the owner keeps the limit
        self._stopping: asyncio.Future[None] | None = None
        self._spawn(self._listen())
        self._spawn(self._watch())

    def has_pending_requests(self) -> bool:
        return True

    def next_request(self) -> Request | None:
        return self._ready.popleft() if self._ready else None

    async def _listen(self) -> None:
        session = self._session
        session.channel.send(messages.Ready())
        try:
            async for batch in session.channel.batches():
                for message in batch:
                    if isinstance(message, messages.Assignment):
                        self._take(message)
                    elif isinstance(message, messages.Stop):
                        self._stop()
                    else:
                        session.follow(message)
                scrapy_compat.wake(self._engine)
        finally:  # the owner is gone
            self._stop()

    def _take(self, assignment: messages.Assignment) -> None:
        fetch = self._start(assignment.lease)
        self._session.assignments[fetch] = assignment
        if assignment.is_timed:
            send = partial(self._session.channel.send, messages.Sent(assignment.number))
            timer = asyncio.get_running_loop().call_later(_CONNECT_SECONDS, send)
            fetch.on_written = partial(_instead_of, timer, send)

    async def _on_response(self, response: Response) -> None:
        assert response.request
        fetch = fetch_of(response.request)
        assert fetch
        (outcome, found), parts = await self._parser.read(fetch, response), None
        if (assignment := self._session.assignments.get(fetch)) and assignment.wants_response:
            body = None if outcome.body is response.body else response.body
            headers = dict(response.headers.items())
            parts = messages.ResponseParts(
                response.url, response.status, headers, body, response.flags, response.protocol, found
            )
        await self._session.prepare(fetch, outcome)
        self._session.report(fetch, outcome, True, parts)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            self._session.channel.send(messages.Alive())
            await self._settle_lost()

    def _stop(self) -> None:
        if not self._stopping:
            self._downloader.abort()
            self._stopping = asyncio.ensure_future(self._engine.close_spider_async(reason="shutdown"))
            asyncio.get_running_loop().call_later(_EXIT_SECONDS, os._exit, 1)


def _instead_of(timer: asyncio.TimerHandle, action: Callable[[], None]) -> None:
    timer.cancel()
    action()
