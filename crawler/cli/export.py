"""Write the pages out, best first: fetched originals without noindex, unless --all is given."""

import argparse
import dataclasses
import re
import signal
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from crawler.cli.analyse import note_failures
from crawler.cli.arguments import Parser, count, moment
from crawler.cli.terminal import note, progress_bar
from crawler.config.values import parse_size
from crawler.errors import UsageError
from crawler.export import formats
from crawler.export.destination import STANDARD_OUTPUT
from crawler.export.rows import ANALYSIS_FIELDS, FIELDS
from crawler.formatting import did_you_mean
from crawler.service.lookup import is_site, opened, since_when, site_ids
from crawler.service.search import KINDS
from crawler.store.records import STATE_NAMES
from crawler.store.store import Store

_CHUNK_SIZE = 2000


def configure(parser: Parser) -> None:
    def add_list(flag: str, read: Callable[[str], object], meaning: str) -> None:
        def words(text: str) -> list[object]:
            return [read(word.strip()) for word in text.split(",")]

        parser.add_argument(flag, type=words, action="extend", default=[], metavar="A,B", help=meaning)

    add = parser.add_argument
    add("--format", type=str.lower, choices=formats.FORMATS, help="default: by the file's name, else jsonl")
    add(
        "-o",
        "--output",
        metavar="PATH",
        default="-",
        help="a file (.gz or .zst compresses), or a directory for markdown; default: standard output",
    )
    add("--top", type=count, metavar="N", help="only the best N pages that pass the filters")
    add("--by", choices=["importance", "value"], default="importance", help="the order (default: importance)")
    add("--all", action="store_true", help="every known URL, whatever its state")
    add("--since", type=moment, metavar="TIME", help=f"only what changed since {moment.__doc__}")
    add_list("--site", str, "only these sites")
    add_list("--status", _status, "only these HTTP statuses or states")
    add_list("--kind", lambda word: _one_of(word, KINDS, "kind"), f"only these of {', '.join(KINDS)}")
    add_list("--language", _language, "only these languages, such as en or zh")
    add("--distinct", action="store_true", help="only the best of each group of near-duplicates")
    add("--text", action="store_true", help="add the title, main text, summary, keywords and more")
    add("--markdown", action="store_true", help="add the main text as Markdown")
    add_list("--fields", str, "only these fields, in this order")
    add(
        "--chunks",
        type=count,
        nargs="?",
        const=_CHUNK_SIZE,
        metavar="SIZE",
        help=f"write passages of up to SIZE characters instead (default: {_CHUNK_SIZE})",
    )
    add(
        "--records",
        nargs="?",
        const="",
        metavar="TABLE",
        help="write the records of a table instead (default: the main one)",
    )
    add(
        "--field",
        action="append",
        default=[],
        metavar="NAME=CSS",
        help="a column of your own, such as price=.price or link=a@href",
    )
    add("--each", metavar="CSS", help="a record of your own columns for every match on a page")
    add("--links", action="store_true", help="write the pages' links instead, as source and target")
    add(
        "--broken",
        action="store_true",
        help="write broken links, broken images and redirect chains instead, each with the page to mend",
    )
    add("--versions", action="store_true", help="put every stored copy of each page in a WARC")
    add(
        "--max-size", type=_size, metavar="SIZE", help="split a WARC into numbered files of this size, as 1GB"
    )


def run(args: argparse.Namespace) -> None:
    from crawler.export.exporting import Export  # numpy is slow to import
    from crawler.export.options import ExportOptions

    if args.records is None:
        args.fields = list(map(_field, args.fields))
    options = ExportOptions(
        **{one.name: getattr(args, one.name) for one in dataclasses.fields(ExportOptions)}
    )
    options.check()
    to_file = args.output not in STANDARD_OUTPUT
    # End as Ctrl-C does, which removes the unfinished file.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with opened(args.store) as store, progress_bar(to_file or Path("/dev/stdout").is_file()) as progress:
            sites = frozenset(site_id for name in args.site for site_id in _site_ids(store, name))
            since = None if args.since is None else since_when(store, args.since)
            export = Export(store, options, sites, since, note)
            written = export.run(progress)
    finally:
        signal.signal(signal.SIGTERM, before)
    note_failures(export.failures)
    if to_file:
        note(f"Wrote {written}")


def _site_ids(store: Store, name: str) -> list[int]:
    if not is_site(name):
        raise UsageError(f"--site takes a site without a path, not {name!r}")
    if not (found := site_ids(store, name)):
        raise UsageError(f"the store has no site {name!r}; `opic sites` lists them")
    return found


def _one_of(word: str, choices: Collection[str], noun: str) -> str:
    if word.lower() not in choices:
        hint = did_you_mean(word.lower(), choices) or f"; there are {', '.join(choices)}"
        raise UsageError(f"there is no {noun} {word!r}{hint}")
    return word.lower()


def _field(word: str) -> str:
    return _one_of(word, (*FIELDS, "value", *ANALYSIS_FIELDS, "change"), "field")


def _status(word: str) -> str:
    return (
        word if re.fullmatch("[1-9][0-9][0-9]", word) else _one_of(word, STATE_NAMES, "HTTP status or state")
    )


def _language(word: str) -> str:
    """A language code without its region, which the analysis does not record."""
    if not (found := re.fullmatch("([a-z]{2,3})([-_][a-z0-9]+)*", word.lower())):
        raise argparse.ArgumentTypeError(f"{word!r} is not a language code such as en or zh")
    return found[1]


def _size(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 500MB or 1GB") from None
