"""The download handler for http and https.

Scrapy's own handlers cannot check an address when connecting, drop a body at its headers, cap idle
sockets or keep the headers as they were sent.
"""

import asyncio
import logging
import time
from contextlib import suppress
from functools import lru_cache

import aiohttp
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes
from yarl import URL

from crawler.download.connections import Connections, RawResponse, resolving, sending
from crawler.download.failures import Failures
from crawler.run.component import Component
from crawler.run.fetch import Fetch, FetchError, RefusedError, fetch_of
from crawler.run.network import SMALL_BODY
from crawler.run.proxies import ONLY_HTTP, http_proxy
from crawler.web.addresses import literal_address
from crawler.web.links import DOWNLOAD_TYPES, PDF, PDF_START, media_type
from crawler.web.outcome import Result

logger = logging.getLogger(__name__)

_CONNECT_SECONDS = 15.0
_ERROR_BODY = 32 << 10  # read only so that the connection can be used again
_SNIFFED_BYTES = 256 << 10  # more than one block of any content coding
_DRIP_SECONDS = 10.0
_DRIP_BYTES_A_SECOND = 500
_DRIP_PIECES = 5


class HttpHandler(Component):
    """Sends a request with aiohttp, and reads the body within the limits of its `Fetch`."""

    lazy = True

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._network = self._session.network
        self._connections = Connections(crawler.settings, self._network)
        self._failures = Failures()
        self._logs_tls = crawler.settings.getbool("DOWNLOADER_CLIENT_TLS_VERBOSE_LOGGING")
        self._timeout = self._session.options.download_timeout

    async def download_request(self, request: Request) -> Response:
        fetch = fetch_of(request)
        assert fetch
        seconds = request.meta.get("download_timeout") or self._timeout
        try:
            async with asyncio.timeout(seconds) as deadline:
                return await self._download(request, fetch, seconds, deadline)
        except Exception as error:
            if failure := self._failures.classify(request.url, error):
                raise FetchError(*failure) from error
            raise

    async def close(self) -> None:
        await self._connections.close()

    async def _download(
        self, request: Request, fetch: Fetch, seconds: float, deadline: asyncio.Timeout
    ) -> Response:
        url, proxy = URL(request.url, encoded=True), request.meta.get("proxy")
        if proxy and not (proxy := http_proxy(proxy)):
            self._failures.report(request.url, "proxy", ONLY_HTTP)
            raise FetchError(Result.UNREACHABLE, "proxy")
        if proxy or url.scheme == "https":
            self._connections.prepare_tls()
        await self._check_host(url.raw_host or "", fetch.trusted, bool(proxy))
        headers = [(name.decode(), value.decode(errors="replace")) for name, value in _pairs(request.headers)]
        proxy_headers = None
        if b"Proxy-Authorization" in request.headers and (not proxy or url.scheme == "https"):
            # Inside the tunnel it would reach the site.
            proxy_headers = [pair for pair in headers if pair[0] == "Proxy-Authorization"]
            headers = [pair for pair in headers if pair not in proxy_headers]
        sending.set(fetch)
        started = time.monotonic()
        async with self._connections.session_for(fetch.lease.site).request(
            request.method,
            url,
            headers=headers,
            data=request.body or None,
            allow_redirects=False,
            proxy=proxy,
            proxy_headers=proxy_headers,
            timeout=_connect_timeout(seconds),
        ) as reply:
            assert isinstance(reply, RawResponse)
            request.meta["download_latency"] = fetch.latency = time.monotonic() - started
            fetch.status, fetch.head = reply.status, _head(reply)
            fetch.address = None if proxy else reply.address
            kind = media_type(reply.headers.get("Content-Type", ""))
            if self._logs_tls and reply.cipher:
                logger.debug("TLS connection to %s: cipher %s, protocol %s", url.host, *reply.cipher[:2])
            if 200 <= reply.status < 300 or fetch.reads_errors:
                body = await self._wanted_body(reply, kind, fetch, seconds, deadline)
            else:
                body = await _drain(reply)
        fetch.seconds = time.monotonic() - started
        response = _response_class(kind)(
            request.url,
            status=reply.status,
            body=body,
            request=request,
            ip_address=literal_address(reply.address or ""),
            protocol=fetch.head[:8].decode(),
        )
        response.headers = _headers(reply)
        return response

    async def _check_host(self, host: str, trusted: bool, by_proxy: bool) -> None:
        resolving.set("proxy" if by_proxy else "seed" if trusted else "link")
        if ":" in host or host.replace(".", "").isdigit():  # aiohttp asks no resolver about these
            if not literal_address(host):
                raise RefusedError("private_address")
            await self._network.addresses(host, trusted)
        elif by_proxy and not trusted and await self._network.dns.resolve(host):
            await self._network.addresses(host)  # a name that only the proxy knows is the proxy's to judge

    async def _wanted_body(
        self, reply: RawResponse, kind: str, fetch: Fetch, seconds: float, deadline: asyncio.Timeout
    ) -> bytes:
        try:
            start = b""
            if fetch.wants_type and not fetch.wants_type(kind):
                may_be_pdf = kind in DOWNLOAD_TYPES and fetch.wants_type(PDF)
                while may_be_pdf and len(start) < len(PDF_START) and not reply.content.at_eof():
                    start += await reply.content.readany()
                # A compressed body is judged once it is decoded.
                if not (may_be_pdf and (start.startswith(PDF_START) or "Content-Encoding" in reply.headers)):
                    if not fetch.sniffs:
                        raise FetchError(Result.UNWANTED, "type")
                    fetch.max_size, fetch.may_cut = _SNIFFED_BYTES, True
            return await self._read(reply, start, fetch, seconds, deadline)
        except aiohttp.ClientPayloadError as error:
            if reply.framing and reply.framing.complaint:
                raise aiohttp.http.HttpProcessingError(message=reply.framing.complaint) from error
            raise

    async def _read(
        self, reply: RawResponse, start: bytes, fetch: Fetch, seconds: float, deadline: asyncio.Timeout
    ) -> bytes:
        if (reply.content_length or 0) > fetch.max_size and not fetch.may_cut:
            raise FetchError(Result.FAILED, "too_large")
        pieces: list[bytes] = []
        size, started = 0, time.monotonic()
        while piece := start or await reply.content.readany():
            start = b""
            pieces.append(piece)
            size += len(piece)
            if size > fetch.max_size:
                if not fetch.may_cut:
                    raise FetchError(Result.FAILED, "too_large")
                break
            if len(pieces) >= _DRIP_PIECES:
                elapsed = time.monotonic() - started
                if elapsed > _DRIP_SECONDS and size < elapsed * _DRIP_BYTES_A_SECOND:
                    raise FetchError(Result.RETRY, "too_slow")
                if len(pieces) > 4096:  # tiny pieces cost far more than their bytes
                    pieces[_DRIP_PIECES:] = [b"".join(pieces[_DRIP_PIECES:])]
            if size > SMALL_BODY and not fetch.memory:
                deadline.reschedule(None)  # the wait is ours, not the site's
                await self._network.claim_memory(fetch)
                deadline.reschedule(asyncio.get_running_loop().time() + seconds)
        return b"".join(pieces)


async def _drain(reply: RawResponse) -> bytes:
    """Read a short error body, so that the connection can be reused. A long or slow one is dropped."""
    if reply.content.is_eof() or (reply.content_length or _ERROR_BODY) < _ERROR_BODY:
        with suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(1):
                return await reply.content.read()
    return b""


def _pairs(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, values in dict.items(headers) for value in values]


def _headers(reply: RawResponse) -> Headers:
    """Filled as the dictionary that it is, since its own methods make three calls for each header."""
    headers = Headers()
    for name, value in reply.raw_headers:
        dict.setdefault(headers, name.title(), []).append(value)
    return headers


def _head(reply: RawResponse) -> bytes:
    major, minor = reply.version or (1, 1)
    status_line = f"HTTP/{major}.{minor} {reply.status} {reply.reason}".encode(errors="surrogateescape")
    return b"\r\n".join([status_line, *map(b": ".join, reply.raw_headers), b""])


@lru_cache(16)
def _connect_timeout(seconds: float) -> aiohttp.ClientTimeout:
    # It ends before the whole download's timeout, so that a dead site is not taken for a slow page.
    return aiohttp.ClientTimeout(connect=min(_CONNECT_SECONDS, seconds * 0.9))


@lru_cache(256)
def _response_class(kind: str) -> type[Response]:
    return responsetypes.from_mimetype(kind)
