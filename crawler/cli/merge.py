"""Join workers' stores, or any others, into the store that --store names, which may be new or may exist.
With no DIR, take in what an earlier release's --workers left unmerged when it was killed."""

import argparse
import gc
from pathlib import Path

from crawler.cli.arguments import Parser
from crawler.cli.terminal import progress_bar, say
from crawler.errors import UsageError
from crawler.formatting import plural
from crawler.store.store import CATALOG, Store
from crawler.swarm.marker import WORKER_STORES


def configure(parser: Parser) -> None:
    parser.add_argument("directories", nargs="*", type=Path, metavar="DIR", help="a store to take pages from")


def run(args: argparse.Namespace) -> None:
    directories = [directory.expanduser() for directory in args.directories]
    if not directories and not (args.store / WORKER_STORES).exists():
        raise UsageError("name the stores to merge: opic merge DIR... --store OUT")
    for directory in directories:
        if not (directory / CATALOG).exists():
            raise UsageError(f"there is no store at {directory.absolute()}")
    from crawler.swarm.admin.merge import merge, merge_local_workers

    gc.set_threshold(50_000, 10, 10)  # the records that wait for a commit are no garbage
    with progress_bar() as progress:
        count = merge_local_workers(args.store, progress) + merge(directories, args.store, progress)
    with Store(args.store) as store:
        totals = store.totals
    say(
        [
            f"Merged {plural(count, 'page')}. {args.store} holds {totals.count('fetched'):,} fetched "
            f"({plural(totals.duplicates, 'duplicate')}) and {totals.count('queued'):,} queued."
        ]
    )
