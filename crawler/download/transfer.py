"""One request on one connection, whose response goes to a `Reply`."""

import asyncio
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar
from urllib.parse import urlsplit

import pycurl
from scrapy import Request
from scrapy.exceptions import StopDownload

from crawler.download.connections import Connections, Route
from crawler.download.framing import LenientReader, MalformedError, read_head
from crawler.download.reply import EnoughError, Reply
from crawler.run.fetch import AbortedError, FetchError
from crawler.run.network import Network
from crawler.web.outcome import Result

T = TypeVar("T")

_ERROR_BODY_SECONDS = 1.0
_RECEIVED_AT_ONCE = 16 << 10
_ABORT = -1
_PAUSE: int = pycurl.WRITEFUNC_PAUSE
_UNWANTED_DEFAULTS = [b"Accept:", b"Content-Type:", b"Expect:", b"Proxy-Connection:", b"User-Agent:"]
_LINE_BREAK = re.compile(rb"[\r\n\0]")
# libcurl accepts these, but would look for the body's end in the wrong place.
_MISREAD_FRAMING = re.compile(
    rb"\n(?:content-length[ \t]|transfer-encoding(?!:[ \t]*chunked\r?\n))", re.IGNORECASE
)

_connecting = ThreadPoolExecutor(16, "connect")


class ResendError(Exception):
    """libcurl was about to send the request again at once, which would ignore the site's delay."""


class Transfer:
    """libcurl sends the request and parses the response."""

    def __init__(self, request: Request, reply: Reply, route: Route, network: Network) -> None:
        self.route = route
        self.reply = reply
        self.is_sent = False
        self.error: Exception | None = None  # of the connection or the response, or a `StopDownload`
        self._request = request
        self._network = network
        self._loop = asyncio.get_running_loop()
        self._lines: list[bytes] = []
        self._helper: asyncio.Task[None] | asyncio.TimerHandle | None = None

    async def run(self, connections: Connections, seconds: float) -> None:
        self._seconds, is_whole = seconds, False
        try:
            async with asyncio.timeout(seconds) as self._deadline:
                await self._exchange(connections)
            is_whole = True
        except EnoughError:
            pass
        except (pycurl.error, EOFError, MalformedError, ResendError, StopDownload, TimeoutError) as error:
            if not self.reply.is_error or isinstance(error, StopDownload):
                self.error = error.with_traceback(None)
                return
        self.reply.end(is_whole)

    async def _exchange(self, connections: Connections) -> None:
        request, headers = self._request, self._header_lines()
        self._curl = curl = connections.handle(request.url, self.route)
        # libcurl takes `Name:` for "leave it out", and `Name;` for an empty value.
        lines = [line[:-2] + b";" if line.find(b":") == len(line) - 2 else line for line in headers]
        curl.setopt(pycurl.HTTPHEADER, lines + _UNWANTED_DEFAULTS)
        if request.method == "HEAD":
            curl.setopt(pycurl.NOBODY, True)
        elif request.method != "GET" or request.body:
            curl.setopt(pycurl.POSTFIELDS, request.body)
            curl.setopt(pycurl.CUSTOMREQUEST, request.method)
        curl.setopt(pycurl.PREREQFUNCTION, self._on_connected)
        curl.setopt(pycurl.HEADERFUNCTION, self._on_line)
        curl.setopt(pycurl.WRITEFUNCTION, self._on_piece)
        self._done: asyncio.Future[object] = connections.pool.add_handle(curl)
        try:
            await self._done
        except pycurl.error as error:
            if not self._ends_at_close(error):
                raise
        finally:
            if self._helper:
                self._helper.cancel()
            curl.close()
            del self._done  # its exception leads back here, and that cycle would keep the body in memory
        if not self.reply.head:  # libcurl takes a head that is cut short for a whole reply
            raise EOFError

    def _header_lines(self) -> list[bytes]:
        lines = [
            b"%b: %b" % (name, value.strip())
            for name, values in dict.items(self._request.headers)
            if name != b"Proxy-Authorization"  # it goes with the route, and never to the site
            for value in values
        ]
        proxy_login = self.route.proxy.authorization if self.route.proxy else b""
        if _LINE_BREAK.search(b"".join([*lines, proxy_login, self._request.method.encode()])):
            raise FetchError(Result.FAILED, "bad_header")
        return lines

    def _ends_at_close(self, error: pycurl.error) -> bool:
        """Many servers end a body of no stated length by closing, without TLS's close_notify."""
        head = self.reply.head
        is_open_ended = head and head.protocol != "HTTP/2" and head.length is None and not head.chunked
        return bool(is_open_ended) and _is_bare_close(error)

    def _before_sending(self) -> None:
        # At the last moment, as the process may have been frozen while it connected.
        fetch = self.reply.fetch
        if time.time() > fetch.lease.good_until:
            raise AbortedError
        if self.is_sent:
            raise ResendError
        self.is_sent, fetch.address = True, None if self.route.proxy else self.route.address
        if fetch.on_written:
            fetch.on_written()

    async def _claim_memory(self) -> None:
        self._deadline.reschedule(None)  # the wait is ours, not the site's
        await self._network.claim_memory(self.reply.fetch)
        self._deadline.reschedule(self._loop.time() + self._seconds)

    def _on_connected(self, *_: object) -> int:
        return int(pycurl.PREREQFUNC_ABORT if self._fails(self._before_sending) else pycurl.PREREQFUNC_OK)

    def _on_line(self, line: bytes) -> int | None:
        if self.is_sent and not self.reply.head:  # else it is a proxy's answer to CONNECT, or a trailer
            self._lines.append(line)
            if line in (b"\r\n", b"\n") and self._fails(self._take_head):
                return _ABORT
        return None

    def _take_head(self) -> None:
        raw, self._lines = b"".join(self._lines), []
        if _MISREAD_FRAMING.search(raw):
            raise MalformedError("its Content-Length or Transfer-Encoding is irregular")
        if not (head := read_head(raw)).is_interim:
            self.reply.begin(head)
            if self.reply.is_error:
                self._helper = self._loop.call_later(_ERROR_BODY_SECONDS, self._end, EnoughError())

    def _on_piece(self, piece: bytes) -> int | None:
        if self.reply.needs_memory:
            self._helper = self._loop.create_task(self._resume())
            return _PAUSE
        return _ABORT if self._fails(self.reply.add, piece) else None

    async def _resume(self) -> None:
        try:
            await self._claim_memory()
            self._curl.pause(pycurl.PAUSE_CONT)
        except Exception as error:
            self._end(error)

    def _fails(self, action: Callable[..., None], *arguments: object) -> bool:
        """Call something on libcurl's behalf, through which no exception can pass."""
        if not self._done.done():
            try:
                action(*arguments)
            except Exception as error:
                self._end(error)
        return self._done.done()

    def _end(self, error: Exception) -> None:
        if not self._done.done():
            self._done.set_exception(error)


class LenientTransfer(Transfer):
    """For a site whose replies libcurl refuses and browsers load. libcurl only makes the connection."""

    async def _exchange(self, connections: Connections) -> None:
        message = self._message()
        self._curl = curl = connections.handle(self._request.url, self.route)
        curl.setopt(pycurl.CONNECT_ONLY, True)
        curl.unsetopt(pycurl.SHARE)
        is_over = False
        curl.setopt(pycurl.NOPROGRESS, False)
        curl.setopt(pycurl.XFERINFOFUNCTION, lambda *_: is_over)
        # In a thread, as the pool would close the connection as soon as it is made.
        connected = _connecting.submit(curl.perform)
        try:
            await asyncio.wrap_future(connected)
            self._before_sending()
            while message:
                message = message[await self._when_ready(curl.send, message) :]
            await self._read()
        finally:
            is_over = True
            connected.add_done_callback(lambda _: curl.close())

    def _message(self) -> bytes:
        request, proxy, lines = self._request, self.route.proxy, self._header_lines()
        url = urlsplit(request.url)
        host = url.netloc.rpartition("@")[2]
        target = request.url.partition("#")[0].removeprefix(f"{url.scheme}://{url.netloc}") or "/"
        if proxy and not proxy.is_socks and url.scheme == "http":
            target = f"http://{host}{target}"
            lines += [b"Proxy-Authorization: " + proxy.authorization] if proxy.authorization else []
        if b"Host" not in request.headers:
            lines.insert(0, b"Host: " + host.encode())
        if (
            request.body or request.method not in ("GET", "HEAD")
        ) and b"Content-Length" not in request.headers:
            lines.append(b"Content-Length: %d" % len(request.body))
        first = f"{request.method} {target} HTTP/1.1".encode()
        return b"\r\n".join([first, *lines, b"Connection: close", b"", request.body])

    async def _read(self) -> None:
        reader, reply = LenientReader(self._receive), self.reply
        reply.begin(head := await reader.head())
        if self._request.method == "HEAD":
            return
        async with asyncio.timeout(_ERROR_BODY_SECONDS if reply.is_error else None):
            async for piece in reader.body(head):
                reply.add(piece)
                if reply.needs_memory:
                    await self._claim_memory()

    async def _receive(self) -> bytes:
        await asyncio.sleep(0)  # a fast server must not keep the event loop to itself
        try:
            return bytes(await self._when_ready(self._curl.recv, _RECEIVED_AT_ONCE))
        except pycurl.error as error:
            if _is_bare_close(error):
                return b""
            raise

    async def _when_ready(self, call: Callable[..., T], argument: bytes | int) -> T:
        loop = self._loop
        is_write = isinstance(argument, bytes)
        watch, unwatch = (
            (loop.add_writer, loop.remove_writer) if is_write else (loop.add_reader, loop.remove_reader)
        )
        while True:
            with suppress(BlockingIOError):
                return call(argument)
            ready, descriptor = asyncio.Event(), self._curl.getinfo(pycurl.ACTIVESOCKET)
            watch(descriptor, ready.set)
            try:
                await ready.wait()
            finally:
                unwatch(descriptor)


def _is_bare_close(error: pycurl.error) -> bool:
    return error.args[0] == pycurl.E_RECV_ERROR and "close_notify" in error.args[1]
