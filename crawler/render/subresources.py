"""Fetches a rendered page's scripts, styles and data through the crawl's downloader, and so its guards."""

import time
from collections import OrderedDict
from dataclasses import dataclass, replace

from scrapy import Request
from scrapy.crawler import Crawler

from crawler.download.downloader import DirectDownloader
from crawler.download.pacing import wait_site_delay
from crawler.run.fetch import META_KEY, Fetch, FetchError, RefusedError
from crawler.run.outcomes import REDIRECTS, header_text
from crawler.web import content_encoding
from crawler.web.outcome import Result
from crawler.web.urls import canonical, split

SUBRESOURCE = "_opic_subresource"  # in a request's meta

_MOST_REDIRECTS = 5
_CACHE_BYTES = 32 << 20
_CACHE_SECONDS = 600.0
_ENTRY_BYTES = 2048  # charged beside the body, which also bounds the number of entries
_NOT_SENT = ("host", "connection", "content-length", "accept-encoding", "user-agent", "proxy-authorization")
_NOT_RETURNED = ("connection", "content-length", "content-encoding", "transfer-encoding", "link", "refresh")


@dataclass(slots=True)
class Subresource:
    site: str  # the site that responded, after redirects
    status: int
    headers: dict[str, str]
    body: bytes


@dataclass(slots=True)
class ParentPage:
    """The page on whose behalf requests are made."""

    fetch: Fetch
    request: Request
    is_signed_in: bool


class SubresourceLoader:
    """Sends the requests that a page makes in the browser."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._shared: OrderedDict[tuple[str, str], tuple[float, Subresource]] = OrderedDict()
        self._cached_bytes = 0

    async def wait_site_delay(self, parent: ParentPage) -> None:
        await wait_site_delay(self._crawler, parent.fetch.lease)

    async def shared(self, parent: ParentPage, url: str, headers: dict[str, str]) -> Subresource:
        """Fetch a script or a style sheet. They are cached, since a site's pages share them."""
        key = parent.fetch.lease.site, url
        expires, answer = self._shared.get(key, (0.0, None))
        if answer and expires > time.monotonic():
            self._shared.move_to_end(key)
            return answer
        answer = await self.send(parent, "GET", url, headers)
        if answer.status in (200, 404) and "no-store" not in answer.headers.get("cache-control", ""):
            self._forget(key)
            self._shared[key] = time.monotonic() + _CACHE_SECONDS, answer
            self._cached_bytes += len(answer.body) + _ENTRY_BYTES
            while self._cached_bytes > _CACHE_BYTES:
                self._forget(next(iter(self._shared)))
        return answer

    async def send(
        self, parent: ParentPage, method: str, url: str, headers: dict[str, str], body: bytes = b""
    ) -> Subresource:
        """Send a request and follow its redirects, which the browser would follow unchecked."""
        headers = {name: value for name, value in headers.items() if name not in _NOT_SENT}
        for _ in range(_MOST_REDIRECTS + 1):
            answer = await self._send_once(parent, method, url, headers, body)
            if answer.status not in REDIRECTS:
                return answer
            if not (target := canonical(answer.headers.get("location", ""), url)):
                break
            if split(target)[0] != answer.site:
                headers = {name: headers[name] for name in headers.keys() - {"authorization", "cookie"}}
            if answer.status not in (307, 308):
                method, body = "GET", b""
            url = target
        raise FetchError(Result.FAILED, "bad_redirect")

    async def _send_once(
        self, parent: ParentPage, method: str, url: str, headers: dict[str, str], body: bytes
    ) -> Subresource:
        if not (canonical_url := canonical(url)):
            raise RefusedError("bad_url")
        page, site = parent.fetch, split(canonical_url)[0]
        own = site == page.lease.site
        lease = page.lease if own else replace(page.lease, site=site, robots=None, site_flags=0)
        # The tab has its own memory budget: waiting for the shared one, held by its page, could deadlock.
        fetch = Fetch(lease, page.max_size, own and page.trusted, memory=page.max_size)
        request = Request(
            url if url.startswith(f"{site}/") else canonical_url,
            method=method,
            headers={**headers, "accept-encoding": content_encoding.ACCEPTED},
            body=body,
            meta={META_KEY: fetch, SUBRESOURCE: True, "verbatim_url": True, "dont_merge_cookies": True},
        )
        if own and (login := parent.request.headers.get(b"Authorization")):
            request.headers.setdefault(b"Authorization", login)
            request.meta["dont_cache"] = True
        downloader = self._crawler.engine.downloader
        assert isinstance(downloader, DirectDownloader)
        response = await downloader.download(request)
        while isinstance(response, Request):  # a middleware's own retry
            response = await downloader.download(response)
        returned = {
            name: ("\n" if name == "set-cookie" else ", ").join(value.decode("latin-1") for value in values)
            for raw, values in response.headers.items()
            if (name := raw.decode("latin-1").lower()) not in _NOT_RETURNED and (own or name != "set-cookie")
        }
        still_coded = header_text(response, b"Content-Encoding") not in ("", "identity")
        return Subresource(site, response.status, returned, b"" if still_coded else response.body)

    def _forget(self, key: tuple[str, str]) -> None:
        if entry := self._shared.pop(key, None):
            self._cached_bytes -= len(entry[1].body) + _ENTRY_BYTES
