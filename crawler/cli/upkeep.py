"""The commands that look after a store."""

import argparse
from array import array
from itertools import chain
from pathlib import Path

from crawler.analysis import upkeep
from crawler.analysis.results import Results
from crawler.analysis.search import upkeep as search_upkeep
from crawler.cli.arguments import Parser
from crawler.cli.terminal import note, progress_bar, say
from crawler.errors import OpicError, UsageError
from crawler.formatting import plural, size
from crawler.frontier.steering import SteeringFiles
from crawler.maintenance.compact import compact
from crawler.maintenance.verify import verify
from crawler.service.backup import back_up
from crawler.service.lookup import disk_bytes, known_page, named_site_ids, opened
from crawler.store.store import storage_errors


class Verify:
    """Check every checksum and invariant of the store. The exit status is 1 if any does not hold."""

    def configure(self, parser: Parser) -> None:
        parser.add_argument(
            "--repair", action="store_true", help="rebuild what is derived, and queue damaged pages again"
        )

    def run(self, args: argparse.Namespace) -> int:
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


class Backup:
    """Copy the store to a new directory, even while a crawl runs. The copy is a verified store."""

    def configure(self, parser: Parser) -> None:
        parser.add_argument(
            "directory", metavar="DIR", help="a directory that is empty or does not exist yet"
        )

    def run(self, args: argparse.Namespace) -> None:
        if not args.directory:
            raise UsageError("name a directory for the backup")
        target = Path(args.directory).expanduser()
        with progress_bar() as progress:
            back_up(args.store, target, progress)
        copied = sum(path.stat().st_size for path in target.rglob("*") if path.is_file())
        say([f"Backed up {args.store} to {target} ({size(copied)}). The copy is sound."])


class Compact:
    """Rewrite the store without the space that deleted and replaced pages left."""

    def configure(self, parser: Parser) -> None:
        """It has no flags of its own."""

    def run(self, args: argparse.Namespace) -> None:
        with opened(args.store, write=True) as store, progress_bar() as progress:
            before = disk_bytes(args.store)
            compact(store, progress)
            upkeep.compact(store)
            search_upkeep.purge(store, shrink=True)
        say([f"Compacted {args.store} from {size(before)} to {size(disk_bytes(args.store))}."])


class Delete:
    """Remove pages or whole sites. Their URLs stay known as excluded, so that no link brings them back."""

    def configure(self, parser: Parser) -> None:
        parser.add_argument("urls", nargs="*", metavar="URL", help="a page to delete")
        parser.add_argument(
            "--site",
            action="append",
            default=[],
            help="delete all its pages; without a scheme, http and https",
        )

    def run(self, args: argparse.Namespace) -> None:
        if not args.urls and not args.site:
            raise UsageError("name what to delete: URLs, or --site SITE")
        from crawler.maintenance.delete import delete_pages

        # Every name is checked before opening for writing, so that a mistake leaves the store untouched.
        with opened(args.store) as store:
            doc_ids = {known_page(store, text)[1].id for text in args.urls}
            sites = {site_id for text in args.site for site_id in named_site_ids(store, text)}
        with opened(args.store, write=True) as store:
            of_sites = (
                at for site_id in sites for at in store.index.doc_ids_of(site_id) if at not in doc_ids
            )
            chosen = array("I", chain(sorted(doc_ids), of_sites))
            with Results(store) as results:  # first: if this is interrupted, an analysis can be redone
                results.forget(chosen)
            deleted = delete_pages(store, chosen)
            search_upkeep.purge(store)
        say([f"Deleted {plural(deleted, 'page')}. `opic compact` gives the space back to the disk."])


class Retry:
    """Queue failed pages again, for the next crawl: all of them, or those of some reasons or sites."""

    def configure(self, parser: Parser) -> None:
        parser.add_argument(
            "--reason",
            action="append",
            default=[],
            help="only pages that failed so, such as http_503 or timeout",
        )
        parser.add_argument(
            "--site", action="append", default=[], help="only its pages; without a scheme, http and https"
        )

    def run(self, args: argparse.Namespace) -> None:
        from crawler.frontier.requeueing import retry_failed

        with opened(args.store) as store:
            sites = {site_id for text in args.site for site_id in named_site_ids(store, text)}
            known = sorted(reason for reason, count in store.totals.reasons("failed").items() if count)
        if known and (unknown := [reason for reason in args.reason if reason not in known]):
            raise OpicError(f"no page failed with {unknown[0][:80]!r}; the reasons are {', '.join(known)}")
        with opened(args.store, write=True) as store:
            count = retry_failed(store, args.reason, sites)
        say(
            [
                f"Queued {plural(count, 'page')} again, for the next crawl."
                if count
                else "No failed page matches."
            ]
        )
