"""Rewrite the store without the space that deleted and replaced pages left."""

import argparse

from crawler.analysis import upkeep
from crawler.analysis.search import upkeep as search_upkeep
from crawler.cli.arguments import Parser
from crawler.cli.terminal import progress_bar, say
from crawler.formatting import size
from crawler.maintenance.compact import compact
from crawler.service.lookup import disk_bytes, opened


def configure(parser: Parser) -> None:
    """It has no flags of its own."""


def run(args: argparse.Namespace) -> None:
    with opened(args.store, write=True) as store, progress_bar() as progress:
        before = disk_bytes(args.store)
        compact(store, progress)
        upkeep.compact(store)
        search_upkeep.purge(store, shrink=True)
    say([f"Compacted {args.store} from {size(before)} to {size(disk_bytes(args.store))}."])
