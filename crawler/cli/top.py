"""The best fetched pages, without duplicates."""

import argparse

from crawler.cli.arguments import Parser, count
from crawler.cli.terminal import progress_bar, say, say_json, table
from crawler.errors import UsageError
from crawler.service.backend import Target

_TITLE_WIDTH = 70


def configure(parser: Parser) -> None:
    parser.add_argument("number", nargs="?", type=count, metavar="N", help="the same as -n N")
    parser.add_argument("-n", type=count, default=20, metavar="N", help="how many pages (default: 20)")
    parser.add_argument(
        "--by", choices=["importance", "value", "pagerank"], help="the order (default: importance)"
    )
    parser.add_argument(
        "--discount-templates",
        action="store_true",
        help="order by a fresh PageRank that ignores links on nearly all of a site's pages",
    )
    parser.add_swarm()
    parser.add_json()


def run(args: argparse.Namespace) -> None:
    if args.discount_templates and args.by not in (None, "pagerank"):
        raise UsageError(f"--discount-templates orders by PageRank, so it cannot go with --by {args.by}")
    by = args.by or ("pagerank" if args.discount_templates else "importance")
    number = args.n if args.number is None else args.number
    order = "discounted_pagerank" if args.discount_templates else by
    with (
        Target(args.store, args.swarm).open(follow_worker=False) as crawl,
        progress_bar(args.discount_templates or by == "value") as progress,
    ):
        rows, fetched = crawl.top(number, order, progress)
    if args.json:
        say_json(rows)
    elif rows:
        style = ".6f" if by == "pagerank" else ",.2f"
        cells = [
            [str(place), format(row[by] or 0, style), row["url"], _short(row["title"] or "")]
            for place, row in enumerate(rows, 1)
        ]
        say(table([">#", f">{by}", "url", "title"], cells))
    elif not fetched:
        say(["No page has been fetched yet."])


def _short(text: str) -> str:
    return text if len(text) <= _TITLE_WIDTH else f"{text[: _TITLE_WIDTH - 3]}..."
