"""The console's HTTP server: its routes, and the checks of host, origin and token."""

import asyncio
import errno
import os
import re
import socket
from collections.abc import Callable
from functools import partial
from hmac import compare_digest
from importlib.resources import files
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST

from crawler.console.cache import Cached
from crawler.console.metrics import exposition
from crawler.errors import OpicError, UsageError
from crawler.service import controls
from crawler.service.backend import Target
from crawler.service.rankings import condition
from crawler.web.text import printable
from crawler.web.urls import redact

_ADDRESS = "127.0.0.1"
_PAGES, _SITES = 15, 50
_LONGEST_TITLE = 200
_ASSETS = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}
# Any port, as an SSH tunnel may change it. Any other name may be a DNS rebinding.
_OWN_HOST = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::\d+)?")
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
    _status(target)  # a missing or damaged store is refused here, not on the page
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
        self._target = target
        self._token = token.encode()
        self._status = Cached(partial(_status, target), 0.5)
        self._rankings = Cached(partial(_rankings, target), 3.0)

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._guard])
        app.on_response_prepare.append(_add_headers)
        app.add_routes(
            [
                web.get("/", partial(_asset, "index.html", "text/html")),
                *(web.get(f"/{name}", partial(_asset, name, kind)) for name, kind in _ASSETS.items()),
                web.get("/api/status", partial(_cached, self._status)),
                web.get("/api/rankings", partial(_cached, self._rankings)),
                web.get("/api/explain", self._explain),
                web.post("/api/{action:pause|resume|stop|add|set}", self._steer),
                web.get("/metrics", self._metrics),
            ]
        )
        return app

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        headers = request.headers
        if not _OWN_HOST.fullmatch(host := headers.get("Host", "")):
            return _refusal(403, "the console answers only as 127.0.0.1 or localhost")
        own_origin = headers.get("Origin") in (None, f"http://{host}")
        if not own_origin or headers.get("Sec-Fetch-Site") not in (None, "none", "same-origin"):
            return _refusal(403, "requests from other sites are refused")
        if request.path[1:] not in _ASSETS and not self._has_token(request):
            refusal = _refusal(401, "the token is missing or wrong: use the address that `opic console` gave")
            refusal.headers["WWW-Authenticate"] = "Bearer"
            return refusal
        try:
            return await handler(request)
        except OpicError as error:
            return _refusal(400 if isinstance(error, UsageError) else 503, str(error))

    def _has_token(self, request: web.Request) -> bool:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            given = request.query.get("token", "") if request.path == "/" else ""
        return compare_digest(given.encode(errors="replace"), self._token)

    async def _explain(self, request: web.Request) -> web.Response:
        url = request.query.get("url", "")
        return web.json_response(await asyncio.to_thread(_explanation, self._target, url))

    async def _metrics(self, request: web.Request) -> web.Response:
        body = exposition(await self._status.get())
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _steer(self, request: web.Request) -> web.Response:
        try:
            body = await request.json() if await request.read() else {}
        except (ValueError, LookupError, RecursionError):
            body = None
        if not isinstance(body, dict):
            raise UsageError("the body must be a JSON object")
        message = await asyncio.to_thread(self._control(request.match_info["action"], body))
        await self._status.expire()
        if "site" in body:
            await self._rankings.expire()
        return web.json_response({"message": printable(message)})

    def _control(self, action: str, body: dict[str, Any]) -> Callable[[], str]:
        if action == "add":
            urls = body.get("urls")
            if not isinstance(urls, list) or not all(isinstance(url, str) for url in urls):
                raise UsageError('give a list of URLs: {"urls": ["https://example.com/"]}')
            return partial(controls.add, self._target, urls)
        if action == "set":
            values = {name: str(value) for name, value in body.items() if name != "site"}
            site = None if body.get("site") is None else str(body["site"])
            return partial(controls.set_values, self._target, values, site)
        simple = {"pause": controls.pause, "resume": controls.resume, "stop": controls.stop}
        return partial(simple[action], self._target)


def _status(target: Target) -> dict[str, Any]:
    with target.open() as crawl:
        return crawl.dashboard()


def _rankings(target: Target) -> dict[str, Any]:
    with target.open() as crawl:
        pages, sites = crawl.top(_PAGES, "quick_value", lambda *_: None)[0], crawl.sites(_SITES)[0]
    return {
        "pages": [
            {
                "url": printable(row["url"]),
                "title": printable((row["title"] or "")[:_LONGEST_TITLE]),
                "importance": row["importance"],
                "value": row.get("value"),
            }
            for row in pages
        ],
        "sites": [row | {"condition": printable(condition(row))} for row in sites],
    }


def _explanation(target: Target, url: str) -> dict[str, Any]:
    with target.open() as crawl:
        return {"lines": [(label, printable(text)) for label, text in crawl.explain(url).lines()]}


async def _asset(name: str, kind: str, request: web.Request) -> web.Response:
    body = files("crawler.console").joinpath("assets").joinpath(name).read_bytes()
    return web.Response(body=body, content_type=kind, charset="utf-8")


async def _cached(cached: Cached, request: web.Request) -> web.Response:
    return web.json_response(await cached.get())


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": printable(redact(message))}, status=status)
