"""Show what changed in a page's main content, word by word: by default, in its last change."""

import argparse

from crawler.cli import diff_lines
from crawler.cli.arguments import Parser, moment
from crawler.cli.terminal import say, say_json
from crawler.service.history import copies_of, diff, moment_in, pair_between
from crawler.service.lookup import opened


def configure(parser: Parser) -> None:
    parser.add_url()
    add = parser.add_argument
    add("--from", dest="start", type=moment, metavar="TIME", help=f"the older copy's time: {moment.__doc__}")
    add("--to", dest="end", type=moment, metavar="TIME", help="the newer copy's time (default: now)")
    parser.add_json()


def run(args: argparse.Namespace) -> None:
    with opened(args.store) as store:
        url, copies = copies_of(store, args.url)
        start, end = (None if time is None else moment_in(store, time) for time in (args.start, args.end))
        found = diff(store, url, *pair_between(url, copies, start, end))
    if args.json:
        say_json(found)
        return
    say([url, f"from {found['from']} to {found['to']}", ""])
    diff_lines.show(found)
