"""Send no more requests until `opic resume`, even after a restart."""

import argparse

from crawler.cli.arguments import Parser
from crawler.cli.terminal import say
from crawler.console import controls
from crawler.console.boards import Place


def configure(parser: Parser) -> None:
    parser.add_swarm()


def run(args: argparse.Namespace) -> None:
    say([controls.pause(Place(args.store, args.swarm))])
