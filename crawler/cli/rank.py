"""Compute PageRank over the stored links and SiteRank as its sum for each site, and save both."""

import argparse
from contextlib import ExitStack

from crawler.cli.arguments import Parser, count
from crawler.cli.terminal import progress_bar, say, say_json, table
from crawler.errors import StoreLockedError
from crawler.formatting import plural
from crawler.service.lookup import opened
from crawler.service.rankings import rank


def configure(parser: Parser) -> None:
    parser.add_argument("-n", type=count, default=10, metavar="N", help="pages and sites shown (default: 10)")
    parser.add_argument(
        "--discount-templates", action="store_true", help="ignore links on nearly all of a site's pages"
    )
    parser.add_json()


def run(args: argparse.Namespace) -> None:
    with ExitStack() as stack:
        try:
            store = stack.enter_context(opened(args.store, write=True))
        except StoreLockedError:
            store = stack.enter_context(opened(args.store))
        found = rank(store, args.n, args.discount_templates, stack.enter_context(progress_bar()))
    if args.json:
        say_json(found)
        return
    say([f"Ranked {plural(found['nodes'], 'page')} by {plural(found['links'], 'link')}.", ""])
    for rows, value, name in (found["pages"], "pagerank", "url"), (found["sites"], "siterank", "site"):
        say([*table([f">{value}", name], [[f"{row[value]:.6f}", row[name]] for row in rows]), ""])
    if found["saved"]:
        say(["Saved: `opic top --by pagerank`, `opic sites` and `opic export` now show these ranks."])
    else:
        say(["The ranks were not saved, as a crawl is writing to the store. Run this again when it ends."])
