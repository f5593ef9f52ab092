"""aiohttp sessions that go through our DNS cache and guard, and keep few sockets open."""

import os
import socket
import ssl
import time
from contextvars import ContextVar
from typing import Self

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.connector import Connection
from scrapy.settings import BaseSettings

from crawler.frontier.protocol import Lease
from crawler.run.fetch import AbortedError, FetchError
from crawler.run.network import Network
from crawler.web.outcome import Result

_IDLE_SOCKETS = 256
_IDLE_SECONDS = 15.0
_LONGEST_HEADER = 32 << 10

# Whose name the running download resolves: "link", "seed" or "proxy".
resolving: ContextVar[str] = ContextVar("resolving", default="link")
sending: ContextVar[Lease] = ContextVar("sending")


class _LeasedRequest(aiohttp.ClientRequest):
    async def send(self, conn: Connection) -> aiohttp.ClientResponse:
        # At the last moment, as the process may have been frozen while it connected.
        if time.time() > sending.get().good_until:
            raise AbortedError
        return await super().send(conn)


class Reply(aiohttp.ClientResponse):
    address: str | None = None

    async def start(self, connection: Connection) -> Self:
        peer = connection.transport and connection.transport.get_extra_info("peername")
        self.address = peer[0] if peer else None
        try:
            await super().start(connection)
        except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
            # aiohttp would send the request again at once, ignoring the site's delay.
            raise FetchError(Result.RETRY, "connection_lost") from error
        return self


class _Resolver(AbstractResolver):
    """The guard sees the very addresses that are connected to, so a second DNS answer cannot slip past."""

    def __init__(self, network: Network) -> None:
        self._network = network

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        if resolving.get() != "proxy":
            addresses = await self._network.addresses(host, resolving.get() == "seed")
        elif not (addresses := await self._network.dns.resolve(host)):
            raise FetchError(Result.UNREACHABLE, "proxy")
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in addresses
        ]

    async def close(self) -> None:
        pass


class Connections:
    """aiohttp has no cap on idle sockets, so only a bounded set of sites gets to keep them."""

    def __init__(self, settings: BaseSettings, network: Network) -> None:
        self._tls = _tls_context(settings.getbool("DOWNLOAD_VERIFY_CERTIFICATES"))
        self._resolver = _Resolver(network)
        bind = settings.get("DOWNLOAD_BIND_ADDRESS")
        self._bind = (bind, 0) if isinstance(bind, str) else bind
        self._room = _IDLE_SOCKETS // settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN")
        self._kept: dict[str, float] = {}
        self._keeping = self._session(keep=True)
        self._closing = self._session(keep=False)

    def session_for(self, site: str) -> aiohttp.ClientSession:
        kept, now = self._kept, time.monotonic()
        if kept.pop(site, None) is None and len(kept) >= self._room:
            oldest = next(iter(kept), None)
            if oldest is None or now - kept[oldest] < 2 * _IDLE_SECONDS:
                return self._closing
            del kept[oldest]
        kept[site] = now
        return self._keeping

    async def close(self) -> None:
        await self._keeping.close()
        await self._closing.close()

    def _session(self, keep: bool) -> aiohttp.ClientSession:
        connector = aiohttp.TCPConnector(
            resolver=self._resolver,
            use_dns_cache=False,
            limit=0,
            ssl=self._tls,
            local_addr=self._bind,
            force_close=not keep,
            keepalive_timeout=_IDLE_SECONDS if keep else None,
        )
        return aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            request_class=_LeasedRequest,
            response_class=Reply,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
        )


def _tls_context(verify: bool) -> ssl.SSLContext | bool:
    if not verify:
        return False
    paths = ssl.get_default_verify_paths()
    if paths.cafile or (paths.capath and os.listdir(paths.capath)):
        return True  # aiohttp's own context, which has loaded these already
    import certifi

    return ssl.create_default_context(cafile=certifi.where())
