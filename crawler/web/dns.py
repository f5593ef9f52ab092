"""An asynchronous DNS cache that honours TTLs and remembers failures."""

import asyncio
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from crawler.errors import UsageError
from crawler.web.addresses import literal_address

if TYPE_CHECKING:
    from dns.asyncresolver import Resolver

HOSTS_FILE = Path("/etc/hosts")
_SHORTEST_TTL = 1.0
_LONGEST_TTL = 24 * 3600.0
_NO_SUCH_NAME_TTL = 300.0
_FAILURE_TTL = 5.0  # short enough that a site's last retry makes a new query
_SYSTEM_TTL = 60.0
_SECOND_FAMILY_WAIT = 0.5  # some servers never answer AAAA
_LOOKUPS = 32
_MOST_NAMES = 100_000

Answer = tuple[list[str], float]  # addresses, and for how many seconds they hold


class DnsCache:
    """Host names' addresses, each kept for its TTL."""

    def __init__(
        self,
        servers: Sequence[str] = (),
        timeout: float = 10.0,
        hosts_file: Path = HOSTS_FILE,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._servers = [_server(text) for text in servers]
        self._timeout = timeout
        self._hosts = _read_hosts(hosts_file)
        self._clock = clock
        self._known: dict[str, tuple[list[str], float]] = {}
        self._asking: dict[str, asyncio.Task[list[str]]] = {}
        self._room = asyncio.Semaphore(_LOOKUPS)

    async def resolve(self, host: str) -> list[str]:
        """The host's addresses, IPv4 first; none if it cannot be resolved."""
        found = self._at_hand(host)
        return found if found is not None else await asyncio.shield(self._ask(host))

    def look_ahead(self, host: str) -> None:
        if len(self._asking) < _LOOKUPS // 2 and self._at_hand(host) is None:
            self._ask(host)

    def close(self) -> None:
        for task in self._asking.values():
            task.cancel()

    def _at_hand(self, host: str) -> list[str] | None:
        if literal_address(host):
            return [host]
        addresses, expires = self._known.get(host, ([], 0.0))
        return addresses if expires > self._clock() else self._hosts.get(host.rstrip("."))

    def _ask(self, host: str) -> asyncio.Task[list[str]]:
        if host not in self._asking:
            self._asking[host] = asyncio.create_task(self._learn(host))
        return self._asking[host]

    async def _learn(self, host: str) -> list[str]:
        try:
            async with self._room:
                addresses, ttl = await self._answer(host)
        finally:
            del self._asking[host]
        if len(self._known) >= _MOST_NAMES:
            self._known = dict(list(self._known.items())[_MOST_NAMES // 2 :])
        self._known.pop(host, None)
        self._known[host] = addresses, self._clock() + ttl
        return addresses

    async def _answer(self, host: str) -> Answer:
        addresses, ttl = await (self._both_families(host) if self._resolver else _ask_system(host))
        ttl = min(max(ttl, _SHORTEST_TTL), _LONGEST_TTL)
        return addresses, ttl

    async def _both_families(self, host: str) -> Answer:
        queries = [asyncio.create_task(self._query(host, kind)) for kind in ("A", "AAAA")]
        try:
            done, _ = await asyncio.wait(queries, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait(queries, timeout=_SECOND_FAMILY_WAIT if done.pop().result()[0] else None)
            answers = [query.result() for query in queries if query.done()]
        finally:
            for query in queries:
                query.cancel()
        answers = [answer for answer in answers if answer[0]] or answers
        return [address for found, _ in answers for address in found], min(ttl for _, ttl in answers)

    async def _query(self, host: str, kind: str) -> Answer:
        from dns.exception import DNSException
        from dns.resolver import NXDOMAIN, NoAnswer

        assert self._resolver
        try:
            answer = await self._resolver.resolve(host, kind, search="." not in host, lifetime=self._timeout)
        except (NXDOMAIN, NoAnswer):
            return [], _NO_SUCH_NAME_TTL
        except (DNSException, OSError, ValueError):
            return [], _FAILURE_TTL
        return [record.to_text() for record in answer], answer.chaining_result.minimum_ttl

    @cached_property
    def _resolver(self) -> "Resolver | None":
        """None on a system without a resolv.conf. Imported late: a crawl by address never needs it."""
        from dns.asyncresolver import Resolver
        from dns.nameserver import Do53Nameserver
        from dns.resolver import NoResolverConfiguration

        try:
            resolver = Resolver(configure=not self._servers)
        except NoResolverConfiguration:
            return None
        if self._servers:
            resolver.nameservers = [Do53Nameserver(*server) for server in self._servers]
        return resolver


async def _ask_system(host: str) -> Answer:
    try:
        # Not the loop's own `getaddrinfo`: uvloop makes only two such look-ups at a time.
        found = await asyncio.to_thread(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
    except (OSError, ValueError):
        return [], _FAILURE_TTL
    return list(dict.fromkeys(str(entry[4][0]) for entry in sorted(found))), _SYSTEM_TTL


def _server(text: str) -> tuple[str, int]:
    address, port = (text, "53") if literal_address(text) else text.rpartition(":")[::2]
    if not literal_address(address.strip("[]")) or not port.isdecimal() or not 0 < int(port) < 65536:
        raise UsageError(f"OPIC_DNS_SERVERS: {text!r} is not an address like 9.9.9.9 or 10.0.0.2:5353")
    return address.strip("[]"), int(port)


def _read_hosts(path: Path) -> dict[str, list[str]]:
    hosts: dict[str, list[str]] = {}
    with suppress(OSError):
        for line in path.read_text(errors="replace").lower().splitlines():
            words = line.partition("#")[0].split()
            for name in words[1:] if words and literal_address(words[0]) else ():
                hosts[name] = sorted({*hosts.get(name, ()), words[0]}, key=lambda at: (":" in at, at))
    return hosts
