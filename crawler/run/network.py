"""What all downloads share: the DNS cache, the address guard and a budget of memory."""

import asyncio
import resource
from contextlib import suppress

from crawler.config.options import Options
from crawler.run.fetch import Fetch, FetchError, RefusedError
from crawler.web.addresses import AddressGuard
from crawler.web.dns import DnsCache
from crawler.web.outcome import Result

SMALL_BODY = 512 << 10
_LARGE_BODIES = 192 << 20
_DESCRIPTORS = 8192


def _raise_descriptor_limit() -> None:
    """macOS starts a process with 256, which the downloads and idle connections would use up."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _DESCRIPTORS:
        with suppress(ValueError, OSError):
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (_DESCRIPTORS if hard < 0 else min(hard, _DESCRIPTORS), hard)
            )


class Network:
    def __init__(self, options: Options) -> None:
        _raise_descriptor_limit()
        self.dns = DnsCache(options.dns_servers, options.dns_timeout)
        self.guard = AddressGuard(options.allow_networks)
        self.new_seed_addresses: list[str] = []
        self._memory = 0
        self._memory_freed = asyncio.Event()

    def trust(self, address: str) -> None:
        if not self.guard.allows(address):
            self.guard.seed_addresses.add(address)
            self.new_seed_addresses.append(address)

    async def addresses(self, host: str, trusted: bool = False) -> list[str]:
        """The host's addresses that may be connected to."""
        found = await self.dns.resolve(host)
        if not found:
            raise FetchError(Result.UNREACHABLE, "dns")
        for address in found if trusted else ():
            self.trust(address)
        if allowed := list(filter(self.guard.allows, found)):
            return allowed
        raise RefusedError("private_address")

    async def claim_memory(self, fetch: Fetch) -> None:
        """Wait for room for a body larger than SMALL_BODY. It is held until the page is stored."""
        size = min(fetch.max_size, _LARGE_BODIES)
        while not fetch.memory and self._memory + size > _LARGE_BODIES:
            self._memory_freed.clear()
            await self._memory_freed.wait()
        self._memory += size - fetch.memory
        fetch.memory = size

    def free_memory(self, fetch: Fetch) -> None:
        if fetch.memory:
            self._memory -= fetch.memory
            fetch.memory = 0
            self._memory_freed.set()
