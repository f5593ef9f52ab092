"""Give more seeds to the running crawl, or to the next one. They widen its scope."""

import argparse

from crawler.cli.arguments import Parser
from crawler.cli.terminal import say
from crawler.console import controls


def configure(parser: Parser) -> None:
    parser.add_argument("urls", nargs="+", metavar="URL", help="a URL, with or without its scheme")


def run(args: argparse.Namespace) -> None:
    say([controls.add(args.store, args.urls)])
