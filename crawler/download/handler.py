"""The download handler for http and https, on libcurl.

Scrapy's own handlers cannot check an address when connecting, drop a body at its headers, cap idle
sockets or keep the headers as they were sent.
"""

import asyncio
import time
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import StopDownload
from scrapy.http import Response
from scrapy.responsetypes import responsetypes

from crawler import scrapy_compat
from crawler.config.sites import proxy_of
from crawler.download import failures
from crawler.download.connections import Connections, Mode, Route
from crawler.download.fallback import SiteMemories, SiteMemory
from crawler.download.reply import Reply
from crawler.download.transfer import LenientTransfer, Transfer
from crawler.frontier.leases import Kind
from crawler.frontier.robots_cache import delay_under
from crawler.run.component import Component
from crawler.run.fetch import Fetch, FetchError, RefusedError, fetch_of
from crawler.run.tls import authorities
from crawler.web.addresses import literal_address
from crawler.web.outcome import STOPPED, Result
from crawler.web.proxy import Proxy
from crawler.web.urls import canonical, split

_CONNECT_SECONDS = 15.0
_LONGEST_WAIT = 30.0  # to ask again within the same try


class HttpHandler(Component):
    """Chooses a request's way to its site, and another if that one fails."""

    lazy = True

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._network = self._session.network
        self._connections = Connections(crawler.settings)
        self._failures = failures.Failures()
        self._proxied = {host: site for host, site in self._session.options.sites.items() if site.proxy}
        self._memories = SiteMemories()

    async def download_request(self, request: Request) -> Response:
        fetch = fetch_of(request)
        assert fetch
        url = urlsplit(request.url)
        site, proxy = f"{url.scheme}://{url.netloc.rpartition('@')[2]}", self._proxy_for(request)
        addresses = await self._addresses(url.hostname or "", fetch.trusted, proxy)
        route, memory = Route(site, proxy, await self._proxy_addresses(proxy)), self._memories[site]
        for asked in range(1, len(Mode) + 1):
            route.mode = memory.mode
            transfer = await self._send(request, fetch, route, addresses, memory)
            if isinstance(error := transfer.error, StopDownload):
                error.response = _response(request, transfer.reply, [STOPPED])
                if error.fail:
                    raise error
                return error.response
            if not error:
                response = _response(request, transfer.reply)
                memory.speaks_http2 = response.protocol == "HTTP/2"
                return response
            is_curable = memory.fall_back(route.mode, error, transfer.is_sent, is_first=asked == 1)
            delay = delay_under(fetch.lease.robots, self._session.config.politeness, site)
            if not is_curable or request.method not in ("GET", "HEAD") or delay > _LONGEST_WAIT:
                break
            await asyncio.sleep(delay)
        assert error
        raise self._failures.classify(request.url, error, transfer) from error

    async def close(self) -> None:
        await self._connections.pool.aclose()

    async def _send(
        self, request: Request, fetch: Fetch, route: Route, addresses: list[str | None], memory: SiteMemory
    ) -> Transfer:
        """Try each address and each list of authorities until the request goes out."""
        seconds = request.meta.get("download_timeout") or self._session.options.download_timeout
        # It comes before the whole download's timeout, so that a dead site is not taken for a slow page.
        connect_by = time.monotonic() + min(_CONNECT_SECONDS, seconds * 0.9)
        untried = sorted(addresses, key=lambda address: address != memory.address)
        route.authorities = first = memory.authorities
        while True:
            route.address = untried[0]
            route.seconds = (connect_by - time.monotonic()) / min(len(untried), 2)
            kind = LenientTransfer if route.mode is Mode.LENIENT else Transfer
            transfer = kind(request, self._new_reply(request, fetch), route, self._network)
            await transfer.run(self._connections, seconds)
            if transfer.is_sent or not transfer.error:
                memory.address, memory.authorities = route.address, route.authorities
                return transfer
            if failures.is_untrusted(transfer.error):
                route.authorities = (route.authorities + 1) % len(authorities())
                if route.authorities == first:
                    return transfer
            elif not (untried := untried[1:]):
                return transfer

    def _proxy_for(self, request: Request) -> Proxy | None:
        if self._proxied:
            site = split(canonical(request.url) or request.url)[0]
            if own := proxy_of(self._proxied, site):
                return own
        if not (address := request.meta.get("proxy")):
            return None
        try:
            return Proxy.parse(address, request.headers.get(b"Proxy-Authorization") or b"")
        except ValueError as error:
            self._failures.report(request.url, "proxy", str(error))
            raise FetchError(Result.UNREACHABLE, "proxy") from None

    async def _addresses(self, host: str, trusted: bool, proxy: Proxy | None) -> list[str | None]:
        """Those to try, as the guard allows. None leaves the name to the proxy."""
        is_numeric = ":" in host or host.replace(".", "").isdigit()
        if is_numeric and not literal_address(host):
            raise RefusedError("private_address")
        if not (proxy and proxy.resolves_names):
            return [*await self._network.addresses(host, trusted)]
        # A name that only the proxy knows is the proxy's to judge.
        if is_numeric or (not trusted and await self._network.dns.resolve(host)):
            await self._network.addresses(host, trusted)
        return [None]

    async def _proxy_addresses(self, proxy: Proxy | None) -> list[str]:
        if not proxy:
            return []
        if not (addresses := await self._network.dns.resolve(proxy.host)):
            raise FetchError(Result.UNREACHABLE, "proxy")
        return addresses

    def _new_reply(self, request: Request, fetch: Fetch) -> Reply:
        reply, crawler = Reply(fetch), self._crawler
        if scrapy_compat.is_watched(crawler, signals.headers_received):
            headers = reply.headers  # so that the reply does not refer to itself
            reply.on_head = lambda head: self._announce(
                signals.headers_received, request, fetch, headers=headers, body_length=head.length
            )
        if scrapy_compat.is_watched(crawler, signals.bytes_received):
            reply.on_piece = lambda piece: self._announce(signals.bytes_received, request, fetch, data=piece)
        return reply

    def _announce(self, signal: object, request: Request, fetch: Fetch, **named: Any) -> None:
        shown = request.replace(url=fetch.lease.url) if fetch.unmasked_url else request
        stop = self._send_signal(signal, StopDownload, request=shown, **named)
        if stop and fetch.lease.kind is not Kind.ROBOTS:  # half of its rules would allow too much
            raise stop


def _response(request: Request, reply: Reply, flags: list[str] | None = None) -> Response:
    assert reply.head
    request.meta["download_latency"] = reply.fetch.latency
    response = _response_class(reply.media_type)(
        request.url,
        status=reply.head.status,
        body=reply.body,
        flags=flags,
        request=request,
        ip_address=literal_address(reply.fetch.address or ""),
        protocol=reply.head.protocol,
    )
    response.headers = reply.headers
    return response


@lru_cache(256)
def _response_class(kind: str) -> type[Response]:
    return responsetypes.from_mimetype(kind)
