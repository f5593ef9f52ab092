"""What could be a column of a template: each label and path at which a sample's units differ."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, median

from crawler.analysis.tables import naming
from crawler.analysis.tables.columns import Cells, Source, shape_of, text_hash
from crawler.analysis.tables.types import ColumnType
from crawler.analysis.tables.units import BY_LABEL, ENTRY, IMAGE, Cell, Label, steps_of, tags_of

_MOST_PATHS = 1000
_MOST_ALIKE = 6  # paths that differ only in the names of outer elements
# Shares of the sample's units.
_LABEL_SHARE = 0.15
_PATH_SHARE = 0.1
_CONSTANT_SHARE = 0.7
_SAME_SHARE = 0.9
_PROSE_CHARACTERS = 120
_MOST_POSITIONS = 8
_LONGEST_LIST = 12


@dataclass(eq=False)
class Candidate:
    source: Source
    values: list[str | None]
    order: float  # where it tends to stand in a unit
    names: list[tuple[int, str]] = field(default_factory=list)  # each with its rank; the lowest is best

    @property
    def coverage(self) -> float:
        return sum(map(bool, self.values)) / len(self.values)

    @property
    def best_names(self) -> list[str]:
        """First a name that is part of the best one: `price` for `Price (excl. tax)`."""
        ranked = sorted(self.names, key=lambda name: name[0])
        names = [name for rank, name in ranked if rank < FROM_VALUE] or [ranked[0][1]]
        shorter = [name for name in names if {*name.split("_")} < {*names[0].split("_")}]
        return sorted(shorter, key=len)[:1] + names


# Where a name comes from, best first.
AS_TITLE, FROM_LABEL, FROM_PROPERTY, FROM_CLASS, FROM_HEADING, FROM_VALUE = range(6)


def labels_of(sample: Sequence[Sequence[Cell]]) -> set[str]:
    """The uncertain labels that many units have."""
    unsure = (Label.NEARBY, Label.INLINE)
    counts = Counter(
        label
        for cells in sample
        for label in {cell.label.casefold() for cell in cells if cell.certainty in unsure}
    )
    return {label for label, count in counts.items() if count >= max(2, _LABEL_SHARE * len(sample))}


def candidates(kind: str, units: Sequence[Cells]) -> list[Candidate]:
    return [*_by_label(units), *_by_path(kind, units)]


def _by_label(units: Sequence[Cells]) -> Iterator[Candidate]:
    counts = Counter(label for unit in units for label in unit.by_label)
    for label, count in counts.most_common(_MOST_PATHS):
        firsts = [unit.by_label[label][0] for unit in units if label in unit.by_label]
        is_heading = firsts[0].certainty == Label.NEARBY and len(firsts[0].text) > _PROSE_CHARACTERS
        is_beside = [not cell.is_below_label for cell in firsts]
        source = Source(label=label, same_line=sum(is_beside) > _CONSTANT_SHARE * count)
        names = [(FROM_HEADING if is_heading else FROM_LABEL, naming.slug(label) or "value")]
        yield from _of_source(source, units, names)


def _by_path(kind: str, units: Sequence[Cells]) -> Iterator[Candidate]:
    link = None
    for source, found in _path_sources(units):
        names = [
            (FROM_PROPERTY, naming.of_property(source.path)),
            (FROM_CLASS, naming.of_classes(source.path, 3 if kind == ENTRY else 2)),
        ]
        if kind != ENTRY:  # links to /category/… name a category
            names.append((FROM_HEADING, naming.of_folder([cell.link for cell, *_ in found if cell.link])))
        named = [name for name in names if name[1]]
        yield from (one for one in _of_source(source, units, named) if one.coverage >= _PATH_SHARE)
        if kind == ENTRY and not link:
            links = [replace(source, takes="link").value_in(unit) for unit in units]
            if sum(map(bool, links)) > _SAME_SHARE * len(units) and _are_own(links, units):
                yield (link := Candidate(replace(source, takes="link"), links, 1, [(FROM_PROPERTY, "link")]))


def _path_sources(units: Sequence[Cells]) -> Iterator[tuple[Source, list[list[Cell]]]]:
    """A source for each common path, with its cells in the units that have it."""
    counts = Counter(path for unit in units for path in unit.by_path)
    stand_ins: Counter[str] = Counter()  # how often each path has given another's value
    places: Counter[tuple[str, str]] = Counter()
    for path, count in counts.most_common(_MOST_PATHS):
        place = tags_of(path), path.rpartition("/")[2]
        if places[place] >= _MOST_ALIKE or stand_ins[path] > count / 2 or path in ("=kind", BY_LABEL):
            continue
        places[place] += 1
        rivals = {other for unit in units if path in unit.by_path for other in unit.paths_like(path)}
        source = Source(path=path, rivals=sorted(rivals))
        stand_ins.update(other for unit in units if (other := source.path_in(unit)) not in (None, path))
        found = [cells for unit in units if (cells := source.cells_in(unit))]
        if len(found) >= max(2, _PATH_SHARE * len(units)):
            labels = {cell.label for cells in found for cell in cells}
            # A price may be labelled now "Price" and now "Sale price".
            is_one_field = len(steps_of(path)[-1]) > 1 and max(map(len, found)) == 1 and len(labels) < 5
            source.unlabelled = labels != {""} and not is_one_field
            texts = Counter(
                text for cells in found if len(cells) > 1 for text in {cell.text for cell in cells}
            )
            least = max(3, _CONSTANT_SHARE * len(found))
            source.constants = sorted(text_hash(text) for text, times in texts.items() if times >= least)
            yield source, found


def _are_own(links: list[str | None], units: Sequence[Cells]) -> bool:
    """Whether each link belongs to one entry, unlike a link to an author."""
    texts: defaultdict[str | None, set[frozenset[str]]] = defaultdict(set)
    for link, unit in zip(links, units, strict=True):
        texts[link].add(frozenset(cell.text for cells in unit.by_path.values() for cell in cells))
    return len(texts) > 1 and sum(len(found) == 1 for found in texts.values()) >= _SAME_SHARE * len(texts)


def _of_source(source: Source, units: Sequence[Cells], names: list[tuple[int, str]]) -> Iterator[Candidate]:
    if not (found := [(unit, cells) for unit in units if (cells := source.cells_in(unit))]):
        return
    order = median(_place(unit, cells[0]) for unit, cells in found[:15])
    is_fact = bool(source.label) and found[0][1][0].certainty == Label.MARKED
    for at, one in enumerate(_ways_to_take(source, [cells for _, cells in found], bool(names))):
        values = [one.value_in(unit) for unit in units]
        filled = [value for value in values if value]
        # A price says little without its currency, even if that never varies.
        is_telling = (is_fact and None in values) or source.path == "=currency"
        if len(set(filled)) > 1 or (filled and is_telling):
            ending = "_all" * (one.takes == "all")
            own = [
                (rank, name + ending) for rank, name in (*names, (FROM_VALUE, _name_by_value(one, filled)))
            ]
            yield Candidate(one, values, order + at / 1e4, own)


def _ways_to_take(source: Source, found: list[list[Cell]], is_named: bool) -> list[Source]:
    """One for a single value or for prose, one for each position, or a list's first value and all of it."""
    counts, cells = Counter(map(len, found)), [cell for own in found for cell in own]
    usual, times = counts.most_common(1)[0]
    is_regular = 1 < usual <= _MOST_POSITIONS and times > len(found) / 2
    lengths = [len(cell.text) for cell in cells]
    if cells[0].path.endswith(IMAGE):
        return [source]
    if (median(lengths) if is_regular else fmean(lengths)) > _PROSE_CHARACTERS:
        return [replace(source, takes="lines")]
    if len(cells) > _LONGEST_LIST * len(found):
        return []
    if is_regular and not source.label and not all(cell.link for cell in cells):
        columns = zip(*([cell.text for cell in own] for own in found if len(own) == usual), strict=True)
        shapes = list(map(_usual_shape, columns))
        return [replace(source, takes="position", position=at, shapes=shapes) for at in range(usual)]
    if counts[1] == len(found):
        return [source]
    are_links = sum(any(cell.link for cell in own) for own in found) > len(found) / 2
    is_list = are_links or is_named or counts[1] > len(found) / 2
    return [source, replace(source, takes="all")] if is_list else [replace(source, takes="lines")]


def _place(unit: Cells, cell: Cell) -> float:
    """From 0 to 1. Paths are kept in the order of their first cells."""
    return list(unit.by_path).index(cell.path) / len(unit.by_path) + unit.by_path[cell.path].index(cell) / 1e4


def _usual_shape(texts: Sequence[str]) -> int:
    shape, count = Counter(map(shape_of, texts)).most_common(1)[0]
    return shape if count > _SAME_SHARE * len(texts) else -1


def _name_by_value(source: Source, values: list[str]) -> str:
    kind = ColumnType()
    for value in values[:30]:
        kind.see(value)
    if kind.name != "text":
        return {"integer": "number", "time": "date"}.get(kind.name, kind.name)
    return naming.of_classes(source.path, 4) or (
        "heading" if re.search(r"(?:^|/)h\d[^/]*$", source.path) else "text"
    )
