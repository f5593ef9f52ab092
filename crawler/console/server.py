"""The console's routes, and the guard in front of them."""

import asyncio
import re
from collections.abc import Callable
from functools import partial
from hmac import compare_digest
from importlib.resources import files
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST

from crawler.console import controls
from crawler.console.boards import Place, view
from crawler.console.cache import Cached
from crawler.console.metrics import exposition
from crawler.errors import OpicError, UsageError
from crawler.web.text import printable
from crawler.web.urls import redact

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


class Console:
    """The token is never a cookie, which a browser would send to every other port of this machine."""

    def __init__(self, place: Place, token: str) -> None:
        self._place = place
        self._token = token.encode()
        self._status = Cached(partial(view, place, "status"), 0.5)
        self._rankings = Cached(partial(view, place, "rankings"), 3.0)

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
        return web.json_response(await asyncio.to_thread(view, self._place, "explanation", url))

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
            return partial(controls.add, self._place, urls)
        if action == "set":
            values = {name: str(value) for name, value in body.items() if name != "site"}
            site = None if body.get("site") is None else str(body["site"])
            return partial(controls.set_values, self._place, values, site)
        plain = {"pause": controls.pause, "resume": controls.resume, "stop": controls.stop}
        return partial(plain[action], self._place)


async def _asset(name: str, kind: str, request: web.Request) -> web.Response:
    body = files("crawler.console").joinpath("assets").joinpath(name).read_bytes()
    return web.Response(body=body, content_type=kind, charset="utf-8")


async def _cached(cached: Cached, request: web.Request) -> web.Response:
    return web.json_response(await cached.get())


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": printable(redact(message))}, status=status)
