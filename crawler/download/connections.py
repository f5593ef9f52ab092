"""aiohttp sessions that go through our DNS cache and guard, and keep few sockets open."""

import socket
import ssl
import time
from contextvars import ContextVar
from typing import Self

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.connector import Connection
from scrapy.settings import BaseSettings

from crawler.download.framing import LONGEST_HEAD, Framing
from crawler.run.fetch import AbortedError, Fetch, FetchError
from crawler.run.network import Network
from crawler.run.tls import load_authorities, tls_context
from crawler.web.outcome import Result

_IDLE_SOCKETS = 256
_IDLE_SECONDS = 15.0
_MOST_HEADERS = 4096

# Whose name the running download resolves: "link", "seed" or "proxy".
resolving: ContextVar[str] = ContextVar("resolving", default="link")
sending: ContextVar[Fetch] = ContextVar("sending")


class _LeasedRequest(aiohttp.ClientRequest):
    async def send(self, conn: Connection) -> aiohttp.ClientResponse:
        # At the last moment, as the process may have been frozen while it connected.
        fetch = sending.get()
        if time.time() > fetch.lease.good_until:
            raise AbortedError
        if fetch.on_written:
            fetch.on_written()
        if conn.transport:
            Framing.of(conn.transport).expect_reply(self.method)
        return await super().send(conn)


class RawResponse(aiohttp.ClientResponse):
    address: str | None = None
    framing: Framing | None = None
    cipher: tuple[str, str, int] | None = None

    async def start(self, connection: Connection) -> Self:
        if (transport := connection.transport) and not transport.is_closing():
            peer = transport.get_extra_info("peername")
            self.address = peer[0] if peer else None
            self.cipher = transport.get_extra_info("cipher")
            self.framing = Framing.of(transport)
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
        self._tls = tls_context(settings)
        self._lacks_authorities = self._tls.verify_mode != ssl.CERT_NONE
        self._resolver = _Resolver(network)
        bind = settings.get("DOWNLOAD_BIND_ADDRESS")
        self._bind = (bind, 0) if isinstance(bind, str) else bind
        self._room = _IDLE_SOCKETS // settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN")
        self._kept: dict[str, float] = {}
        self._keeping = self._session(keep=True)
        self._closing = self._session(keep=False)

    def prepare_tls(self) -> None:
        """Call this before a request that may use TLS."""
        if self._lacks_authorities:
            load_authorities(self._tls)
            self._lacks_authorities = False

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
            response_class=RawResponse,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            max_line_size=LONGEST_HEAD,
            max_field_size=LONGEST_HEAD,
            max_headers=_MOST_HEADERS,
        )
