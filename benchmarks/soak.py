"""Peak memory of whole crawls of more and more sites, each with a large robots.txt of its own."""

import asyncio
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from benchmarks.measure import crawl_command, print_table, run
from practice.loopback import bind_many

_SITES = (500, 2000)
_ROBOTS_BYTES = 29_000


def _robots(host: str) -> str:
    rules = (
        f"Disallow: /{host[4:12]}/{number}{'/*?' if number % 5 == 0 else '/'}\n" for number in range(2000)
    )
    return f"# {host}\nUser-agent: *\n{''.join(rules)}"[:_ROBOTS_BYTES].rpartition("\n")[0]


class _Web:
    def __init__(self) -> None:
        self.pages = 0

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        host = "{}:{}".format(*writer.get_extra_info("sockname"))
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                path = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
                status, kind, body = 200, "html", f'<title>{host}{path}</title><a href="/about">About</a>'
                if path == "/robots.txt":
                    kind, body = "plain", _robots(host)
                elif path == "/sitemap.xml":
                    status = 404
                else:
                    self.pages += 1
                head = f"HTTP/1.1 {status} \r\nContent-Type: text/{kind}\r\nContent-Length: {len(body)}"
                writer.write(f"{head}\r\n\r\n{body}".encode())
        writer.close()


async def _crawl(sites: int) -> list[object]:
    web, sockets = _Web(), bind_many(sites)
    seeds = ["http://{}:{}/".format(*listener.getsockname()) for listener in sockets]
    servers = [await asyncio.start_server(web.serve, sock=listener) for listener in sockets]
    with tempfile.TemporaryDirectory() as scratch:
        cost = await asyncio.to_thread(run, crawl_command(Path(scratch), seeds), Path(scratch))
    for server in servers:
        server.close()
    if web.pages != 2 * sites:
        raise RuntimeError(f"{web.pages} pages were fetched, not {2 * sites}")
    return [f"{sites:,}", f"{cost.memory / 1e6:,.0f} MB", f"{cost.cpu / sites * 1000:.0f} ms"]


def main(counts: Sequence[int] = _SITES) -> None:
    print_table(
        ["Sites", "Peak resident memory", "CPU for each site"], [asyncio.run(_crawl(n)) for n in counts]
    )


if __name__ == "__main__":
    main()
