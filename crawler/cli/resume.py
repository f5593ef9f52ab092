"""Let a paused crawl go on."""

import argparse

from crawler.cli.arguments import Parser
from crawler.cli.terminal import say
from crawler.console import controls
from crawler.console.boards import Place


def configure(parser: Parser) -> None:
    parser.add_swarm()


def run(args: argparse.Namespace) -> None:
    say([controls.resume(Place(args.store, args.swarm))])
