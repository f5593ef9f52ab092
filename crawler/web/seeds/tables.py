"""Finds the seeds in a table: its delimiter, its header and its column of URLs."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from crawler.web.seeds.lines import Seed, is_heading, line_seeds, read_seed, splits_host

SAMPLE_LINES = 50


class _Layout(NamedTuple):
    delimiter: str
    column: int | None  # None: wherever a row has URLs
    header_line: int  # this line and those above it are not data
    width: int = 0  # the header's number of columns


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def row_seeds(line: str, table: _Layout) -> list[Seed]:
    cells = _cells(line, table.delimiter)
    if len(cells) == 1:
        return line_seeds(line)
    if len(cells) != table.width and splits_host(line, alone=False):
        return []
    if table.column is not None:
        cells = cells[table.column : table.column + 1]
    seeds = [seed for cell in cells if (seed := read_seed(cell))]
    # Beside a full URL, `Node.js` is a name and not a host.
    return [seed for seed in seeds if seed.fallback is None] or seeds


def whole_rows(lines: Iterable[tuple[int, str]], table: _Layout | None) -> Iterator[tuple[int, str]]:
    """Join the lines of a row whose quoted cell has line breaks. A quote that never closes joins nothing."""
    if table is None:
        yield from lines
        return
    opens = re.compile(rf'(?:^|{re.escape(table.delimiter)})"(?>[^"]++|"")*+$')
    held: list[tuple[int, str]] = []
    for number, line in lines:
        if held:
            held.append((number, line))
            if re.match(rf'(?>[^"]++|"")*+"(?:{re.escape(table.delimiter)}|\s*$)', line):
                yield held[0][0], " ".join(text for _, text in held)
            elif '"' in line.replace('""', "") or len(held) > SAMPLE_LINES:
                yield from held
            else:
                continue
            held = []
        elif line.count('"') % 2 and opens.search(line):
            held = [(number, line)]
        else:
            yield number, line
    yield from held


def find_table(sample: list[tuple[int, str]]) -> _Layout | None:
    """How the file is laid out, if its first lines show it to be a table and not a list."""
    best, best_score = None, 0
    for delimiter in "\t;,|":
        joined = whole_rows(sample, _Layout(delimiter, None, 0))
        rows = [(number, line, _cells(line, delimiter)) for number, line in joined if len(line) < 20_000]
        data = [row for row in rows if len(row[2]) > 1 and any(map(read_seed, row[2]))]
        if not data:
            continue
        first = next(number for number, _, cells in rows if any(map(read_seed, cells)))
        widths = {len(cells) for _, _, cells in data}
        headers = [
            (number, cells)
            for number, _, cells in rows
            if number < first and len(cells) > 1 and (len(cells) in widths or any(map(is_heading, cells)))
        ]
        # A comma in a URL's path or query is no sign of a table.
        alone = sum(not line_seeds(line) for _, line, _ in data) == 1
        evidence = sum(
            (not line_seeds(line) or f"/{delimiter}" in line) and not splits_host(line, alone)
            for _, line, _ in data
        )
        if not headers and not (evidence and 2 * len(data) > sum(number >= first for number, _, _ in rows)):
            continue
        score = len(data) + evidence + (SAMPLE_LINES if headers else 0)
        if score > best_score:
            best, best_score = _Layout(delimiter, None, 0), score
            if headers:
                number, names = max(reversed(headers), key=lambda row: any(map(is_heading, row[1])))
                best = _Layout(
                    delimiter, _url_column(names, [cells for _, _, cells in data]), number, len(names)
                )
    return best


def _url_column(names: list[str], rows: list[list[str]]) -> int:
    """The column of seeds: by its heading, then by holding full URLs, then the fullest, then the first."""

    def suitability(column: int) -> tuple[bool, bool, bool, int]:
        seeds = [seed for row in rows if column < len(row) and (seed := read_seed(row[column]))]
        named = column < len(names) and is_heading(names[column])
        return bool(seeds), named, any(seed.fallback is None for seed in seeds), 0 if named else len(seeds)

    return max(range(min(100, max(map(len, rows)))), key=suitability)
