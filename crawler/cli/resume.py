"""Let a paused crawl go on."""

import argparse

from crawler.cli.arguments import Parser
from crawler.cli.terminal import say
from crawler.service import controls
from crawler.service.backend import Target


def configure(parser: Parser) -> None:
    parser.add_swarm()


def run(args: argparse.Namespace) -> None:
    say([controls.resume(Target(args.store, args.swarm))])
