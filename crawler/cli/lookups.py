"""The commands that say where a URL stands in a crawl or a swarm."""

import argparse
from dataclasses import asdict

from crawler.cli.arguments import Parser
from crawler.cli.terminal import labelled, note, say, say_json
from crawler.export.rows import Row
from crawler.service.backend import Target
from crawler.service.listing import PageFilter, every_page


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
    """List every page that links or redirects to a URL or shows it, and the URL's own links and assets, each
    with its state. Links marked nofollow are not recorded."""

    def configure(self, parser: Parser) -> None:
        parser.add_url()
        parser.add_swarm()
        parser.add_json()

    def run(self, args: argparse.Namespace) -> None:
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


def _state(row: Row) -> str:
    return f"{row['state']} ({row['reason']})" if row["reason"] else str(row["state"])
