"""List the pages that are new, changed or gone: in the last run, or since a time."""

import argparse
import json
from collections import Counter

from crawler.cli.arguments import Parser, moment
from crawler.cli.lookup import opened, since_when
from crawler.cli.terminal import note, say
from crawler.export.rows import iso_time, page_at
from crawler.store import changes


def configure(parser: Parser) -> None:
    parser.add_argument("--since", type=moment, default="last", metavar="TIME", help=moment.__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object for each page")


def run(args: argparse.Namespace) -> None:
    counts: Counter[str] = Counter()
    with opened(args.store) as store:
        since = since_when(store, args.since)
        for doc_id, at in changes.since(store.catalog, since):
            page = page_at(store, doc_id)
            url, kind = store.index.url(page), changes.kind_since(store.catalog, page, since)
            counts[kind] += 1
            say(
                [
                    json.dumps({"url": url, "change": kind, "time": iso_time(at)})
                    if args.json
                    else f"{kind:<8} {url}"
                ]
            )
    if not args.json:
        found = ", ".join(f"{counts[kind]:,} {kind}" for kind in ("new", "changed", "gone"))
        note(f"{found} since {iso_time(max(since, 0)) or 'the start'}")
