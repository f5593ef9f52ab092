"""The console's HTTP server: its static files, and the checks of host, origin and token."""

import errno
import os
import socket
from collections.abc import Callable
from hmac import compare_digest
from importlib.resources import files

from aiohttp import web
from aiohttp.typedefs import Handler

from crawler.console import documents
from crawler.console.routes import Routes
from crawler.errors import OpicError, UsageError
from crawler.service.access import has_own_origin, is_loopback_host
from crawler.service.backend import Target
from crawler.web.text import printable
from crawler.web.urls import redact

_ADDRESS = "127.0.0.1"
_FOLDER = files("crawler.console") / "assets"
_TYPES = {"css": "text/css", "html": "text/html", "js": "text/javascript", "svg": "image/svg+xml"}
_PUBLIC = {f"/{file.name}" for file in _FOLDER.iterdir() if file.name.endswith((".css", ".js", ".svg"))}
# A browser opens these itself, so the token may be in their address.
_NAVIGATED = ("/", "/pages.csv", "/records.csv")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def serve(
    target: Target, token: str, port: int | None, default_port: int, announce: Callable[[str], None]
) -> None:
    """Serve until Ctrl-C. Without `port`, use `default_port` or, if that is taken, any free one."""
    documents.status(target)  # a missing or damaged store is refused here, not on the page
    with _listen(default_port if port is None else port, or_any=port is None) as listener:
        address = f"http://{_ADDRESS}:{listener.getsockname()[1]}/?token={token}"
        app = Console(target, token).application()
        web.run_app(
            app, sock=listener, access_log=None, shutdown_timeout=1, print=lambda _: announce(address)
        )


def _listen(port: int, or_any: bool) -> socket.socket:
    try:
        return socket.create_server((_ADDRESS, port))
    except OSError as error:
        if or_any and error.errno == errno.EADDRINUSE:
            return _listen(0, or_any=False)
        raise OpicError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from None


class Console:
    """The web application. The token is never a cookie, which a browser would send to other ports too."""

    def __init__(self, target: Target, token: str) -> None:
        self._routes = Routes(target)
        self._token = token.encode()

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._guard])
        app.on_response_prepare.append(_add_headers)
        app.add_routes(web.get(path, _static) for path in ("/", *_PUBLIC))
        self._routes.add_to(app)
        return app

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        headers = request.headers
        if not is_loopback_host(headers.get("Host", "")):
            return _refusal(403, "the console answers only as 127.0.0.1 or localhost")
        # A link on another page may open the console, which that page can then neither read nor steer.
        is_link = (
            request.method == "GET" and request.path == "/" and headers.get("Sec-Fetch-Dest") == "document"
        )
        if not is_link and not has_own_origin(headers):
            return _refusal(403, "requests from other sites are refused")
        if request.path not in _PUBLIC and not self._has_token(request):
            refusal = _refusal(401, "the token is missing or wrong: use the address that `opic console` gave")
            if request.path == "/":
                refusal = _file("token.html", status=401)
            refusal.headers["WWW-Authenticate"] = "Bearer"
            return refusal
        try:
            return await handler(request)
        except OpicError as error:
            return _refusal(400 if isinstance(error, UsageError) else 503, str(error))

    def _has_token(self, request: web.Request) -> bool:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            given = request.query.get("token", "") if request.path in _NAVIGATED else ""
        return compare_digest(given.encode(errors="replace"), self._token)


async def _static(request: web.Request) -> web.Response:
    return _file(request.path[1:] or "index.html")


def _file(name: str, status: int = 200) -> web.Response:
    kind = _TYPES[name.rpartition(".")[2]]
    return web.Response(body=(_FOLDER / name).read_bytes(), status=status, content_type=kind, charset="utf-8")


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": printable(redact(message))}, status=status)
