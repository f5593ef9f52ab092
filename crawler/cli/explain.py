"""Say why a URL was or was not fetched. It need not be in the store."""

import argparse
from dataclasses import asdict

from crawler.cli.arguments import Parser
from crawler.cli.terminal import labelled, say, say_json
from crawler.service.backend import Target


def configure(parser: Parser) -> None:
    parser.add_url()
    parser.add_swarm()
    parser.add_json()


def run(args: argparse.Namespace) -> None:
    with Target(args.store, args.swarm).open() as crawl:
        found = crawl.explain(args.url)
    if args.json:
        say_json(asdict(found))
    else:
        say(labelled(found.lines()))
