"""Scrapy's downloader without its slots, as the frontier releases only requests that may go now."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from scrapy import Request, signals
from scrapy.core.downloader import Downloader
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.defer import Deferred

from crawler.download.unleased import UnleasedDownloads
from crawler.run.fetch import META_KEY, AbortedError
from crawler.run.session import Session
from crawler.web.headers import without_cookies
from crawler.web.urls import canonical


class DirectDownloader(Downloader):
    """A stock spider's requests that no lease covers, such as a media pipeline's, use Scrapy's slots."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._sending: set[asyncio.Timeout] = set()
        self._aborted = False
        self.on_new_request: Callable[[Request, Request], None] | None = None
        session = Session.of(crawler)
        self._always_signed_in = bool(session.secret_headers)
        self._unleased = None if session.stock_spider else UnleasedDownloads(crawler, self)

    def fetch(self, request: Request) -> "Deferred[Any]":  # type: ignore[override]
        if META_KEY not in request.meta:
            if self._unleased and canonical(request.url):
                return deferred_from_coro(self._unleased.download(request))
            return super().fetch(request)
        self.active.add(request)
        fetching = Deferred.fromFuture(asyncio.create_task(self.download(request)))
        return fetching.addCallback(self._report, request) if self.on_new_request else fetching

    def fetch_leased(self, request: Request) -> Awaitable[Response | Request]:
        """`fetch` for a caller that has a task already, unless a subclass has a `fetch` of its own."""
        if type(self).fetch is not DirectDownloader.fetch:
            return maybe_deferred_to_future(self.fetch(request))
        self.active.add(request)
        return self.download(request)

    async def download(self, request: Request) -> Response | Request:
        self.active.add(request)
        try:
            return await self.middleware.download_async(
                self._send_and_keep_answer if self.on_new_request else self._send, request
            )
        finally:
            self.active.remove(request)
            # The cookies that a credential earns are as good as the credential.
            if self._always_signed_in or dict.__contains__(request.headers, b"Authorization"):
                fetch = request.meta[META_KEY]
                fetch.hide_secrets = fetch.hide_secrets or without_cookies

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
        fetch = request.meta[META_KEY]
        if self._aborted and not fetch.unleased:
            raise AbortedError
        fetch.sent = True
        announce, spider = self.signals.send_catch_log, self.crawler.spider
        announce(signals.request_reached_downloader, request=request, spider=spider)
        sending = asyncio.timeout(None)
        try:
            async with sending:
                if not fetch.unleased:  # its page is recorded after it, so a stop lets it finish
                    self._sending.add(sending)
                if fetch.unmasked_url:
                    response = await self._send_unmasked(request, fetch.unmasked_url)
                else:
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

    async def _send_unmasked(self, request: Request, url: str) -> Response:
        """Only the handler sees the URL with its secret, so that no log or item can show it."""
        sent = request.replace(url=url)
        response = await self.handlers.download_request_async(sent)
        request.meta.update(sent.meta)
        return response.replace(url=request.url, request=request)
