"""A programmable HTTP/1.1 site that logs what it is asked."""

import threading
import time
from collections import Counter
from http import client

from practice.log import UNASKED
from tests.support.replies import Reply, Request
from tests.support.server import Server


def read_request(stream):
    """The next request of a connection, or None at its end or at anything that is not HTTP."""
    # A TLS greeting must be refused at once: it may hold no line end to wait for.
    if not stream.peek(1)[:1].isalpha():
        return None
    parts = stream.readline().decode("latin-1").split()
    start = time.time()
    if len(parts) != 3:
        return None
    headers = client.parse_headers(stream)
    body = stream.read(int(headers.get("Content-Length", 0)))
    return Request(start, None, parts[0], parts[1], headers, body)


def _encode(data):
    return data.encode() if isinstance(data, str) else data


def _head(reply, framing):
    headers = {"Content-Type": "text/html; charset=utf-8", **framing}
    headers.update({name.title(): value for name, value in reply.headers.items()})
    lines = [f"HTTP/1.1 {reply.status} {client.responses.get(reply.status, 'Unknown')}"]
    for name, values in headers.items():
        if values is not None:
            lines += [f"{name}: {value}" for value in (values if isinstance(values, list) else [values])]
    return "\r\n".join([*lines, "", ""]).encode()


class Site(Server):
    """Routes map a path (tried with its query, then without) to an answer, and may change at any time.

    An answer is HTML, a Reply, a function from Request to an answer, or a list of answers that are
    given in turn, the last one for ever. Other paths get `default`, or else 404.
    /sitemap.xml, which a crawl tries on every seed's site, gets 404 unless it has a route.
    """

    def __init__(self, routes=None, *, address=None, port=0, default=None, certificate=None):
        super().__init__(address, port)
        self.routes = {} if routes is None else routes
        self.default = default
        self.log = []
        self.peak = 0  # the most requests in progress at once
        self._context = certificate(self.address) if certificate else None
        self._active = 0
        self._turns = Counter()
        self._lock = threading.Lock()

    @property
    def host(self):
        return f"[{self.address}]:{self.port}" if ":" in self.address else f"{self.address}:{self.port}"

    @property
    def url(self):
        """Without a final slash: write `site.url + "/a"`."""
        return f"{'https' if self._context else 'http'}://{self.host}"

    @property
    def paths(self):
        """The paths asked for, in order, without the two that a crawler tries unasked."""
        return [request.path for request in self.pages]

    @property
    def pages(self):
        """The lines of the log that `paths` lists."""
        return [request for request in self.log if request.path not in UNASKED]

    def handle(self, connection):
        with connection.makefile("rb") as stream:
            while request := read_request(stream):
                with self._lock:
                    self.log.append(request)
                    self._active += 1
                    self.peak = max(self.peak, self._active)
                try:
                    reply = self._choose(request)
                    if self.stopped.wait(reply.delay):
                        return
                    last = self._send_most(connection, request, reply)
                finally:
                    # Before the last bytes go, or the client's next request could seem to overlap.
                    with self._lock:
                        self._active -= 1
                        request.end = time.time()
                connection.sendall(last)
                closing = "close" in (request.headers["Connection"], reply.headers.get("Connection"))
                if closing or reply.raw is not None:
                    return

    def _choose(self, request):
        key = request.path if request.path in self.routes else request.path.partition("?")[0]
        answer = self.routes.get(key, None if key == "/sitemap.xml" else self.default)
        while isinstance(answer, list) or callable(answer):
            if callable(answer):
                answer = answer(request)
                continue
            with self._lock:
                turn = self._turns[key, id(answer)]
                self._turns[key, id(answer)] += 1
            answer = answer[min(turn, len(answer) - 1)]
        if answer is None:
            return Reply("Not found", status=404)
        return answer if isinstance(answer, Reply) else Reply(answer)

    def _send_most(self, connection, request, reply):
        """Send all of the reply but its last bytes, and return those."""
        if isinstance(reply.raw, bytes):
            return reply.raw
        if reply.raw is not None:
            for data in reply.raw:
                connection.sendall(data)
                request.sent += len(data)
            return b""
        request.status = reply.status
        bodiless = request.method == "HEAD" or reply.status in (204, 304)
        if isinstance(reply.body, str | bytes):
            body = _encode(reply.body)
            head = _head(reply, {"Content-Length": len(body)})
            request.sent = 0 if bodiless else len(body)
            return head if bodiless else head + body
        chunked = not any(name.title() == "Content-Length" for name in reply.headers)
        head = _head(reply, {"Transfer-Encoding": "chunked"} if chunked else {})
        if bodiless:
            return head
        connection.sendall(head)
        for data in filter(None, map(_encode, reply.body)):
            connection.sendall(b"%x\r\n%b\r\n" % (len(data), data) if chunked else data)
            request.sent += len(data)
        return b"0\r\n\r\n" if chunked else b""
