"""Runs the HTTP server, or MCP on standard input and output."""

import asyncio
import signal
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from ipaddress import ip_address

import uvicorn
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from mcp.server.transport_security import TransportSecuritySettings
from starlette.exceptions import HTTPException

from crawler import __version__
from crawler.api.gateway import PageError
from crawler.api.jobs import BusyError
from crawler.errors import OpicError, StoreLockedError, UsageError
from crawler.serve.backend import Backend
from crawler.serve.firecrawl import routes
from crawler.serve.guard import Guard, refusal
from crawler.serve.tools import mcp_server

_LEAST_TOKEN = 16  # characters, away from loopback
_LACKING = ("extra_forbidden", "literal_error")


def serve_mcp(backend: Backend) -> None:
    async def run() -> None:
        async with backend.running():
            await mcp_server(backend).run_stdio_async()

    asyncio.run(run())


def serve_http(backend: Backend, host: str, port: int, token: str, announce: Callable[[str], None]) -> None:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise OpicError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
        address, port = listener.getsockname()[:2]
        if not (is_loopback := ip_address(address).is_loopback) and len(token) < _LEAST_TOKEN:
            raise UsageError(f"away from loopback, OPIC_TOKEN must have {_LEAST_TOKEN} characters or more")
        backend.keep_jobs()
        config = uvicorn.Config(
            Guard(_application(backend), token, is_loopback),
            log_level="warning",
            ws="none",
            timeout_graceful_shutdown=5,
        )
        # uvicorn stops in good order on these, and then raises them again.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(server, "should_exit", True))
        server = uvicorn.Server(config)
        announce(f"http://{f'[{address}]' if ':' in address else address}:{port}")
        server.run([listener])


def _application(backend: Backend) -> FastAPI:
    tools = mcp_server(backend)
    unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)  # the guard checks
    mcp = tools.streamable_http_app(json_response=True, stateless_http=True, transport_security=unchecked)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with backend.running(), tools.session_manager.run():
            yield

    # The interactive pages are left out, as they load scripts from other hosts.
    app = FastAPI(title="opic", version=__version__, lifespan=lifespan, docs_url=None, redoc_url=None)
    app.include_router(routes(backend), dependencies=[Depends(_declare_token)])
    app.router.routes += mcp.routes
    for kind in (OpicError, TimeoutError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _answer_to)
    return app


async def _declare_token(_: object = Depends(HTTPBearer(auto_error=False))) -> None:
    """For the OpenAPI document. The guard checks the token."""


async def _answer_to(_: Request, error: Exception) -> JSONResponse:
    match error:
        case RequestValidationError():
            return refusal(400, "; ".join(_complaints(error)[:10]), "BAD_REQUEST")
        case HTTPException():
            return refusal(error.status_code, error.detail)
        case PageError(reason="tls_certificate"):
            return refusal(424, f"{error}; the option skipTlsVerification is not supported", error.reason)
        case PageError():
            # Not 502, on which Firecrawl's clients would ask the site again.
            by_reason = {"timeout": 408, "site_waiting": 429, "type": 415}.get(error.reason)
            return refusal(by_reason or (403 if error.result == "REFUSED" else 424), str(error), error.reason)
        case TimeoutError():
            return refusal(408, "the store's new pages are still being indexed; ask again soon")
    statuses: dict[type, int] = {UsageError: 400, StoreLockedError: 409, BusyError: 429}
    return refusal(statuses.get(type(error), 500), str(error))


def _complaints(error: RequestValidationError) -> list[str]:
    said = []
    for one in error.errors():
        if len(one["loc"]) == 1:
            return ["the body must be a JSON object, sent with Content-Type: application/json"]
        name = ".".join(part for part in one["loc"][1:] if isinstance(part, str)) or "the body"
        value = f" = {str(one['input'])[:80]}" * (one["type"] == "literal_error")
        text = (
            f"the option {name}{value} is not supported"
            if one["type"] in _LACKING
            else f"{name}: {one['msg']}"
        )
        said.append(text.encode(errors="replace").decode())
    return said
