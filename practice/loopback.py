"""Loopback addresses: the only ones that practice servers listen on."""

import functools
import ipaddress
import resource
import socket


def require_loopback(address: str) -> str:
    if not ipaddress.ip_address(address).is_loopback:
        raise ValueError(f"{address} is not a loopback address")
    return address


@functools.cache
def has_many_addresses() -> bool:
    """Linux answers on all of 127.0.0.0/8; macOS only on 127.0.0.1."""
    with socket.socket() as probe:
        try:
            probe.bind(("127.1.0.1", 0))
        except OSError:
            return False
    return True


def nth_address(number: int, block: int = 1) -> str:
    """An address of 127.block.0.0/16, or 127.0.0.1 where there is no other."""
    if not has_many_addresses():
        return "127.0.0.1"
    return f"127.{block}.{number // 250}.{number % 250 + 1}"


def bind(address: str, port: int = 0) -> socket.socket:
    """A bound TCP socket, not yet listening. Port 0 takes a free one."""
    sock = socket.socket(socket.AF_INET6 if ":" in require_loopback(address) else socket.AF_INET)
    try:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind((address, port))
    except OSError:
        sock.close()
        raise
    return sock


def free_port(address: str = "127.0.0.1") -> int:
    with bind(address) as sock:
        return int(sock.getsockname()[1])


def bind_many(count: int) -> list[socket.socket]:
    """A socket for each of `count` sites: on one port where it is free, else on a port of its own."""
    raise_descriptor_limit()
    sockets = [bind(nth_address(0))]
    port = sockets[0].getsockname()[1] if has_many_addresses() else 0
    for number in range(1, count):
        try:
            sockets.append(bind(nth_address(number), port))
        except OSError:
            sockets.append(bind(nth_address(number)))
    return sockets


def raise_descriptor_limit() -> int:
    """Allow this process as many open files as the system will, and return the number."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS reports no hard limit, yet refuses more than 10,240.
    for wanted in 65_536, hard, 10_240:
        if wanted > soft:
            try:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            except (ValueError, OSError):
                continue
            return wanted
    return soft
