"""Which IP addresses a crawl may connect to."""

from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from crawler.errors import UsageError

Address = IPv4Address | IPv6Address
NO_ADDRESS = bytes(16)
_IPV4_IN_IPV6 = (IPv6Network("::ffff:0:0/96"), IPv6Network("64:ff9b::/96"))


@lru_cache(20_000)
def literal_address(host: str) -> Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


@lru_cache(20_000)
def pack_address(text: str) -> bytes:
    address = ip_address(text)
    return address.packed if address.version == 6 else bytes(10) + b"\xff\xff" + address.packed


def unpack_address(packed: bytes) -> str | None:
    address = IPv6Address(packed)
    return None if packed == NO_ADDRESS else str(address.ipv4_mapped or address)


def _destination(text: str) -> Address:
    """The address itself, or the IPv4 address that an IPv6 one embeds."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if any(address in network for network in _IPV4_IN_IPV6):
            return IPv4Address(address.packed[-4:])
        return address.sixtofour or address
    return address


@lru_cache(20_000)
def is_public(text: str) -> bool:
    address = _destination(text)
    site_local = isinstance(address, IPv6Address) and address.is_site_local
    return address.is_global and not (address.is_multicast or address.is_reserved or site_local)


class AddressGuard:
    """Allows connections to public addresses, the seeds' own, and the networks that the user allows."""

    def __init__(self, networks: Iterable[str]) -> None:
        self.seed_addresses: set[str] = set()
        self.trusts_seeds = True
        self._networks: list[IPv4Network | IPv6Network] = []
        for network in networks:
            try:
                self._networks.append(ip_network(network, strict=False))
            except ValueError:
                raise UsageError(
                    f"OPIC_ALLOW_NETWORKS: {network!r} is not a network like 10.0.0.0/8"
                ) from None

    def allows(self, address: str) -> bool:
        if (self.trusts_seeds and address in self.seed_addresses) or is_public(address):
            return True
        return any(_destination(address) in network for network in self._networks)
