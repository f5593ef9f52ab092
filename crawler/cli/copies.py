"""The commands that show a page's record and copies, and what has changed between them."""

import argparse
import json
from collections import Counter
from collections.abc import Callable

from crawler.analysis.tables.database import TABLES
from crawler.cli import diff_lines
from crawler.cli.arguments import Parser, moment
from crawler.cli.terminal import labelled, note, progress_bar, say, say_json, table, write_body
from crawler.export.rows import Row, iso_time
from crawler.service.history import (
    changes_since,
    content_type,
    copies_of,
    copy_at,
    copy_row,
    diff,
    moment_in,
    pair_between,
)
from crawler.service.lookup import opened, since_when
from crawler.service.pages import content, details, markdown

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


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, list):
        return ", ".join(value) or "-"
    return "-" if value is None else str(value)


class Cat:
    """Write a page's body to standard output, byte for byte, or its Markdown. A redirect is followed."""

    def configure(self, parser: Parser) -> None:
        parser.add_url()
        parser.add_argument(
            "--at", type=moment, metavar="TIME", help=f"the copy that it had at {moment.__doc__}"
        )
        parser.add_argument("--markdown", action="store_true", help="write its main text as Markdown instead")

    def run(self, args: argparse.Namespace) -> None:
        with opened(args.store) as store:
            if args.markdown:
                found = markdown(store, args.url, None if args.at is None else moment_in(store, args.at))
                if found["analysis_error"]:
                    note(
                        f"The analysis failed ({found['analysis_error']}), so this is an earlier copy's text"
                    )
                body, kind = f"{found['markdown']}\n".encode(errors="replace"), "text/plain; charset=utf-8"
            elif args.at is None:
                body, kind = content(store, args.url)
            else:
                copy = copy_at(*copies_of(store, args.url), moment_in(store, args.at))
                body, kind = copy.body, content_type(copy)
        write_body(body, kind)


class History:
    """List the stored copies of a page, newest first."""

    def configure(self, parser: Parser) -> None:
        parser.add_url()
        parser.add_json()

    def run(self, args: argparse.Namespace) -> None:
        with opened(args.store) as store:
            url, copies = copies_of(store, args.url)
        rows = [{"url": url} | copy_row(copy) for copy in copies]
        if args.json:
            say_json(rows)
            return
        cells = [
            [
                row["time"] or "",
                row["last_seen"] or "",
                f"{row['length']:,}",
                f"{row['then']} at {row['until']}" if row["until"] else "current",
            ]
            for row in rows
        ]
        say([url, *table(["First seen", "Last seen", ">Bytes", "Then"], cells)])


class Diff:
    """Show what changed in a page's main content, word by word: by default, in its last change."""

    def configure(self, parser: Parser) -> None:
        parser.add_url()
        add = parser.add_argument
        add(
            "--from",
            dest="start",
            type=moment,
            metavar="TIME",
            help=f"the older copy's time: {moment.__doc__}",
        )
        add("--to", dest="end", type=moment, metavar="TIME", help="the newer copy's time (default: now)")
        parser.add_json()

    def run(self, args: argparse.Namespace) -> None:
        with opened(args.store) as store:
            url, copies = copies_of(store, args.url)
            start, end = (None if time is None else moment_in(store, time) for time in (args.start, args.end))
            found = diff(store, url, *pair_between(url, copies, start, end))
        if args.json:
            say_json(found)
            return
        say([url, f"from {found['from']} to {found['to']}", ""])
        diff_lines.show(found)


class Changes:
    """List the pages that are new, changed or gone: in the last run, or since a time."""

    def configure(self, parser: Parser) -> None:
        parser.add_argument("--since", type=moment, default="last", metavar="TIME", help=moment.__doc__)
        parser.add_argument("--diff", action="store_true", help="show what changed in each changed page")
        parser.add_argument(
            "--records",
            action="store_true",
            help="show the values that changed; --diff does too, once tables are known",
        )
        parser.add_argument("--json", action="store_true", help="print one JSON object for each page")

    def run(self, args: argparse.Namespace) -> None:
        counts: Counter[str] = Counter()
        with opened(args.store) as store:
            since = since_when(store, args.since)
            values = None
            encode: Callable[[Row], str] = json.dumps
            if args.records or (args.diff and (store.directory / TABLES.name).exists()):
                from crawler.export.record_rows import to_json  # the analyser is slow to import
                from crawler.export.records import changed_values

                with progress_bar() as progress:
                    values, encode = changed_values(store, since, progress), to_json
            for row in changes_since(store, since, args.diff):
                counts[row["change"]] += 1
                if values is not None:
                    row["values"] = values.get(row["url"], [])
                say([encode(row) if args.json else f"{row['change']:<8} {row['url']}"])
                if not args.json:
                    say(map(_value_line, row.get("values", ())))
                if row.get("diff") and not args.json:
                    diff_lines.show(row["diff"], brief=True)
        if not args.json:
            found = ", ".join(f"{counts[kind]:,} {kind}" for kind in ("new", "changed", "gone"))
            note(f"{found} since {iso_time(max(since, 0)) or 'the start'}")


def _value_line(change: Row) -> str:
    old, new = (
        "(none)" if change[side] is None else " ".join(str(change[side]).split())[:200]
        for side in ("from", "to")
    )
    return f"    {change['record'] + ': ' if change['record'] else ''}{change['column']}: {old} → {new}"
