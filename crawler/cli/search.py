"""Find the pages that have all the words, best first. New and changed pages are indexed beforehand."""

import argparse
from dataclasses import asdict

from crawler.cli.arguments import Parser, count
from crawler.cli.terminal import note, progress_bar, say, say_json
from crawler.service.lookup import opened
from crawler.service.search import KINDS, search
from crawler.swarm.marker import WORKER


def configure(parser: Parser) -> None:
    parser.dashed_words = True
    parser.add_argument(
        "words", nargs="+", metavar="WORDS", help="""words, '"a phrase"', and -word to leave pages out"""
    )
    parser.add_argument(
        "-n", "--top", type=count, default=10, metavar="N", help="how many pages (default: 10)"
    )
    parser.add_argument("--site", help="only this site; without a scheme, http and https")
    parser.add_argument("--language", metavar="CODE", help="only pages in this language, such as en or zh")
    parser.add_argument("--kind", choices=KINDS, help="only pages of this kind")
    parser.add_json()


def run(args: argparse.Namespace) -> None:
    with opened(args.store) as store, progress_bar() as progress:
        if store.catalog.get(WORKER):
            note("This is one worker's store; to search the whole swarm's pages, join them with `opic merge`")
        filters = {"site": args.site, "language": args.language, "kind": args.kind}
        hits = search(store, " ".join(args.words), args.top, progress=progress, **filters)
    if args.json:
        say_json([asdict(hit) for hit in hits])
    elif not hits:
        say(["No page matches."])
    else:
        for place, hit in enumerate(hits, 1):
            lines = [f"{place:>2}. {hit.title or '(no title)'}", f"    {hit.url}", f"    {hit.snippet}"]
            say(["", *lines] if place > 1 else lines)
