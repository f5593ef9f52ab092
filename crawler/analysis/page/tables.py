"""A table as a grid, in which a merged cell is repeated in each row and column that it covers."""

from collections.abc import Mapping, Sequence

from crawler.analysis.page.inline import BREAK, Span
from crawler.analysis.page.tree import Element

Cell = Sequence[Span]

_MAX_COLUMNS = 100
_MAX_REPEATED = 200  # characters; a longer merged cell stands once
_MAX_GROWTH = 10  # places in the grid for each cell of the source


def grid(table: Element, cells: Mapping[Element, Cell]) -> list[list[Cell]]:
    """The rows, all of one length. There are none if the table only lays the page out."""
    rows: list[dict[int, Cell]] = []
    above: dict[int, tuple[Cell, int]] = {}  # by column: a cell from an earlier row, and its rows to come
    room = 1000 + _MAX_GROWTH * len(cells)
    group = None
    for row in table.iter("tr"):
        if row.getparent() is not group:
            group, above = row.getparent(), {}
        placed = {column: cell for column, (cell, _) in above.items()}
        above = {column: (cell, left - 1) for column, (cell, left) in above.items() if left > 1}
        own, column = list(row.iterchildren("td", "th")), 0
        for element in own:
            cell = cells.get(element, ())
            across, down = _span(element, "colspan"), _span(element, "rowspan")
            again = cell if across * down > 1 and len(cell) + len(cell_text(cell)) <= _MAX_REPEATED else ()
            for step in range(min(across, _MAX_COLUMNS)):
                while column in placed:
                    column += 1
                placed[column] = cell if step == 0 else again if len(own) > 1 else ()
                if down > 1:
                    above[column] = again, down - 1
        if (room := room - len(placed)) < 0:
            return []
        if any(element in cells for element in own):
            rows.append(placed)
    columns = sorted({column for placed in rows for column, cell in placed.items() if cell})
    if len(rows) < 2 or len(columns) < 2 or len(rows) * len(columns) > 1000 + _MAX_GROWTH * len(cells):
        return []
    if any(
        element.getparent().tag != "tr" or next(element.iterancestors("td", "th"), None) in cells
        for element in cells
    ):
        return []  # broken markup, whose cells would be lost
    if table.find(".//th") is None and any(len(cell_text(cell)) > 600 for cell in cells.values()):
        return []
    return [[placed.get(column, ()) for column in columns] for placed in rows]


def cell_text(cell: Cell) -> str:
    return " ".join("".join([text for text, _ in cell]).replace(BREAK, " ").split())


def _span(cell: Element, name: str) -> int:
    if (value := cell.get(name)) is None:
        return 1
    value = value.strip()
    if not (value.isdecimal() and len(value) < 6):
        return 1
    return int(value) or (100_000 if name == "rowspan" else 1)  # 0 is every row to come
