"""Hands pages that need JavaScript to a browser."""

import asyncio

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response

from crawler import scrapy_compat
from crawler.errors import OpicError
from crawler.render.renderer import Renderer
from crawler.render.subresources import SUBRESOURCE, ParentPage
from crawler.run.component import Component
from crawler.run.fetch import AbortedError, fetch_of
from crawler.run.outcomes import header_text
from crawler.web.links import is_html, media_type

_WATCH_SECONDS = 0.5


class RenderingMiddleware(Component):
    """The browser is given the body that was just downloaded, so no page is fetched twice."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._mode = self._session.config.rules.render
        self._hook = getattr(crawler.spider, "should_render", None)
        if self._mode == "never" and not self._hook:
            raise NotConfigured
        self._renderer = Renderer(crawler)
        crawler.signals.connect(self._renderer.close, signals.spider_closed)

    async def process_response(self, request: Request, response: Response) -> Response:
        fetch = fetch_of(request)
        if not fetch or fetch.unleased or not fetch.lease.is_page or SUBRESOURCE in request.meta:
            return response
        kind = media_type(header_text(response, b"Content-Type"), response.body)
        if not 200 <= response.status <= 203 or not is_html(kind):
            return response
        forced = self._hook(fetch.lease.url) if self._hook else None
        if not (self._mode != "never" if forced is None else forced):
            return response
        forced = bool(forced) or self._mode == "always"
        is_signed_in = fetch.private or b"Authorization" in request.headers or self._session.secret_headers
        parent = ParentPage(fetch, request, bool(is_signed_in))
        work = asyncio.create_task(self._renderer.render(parent, response, forced))
        try:
            while not (await asyncio.wait([work], timeout=_WATCH_SECONDS))[0]:
                if self._stopping:
                    raise AbortedError
            return work.result()
        except OpicError as error:  # no browser starts: the pages stay queued
            self._session.fail(error)
            raise AbortedError from None
        finally:
            work.cancel()

    @property
    def _stopping(self) -> bool:
        return bool(self._session.error) or scrapy_compat.is_closing(self._crawler.engine)
