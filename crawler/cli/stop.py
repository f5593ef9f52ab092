"""End the running crawl, as one Ctrl-C does. The next crawl goes on from there."""

import argparse

from crawler.cli.arguments import Parser
from crawler.cli.terminal import say
from crawler.console import controls
from crawler.console.boards import Place


def configure(parser: Parser) -> None:
    parser.add_swarm()


def run(args: argparse.Namespace) -> None:
    say([controls.stop(Place(args.store, args.swarm))])
