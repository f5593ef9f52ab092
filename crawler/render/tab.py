"""One page in the browser: routes its requests and waits until its content is stable."""

import asyncio
import logging
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files

from playwright.async_api import Error as BrowserError
from playwright.async_api import Page, Route
from playwright.async_api import Request as BrowserRequest
from scrapy.http import Response

from crawler.render.subresources import ParentPage, Subresource, SubresourceLoader
from crawler.run.fetch import AbortedError, FetchError, RefusedError
from crawler.run.outcomes import header_text
from crawler.web.decoding import charset, decode
from crawler.web.links import media_type
from crawler.web.outcome import Result
from crawler.web.text import printable
from crawler.web.urls import canonical

logger = logging.getLogger(__name__)

_MOST_REQUESTS = 300
_MOST_ASSETS = 2000
_ASSET_TYPES = ("stylesheet", "script", "image", "font", "manifest", "fetch", "xhr")
_MOST_REPEATS = 5  # of one request: a page that polls must not hammer its site
_REQUESTS_AT_ONCE = 6
_MOST_BODIES = 4  # times DOWNLOAD_MAXSIZE, for all that a page loads
_QUIET_STEPS = 2
_UNSTABLE_STEPS = 30  # after which content that keeps changing is accepted as it is
_WATCH, _READ = (files("crawler.render").joinpath(f"js/{name}.js").read_text() for name in ("watch", "read"))
_STEP = "mayHurry => window.__opicStep ? window.__opicStep(mayHurry) : ''"


@dataclass(slots=True)
class Rendering:
    html: str
    navigated_to: str | None  # where a script tried to take the browser
    history_url: str | None  # the URL that the page gave itself through the history API
    asked_for_data: bool
    retry_reason: str  # why a script or its data did not arrive, if the failure is retryable


class Tab:
    """The browser page in which one response is rendered."""

    def __init__(
        self, loader: SubresourceLoader, parent: ParentPage, response: Response, wait: float
    ) -> None:
        self.url = parent.fetch.lease.url
        self.page: Page | None = None
        self._loader, self._parent, self._response, self._wait = loader, parent, response, wait
        self._codec = charset(response.body, header_text(response, b"Content-Type"))
        self._request_slots = asyncio.Semaphore(_REQUESTS_AT_ONCE)
        self._loading: set[asyncio.Task[Subresource | None]] = set()
        self._loaded = parent.fetch.loaded = {}
        self._requested: Counter[int] = Counter()
        self._bytes_left = _MOST_BODIES * parent.fetch.max_size
        self._served = self._closed = self._asked_for_data = self._stopping = False
        self._navigated_to: str | None = None
        self._retry_reason = ""

    async def prepare(self, page: Page, _request: object) -> None:
        self.page = page
        with suppress(BrowserError):  # then the navigation fails too
            await page.add_init_script(f"({_WATCH})({self._wait * 1000:.0f});")
            await page.route("**", self._route)

    async def read(self) -> Rendering:
        assert self.page
        await self._wait_until_stable(self.page)
        if self._stopping:
            raise AbortedError
        if self._loading:
            self._retry_reason = "render_timeout"
        now_at = canonical(self.page.url)
        if now_at is None:  # about:blank or a blob, which no route sees
            return Rendering(self._source(), None, None, False, "")
        moved = now_at.partition("?")[0] != self.url.partition("?")[0]
        html = await self.page.evaluate(_READ, [self._parent.fetch.max_size, moved])
        if not isinstance(html, str):
            raise FetchError(Result.FAILED, "too_large")
        return Rendering(
            html, self._navigated_to, now_at if moved else None, self._asked_for_data, self._retry_reason
        )

    def close(self) -> None:
        self._closed = True
        for task in self._loading:
            task.cancel()

    async def _wait_until_stable(self, page: Page) -> None:
        deadline = time.monotonic() + self._wait
        before, quiet, unstable = None, 0, 0
        while quiet < _QUIET_STEPS and unstable < _UNSTABLE_STEPS and not self._navigated_to:
            if (left := deadline - time.monotonic()) <= 0:
                with suppress(BrowserError):  # timers that are due at the limit still get their turn
                    await page.evaluate(_STEP, True)
                return
            if self._loading:
                await asyncio.wait(self._loading, timeout=left)
            try:
                measure = await page.evaluate(_STEP, not self._loading)
            except BrowserError as error:
                if "context was destroyed" not in error.message:
                    raise
                measure = None
            state = None if measure is None or self._loading else (measure, self._requested.total())
            quiet = quiet + 1 if state and state == before else 0
            unstable = 0 if self._loading else unstable + 1
            before = state

    async def _route(self, route: Route) -> None:
        request = route.request
        with suppress(BrowserError):  # the page has been closed
            if request.is_navigation_request():
                await self._navigate(route)
                return
            if (
                request.method == "GET"
                and request.resource_type in _ASSET_TYPES
                and len(self._loaded) < _MOST_ASSETS
            ):
                self._loaded[request.url] = None
            if request.resource_type == "stylesheet":  # some apps refuse to start when one fails
                await route.fulfill(content_type="text/css", body="")
            elif self._may_load(request):
                task = asyncio.create_task(self._load(request))
                self._loading.add(task)
                task.add_done_callback(self._loading.discard)
                await asyncio.wait([task])
                if not task.cancelled() and (answer := task.result()):
                    await route.fulfill(status=answer.status, headers=answer.headers, body=answer.body)
                else:
                    await route.abort()
            else:
                await route.abort()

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
        target = canonical(request.url)
        with suppress(BrowserError):  # a new window's first request has no frame
            if request.frame == self.page.main_frame and request.method == "GET" and target != self.url:
                self._navigated_to = self._navigated_to or target
        await route.fulfill(status=204)  # which leaves the document in place

    def _source(self) -> str:
        return decode(self._response.body, header_text(self._response, b"Content-Type"))

    def _may_load(self, request: BrowserRequest) -> bool:
        if request.resource_type not in ("script", "fetch", "xhr") or request.method not in ("GET", "POST"):
            return False
        key = hash((request.url, request.post_data_buffer))
        if self._closed or self._requested[key] >= _MOST_REPEATS or self._requested.total() >= _MOST_REQUESTS:
            return False
        self._requested[key] += 1
        return True

    async def _load(self, request: BrowserRequest) -> Subresource | None:
        site = self._parent.fetch.lease.site
        own, is_script = request.url.startswith(f"{site}/"), request.resource_type == "script"
        try:
            headers = await request.all_headers()
            async with self._request_slots:
                if self._bytes_left <= 0:
                    return None
                if is_script:
                    answer = await self._loader.script(self._parent, request.url, headers)
                else:
                    body = request.post_data_buffer or b""
                    answer = await self._loader.send(self._parent, request.method, request.url, headers, body)
        except AbortedError:
            self._stopping = True
            return None
        except Exception as error:
            text = f"{request.url}: {error!r}"
            private = self._parent.fetch.private
            logger.debug("%s did not get %s", self.url, printable(private.mask(text) if private else text))
            if not isinstance(error, RefusedError) and getattr(error, "result", None) is not Result.FAILED:
                self._retry_reason = "render_incomplete"
                self._asked_for_data |= own
            return None
        self._bytes_left -= len(answer.body)
        self._asked_for_data |= not is_script and (own or request.method == "GET") and answer.status != 204
        if answer.status == 429 or answer.status >= 500:
            self._retry_reason = "render_incomplete"
        if (
            own
            and answer.site != site
            and not is_script
            and "access-control-allow-origin" not in answer.headers
        ):
            return None  # the browser did not see the redirect, and would take the answer for the site's own
        return self._for_browser(answer, is_script)

    def _for_browser(self, answer: Subresource, is_script: bool) -> Subresource:
        # Without this header Playwright would add one that lets any page read the answer.
        headers, body = {"access-control-allow-origin": "none"} | answer.headers, answer.body
        if is_script and self._codec != "utf-8" and "charset" not in headers.get("content-type", ""):
            # A script inherits its page's charset, and the page was handed over as UTF-8.
            body = decode(body, f"text/plain; charset={self._codec}").encode(errors="replace")
        return Subresource(answer.site, answer.status, headers, body)
