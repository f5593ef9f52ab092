"""Scrapy's downloader without its slots, as the frontier releases only requests that may go now."""

import asyncio
from collections.abc import Callable
from typing import Any

from scrapy import Request, signals
from scrapy.core.downloader import Downloader
from scrapy.crawler import Crawler
from scrapy.http import Response
from twisted.internet.defer import Deferred

from crawler.run.fetch import META_KEY, AbortedError


class DirectDownloader(Downloader):
    """Requests that no lease covers, such as a media pipeline's, still go through Scrapy's slots."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._sending: set[asyncio.Timeout] = set()
        self._aborted = False
        self.on_new_request: Callable[[Request, Request], None] | None = None

    def fetch(self, request: Request) -> "Deferred[Any]":  # type: ignore[override]
        if META_KEY not in request.meta:
            return super().fetch(request)
        self.active.add(request)
        fetching = Deferred.fromFuture(asyncio.create_task(self.download(request)))
        return fetching.addCallback(self._report, request) if self.on_new_request else fetching

    async def download(self, request: Request) -> Response | Request:
        self.active.add(request)
        try:
            return await self.middleware.download_async(
                self._send_and_keep_answer if self.on_new_request else self._send, request
            )
        finally:
            self.active.remove(request)

    def abort(self) -> None:
        """End every leased download, now and from now on."""
        if not self._aborted:
            self._aborted = True
            for sending in self._sending:
                sending.reschedule(0)

    def _report(self, result: Response | Request, request: Request) -> Response | Request:
        if self.on_new_request and isinstance(result, Request):
            self.on_new_request(request, result)
        return result

    async def _send_and_keep_answer(self, request: Request) -> Response:
        """Keep the raw answer for the frontier, as a middleware may replace it with a new request."""
        fetch = request.meta[META_KEY]
        try:
            fetch.answer = response = await self._send(request)
        except Exception as error:
            fetch.answer = error
            raise
        fetch.latency = fetch.seconds = request.meta.get("download_latency", 0.0)
        return response

    async def _send(self, request: Request) -> Response:
        if self._aborted:
            raise AbortedError
        announce, spider = self.signals.send_catch_log, self.crawler.spider
        announce(signals.request_reached_downloader, request=request, spider=spider)
        sending = asyncio.timeout(None)
        try:
            async with sending:
                self._sending.add(sending)
                response = await self.handlers.download_request_async(request)
        except TimeoutError:
            if sending.expired():
                raise AbortedError from None
            raise
        else:
            announce(signals.response_downloaded, response=response, request=request, spider=spider)
            return response
        finally:
            self._sending.discard(sending)
            announce(signals.request_left_downloader, request=request, spider=spider)
