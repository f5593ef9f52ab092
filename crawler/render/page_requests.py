"""The requests of one page in the browser: which are sent, when, and what the page is given."""

import asyncio
import logging
from collections import Counter
from contextlib import suppress

from playwright.async_api import Error as BrowserError
from playwright.async_api import Request as BrowserRequest
from playwright.async_api import Route

from crawler.render.request_guard import RequestGuard, is_paging
from crawler.render.subresources import ParentPage, Subresource, SubresourceLoader
from crawler.run.fetch import AbortedError, RefusedError
from crawler.web.decoding import decode
from crawler.web.outcome import Result
from crawler.web.text import printable

logger = logging.getLogger(__name__)

_MOST_REQUESTS, _MOST_IN_A_ROUND = 300, 30
_MOST_ASSETS = 2000
_SHARED_TYPES, _DATA_TYPES = ("script", "stylesheet"), ("fetch", "xhr")
_ASSET_TYPES = (*_SHARED_TYPES, *_DATA_TYPES, "image", "font", "manifest")
_MOST_REPEATS = 5  # of one request: a page that polls must not hammer its site
_REQUESTS_AT_ONCE = 6
_MOST_BODIES = 4  # times DOWNLOAD_MAXSIZE, for all that a page loads


class PageRequests:
    """Once the page has loaded, its requests belong to rounds of scrolling and pressing."""

    def __init__(self, loader: SubresourceLoader, parent: ParentPage, codec: str) -> None:
        self.loading: dict[asyncio.Task[Subresource | None], str] = {}  # with their URLs
        self.count = 0
        self.asked_for_data = self.is_stopping = False
        self.retry_reason = ""  # why a script or its data did not arrive, if the failure is retryable
        # Of the current round:
        self.sent: list[int] = []  # hashes of the requests for data
        self.has_refused = False  # one that may have been for more of a list
        self.asked_own_site = False
        self._action = ""
        self._stalled: set[str] = set()
        fetch = parent.fetch
        self._loader, self._parent, self._codec, self._site = loader, parent, codec, fetch.lease.site
        self._guard = RequestGuard(fetch.lease.url, parent.is_signed_in)
        self._slots, self._turn = asyncio.Semaphore(_REQUESTS_AT_ONCE), asyncio.Lock()
        self._loaded = fetch.loaded = {}
        self._repeats: Counter[int] = Counter()
        self._requests_left, self._bytes_left = _MOST_REQUESTS, _MOST_BODIES * fetch.max_size

    def begin_round(self, action: str, has_gained: bool) -> None:
        if not self._action:  # what outlasts the loading is a long poll, which would hold up each round
            self._stalled = {url.partition("?")[0] for url in self.loading.values()}
            self.close()
        self._action, self._requests_left = action, _MOST_IN_A_ROUND
        self.sent, self.has_refused, self.asked_own_site, self.retry_reason = [], False, False, ""
        if has_gained:  # a server may itself remember how far the list has come
            self._repeats.clear()

    def close(self) -> None:
        self._requests_left = 0
        for task in self.loading:
            task.cancel()

    async def answer(self, route: Route) -> None:
        request, answer = route.request, None
        if self._may_load(request):
            task = asyncio.create_task(self._load(request))
            self.loading[task] = request.url
            task.add_done_callback(self.loading.pop)
            await asyncio.wait([task])
            answer = None if task.cancelled() else task.result()
        with suppress(BrowserError):  # the page has been closed
            if request.resource_type == "stylesheet" and not (answer and answer.status == 200):
                await route.fulfill(content_type="text/css", body="")  # some apps refuse to start without one
            elif answer:
                await route.fulfill(status=answer.status, headers=answer.headers, body=answer.body)
            else:
                await route.abort()

    def _may_load(self, request: BrowserRequest) -> bool:
        method, url, kind, body = request.method, request.url, request.resource_type, request.post_data_buffer
        if not self._action:
            if kind in _DATA_TYPES:
                self._guard.note_loading(method, url, body or b"")
        elif url.partition("?")[0] in self._stalled:
            return False
        elif not self._guard.allows(method, url, body or b"", self._action == "doubtful_press"):
            if kind in _DATA_TYPES and method in ("GET", "POST") and not self._guard.acts(url, body or b""):
                # Scrolling is also reported to statistics services.
                self.has_refused |= self._action != "scroll" or (
                    self._is_own(url) and is_paging(url, body or b"")
                )
            return False
        if method == "GET" and kind in _ASSET_TYPES and len(self._loaded) < _MOST_ASSETS:
            self._loaded[url] = None
        if kind not in (*_SHARED_TYPES, *_DATA_TYPES) or method not in ("GET", "POST"):
            return False
        if self._requests_left <= 0 or self._repeats[key := hash((url, body))] >= _MOST_REPEATS:
            return False
        self._repeats[key] += 1
        self._requests_left -= 1
        self.count += 1
        if kind in _DATA_TYPES:
            self.sent.append(key)
            self.asked_own_site |= self._is_own(url)
        return True

    def _is_own(self, url: str) -> bool:
        return url.startswith(f"{self._site}/")

    async def _load(self, request: BrowserRequest) -> Subresource | None:
        own, is_data = self._is_own(request.url), request.resource_type in _DATA_TYPES
        is_needed = request.resource_type != "stylesheet"
        try:
            answer = await self._send(request)
        except AbortedError:
            self.is_stopping = True
            return None
        except Exception as error:
            text, fetch = f"{request.url}: {error!r}", self._parent.fetch
            shown = printable(fetch.private.mask(text) if fetch.private else text)
            logger.debug("%s did not get %s", fetch.lease.url, shown)
            is_final = isinstance(error, RefusedError) or getattr(error, "result", None) is Result.FAILED
            if is_needed and not is_final:
                self.retry_reason = "render_incomplete"
                self.asked_for_data |= own
            return None
        if not answer:
            return None
        self._bytes_left -= len(answer.body)
        self.asked_for_data |= is_data and (own or request.method == "GET") and answer.status != 204
        if is_needed and (answer.status == 429 or answer.status >= 500):
            self.retry_reason = "render_incomplete"
        if is_data:
            self._guard.note_answer(answer.body)
            if own and answer.site != self._site and "access-control-allow-origin" not in answer.headers:
                return (
                    None  # the browser did not see the redirect, and would take the answer for the site's own
                )
        return self._for_browser(answer, request.resource_type == "script")

    async def _send(self, request: BrowserRequest) -> Subresource | None:
        headers, is_data = await request.all_headers(), request.resource_type in _DATA_TYPES
        body = request.post_data_buffer or b""
        if self._bytes_left <= 0:
            return None
        if self._action and is_data:
            async with self._turn:
                await self._loader.wait_site_delay(self._parent)
                return await self._loader.send(self._parent, request.method, request.url, headers, body)
        async with self._slots:
            if self._bytes_left <= 0:
                return None
            if is_data:
                return await self._loader.send(self._parent, request.method, request.url, headers, body)
            return await self._loader.shared(self._parent, request.url, headers)

    def _for_browser(self, answer: Subresource, is_script: bool) -> Subresource:
        # Without this header Playwright would add one that lets any page read the answer.
        headers, body = {"access-control-allow-origin": "none"} | answer.headers, answer.body
        if is_script and self._codec != "utf-8" and "charset" not in headers.get("content-type", ""):
            # A script inherits its page's charset, and the page was handed over as UTF-8.
            body = decode(body, f"text/plain; charset={self._codec}").encode(errors="replace")
        return Subresource(answer.site, answer.status, headers, body)
