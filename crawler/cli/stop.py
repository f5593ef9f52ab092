"""End the running crawl, as one Ctrl-C does. The next crawl goes on from there."""

import argparse

from crawler.cli.arguments import Parser
from crawler.cli.terminal import say
from crawler.service import controls
from crawler.service.backend import Target


def configure(parser: Parser) -> None:
    parser.add_swarm()


def run(args: argparse.Namespace) -> None:
    say([controls.stop(Target(args.store, args.swarm))])
