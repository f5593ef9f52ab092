"""Every field of one page's record, its response headers, its referrer, its links and its analysis."""

import argparse

from crawler.cli.arguments import Parser
from crawler.cli.terminal import labelled, say, say_json
from crawler.service.lookup import opened
from crawler.service.pages import details

_SHOWN = (
    "kind",
    "language",
    "description",
    "author",
    "published",
    "modified",
    "keywords",
    "summary",
    "near_duplicate_of",
    "analysis_error",
)


def configure(parser: Parser) -> None:
    parser.add_url()
    parser.add_json()


def run(args: argparse.Namespace) -> None:
    with opened(args.store) as store:
        record = details(store, args.url)
    if args.json:
        say_json(record)
        return
    status_line, headers, analysis = map(record.pop, ("status_line", "headers", "analysis"))
    say(labelled([(name, _text(value)) for name, value in record.items()]))
    if analysis:
        say(["", *labelled([(name, _text(analysis[name])) for name in _SHOWN if analysis[name]])])
    if status_line:
        say(["", status_line, *(f"{name}: {value}" for name, value in headers)])


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, list):
        return ", ".join(value) or "-"
    return "-" if value is None else str(value)
