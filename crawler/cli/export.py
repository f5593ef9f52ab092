"""Write the pages out, best first: fetched originals without noindex, unless --all is given."""

import argparse
import json
import os
import re
import signal
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from crawler.analysis.database import ANALYSIS
from crawler.analysis.search.database import SEARCH
from crawler.cli.analyse import note_failures
from crawler.cli.arguments import Parser, count, moment
from crawler.cli.terminal import note, progress_bar
from crawler.config.values import parse_size
from crawler.errors import OpicError, UsageError
from crawler.export import chunk_history, formats, markdown_folder
from crawler.export.destination import STANDARD_OUTPUT, destination, is_stream
from crawler.export.rows import ANALYSIS_FIELDS, EDGE_FIELDS, FIELDS, TEXT_FIELDS, Row, edge_rows
from crawler.formatting import did_you_mean, plural
from crawler.service.lookup import is_site, opened, since_when, site_ids
from crawler.store import manifest
from crawler.store.assets import with_assets
from crawler.store.log_files import LOG_NAMES
from crawler.store.records import STATE_NAMES, Page
from crawler.store.store import BLOOM, CATALOG, MAGICS, SEALED, Store

if TYPE_CHECKING:
    from crawler.export.query import Query

_STORE_FILES = {
    *MAGICS,
    *SEALED,
    *LOG_NAMES,
    *ANALYSIS.files,
    *SEARCH.files,
    *chunk_history.CHUNKS.files,
    BLOOM,
    manifest.NAME,
    "lock",
    f"{CATALOG}-wal",
    f"{CATALOG}-shm",
}
_KINDS = ("content", "list", "login", "error")
_CHUNK_SIZE = 2000
_SMALLEST_CHUNK = 50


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
    add_list("--kind", lambda word: _one_of(word, _KINDS, "kind"), f"only these of {', '.join(_KINDS)}")
    add_list("--language", _language, "only these languages, such as en or zh")
    add("--distinct", action="store_true", help="only the best of each group of near-duplicates")
    add("--text", action="store_true", help="add the title, main text, summary, keywords and more")
    add("--markdown", action="store_true", help="add the main text as Markdown")
    add_list("--fields", _field, "only these fields, in this order")
    add(
        "--chunks",
        type=count,
        nargs="?",
        const=_CHUNK_SIZE,
        metavar="SIZE",
        help=f"write passages of up to SIZE characters instead (default: {_CHUNK_SIZE})",
    )
    add("--links", action="store_true", help="write the pages' links instead, as source and target")
    add("--versions", action="store_true", help="put every stored copy of each page in a WARC")
    add(
        "--max-size", type=_size, metavar="SIZE", help="split a WARC into numbered files of this size, as 1GB"
    )


def run(args: argparse.Namespace) -> None:
    form = formats.format_for(args.output, args.format)
    _check(args, form)
    to_file = args.output not in STANDARD_OUTPUT
    failures: Counter[str] = Counter()
    # End as Ctrl-C does, which removes the unfinished file.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with opened(args.store) as store, progress_bar(to_file or Path("/dev/stdout").is_file()) as progress:
            written = _export(store, args, form, progress, failures)
    finally:
        signal.signal(signal.SIGTERM, before)
    note_failures(failures)
    if to_file:
        note(f"Wrote {written}")


def _export(
    store: Store,
    args: argparse.Namespace,
    form: formats.Format,
    progress: Callable[[str, int, int], None],
    failures: Counter[str],
) -> str:
    from crawler.export.query import matches, rows

    fields = _fields(args, form)
    query = _query(store, args, form, fields)
    with closing(matches(store, query, progress, failures)) as found:
        if form.name == "markdown":
            return _folder(args, rows(store, query, found, fields))
        if args.chunks:
            return _chunks(store, args, form, rows(store, query, found, fields))
        pages = (match.page for match in found)
        if form.name == "warc":
            is_part = query.filters or args.top is not None or args.site or args.status
            return _archive(store, args, form, with_assets(store, pages) if is_part else pages)
        if args.links:
            table = formats.Table(EDGE_FIELDS, (edge for page in pages for edge in edge_rows(store, page)))
        else:
            table = formats.Table(fields, rows(store, query, found, fields))
        with _output(args.output, form) as file:
            if (query.analyse or query.filters) and not args.links and is_stream(args.output):
                table.rows = _flushing(table.rows, file)
            return f"{plural(formats.write(form, table, file), 'row')} to {args.output}"


def _folder(args: argparse.Namespace, pages: Iterator[Row]) -> str:
    if args.since is not None:
        note("--since changes nothing here: the folder gets every page, and only changed files are rewritten")
    tally = markdown_folder.write(pages, args.output)
    written = (
        f"{plural(tally.written, 'file')} to {args.output}"
        f" ({tally.unchanged:,} unchanged, {tally.removed:,} removed)"
    )
    if tally.blocked:
        raise OpicError(
            f"wrote {written}, but not {plural(len(tally.blocked), 'page')}, such as {tally.blocked[0]}:"
            " an edited file, another's file or a symbolic link is in the way; move it and export again"
        )
    return written


def _chunks(store: Store, args: argparse.Namespace, form: formats.Format, pages: Iterator[Row]) -> str:
    from crawler.export import chunks

    since = None if args.since is None else since_when(store, args.since)
    with ExitStack() as stack:
        file = stack.enter_context(_output(args.output, form))
        if os.access(store.directory, os.W_OK):
            history = stack.enter_context(chunk_history.opened(store.directory, _series(args)))
            if since and history.is_new:
                note("No export with this size and these filters came before, so there are no ids to delete")
            rows = chunks.rows(store, pages, args.chunks, history, since)
        elif since is None:
            note(f"{store.directory} is read-only, so no later --since can build on this export")
            rows = (chunk for page in pages for chunk in chunks.of_page(page, args.chunks))
        else:
            raise UsageError(
                f"--chunks --since saves the ids in the store, and {store.directory} is read-only"
            )
        fields = chunks.FIELDS if since is None else (*chunks.FIELDS, "change")
        return f"{plural(formats.write(form, formats.Table(fields, rows), file), 'row')} to {args.output}"


def _series(args: argparse.Namespace) -> str:
    """The flags that decide which chunks an export holds."""
    filters = {name: sorted(set(getattr(args, name))) for name in ("site", "status", "kind", "language")}
    order = args.by if args.top is not None or args.distinct else None
    return json.dumps([args.chunks, args.all, args.top, args.distinct, order, filters])


def _flushing(rows: Iterable[Row], file: BinaryIO) -> Iterator[Row]:
    """Flush after each row, since the next page may take seconds to analyse."""
    for row in rows:
        yield row
        file.flush()


def _archive(store: Store, args: argparse.Namespace, form: formats.Format, pages: Iterator[Page]) -> str:
    from crawler.export import warc
    from crawler.export.warc_records import Records

    records, name = Records(store, bool(form.compression), args.versions, args.all), args.output
    if not args.max_size:
        with _output(name, form) as file:
            written = warc.write(records, pages, file, "" if is_stream(name) else Path(name).name)
        return f"{plural(written, 'page')} to {name}"
    written, files = warc.write_series(records, pages, name, args.max_size)
    if os.path.exists(stale := warc.numbered(name, files)):
        note(f"{stale} and any after it are left from an earlier export")
    return f"{plural(written, 'page')} to {plural(files, 'file')}, starting with {warc.numbered(name, 0)}"


@contextmanager
def _output(name: str, form: formats.Format) -> Iterator[BinaryIO]:
    with destination(name) as file:
        if form.is_binary and file.isatty():
            raise UsageError(f"{form.name}{form.compression} is not for a terminal; name a file with -o")
        yield file


def _check(args: argparse.Namespace, form: formats.Format) -> None:
    target = Path(os.path.realpath(args.output))
    if target.name in _STORE_FILES and (target.parent / CATALOG).exists():
        raise UsageError(f"{args.output} is part of a store; choose another name")
    if form.name == "markdown":
        markdown_folder.check(args.output)
    elif not args.output or os.path.isdir(target):
        raise UsageError(
            f"-o needs a file's name, and {args.output or '.'} is a directory; try --format markdown"
        )
    if args.chunks is not None:
        if form.name in ("warc", "markdown"):
            raise UsageError(f"--chunks writes a table, so it cannot go with the format {form.name}")
        if args.chunks < _SMALLEST_CHUNK:
            raise UsageError(f"--chunks takes a size of at least {_SMALLEST_CHUNK} characters")
    for flag in ("text", "markdown", "fields", "links"):
        if getattr(args, flag) and form.name == "warc":
            raise UsageError(f"--{flag} is for tables, and a WARC holds whole responses")
        if getattr(args, flag) and form.name == "markdown":
            raise UsageError(f"--{flag} is for tables, and --format markdown writes a file for each page")
        if getattr(args, flag) and args.chunks:
            raise UsageError(f"--chunks has fields of its own, so it cannot go with --{flag}")
        if getattr(args, flag) and args.links and flag != "links":
            raise UsageError(f"--links writes only source and target, so it cannot go with --{flag}")
    if args.max_size and (form.name != "warc" or is_stream(args.output)):
        raise UsageError("--max-size needs a WARC file, such as -o crawl.warc.gz")
    if args.versions and form.name != "warc":
        raise UsageError(
            "--versions needs a WARC, such as -o crawl.warc.gz; `opic history` lists a page's copies"
        )
    if "change" in args.fields and args.since is None:
        raise UsageError("the field change needs --since")


def _fields(args: argparse.Namespace, form: formats.Format) -> tuple[str, ...]:
    """The fields to work out for each page."""
    if form.name == "markdown":
        return markdown_folder.FIELDS
    if args.chunks:
        from crawler.export import chunks

        return chunks.PAGE_FIELDS
    usual = (*FIELDS, "value") if args.by == "value" or args.text else FIELDS  # it reads every body
    names = [*(args.fields or usual), *(TEXT_FIELDS if args.text else ())]
    names += ["markdown"] * args.markdown + ["change"] * (args.since is not None)
    return tuple(dict.fromkeys(names))


def _query(store: Store, args: argparse.Namespace, form: formats.Format, fields: Collection[str]) -> "Query":
    from crawler.export.query import Query
    from crawler.export.selection import Selection

    sites = frozenset(site_id for name in args.site for site_id in _site_ids(store, name))
    # A folder and chunks find what has changed by comparing the whole export with the earlier one.
    whole = args.since is None or args.chunks or form.name == "markdown"
    selection = Selection(
        every_url=args.all,
        noindex=args.links,
        top=args.top,
        by=args.by,
        since=None if whole else since_when(store, args.since),
        responses=args.links or form.name == "warc",
        versions=args.versions,
        site_ids=sites or None,
        statuses=frozenset(int(word) for word in args.status if word not in STATE_NAMES),
        states=frozenset(STATE_NAMES.index(word) for word in args.status if word in STATE_NAMES),
    )
    analyse = any(name in ANALYSIS_FIELDS for name in fields)
    kinds, languages = frozenset(args.kind), frozenset(args.language)
    return Query(selection, analyse, kinds, languages, args.distinct)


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
