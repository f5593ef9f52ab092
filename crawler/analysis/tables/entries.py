"""Finds what repeats within a page: the entries of its lists, and the rows of its tables."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import lru_cache
from itertools import islice

from crawler.analysis.page import tables
from crawler.analysis.page.inline import PLAIN
from crawler.analysis.page.tree import Element, shown_text
from crawler.analysis.tables.cells import Box
from crawler.analysis.tables.lines import Piece
from crawler.analysis.tables.units import ROW, Cell, Label, Unit, steps_of, tags_of

_LEAST_ENTRIES = 3
_LARGEST_OF_PAIR = 15  # pieces
_NESTED_SHARE = 0.8
_SORT_MARKS = "▲▼↑↓⇅▴▾ "


def groups(root: Box, pieces: Sequence[Piece]) -> list[list[Box]]:
    """The groups of sibling elements that have the same parts. One may lie within an entry of another."""
    found: list[list[Box]] = []
    _find(root, pieces, found)
    # The last row of a grid may be too short to be a group by itself.
    by_path = {group[0].path: group for group in found}
    taken = {id(box) for group in found for box in group}
    waiting = [root]
    for box in waiting:
        waiting += box.children
        group = by_path.get(box.path) if "." in box.path.rpartition("/")[2] else None
        if group and id(box) not in taken and _likeness(_parts(box, pieces), _parts(group[0], pieces)) >= 0.5:
            group.append(box)
    return [sorted(group, key=lambda box: box.start) for group in found]


def _find(box: Box, pieces: Sequence[Piece], found: list[list[Box]]) -> int:
    """Add the groups in a box, and return how many of its pieces they hold."""
    nested, siblings = {}, defaultdict[str, list[Box]](list)
    for child in box.children:
        if child.end - child.start > 1:
            nested[id(child)] = _find(child, pieces, found) if child.children else 0
            siblings[child.element.tag].append(child)
    for boxes in siblings.values():
        group = _alike(boxes, pieces) if len(boxes) > 1 else []
        size = sum(one.end - one.start for one in group)
        is_grid = sum(nested[id(one)] for one in group) > _NESTED_SHARE * size
        if group and not is_grid and _are_entries(group, pieces):
            found.append(group)
            nested |= {id(one): one.end - one.start for one in group}
    return sum(nested.values())


def _parts(box: Box, pieces: Sequence[Piece]) -> set[str]:
    """The kinds of pieces in a box: each one's tags and first name, and whether it is a link."""
    own = pieces[box.start : min(box.end, box.start + 50)]
    return {_part(piece.path[len(box.path) + 1 :], bool(piece.href)) for piece in own}


@lru_cache(1 << 14)
def _part(path: str, is_link: bool) -> str:
    return f"{tags_of(path)} {steps_of(path)[-1][1:2]} {is_link}"


def _likeness(one: set[str], other: set[str]) -> float:
    return len(one & other) / (len(one | other) or 1)


def _alike(boxes: list[Box], pieces: Sequence[Piece]) -> list[Box]:
    parts = [_parts(box, pieces) for box in boxes]
    counts = Counter(part for found in parts for part in found)
    usual = {part for part, count in counts.items() if count > 1 and 2 * count >= len(boxes)}
    group = [
        box
        for box, found in zip(boxes, parts, strict=True)
        if _likeness(found, usual) >= 0.4
        or (len(usual) > 1 and usual <= found and len(found) <= 4 * len(usual))
    ]
    # Two are enough if they are named alike and have several parts.
    is_pair = len(group) == 2 and group[0].path == group[1].path and len(usual) > 2
    is_pair = is_pair and _likeness(*(_parts(box, pieces) for box in group)) > 0.7
    is_pair = is_pair and all(box.end - box.start <= _LARGEST_OF_PAIR for box in group)
    is_plain_row = (
        len(usual) == 1 and all(box.end - box.start > 2 for box in group) and boxes[0].element.tag == "tr"
    )
    return group if (len(group) >= _LEAST_ENTRIES or is_pair) and (len(usual) > 1 or is_plain_row) else []


def _are_entries(group: list[Box], pieces: Sequence[Piece]) -> bool:
    """Not if they are the parts of one page: its labelled facts, or the sections that hold its title."""
    facts = {pieces[box.start].text for box in group if _is_fact(pieces[box.start : box.end])}
    if 2 * len(facts) > len(group):
        return False
    return sum(next(box.element.iter("h1"), None) is not None for box in group) != 1


def _is_fact(pieces: Sequence[Piece]) -> bool:
    """Whether they are a label and its value, or a heading and its text."""
    first, second = pieces[:2]
    if not second.label or not first.text.startswith(second.label):
        return False
    return second.certainty == Label.MARKED or len({piece.path for piece in pieces[1:]}) == 1


def header_tables(root: Element) -> Iterator[tuple[Element, list[Unit]]]:
    """Each table whose first row names its columns, with its other rows. Links are not resolved yet."""
    for table in root.iter("table"):
        if next(table.iter("th"), None) is None or len(list(islice(table.iter("table"), 2))) > 1:
            continue
        own = {
            cell: [(text, PLAIN._replace(href=_link(cell)))]
            for cell in table.iter("td", "th")
            if (text := shown_text(cell))
        }
        rows = [row for row in table.iter("tr") if any(cell in own for cell in row)]
        heads = next((at for at, row in enumerate(rows) if not _is_head(row, own)), 0)
        if not heads or not (grid := tables.grid(table, own)):
            continue
        names = [
            " ".join(dict.fromkeys(filter(None, map(tables.cell_text, column)))).strip(_SORT_MARKS)
            for column in zip(*grid[:heads], strict=True)
        ]
        seen: Counter[str] = Counter()
        for at, name in enumerate(names):
            seen[name] += 1
            names[at] = f"{name or 'column'} {seen[name]}" if seen[name] > 1 else name or "column"
        caption = shown_text(found) if (found := table.find("caption")) is not None else table.get("id", "")
        units = [
            Unit(
                ROW,
                caption[:100],
                [
                    Cell(
                        "",
                        tables.cell_text(cell),
                        (cell[0][1].href or "") if cell else "",
                        name[:100],
                        Label.MARKED,
                    )
                    for name, cell in zip(names, row, strict=True)
                ],
            )
            for row in grid[heads:]
        ]
        yield table, units


def _is_head(row: Element, filled: Container[Element]) -> bool:
    return row.getparent().tag == "thead" or all(cell.tag == "th" for cell in row if cell in filled)


def _link(cell: Element) -> str | None:
    return next((link.get("href") for link in cell.iter("a")), None)
