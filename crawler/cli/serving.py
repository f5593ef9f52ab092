"""The commands that open a store to other programs."""

import argparse
import logging
import os
import re
import secrets
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any

from crawler.cli.arguments import Parser, count
from crawler.cli.scrapy_flags import SETTING_FLAG, add_flags, pairs
from crawler.cli.terminal import say
from crawler.errors import OpicError, UsageError

_PORT = 3002  # a self-hosted Firecrawl's


def _configure(parser: Parser) -> None:
    parser.add_argument(
        "--share-private", action="store_true", help="also give clients the pages of sites with credentials"
    )
    add_flags(parser, [SETTING_FLAG])


def _backend(args: argparse.Namespace) -> Any:
    """`serve` is loaded by name, as dispatch loads a command: it and `cli` do not import each other."""
    if not all(map(find_spec, ("fastapi", "mcp", "uvicorn"))):
        raise OpicError("this command needs an extra: pip install 'opic-crawler[serve]'")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    return resolve_name("crawler.serve.backend:Backend")(args.store, pairs(args, "-s"), args.share_private)


class Serve:
    """Serve Firecrawl's HTTP API, and MCP at /mcp, until Ctrl-C. The bearer token is $OPIC_TOKEN, else a new
    random one."""

    def configure(self, parser: Parser) -> None:
        parser.add_argument(
            "--port", type=count, default=_PORT, metavar="N", help=f"0 for any free port (default: {_PORT})"
        )
        parser.add_argument(
            "--host", default="127.0.0.1", metavar="ADDRESS", help="where to listen (default: 127.0.0.1)"
        )
        _configure(parser)

    def run(self, args: argparse.Namespace) -> None:
        token = (given := os.environ.get("OPIC_TOKEN", "").strip()) or secrets.token_urlsafe(24)
        if not re.fullmatch("[!-~]+", token):
            raise UsageError("OPIC_TOKEN must be ASCII without spaces")
        if args.port > 65535:
            raise UsageError(f"--port takes a number up to 65535, not {args.port}")

        def announce(address: str) -> None:
            shown = "$OPIC_TOKEN" if given else token
            say([f"Serving {args.store} at {address}, with MCP at {address}/mcp", f"The token is {shown}"])

        backend = _backend(args)
        resolve_name("crawler.serve.server:serve_http")(backend, args.host, args.port, token, announce)


class Mcp:
    """Serve MCP on standard input and output, with the tools search, read, map, crawl and changes."""

    def configure(self, parser: Parser) -> None:
        _configure(parser)

    def run(self, args: argparse.Namespace) -> None:
        backend = _backend(args)
        resolve_name("crawler.serve.server:serve_mcp")(backend)
