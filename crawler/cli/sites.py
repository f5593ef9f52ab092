"""The sites by SiteRank, or by their pages' summed importance until `opic rank` has run."""

import argparse

from crawler.cli.arguments import Parser, count
from crawler.cli.terminal import say, say_json, table
from crawler.service.backend import Target
from crawler.service.rankings import condition

_SHOWN = 50
_COUNTS = ("fetched", "queued", "failed", "excluded")


def configure(parser: Parser) -> None:
    parser.add_argument("number", nargs="?", type=count, metavar="N", help="the same as -n N")
    parser.add_argument("-n", type=count, metavar="N", help=f"how many (default: {_SHOWN}; with --json, all)")
    parser.add_swarm()
    parser.add_json()


def run(args: argparse.Namespace) -> None:
    limit = next((n for n in (args.number, args.n) if n is not None), None if args.json else _SHOWN)
    with Target(args.store, args.swarm).open(follow_worker=False) as crawl:
        rows, known = crawl.sites(limit)
    if args.json:
        say_json(rows)
        return
    by, style = ("siterank", ".6f") if rows and rows[0]["siterank"] else ("importance", ",.2f")
    cells = [
        [
            format(row[by] or 0, style),
            row["site"],
            row["address"] or "-",
            *(f"{row[state]:,}" for state in _COUNTS),
            "-" if row["delay"] is None else f"{row['delay']:.4g} s",
            condition(row),
        ]
        for row in rows
    ]
    say(table([f">{by}", "site", "address", *(f">{state}" for state in _COUNTS), ">delay", ""], cells))
    if len(rows) < known:
        say([f"... and {known - len(rows):,} more; -n shows them"])
