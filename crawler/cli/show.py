"""Every field of one page's record, its response headers, its referrer, its links and its analysis."""

import argparse
from dataclasses import asdict

from crawler.analysis.results import Results
from crawler.cli.arguments import Parser
from crawler.cli.lookup import known_page, opened
from crawler.cli.terminal import labelled, say, say_json
from crawler.cli.top import title
from crawler.export.rows import page_row, url_of
from crawler.store.records import UNIT, PageFlag
from crawler.web.headers import parse_head
from crawler.web.urls import redact

# Fields of the record that the row already holds under a plainer name.
_RENAMED = ("id", "media_type", "points_to")
_SHOWN = ("kind", "language", "description", "keywords", "summary", "near_duplicate_of", "analysis_error")


def configure(parser: Parser) -> None:
    parser.add_url()
    parser.add_json()


def run(args: argparse.Namespace) -> None:
    with opened(args.store) as store:
        url, page = known_page(store, args.url)
        page, head, _ = store.read_content(page)
        record = page_row(store, page, url) | {"title": title(store, page)}
        record["links"] = len(store.index.links(page.id))
        with Results(store) as results:
            if analysis := results.get(page):
                analysis["near_duplicate_of"] = url_of(store, analysis["near_duplicate_of"] or 0)
    record |= {name: value for name, value in asdict(page).items() if name not in (*record, *_RENAMED)}
    record["cash"] = page.cash / UNIT
    record["flags"] = [
        name.lower() for name, bit in vars(PageFlag).items() if name.isupper() and page.flags & bit
    ]
    status_line, headers = parse_head(head)
    headers = [(name, redact(value)) for name, value in headers]
    if args.json:
        say_json(record | {"status_line": status_line or None, "headers": headers, "analysis": analysis})
        return
    say(labelled([(name, _text(value)) for name, value in record.items()]))
    if analysis:
        say(["", *labelled([(name, _text(analysis[name])) for name in _SHOWN if analysis[name]])])
    if head:
        say(["", status_line, *(f"{name}: {value}" for name, value in headers)])


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, list):
        return ", ".join(value) or "-"
    return "-" if value is None else str(value)
