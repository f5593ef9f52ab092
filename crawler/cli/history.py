"""List the stored copies of a page, newest first."""

import argparse

from crawler.cli.arguments import Parser
from crawler.cli.terminal import say, say_json, table
from crawler.service.history import copies_of, copy_row
from crawler.service.lookup import opened


def configure(parser: Parser) -> None:
    parser.add_url()
    parser.add_json()


def run(args: argparse.Namespace) -> None:
    with opened(args.store) as store:
        url, copies = copies_of(store, args.url)
    rows = [{"url": url} | copy_row(copy) for copy in copies]
    if args.json:
        say_json(rows)
        return
    cells = [
        [
            row["time"] or "",
            row["last_seen"] or "",
            f"{row['length']:,}",
            f"{row['then']} at {row['until']}" if row["until"] else "current",
        ]
        for row in rows
    ]
    say([url, *table(["First seen", "Last seen", ">Bytes", "Then"], cells)])
