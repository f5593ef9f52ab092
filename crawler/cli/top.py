"""The best fetched pages, without duplicates."""

import argparse
from dataclasses import replace

from crawler.cli.arguments import Parser, count
from crawler.cli.lookup import opened
from crawler.cli.terminal import progress_bar, say, say_json, table
from crawler.console.boards import Place, swarm_board
from crawler.errors import OpicError, UsageError
from crawler.export.rows import Row, page_row
from crawler.store.importance import best_pages
from crawler.store.records import Page
from crawler.store.store import Store
from crawler.web.headers import header_value
from crawler.web.links import parse_page

_TITLE_WIDTH = 70


def configure(parser: Parser) -> None:
    parser.add_argument("number", nargs="?", type=count, metavar="N", help="the same as -n N")
    parser.add_argument("-n", type=count, default=20, metavar="N", help="how many pages (default: 20)")
    parser.add_argument("--by", choices=["importance", "pagerank"], help="the order (default: importance)")
    parser.add_argument(
        "--discount-templates",
        action="store_true",
        help="order by a fresh PageRank that ignores links on nearly all of a site's pages",
    )
    parser.add_swarm()
    parser.add_json()


def run(args: argparse.Namespace) -> None:
    if args.discount_templates and args.by == "importance":
        raise UsageError("--discount-templates orders by PageRank, so it cannot go with --by importance")
    by = args.by or ("pagerank" if args.discount_templates else "importance")
    number = args.n if args.number is None else args.number
    if notice := (crawl := Place(args.store, args.swarm)).notice(of_workers=False):
        if by != "importance":
            raise UsageError("PageRank needs the link graph, which a swarm has once it is merged")
        with swarm_board(crawl, notice) as swarm:
            _show(
                [row | {"title": None} for row in swarm.pages(number)] if number else [], by, args.json, False
            )
        return
    with opened(args.store) as store:
        pages = (
            _best_without_templates(store, number) if args.discount_templates else _best(store, by, number)
        )
        rows: list[Row] = [page_row(store, page) | {"title": title(store, page)} for page in pages]
    _show(rows, by, args.json, store.totals.count("fetched") > 0)


def _show(rows: list[Row], by: str, as_json: bool, any_fetched: bool) -> None:
    if as_json:
        say_json(rows)
    elif rows:
        style = ",.2f" if by == "importance" else ".6f"
        cells = [
            [str(place), format(row[by] or 0, style), row["url"], _short(row["title"] or "")]
            for place, row in enumerate(rows, 1)
        ]
        say(table([">#", f">{by}", "url", "title"], cells))
    elif not any_fetched:
        say(["No page has been fetched yet."])


def title(store: Store, page: Page) -> str | None:
    page, head, body = store.read_content(page)
    if not body:
        return None
    content_type = header_value(head, "content-type") or store.labels[page.media_type]
    return parse_page(body, store.index.url(page), content_type).title or None


def _best(store: Store, by: str, number: int) -> list[Page]:
    if by == "importance":
        return best_pages(store, number)
    from crawler.export.selection import Selection, best_first

    with progress_bar() as progress:
        pages = list(best_first(store, Selection(noindex=True, top=number, by=by), progress))
    if pages and not pages[0].pagerank:
        raise OpicError("no page has a PageRank yet; run `opic rank` first")
    return pages


def _best_without_templates(store: Store, number: int) -> list[Page]:
    from crawler.analysis import pagerank

    with progress_bar() as progress:
        ranks = pagerank.compute(store, progress, discount_templates=True)
    ids = pagerank.best_ids(store, ranks, number)
    return [replace(store.pages[doc_id], pagerank=ranks.pages.item(doc_id)) for doc_id in ids]


def _short(text: str) -> str:
    return text if len(text) <= _TITLE_WIDTH else f"{text[: _TITLE_WIDTH - 3]}..."
