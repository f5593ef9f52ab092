"""The commands that say what is known of one URL."""

import argparse
from dataclasses import asdict

from crawler.cli.arguments import Parser
from crawler.cli.terminal import labelled, note, say, say_json
from crawler.export.rows import Row
from crawler.service.backend import Target
from crawler.service.lookup import opened
from crawler.service.pages import details


class Show:
    """Every field of one page's record, its response headers, its referrer, its links and its analysis."""

    def configure(self, parser: Parser) -> None:
        parser.add_url()
        parser.add_json()

    def run(self, args: argparse.Namespace) -> None:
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


class Explain:
    """Say why a URL was or was not fetched. It need not be in the store."""

    def configure(self, parser: Parser) -> None:
        parser.add_url()
        parser.add_swarm()
        parser.add_json()

    def run(self, args: argparse.Namespace) -> None:
        with Target(args.store, args.swarm).open() as crawl:
            found = crawl.explain(args.url)
        if args.json:
            say_json(asdict(found))
        else:
            say(labelled(found.lines()))


class Links:
    """List every page that links or redirects to a URL, and the URL's own links, each with its state."""

    def configure(self, parser: Parser) -> None:
        parser.add_url()
        parser.add_swarm()
        parser.add_json()

    def run(self, args: argparse.Namespace) -> None:
        from crawler.service.listing import PageFilter, every_page  # `show` starts without numpy

        with Target(args.store, args.swarm).open() as crawl:
            url = crawl.known_url(args.url)
            found = {
                "incoming": list(every_page(crawl, PageFilter(links_to=url))),
                "outgoing": list(every_page(crawl, PageFilter(linked_from=url))),
            }
            if remark := crawl.list_pages(PageFilter(links_to=url), "", 1).note:
                note(remark)
        if args.json:
            say_json({"url": url, **found})
            return
        say([url])
        for name, rows in found.items():
            width = max((len(_state(row)) for row in rows), default=0)
            say(["", f"{name.capitalize()}: {len(rows):,}"])
            say(f"  {_state(row):<{width}}  {row['url']}" for row in rows)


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


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, list):
        return ", ".join(value) or "-"
    return "-" if value is None else str(value)


def _state(row: Row) -> str:
    return f"{row['state']} ({row['reason']})" if row["reason"] else str(row["state"])
