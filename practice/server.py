"""Serves a practice web from a process of its own, so that it takes no time from its caller's."""

import asyncio
import contextlib
import dataclasses
import functools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from practice.log import Logged
from practice.loopback import bind_many
from practice.web import ROBOTS, Shape, Web


class ServedWeb(Web, Logged):
    pass


@contextlib.contextmanager
def serve(shape: Shape) -> Iterator[ServedWeb]:
    with tempfile.TemporaryDirectory(prefix="practice-") as directory:
        log_file = Path(directory, "access.log")
        with subprocess.Popen(
            [sys.executable, "-m", __name__, json.dumps(dataclasses.asdict(shape)), log_file],
            cwd=Path(__file__).parent.parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the crawler, which still has requests to finish
        ) as process:
            try:
                assert process.stdout
                if not (hosts := process.stdout.readline()):
                    raise RuntimeError("the practice web did not start")
                web = ServedWeb(shape, json.loads(hosts))
                web.log_file = log_file
                yield web
            finally:
                process.kill()


def _content(web: Web, site: int, path: str) -> tuple[int, str, bytes]:
    if path == "/robots.txt":
        return 200, "text/plain", ROBOTS
    if (page := web.page_at(path)) is None:
        return 404, "text/plain", b"Not found\n"
    return 200, "text/html; charset=utf-8", web.body(site, page)


async def _talk(
    web: Web, site: int, log: BinaryIO, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    hung_up = OSError, ValueError, asyncio.IncompleteReadError, asyncio.LimitOverrunError
    with contextlib.closing(writer), contextlib.suppress(*hung_up):
        # A TLS greeting starts with no letter, and may hold no line end to wait for.
        while (first := await reader.read(1)).isalpha():
            request = (first + await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
            arrival = time.time()
            method, path, version = request.partition("\r\n")[0].split()
            status, media_type, body = _content(web, site, path)
            head = (
                f"HTTP/1.1 {status} {'OK' if status == 200 else 'Not Found'}\r\n"
                f"Content-Type: {media_type}\r\nContent-Length: {len(body)}\r\n\r\n"
            )
            if method == "HEAD":
                body = b""
            log.write(json.dumps([arrival, web.hosts[site], path, status, len(body)]).encode() + b"\n")
            if web.shape.latency:
                await asyncio.sleep(web.shape.latency)
            writer.write(head.encode() + body)
            await writer.drain()
            if version != "HTTP/1.1" or "\r\nconnection: close" in request.lower():
                break


async def _run(shape: Shape, log: BinaryIO) -> None:
    sockets = bind_many(shape.sites)
    web = Web(shape, ["{}:{}".format(*sock.getsockname()) for sock in sockets])
    for site, sock in enumerate(sockets):
        await asyncio.start_server(functools.partial(_talk, web, site, log), sock=sock, backlog=512)
    print(json.dumps(web.hosts), flush=True)
    # Standard input closes when the parent dies, however it dies.
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    with open(sys.argv[2], "ab", buffering=0) as log_stream:
        asyncio.run(_run(Shape(**json.loads(sys.argv[1])), log_stream))
