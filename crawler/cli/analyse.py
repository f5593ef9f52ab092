"""Work out the text, language, keywords and kind of new and changed pages, and mark near-duplicates."""

import argparse
from collections.abc import Mapping
from typing import Any

from crawler.analysis import selectors
from crawler.cli.arguments import Parser, count
from crawler.cli.terminal import labelled, note, note_failed_analyses, progress_bar, say, say_json
from crawler.errors import UsageError
from crawler.formatting import plural
from crawler.service.lookup import opened

_MOST_WORKERS = 256
_MOST_LISTED = 8


def configure(parser: Parser) -> None:
    parser.add_argument("--workers", type=count, metavar="N", help="processes (default: one for each core)")
    parser.add_argument("--again", action="store_true", help="analyse every page again")
    for flag, meaning in ("--content", "a page's main regions"), ("--remove", "the parts to leave out"):
        parser.add_argument(
            flag, type=_selectors, metavar="CSS", help=f"{meaning}, from now on; '' for the default"
        )
    parser.add_json()


def run(args: argparse.Namespace) -> None:
    from crawler.analysis.results import Results
    from crawler.analysis.runner import analyse_store
    from crawler.analysis.search.database import SEARCH

    if args.workers is not None and not 1 <= args.workers <= _MOST_WORKERS:
        raise UsageError(f"--workers takes a number from 1 to {_MOST_WORKERS}")
    if args.content is not None or args.remove is not None:
        with opened(args.store, write=True) as store:
            selectors.remember(store.catalog, vars(args))
    with opened(args.store) as store:
        if args.again:
            with Results(store) as results:
                results.expire()
            SEARCH.discard(args.store)
        with progress_bar() as progress:
            done = analyse_store(store, progress, args.workers)
        with Results(store) as results:
            summary = results.summary()
    if args.json:
        say_json({"analysed": done, "analysis": summary})
    elif summary is None:
        say(["The store has no pages or documents to analyse."])
    else:
        first = f"Analysed {plural(done, 'page')}." if done else "No page is new or changed."
        say([first, "", *labelled(summary_text(summary))])
    note_failures(summary["skipped"] if summary else {})


def note_failures(causes: Mapping[str, int]) -> None:
    from crawler.analysis.results import MOST_TRIES, RETRIED_ERRORS

    note_failed_analyses(causes)
    if causes:
        retried = [cause for cause in RETRIED_ERRORS if cause in causes]
        plan = f"; after {' or '.join(retried)} it is tried again later, up to {MOST_TRIES} times in all"
        note(f"Such a page keeps its earlier text, if it had any{plan if retried else ''}")


def _selectors(text: str) -> str:
    try:
        return selectors.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"bad value {text!r}: {error}") from None


def summary_text(summary: dict[str, Any]) -> list[tuple[str, str]]:
    totals = f"{plural(summary['pages'], 'page')}, {plural(summary['near_duplicates'], 'near-duplicate')}"
    pairs = [("Analysis", totals)]
    for name in ("kinds", "languages", "skipped"):
        counts = [f"{value} {number:,}" for value, number in summary[name].items()]
        if rest := counts[_MOST_LISTED:]:
            counts[_MOST_LISTED:] = [f"and {len(rest)} more"]
        if counts:
            pairs.append((f"  {name}", ", ".join(counts)))
    return pairs
