"""A forward HTTP proxy, with CONNECT, that reaches nothing but loopback."""

import contextlib
import socket
import threading
from urllib.parse import urlsplit

from practice.loopback import require_loopback
from tests.support.server import Server
from tests.support.site import read_request


def copy_stream(read, target):
    with contextlib.suppress(OSError):
        while data := read(65536):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


class Proxy(Server):
    """It never asks DNS: `hosts` maps names to loopback addresses, and any other name gets 403."""

    def __init__(self):
        super().__init__()
        self.hosts = {"localhost": "127.0.0.1"}
        self.log = []

    @property
    def url(self):
        return f"http://{self.address}:{self.port}"

    @property
    def env(self):
        return {"http_proxy": self.url, "https_proxy": self.url}

    def handle(self, connection):
        with connection.makefile("rb") as stream:
            if (request := read_request(stream)) is None:
                return
            self.log.append(request)
            tunnel = request.method == "CONNECT"
            target = urlsplit("//" + request.path if tunnel else request.path)
            try:
                address = require_loopback(self.hosts.get(target.hostname, target.hostname))
                upstream = socket.create_connection((address, target.port or 80))
            except (ValueError, OSError) as error:
                request.status = 403 if isinstance(error, ValueError) else 502
                head = b"HTTP/1.1 %d Refused\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
                connection.sendall(head % request.status)
                return
            with upstream:
                if tunnel:
                    connection.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
                    threading.Thread(
                        target=copy_stream, args=(upstream.recv, connection), daemon=True
                    ).start()
                    copy_stream(stream.read1, upstream)
                else:
                    self._forward(request, target, upstream, connection)

    def _forward(self, request, target, upstream, connection):
        path = (target.path or "/") + (f"?{target.query}" if target.query else "")
        lines = [f"{request.method} {path} HTTP/1.1", "Connection: close"]
        for name, value in request.headers.items():
            if not name.lower().startswith(("proxy-", "connection")):
                lines.append(f"{name}: {value}")
        upstream.sendall("\r\n".join([*lines, "", ""]).encode("latin-1") + request.body)
        with upstream.makefile("rb") as reply:
            # One request per connection, and the client must be told so.
            connection.sendall(reply.readline() + b"Connection: close\r\n")
            copy_stream(reply.read1, connection)
