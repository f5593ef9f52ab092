"""Where a column's value stands in a unit."""

import re
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from zlib import crc32

from crawler.analysis.tables.units import Cell, Label, are_alike, tags_of

_SHAPES = [re.compile(shape) for shape in (r"\W*\d[\d\W]*", r"\D{0,4}\d[\d\W]*\D{0,4}", r"\D+")]


class Cells:
    """A unit's cells by label and by path. `labels` are those that its template has been found to use."""

    def __init__(self, cells: Sequence[Cell], labels: Container[str]) -> None:
        self.by_label: defaultdict[str, list[Cell]] = defaultdict(list)
        self.by_path: defaultdict[str, list[Cell]] = defaultdict(list)
        self._by_tags: defaultdict[str, list[str]] | None = None
        previous = ""
        for cell in cells:
            label = cell.label.casefold()
            if label and (cell.certainty == Label.MARKED or label in labels):
                if cell.certainty == Label.INLINE:
                    cell = cell._replace(text=cell.text[len(cell.label) :].lstrip(":： "))
                # A label that comes again further down belongs to something else.
                if label == previous or label not in self.by_label:
                    self.by_label[label].append(cell)
                    previous = label
                else:
                    previous = ""
            else:
                cell, previous = cell._replace(label="") if label else cell, ""
            self.by_path[cell.path].append(cell)

    def paths_like(self, path: str) -> list[str]:
        if self._by_tags is None:
            self._by_tags = defaultdict(list)
            for own in self.by_path:
                self._by_tags[tags_of(own)].append(own)
        return [own for own in self._by_tags.get(tags_of(path), ()) if own != path and are_alike(own, path)]


@dataclass
class Source:
    """A label or a path, and which of the cells there is the value."""

    label: str = ""
    path: str = ""
    takes: str = "first"  # or "all", "lines", "link", or "position"
    same_line: bool = False  # the value stands in its label's line, so the next line is none
    unlabelled: bool = False  # other cells of the path have labels, and are left to those
    rivals: list[str] = field(default_factory=list)  # like paths that have stood beside this one
    constants: list[int] = field(default_factory=list)  # hashes of the template's own texts there
    position: int = 0
    shapes: list[int] = field(default_factory=list)  # of the values at each position, or -1 for any

    def path_in(self, cells: Cells) -> str | None:
        """The path, or the only one that differs from it just in a class such as `sold-out`."""
        if self.path in cells.by_path:
            return self.path
        others = [path for path in cells.paths_like(self.path) if path not in self.rivals]
        return others[0] if len(others) == 1 else None

    def cells_in(self, cells: Cells) -> list[Cell]:
        if self.label:
            found = cells.by_label.get(self.label, [])
            return [] if self.same_line and found and found[0].is_below_label else found
        if (path := self.path_in(cells)) is None:
            return []
        found = cells.by_path[path]
        if self.unlabelled:
            found = [cell for cell in found if not cell.label]
        return (
            [cell for cell in found if text_hash(cell.text) not in self.constants]
            if self.constants
            else found
        )

    def value_in(self, cells: Cells) -> str | None:
        if not (found := self.cells_in(cells)):
            return None
        if self.takes == "position":
            return self._at_position([cell.text for cell in found])
        if self.takes == "lines":
            return "\n".join(cell.text for cell in found)
        if self.takes == "link":
            return found[0].link or None
        # Beside links stand words such as "and".
        texts = [cell.text for cell in found if cell.link] or [cell.text for cell in found]
        return (", ".join(dict.fromkeys(texts)) if self.takes == "all" else texts[0]) or None

    def _at_position(self, texts: list[str]) -> str | None:
        """With a value missing, the others are placed only where their shapes leave no doubt."""
        if len(texts) == len(self.shapes):
            return texts[self.position]
        earliest = _placed(texts, self.shapes)
        latest = [len(self.shapes) - 1 - at for at in _placed(texts[::-1], self.shapes[::-1])][::-1]
        places = zip(texts, earliest, latest, strict=False) if len(earliest) == len(texts) else ()
        return next((text for text, first, last in places if first == last == self.position), None)


@dataclass
class Column:
    """The first of its sources that has a value gives it."""

    name: str
    sources: list[Source]
    usual: bool = True  # otherwise it must be asked for
    common: bool = False  # nearly every unit had it, so a unit without most such columns is of another kind
    used: bool = False  # some record has had it

    def value_in(self, cells: Cells) -> str | None:
        return next(filter(None, (source.value_in(cells) for source in self.sources)), None)


def text_hash(text: str) -> int:
    return crc32(text.encode(errors="replace"))


def shape_of(text: str) -> int:
    """Figures, a figure with a unit, words, or a mixture."""
    return next(
        (at for at, shape in enumerate(_SHAPES) if len(text) < 200 and shape.fullmatch(text)), len(_SHAPES)
    )


def _placed(texts: list[str], shapes: list[int]) -> list[int]:
    """The earliest position of each text, as far as there is one."""
    places, free = [], iter(range(len(shapes)))
    for text in texts[: len(shapes)]:
        if (place := next((at for at in free if shapes[at] in (-1, shape_of(text))), None)) is None:
            break
        places.append(place)
    return places
