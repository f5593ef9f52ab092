"""Probes addresses in sequence for web servers."""

import asyncio
import ssl
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import closing
from functools import cache

from crawler.web.urls import canonical

_PROBE_SECONDS = 3.0
_MOST_PROBES = 200
_TLS_PORTS = (443, 8443)


async def sweep(
    targets: Sequence[tuple[str, int]], rate: float, delay: float, agent: str
) -> AsyncIterator[str]:
    """Yield the home page of each target that speaks HTTP, `delay` seconds after its probe."""
    probes: deque[asyncio.Task[str | None]] = deque()
    try:
        for address, port in targets:
            probes.append(asyncio.create_task(_probe(address, port, delay, agent)))
            await asyncio.sleep(1 / rate)
            while probes and (probes[0].done() or len(probes) >= _MOST_PROBES):
                if url := await probes.popleft():
                    yield url
        while probes:
            if url := await probes.popleft():
                yield url
    finally:
        for probe in probes:
            probe.cancel()


async def _probe(address: str, port: int, delay: float, agent: str) -> str | None:
    host = f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
    tls = _any_certificate() if port in _TLS_PORTS else None
    # robots.txt is the one thing that may be asked for before the rules are known.
    request = f"HEAD /robots.txt HTTP/1.0\r\nHost: {host}\r\nUser-Agent: {' '.join(agent.split())}\r\n\r\n"
    try:
        async with asyncio.timeout(_PROBE_SECONDS):
            reader, writer = await asyncio.open_connection(address, port, ssl=tls)
            with closing(writer):
                writer.write(request.encode())
                if await reader.readexactly(5) != b"HTTP/":
                    return None
    except (OSError, asyncio.IncompleteReadError):
        return None
    await asyncio.sleep(delay)
    return canonical(f"{'https' if tls else 'http'}://{host}/")


@cache
def _any_certificate() -> ssl.SSLContext:
    """A TLS context without verification. The crawl verifies the certificate later, and reports it."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
