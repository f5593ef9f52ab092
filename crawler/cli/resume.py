"""Let a paused crawl go on."""

import argparse

from crawler.cli.arguments import Parser
from crawler.cli.terminal import say
from crawler.console import controls


def configure(parser: Parser) -> None:
    """It has no flags."""


def run(args: argparse.Namespace) -> None:
    say([controls.resume(args.store)])
