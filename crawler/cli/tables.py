"""Show the tables that the crawl's pages hold, with their columns and examples. The main one comes first."""

import argparse
import textwrap

from crawler.cli.arguments import Parser, count
from crawler.cli.terminal import note, note_failed_analyses, progress_bar, say, say_json, table
from crawler.export.records import RecordQuery, scanned
from crawler.export.rows import Row
from crawler.formatting import plural
from crawler.service.lookup import named_site_ids, opened

_SHOWN = 5
_FURTHER = 20  # tables or columns that are only named
_KINDS = {
    "page": "one for each page",
    "entry": "entries of lists",
    "row": "rows of HTML tables",
    "own": "the crawl file's fields",
}


def configure(parser: Parser) -> None:
    parser.add_argument("name", nargs="?", metavar="TABLE", help="only this table")
    parser.add_argument("-n", type=count, metavar="N", help=f"how many (default: {_SHOWN}; with --json, all)")
    parser.add_argument("--site", help="only this site; without a scheme, http and https")
    parser.add_json()


def run(args: argparse.Namespace) -> None:
    with opened(args.store) as store, progress_bar() as progress:
        query = RecordQuery(site_ids=frozenset(named_site_ids(store, args.site)) if args.site else None)
        with scanned(store, query, progress) as found:
            rows = found.described(args.name)
    for warning in found.warnings():
        note(warning)
    note_failed_analyses(found.scan.failures)
    if args.json:
        say_json(rows[: args.n])
        return
    shown = _SHOWN if args.n is None else args.n
    for row in rows[:shown]:
        say([*_lines(row), ""])
    if rest := [f"{row['name']} ({row['records']:,})" for row in rows[shown:]]:
        say(
            textwrap.wrap(
                f"Further tables: {', '.join(rest[:_FURTHER])}{', …' * (len(rest) > _FURTHER)}", 100
            )
        )
    say(
        [
            "Export one with `opic export --records TABLE -o FILE`."
            if rows
            else "No table was found. Name your own columns with `opic export --records --field NAME=CSS`."
        ]
    )


def _lines(row: Row) -> list[str]:
    lines = [
        f"{row['name']}{' (main)' * row['main']}: {plural(row['records'], 'record')}, {_KINDS[row['kind']]}",
        f"  such as {row['url']}",
    ]
    cells = [
        [
            one["name"],
            f"{one['type']} {one['currency'] or ''}".strip(),
            f"{one['filled'] / (row['records'] or 1):.0%}",
            " · ".join(_short(text) for text in one["examples"][:2]),
        ]
        for one in row["columns"]
    ]
    lines += [f"  {line}" for line in table(["column", "type", ">filled", "examples"], cells)]
    if further := row["further_columns"]:
        lines += textwrap.wrap(
            f"With --fields also: {', '.join(further[:_FURTHER])}{', …' * (len(further) > _FURTHER)}",
            100,
            initial_indent="  ",
            subsequent_indent="    ",
        )
    return lines


def _short(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= 32 else f"{line[:31]}…"
