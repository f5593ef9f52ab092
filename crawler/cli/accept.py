"""Take a held site's new state for real: the next refresh stores what it had taken for a wall."""

import argparse

from crawler.cli.arguments import Parser
from crawler.cli.terminal import say
from crawler.service import controls
from crawler.service.backend import Target


def configure(parser: Parser) -> None:
    parser.add_swarm()
    parser.add_argument("site", help="its name, such as example.org, or any of its URLs")


def run(args: argparse.Namespace) -> None:
    say([controls.accept(Target(args.store, args.swarm), args.site)])
