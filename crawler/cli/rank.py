"""Compute PageRank over the stored links and SiteRank as its sum for each site, and save both."""

import argparse
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from crawler.cli.arguments import Parser, count
from crawler.cli.lookup import opened
from crawler.cli.terminal import progress_bar, say, say_json, table
from crawler.errors import StoreLockedError
from crawler.formatting import plural
from crawler.store.store import Store

if TYPE_CHECKING:
    from crawler.analysis.pagerank import Ranks


def configure(parser: Parser) -> None:
    parser.add_argument("-n", type=count, default=10, metavar="N", help="pages and sites shown (default: 10)")
    parser.add_argument(
        "--discount-templates", action="store_true", help="ignore links on nearly all of a site's pages"
    )
    parser.add_json()


def run(args: argparse.Namespace) -> None:
    from crawler.analysis import pagerank

    with ExitStack() as stack:
        try:
            store = stack.enter_context(opened(args.store, write=True))
        except StoreLockedError:
            store = stack.enter_context(opened(args.store))
        progress = stack.enter_context(progress_bar())
        ranks = pagerank.compute(store, progress, args.discount_templates)
        if store.writable:
            pagerank.save(store, ranks, progress)
        found = {"nodes": ranks.nodes, "links": ranks.links, "saved": store.writable}
        best = _best(store, ranks, args.n)
    if args.json:
        say_json(found | best)
        return
    say([f"Ranked {plural(ranks.nodes, 'page')} by {plural(ranks.links, 'link')}.", ""])
    for rows, value, name in (best["pages"], "pagerank", "url"), (best["sites"], "siterank", "site"):
        say([*table([f">{value}", name], [[f"{row[value]:.6f}", row[name]] for row in rows]), ""])
    if store.writable:
        say(["Saved: `opic top --by pagerank`, `opic sites` and `opic export` now show these ranks."])
    else:
        say(["The ranks were not saved, as a crawl is writing to the store. Run this again when it ends."])


def _best(store: Store, ranks: "Ranks", number: int) -> dict[str, list[dict[str, Any]]]:
    import numpy as np

    from crawler.analysis.pagerank import best_ids

    doc_ids = best_ids(store, ranks, number)
    site_ids = [at for at in np.argsort(-ranks.sites, kind="stable")[:number].tolist() if ranks.sites[at]]
    return {
        "pages": [
            {"url": store.index.url(store.pages[at]), "pagerank": ranks.pages.item(at)} for at in doc_ids
        ],
        "sites": [{"site": store.index.site_name(at), "siterank": ranks.sites.item(at)} for at in site_ids],
    }
