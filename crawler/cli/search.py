"""Find the passages that answer a question, best first. New and changed pages are indexed beforehand."""

import argparse
from dataclasses import asdict
from math import inf
from urllib.parse import quote

from crawler.cli.arguments import Parser, count, seconds
from crawler.cli.terminal import note, progress_bar, say, say_json
from crawler.errors import UsageError
from crawler.service.lookup import opened
from crawler.service.search import KINDS, Hit, search
from crawler.swarm.marker import WORKER


def configure(parser: Parser) -> None:
    parser.dashed_words = True
    parser.add_argument(
        "words",
        nargs="+",
        metavar="QUESTION",
        help="""any words, '"a phrase"', and -word to leave pages out""",
    )
    parser.add_argument(
        "-n", "--top", type=count, default=10, metavar="N", help="how many pages (default: 10)"
    )
    parser.add_argument("--site", help="only this site; without a scheme, http and https")
    parser.add_argument("--language", metavar="CODE", help="only pages in this language, such as en or zh")
    parser.add_argument("--kind", choices=KINDS, help="only pages of this kind")
    parser.add_argument(
        "--semantic",
        action="store_true",
        help="also rank by meaning; it downloads a model and embeds the pages",
    )
    parser.add_argument("--model", metavar="NAME|DIR", help="the embedding model, which the store remembers")
    parser.add_argument(
        "--max-time",
        type=seconds,
        metavar="TIME",
        help="embed for this long at most, such as 2m, and then search",
    )
    parser.add_json()


def run(args: argparse.Namespace) -> None:
    if args.max_time is not None and not (args.semantic or args.model):
        raise UsageError("--max-time limits the embedding of pages, so it goes with --semantic")
    with opened(args.store) as store, progress_bar() as progress:
        if store.catalog.get(WORKER):
            note("This is one worker's store; to search the whole swarm's pages, join them with `opic merge`")
        filters = {"site": args.site, "language": args.language, "kind": args.kind}
        hits = search(
            store,
            " ".join(args.words),
            args.top,
            semantic=args.semantic,
            model=args.model,
            embedding_seconds=inf if args.max_time is None else args.max_time,
            progress=progress,
            **filters,
        )
    if args.json:
        say_json([asdict(hit) for hit in hits])
    elif not hits:
        say(["No page matches."])
    else:
        for place, hit in enumerate(hits, 1):
            say(["", *_lines(place, hit)] if place > 1 else _lines(place, hit))


def _lines(place: int, hit: Hit) -> list[str]:
    # A route has a fragment already.
    anchor = (
        "#" + quote(hit.anchor, safe="=:/", errors="replace") if hit.anchor and "#" not in hit.url else ""
    )
    lines = [
        hit.url + anchor,
        " › ".join(name for name in hit.heading_path if name not in hit.title),
        hit.snippet,
    ]
    return [f"{place:>2}. {hit.title or '(no title)'}", *(f"    {line}" for line in lines if line)]
