"""One page in the browser: hands it its document, and waits until its content is stable."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from playwright.async_api import Error as BrowserError
from playwright.async_api import Page, Route
from scrapy.http import Response

from crawler.render import scripts
from crawler.render.page_requests import PageRequests
from crawler.render.subresources import ParentPage, SubresourceLoader
from crawler.run.fetch import AbortedError, FetchError
from crawler.run.outcomes import header_text
from crawler.web.decoding import charset, decode
from crawler.web.links import media_type
from crawler.web.outcome import Result
from crawler.web.routes import document_of, page_url, route_in, without_query

_QUIET_STEPS = 2
_UNSTABLE_STEPS = 30  # after which content that keeps changing is accepted as it is


@dataclass(slots=True)
class Rendering:
    html: str
    navigated_to: str | None = None  # where a script tried to take the browser
    history_url: str | None = None  # the URL or route that the page gave itself
    asked_for_data: bool = False
    retry_reason: str = ""  # why a script or its data did not arrive, if the failure is retryable
    unreached: str = ""  # the page's reason, if it has more to show


class Tab:
    """The browser page in which one response is rendered."""

    def __init__(
        self, loader: SubresourceLoader, parent: ParentPage, response: Response, wait: float
    ) -> None:
        self.lease = parent.fetch.lease
        self.url, self.wait = self.lease.url, wait
        self.requests = PageRequests(
            loader, parent, charset(response.body, header_text(response, b"Content-Type"))
        )
        self.can_grow = False
        self.page: Page | None = None
        self._response, self._most_bytes = response, parent.fetch.max_size
        self._served = False
        self._navigated_to: str | None = None
        self._base = ""

    async def prepare(self, page: Page, _request: object, is_new: bool) -> None:
        self.page = page
        with suppress(BrowserError):  # then the navigation fails too
            if is_new:
                await page.add_init_script(scripts.watch(self.wait))
            await page.route("**", self._route)

    async def read(self) -> Rendering:
        """The page as it is once it has loaded."""
        assert self.page
        await self.wait_until_stable(self.wait)
        if self.requests.is_stopping:
            raise AbortedError
        retry_reason = "render_timeout" if self.requests.loading else self.requests.retry_reason
        if (now_at := page_url(self.page.url)) is None:  # about:blank or a blob, which no route sees
            return Rendering(self._source())
        moved = without_query(now_at) != without_query(self.url)
        self._base = document_of(now_at) if moved else ""
        if not isinstance(html := await self.run(scripts.READ), str):
            raise FetchError(Result.FAILED, "too_large")
        history_url = now_at if moved or route_in(now_at) != route_in(self.url) else None
        self.can_grow = not self._navigated_to
        return Rendering(html, self._navigated_to, history_url, self.requests.asked_for_data, retry_reason)

    async def run(self, script: str, *more: object) -> Any:
        """Its argument is a list that begins with what writing the document needs."""
        assert self.page
        return await self.page.evaluate(script, [self._most_bytes, self._base, *more])

    async def wait_until_stable(self, seconds: float, quiet_steps: int = _QUIET_STEPS) -> None:
        assert self.page
        page, loading, deadline = self.page, self.requests.loading, time.monotonic() + seconds
        before, quiet, unstable = None, 0, 0
        while (
            quiet < quiet_steps and unstable < _UNSTABLE_STEPS and (self.can_grow or not self._navigated_to)
        ):
            if (left := deadline - time.monotonic()) <= 0:
                with suppress(BrowserError):  # timers that are due at the limit still get their turn
                    await page.evaluate(scripts.STEP, True)
                return
            if loading:
                await asyncio.wait(loading, timeout=left)
            try:
                measure = await page.evaluate(scripts.STEP, not loading)
            except BrowserError as error:
                if "context was destroyed" not in error.message:
                    raise
                measure = None
            state = None if measure is None or loading else (measure, self.requests.count)
            quiet = quiet + 1 if state and state == before else 0
            unstable = 0 if loading else unstable + 1
            before = state

    async def _route(self, route: Route) -> None:
        with suppress(BrowserError):  # the page has been closed
            await (self._navigate if route.request.is_navigation_request() else self.requests.answer)(route)

    async def _navigate(self, route: Route) -> None:
        request, response = route.request, self._response
        if not self._served:
            self._served = True
            media = media_type(header_text(response, b"Content-Type"), response.body)
            headers = {"content-type": f"{media}; charset=utf-8"}
            if cookies := response.headers.getlist(b"Set-Cookie"):
                headers["set-cookie"] = b"\n".join(cookies).decode("latin-1")
            await route.fulfill(headers=headers, body=self._source().encode(errors="replace"))
            return
        assert self.page
        target = page_url(request.url)
        is_elsewhere = target not in (self.url, document_of(self.url))
        with suppress(BrowserError):  # a new window's first request has no frame
            if request.frame == self.page.main_frame and request.method == "GET" and is_elsewhere:
                self._navigated_to = self._navigated_to or target
        await route.fulfill(status=204)  # which leaves the document in place

    def _source(self) -> str:
        return decode(self._response.body, header_text(self._response, b"Content-Type"))
