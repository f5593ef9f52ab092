"""Write a row for each page, best first: fetched originals without noindex, unless --all is given."""

import argparse
import os
import signal
import sys
from pathlib import Path

from crawler.cli.arguments import Parser, count, moment
from crawler.cli.lookup import opened, since_when
from crawler.cli.terminal import note, plural, progress_bar
from crawler.errors import UsageError
from crawler.export import formats
from crawler.export.destination import STANDARD_OUTPUT, destination
from crawler.export.rows import FIELDS, page_row
from crawler.store import seal
from crawler.store.store import BLOOM, CATALOG, MAGICS, SEALED

_STORE_FILES = {*MAGICS, *SEALED, BLOOM, seal.NAME, "lock", f"{CATALOG}-wal", f"{CATALOG}-shm"}


def configure(parser: Parser) -> None:
    parser.add_argument(
        "--format", type=str.lower, choices=formats.FORMATS, help="default: by the file's name, else jsonl"
    )
    parser.add_argument("-o", "--output", metavar="FILE", default="-", help="default: standard output")
    parser.add_argument("--top", type=count, metavar="N", help="only the best N pages")
    parser.add_argument("--all", action="store_true", help="every known URL, whatever its state")
    parser.add_argument(
        "--since", type=moment, metavar="TIME", help=f"only what changed since {moment.__doc__}"
    )


def run(args: argparse.Namespace) -> None:
    from crawler.export.selection import Selection, best_first

    name = args.format or formats.format_for(args.output)
    target = Path(os.path.realpath(args.output))
    if target.name in _STORE_FILES and (target.parent / CATALOG).exists():
        raise UsageError(f"{args.output} is part of a store; choose another name")
    if not args.output or target.is_dir():
        raise UsageError(f"-o needs a file's name, and {args.output or '.'} is a directory")
    to_file = args.output not in STANDARD_OUTPUT
    # End as Ctrl-C does, which removes the unfinished file.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with (
            opened(args.store) as store,
            destination(args.output) as file,
            progress_bar(to_file or Path("/dev/stdout").is_file()) as progress,
        ):
            since = None if args.since is None else since_when(store, args.since)
            selection = Selection(every_url=args.all, top=args.top, since=since)
            pages = best_first(store, selection, progress)
            if since is None:
                table = formats.Table(store, FIELDS, (page_row(store, page) for page in pages))
            else:
                rows = (page_row(store, page) | {"change": selection.change(store, page)} for page in pages)
                table = formats.Table(store, (*FIELDS, "change"), rows)
            written = formats.write(name, table, file)
    finally:
        signal.signal(signal.SIGTERM, before)
    if to_file:
        note(f"Wrote {plural(written, 'row')} to {args.output}")
