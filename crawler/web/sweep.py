"""Address ranges to try for web servers. Only parses: nothing here opens a socket."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from crawler.errors import UsageError

MAX_TARGETS = 65_536

_RANGE = re.compile(r"(?P<addresses>(?:\[[^\[\]]+\]|[^\[\]:])+)(?::(?P<ports>[^:]*))?")
_PORTS = re.compile(r"([0-9]{1,5})(?:-([0-9]{1,5}))?")
_EXAMPLE = "write it like 10.0.5.0/28:80,8080, 10.0.5.1-10.0.5.9 or [fd00::]/120:80"


def sweep_targets(spec: str) -> list[tuple[str, int]]:
    """The distinct (address, port) pairs that `spec` names, in sequence."""
    targets: dict[tuple[str, int], None] = {}
    named = 0
    for part in re.sub(r",\s+", ",", spec).replace(";", " ").split():
        try:
            found = _RANGE.fullmatch(part)
            if found is None:
                raise ValueError("an IPv6 address needs brackets, and ports follow one colon")
            first, last = _addresses(found["addresses"].replace("[", "").replace("]", ""))
            ports = [range(80, 81)] if found["ports"] is None else _ports(found["ports"])
        except ValueError as error:
            raise UsageError(f"sweep: cannot read {part!r}: {error}; {_EXAMPLE}") from None
        count = int(last) - int(first) + 1
        named += count * sum(map(len, ports))
        if named > MAX_TARGETS:
            raise UsageError(f"sweep: {part!r} makes {named:,} targets; the limit is {MAX_TARGETS:,}")
        for offset in range(count):
            address = str(first + offset)
            targets.update(((address, port), None) for span in ports for port in span)
    if not targets:
        raise UsageError(f"sweep: no address given; {_EXAMPLE}")
    return list(targets)


def _addresses(text: str) -> tuple[IPv4Address | IPv6Address, IPv4Address | IPv6Address]:
    if "%" in text:
        raise ValueError("a URL cannot hold an IPv6 zone")
    if "/" in text:
        network = ip_network(text, strict=False)
        # An IPv4 network's own address and its broadcast address are not hosts.
        edge = int(network.version == 4 and network.prefixlen < 31)
        return network.network_address + edge, network.broadcast_address - edge
    start, dash, end = text.partition("-")
    if end.isdigit() and "." in start:
        end = f"{start.rpartition('.')[0]}.{end}"
    first, last = ip_address(start), ip_address(end if dash else start)
    if first.version != last.version or int(last) < int(first):
        raise ValueError("the range must run upwards within one IP version")
    return first, last


def _ports(text: str) -> list[range]:
    spans = []
    for part in text.split(","):
        found = _PORTS.fullmatch(part)
        if found is None or not 1 <= int(found[1]) <= int(found[2] or found[1]) <= 65_535:
            raise ValueError(f"{part!r} is not a port from 1 to 65535")
        spans.append(range(int(found[1]), int(found[2] or found[1]) + 1))
    return spans
