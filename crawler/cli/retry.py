"""Queue failed pages again, for the next crawl: all of them, or those of some reasons or sites."""

import argparse

from crawler.cli.arguments import Parser
from crawler.cli.terminal import say
from crawler.errors import OpicError
from crawler.formatting import plural
from crawler.service.lookup import named_site_ids, opened


def configure(parser: Parser) -> None:
    parser.add_argument(
        "--reason", action="append", default=[], help="only pages that failed so, such as http_503 or timeout"
    )
    parser.add_argument(
        "--site", action="append", default=[], help="only its pages; without a scheme, http and https"
    )


def run(args: argparse.Namespace) -> None:
    from crawler.frontier.requeueing import retry_failed

    with opened(args.store) as store:
        sites = {site_id for text in args.site for site_id in named_site_ids(store, text)}
        known = sorted(reason for reason, count in store.totals.reasons("failed").items() if count)
    if known and (unknown := [reason for reason in args.reason if reason not in known]):
        raise OpicError(f"no page failed with {unknown[0][:80]!r}; the reasons are {', '.join(known)}")
    with opened(args.store, write=True) as store:
        count = retry_failed(store, args.reason, sites)
    say(
        [f"Queued {plural(count, 'page')} again, for the next crawl." if count else "No failed page matches."]
    )
