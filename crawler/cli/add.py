"""Give more seeds to the running crawl, or to the next one. They widen its scope."""

import argparse

from crawler.cli.arguments import Parser
from crawler.cli.terminal import say
from crawler.service import controls
from crawler.service.backend import Target


def configure(parser: Parser) -> None:
    parser.add_argument("urls", nargs="+", metavar="URL", help="a URL, with or without its scheme")
    parser.add_swarm()


def run(args: argparse.Namespace) -> None:
    say([controls.add(Target(args.store, args.swarm), args.urls)])
