"""Check every checksum and invariant of the store. The exit status is 1 if any does not hold."""

import argparse

from crawler.analysis import upkeep
from crawler.analysis.search import upkeep as search_upkeep
from crawler.cli.arguments import Parser
from crawler.cli.terminal import note, progress_bar, say
from crawler.formatting import plural
from crawler.frontier.steering import SteeringFiles
from crawler.maintenance.verify import verify
from crawler.store.store import storage_errors


def configure(parser: Parser) -> None:
    parser.add_argument(
        "--repair", action="store_true", help="rebuild what is derived, and queue damaged pages again"
    )


def run(args: argparse.Namespace) -> int:
    if args.repair:
        from crawler.maintenance.repair import repair

        with storage_errors(args.store), progress_bar() as progress:
            done = repair(args.store, progress) + upkeep.repair(args.store, progress)
            done += search_upkeep.repair(args.store)
            done += SteeringFiles(args.store).repair()
        say(done)
    with storage_errors(args.store), progress_bar() as progress:
        problems = verify(args.store, progress) + upkeep.verify(args.store, progress)
        problems += search_upkeep.verify(args.store) + SteeringFiles(args.store).verify()
    if not problems:
        say([f"The store {args.store} is sound."])
        return 0
    say(problems)
    advice = " left after the repair" if args.repair else "; run `opic verify --repair`"
    note(f"opic: the store is damaged: {plural(len(problems), 'problem')}{advice}")
    return 1
