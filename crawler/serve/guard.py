"""`Guard`: what every request must pass, which is the checks of host, origin and token, and the limits."""

from hmac import compare_digest

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from crawler.service.access import has_own_origin, is_loopback_host

MOST_BYTES = 64 << 10
MOST_WAITING = 200


def refusal(status: int, message: str, code: str | None = None) -> JSONResponse:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(status)
    return JSONResponse(
        {"success": False, "error": message, **({"code": code} if code else {})}, status, headers
    )


class Guard:
    def __init__(self, app: ASGIApp, token: str, is_loopback: bool) -> None:
        self._app, self._token, self._is_loopback = app, token.encode(), is_loopback
        self._waiting = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (refused := self._refusal(Headers(scope=scope))):
            return await refused(scope, receive, send)
        self._waiting += (counts := scope["type"] == "http")
        try:
            return await self._app(scope, receive, send)
        finally:
            self._waiting -= counts

    def _refusal(self, headers: Headers) -> JSONResponse | None:
        if self._is_loopback and not is_loopback_host(headers.get("Host", "")):
            return refusal(403, "this server answers only as 127.0.0.1 or localhost")
        if not has_own_origin(headers):
            return refusal(403, "this server does not answer other sites' pages")
        scheme, _, token = headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not compare_digest(token.encode("latin-1"), self._token):
            return refusal(401, "the bearer token is missing or wrong")
        if "Transfer-Encoding" in headers:
            return refusal(411, "a request must state its Content-Length")
        if int(headers.get("Content-Length", 0)) > MOST_BYTES:
            return refusal(413, f"a request may have {MOST_BYTES >> 10} KiB at most")
        if self._waiting >= MOST_WAITING:
            return refusal(429, f"{MOST_WAITING} requests are waiting, which is the limit")
        return None
