"""List the pages that are new, changed or gone: in the last run, or since a time."""

import argparse
import json
from collections import Counter

from crawler.cli import diff_lines
from crawler.cli.arguments import Parser, moment
from crawler.cli.terminal import note, say
from crawler.export.rows import iso_time
from crawler.service.history import changes_since
from crawler.service.lookup import opened, since_when


def configure(parser: Parser) -> None:
    parser.add_argument("--since", type=moment, default="last", metavar="TIME", help=moment.__doc__)
    parser.add_argument("--diff", action="store_true", help="show what changed in each changed page")
    parser.add_argument("--json", action="store_true", help="print one JSON object for each page")


def run(args: argparse.Namespace) -> None:
    counts: Counter[str] = Counter()
    with opened(args.store) as store:
        since = since_when(store, args.since)
        for row in changes_since(store, since, args.diff):
            counts[row["change"]] += 1
            say([json.dumps(row) if args.json else f"{row['change']:<8} {row['url']}"])
            if row.get("diff") and not args.json:
                diff_lines.show(row["diff"], brief=True)
    if not args.json:
        found = ", ".join(f"{counts[kind]:,} {kind}" for kind in ("new", "changed", "gone"))
        note(f"{found} since {iso_time(max(since, 0)) or 'the start'}")
