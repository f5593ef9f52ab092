"""Remove pages or whole sites. Their URLs stay known as excluded, so that no link brings them back."""

import argparse
from array import array
from itertools import chain

from crawler.analysis.results import Results
from crawler.analysis.search import upkeep as search_upkeep
from crawler.cli.arguments import Parser
from crawler.cli.terminal import say
from crawler.errors import UsageError
from crawler.formatting import plural
from crawler.service.lookup import known_page, named_site_ids, opened


def configure(parser: Parser) -> None:
    parser.add_argument("urls", nargs="*", metavar="URL", help="a page to delete")
    parser.add_argument(
        "--site", action="append", default=[], help="delete all its pages; without a scheme, http and https"
    )


def run(args: argparse.Namespace) -> None:
    if not args.urls and not args.site:
        raise UsageError("name what to delete: URLs, or --site SITE")
    from crawler.maintenance.delete import delete_pages

    # Every name is checked before opening for writing, so that a mistake leaves the store untouched.
    with opened(args.store) as store:
        doc_ids = {known_page(store, text)[1].id for text in args.urls}
        sites = {site_id for text in args.site for site_id in named_site_ids(store, text)}
    with opened(args.store, write=True) as store:
        of_sites = (at for site_id in sites for at in store.index.doc_ids_of(site_id) if at not in doc_ids)
        chosen = array("I", chain(sorted(doc_ids), of_sites))
        with Results(store) as results:  # first: if this is interrupted, an analysis can be redone
            results.forget(chosen)
        deleted = delete_pages(store, chosen)
        search_upkeep.purge(store)
    say([f"Deleted {plural(deleted, 'page')}. `opic compact` gives the space back to the disk."])
