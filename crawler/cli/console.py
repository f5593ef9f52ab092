"""Serve a page on this machine to watch and steer a crawl, and Prometheus metrics, until Ctrl-C.
The token is $OPIC_CONSOLE_TOKEN, else a new random one."""

import argparse
import errno
import os
import re
import secrets
import socket

from crawler.cli.arguments import Parser, count
from crawler.cli.terminal import say
from crawler.console.boards import Place, view
from crawler.errors import OpicError, UsageError

_ADDRESS = "127.0.0.1"
_PORT = 8742


def configure(parser: Parser) -> None:
    parser.add_argument(
        "--port", type=count, metavar="N", help=f"0 for any free port (default: {_PORT}, if it is free)"
    )
    parser.add_swarm()


def run(args: argparse.Namespace) -> None:
    token = os.environ.get("OPIC_CONSOLE_TOKEN") or secrets.token_urlsafe(24)
    if not re.fullmatch(r"[\w.~-]{16,}", token, re.ASCII):
        raise UsageError("OPIC_CONSOLE_TOKEN must be 16 or more letters, digits or any of . _ ~ -")
    if (args.port or 0) > 65535:
        raise UsageError(f"--port takes a number up to 65535, not {args.port}")
    place = Place(args.store, args.swarm)
    view(place, "status")  # a missing or damaged store is refused here, not on the page
    from aiohttp import web

    from crawler.console.server import Console

    with _listen(args.port) as listener:
        address = f"http://{_ADDRESS}:{listener.getsockname()[1]}/?token={token}"
        web.run_app(
            Console(place, token).application(),
            sock=listener,
            access_log=None,
            shutdown_timeout=1,
            print=lambda _: say([f"The console is at {address}", "Ctrl-C ends it and leaves the crawl be."]),
        )


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((_ADDRESS, _PORT if port is None else port))
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _listen(0)
        cause = os.strerror(error.errno or 0)
        raise OpicError(f"cannot listen on port {_PORT if port is None else port}: {cause}") from None
