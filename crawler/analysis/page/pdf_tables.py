"""Finds the tables among a PDF page's lines, from the gaps that their rows share.

A PDF draws a table row by row, and each row from left to right. So a row ends where the text goes back.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import fmean

from crawler.analysis.page.pdf_lines import Line, Piece

# In ems.
_CELL_GAP = 0.8
_LINE_STEP = 1.4  # at most, within a cell
_ROW_STEP = 3.5
_TALLEST_CELL = 12
_ALIGNMENT = 0.1
# As shares of the cells.
_MOST_SPANNING = 0.3
_LEAST_ALIGNED = 0.7

_MARKER = re.compile(r"\W|\W?\w{1,4}[.)\]]|\d{1,3}(?:\.\d+)*")  # of a list's item or a numbered heading
_ITEM_CHARACTERS = 15
_PROSE_CHARACTERS = 45
_LEADER = re.compile(r"(?: ?\.){5}")

Table = list[list[str]]  # a cell's lines are parted by line breaks


@dataclass(eq=False)
class _Cell:
    lines: list[list[Piece]]
    left: float
    right: float

    @property
    def text(self) -> str:
        return "\n".join(" ".join(piece.text for piece in line) for line in self.lines)


class _Row:
    """Lines that may be one row of a table. Running text gives rows of one cell."""

    def __init__(self, line: Line, cells: list[_Cell]) -> None:
        self.lines, self.cells = [line], cells
        self.top, self.bottom = line.top, line.bottom

    def opens_cell(self, line: Line) -> bool:
        is_level = self.bottom - line.size < line.top < self.top + _TALLEST_CELL * line.size
        return is_level and line.left > self.cells[-1].right + _CELL_GAP * line.size / 2

    def continues_cell(self, line: Line) -> bool:
        first, last = line.pieces[0], self.cells[-1]
        is_below = 0 < self.lines[-1].bottom - line.top < _LINE_STEP * line.size
        is_clear = len(self.cells) == 1 or first.left > self.cells[-2].right
        return is_below and is_clear and first.left < last.right and last.left < first.right

    def add(self, line: Line, cells: list[_Cell]) -> None:
        if not self.opens_cell(line):
            last, more = self.cells[-1], cells.pop(0)
            last.lines += more.lines
            last.left, last.right = min(last.left, more.left), max(last.right, more.right)
        self.cells += cells
        self.lines.append(line)
        self.top, self.bottom = max(self.top, line.top), min(self.bottom, line.bottom)


def split(lines: Sequence[Line]) -> Iterator[tuple[list[Line], Table | None]]:
    """The lines in their order, in stretches, each with its table if it is one."""
    prose: list[Line] = []
    for stretch in _stretches(_rows(lines)):
        start, end = _without_prose(stretch)
        before, own, after = (
            [line for row in rows for line in row.lines]
            for rows in (stretch[:start], stretch[start:end], stretch[end:])
        )
        if table := end - start > 1 and _table(stretch[start:end]):
            yield from [(prose + before, None), (own, table)]
            prose = after
        else:
            prose += before + own + after
    yield prose, None


def _cells(line: Line, edges: Container[int] = ()) -> list[_Cell]:
    """A cell starts after a wide gap, or after a narrower one at one of these edges."""
    cells: list[_Cell] = []
    for piece in line.pieces:
        if cells and piece.left - cells[-1].right < _CELL_GAP * line.size and round(piece.left) not in edges:
            cells[-1].lines[0].append(piece)
            cells[-1].right = max(cells[-1].right, piece.right)
        else:
            cells.append(_Cell([[piece]], piece.left, piece.right))
    return cells


def _rows(lines: Sequence[Line]) -> list[_Row]:
    starts = Counter(round(cell.left) for line in lines for cell in _cells(line)[1:])
    edges, rows = {edge for edge, count in starts.items() if count > 1}, list[_Row]()
    for line in lines:
        cells, row = _cells(line, edges), rows[-1] if rows else None
        # A whole row is no further line of the text above it.
        may_continue = row and (len(row.cells) > 1 or len(cells) == 1)
        if row and (row.opens_cell(line) or (may_continue and row.continues_cell(line))):
            row.add(line, cells)
        else:
            rows.append(_Row(line, cells))
    return rows


def _stretches(rows: list[_Row]) -> Iterator[list[_Row]]:
    """Rows of several cells that follow closely. One short label may stand between two of them."""
    stretch: list[_Row] = []
    for row, following in zip(rows, [*rows[1:], None], strict=False):
        is_label = bool(stretch and following and len(following.cells) > 1) and _is_label(row, stretch[-1])
        if stretch and not (
            len(stretch[0].cells) > 1 and (len(row.cells) > 1 or is_label) and _is_close(stretch, row)
        ):
            yield stretch
            stretch = []
        stretch.append(row)
    if stretch:
        yield stretch


def _is_label(row: _Row, above: _Row) -> bool:
    cell = row.cells[0]
    overlapped = sum(other.left < cell.right and cell.left < other.right for other in above.cells)
    return overlapped <= 1 and row.lines[0].size <= above.lines[0].size and not cell.text.endswith((".", ":"))


def _is_close(stretch: list[_Row], row: _Row) -> bool:
    """Whether the row follows at about the distance of the rows so far."""
    em, step = row.lines[0].size, stretch[-1].bottom - row.top
    usual = stretch[-2].bottom - stretch[-1].top if len(stretch) > 2 else _ROW_STEP * em
    return 0 < step < min(_ROW_STEP * em, usual + 1.2 * em)


def _without_prose(rows: list[_Row]) -> tuple[int, int]:
    """The range of the rows less those at either end whose long text runs across the columns."""
    narrow = set(_narrow(rows))
    kept = [
        at
        for at, row in enumerate(rows)
        if all(cell in narrow or len(cell.text) < _PROSE_CHARACTERS for cell in row.cells)
    ]
    return (kept[0], kept[-1] + 1) if kept else (0, 0)


def _table(rows: list[_Row]) -> Table | None:
    cells = [cell for row in rows for cell in row.cells]
    if any(_LEADER.search(cell.text) for cell in cells):  # a table of contents
        return None
    if not _line_up([cell for row in rows for cell in row.cells[1:]], rows[0].lines[0].size):
        return None  # the wide spaces of justified text or formulas
    narrow = _narrow(rows)
    columns: list[list[float]] = []
    for cell in sorted(narrow, key=lambda cell: cell.left):
        if columns and cell.left < columns[-1][1]:
            columns[-1][1] = max(columns[-1][1], cell.right)
        else:
            columns.append([cell.left, cell.right])
    if len(columns) < 2 or len(columns) + len(rows) < 5 or len(narrow) < (1 - _MOST_SPANNING) * len(cells):
        return None
    table = [_placed(row, [right for _, right in columns[:-1]]) for row in rows]
    return None if len(columns) == 2 and _is_list(table) else table


def _line_up(cells: list[_Cell], em: float) -> bool:
    """Whether most cells share their left edge, right edge or middle with another."""
    aligned, step = set(), _ALIGNMENT * em
    for share in (0, 0.5, 1):
        places = sorted((cell.left + share * (cell.right - cell.left), at) for at, cell in enumerate(cells))
        aligned |= {
            at for one, other in pairwise(places) if other[0] - one[0] < step for _, at in (one, other)
        }
    return len(aligned) >= _LEAST_ALIGNED * len(cells)


def _is_list(table: Table) -> bool:
    """Whether one of the two columns only marks or numbers the lines of the other."""
    firsts, seconds = ([text for text in column if text] for column in zip(*table, strict=True))
    if len(set(firsts)) < 2 or len(set(seconds)) < 2:
        return True
    return all(map(_MARKER.fullmatch, firsts)) and fmean(map(len, seconds)) > _ITEM_CHARACTERS


def _narrow(rows: list[_Row]) -> list[_Cell]:
    """The cells that span no gap between two cells of another row."""
    gaps = sorted((one.right, other.left) for row in rows for one, other in pairwise(row.cells))
    starts = [start for start, _ in gaps]
    first_end = [*reversed([*accumulate((end for _, end in reversed(gaps)), min)]), float("inf")]
    return [
        cell for row in rows for cell in row.cells if first_end[bisect_left(starts, cell.left)] > cell.right
    ]


def _placed(row: _Row, ends: list[float]) -> list[str]:
    """The row's text by column. `ends` are the right edges of all columns but the last."""
    texts = [""] * (len(ends) + 1)
    for cell in row.cells:
        # Cells that nearly touch look like one, so a single line is placed piece by piece.
        parts = cell.lines[0] if len(cell.lines) == 1 else [Piece(cell.text, cell.left, cell.right)]
        for text, left, _ in parts:
            column = bisect_right(ends, left)
            texts[column] = f"{texts[column]} {text}".lstrip()
    return texts
