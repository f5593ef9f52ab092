"""End the running crawl, as one Ctrl-C does. The next crawl goes on from there."""

import argparse

from crawler.cli.arguments import Parser
from crawler.cli.terminal import say
from crawler.console import controls


def configure(parser: Parser) -> None:
    """It has no flags."""


def run(args: argparse.Namespace) -> None:
    say([controls.stop(args.store)])
