"""Serve a page on this machine to browse and steer a crawl, and Prometheus metrics, until Ctrl-C.
The token is $OPIC_CONSOLE_TOKEN, else a new random one."""

import argparse
import os
import re
import secrets
from pkgutil import resolve_name

from crawler.cli.arguments import Parser, count
from crawler.cli.terminal import say
from crawler.errors import UsageError
from crawler.service.backend import Target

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
    # Loaded by name, as dispatch loads a command: `cli` and `console` do not import each other.
    serve = resolve_name("crawler.console.server:serve")
    serve(Target(args.store, args.swarm), token, args.port, _PORT, _announce)


def _announce(address: str) -> None:
    say([f"The console is at {address}", "Ctrl-C ends it and leaves the crawl be."])
