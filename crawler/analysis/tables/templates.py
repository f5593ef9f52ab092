"""Groups a site's units by their shape. Each group is a template, and gives one table."""

import random
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from crawler.analysis.tables import choosing, naming
from crawler.analysis.tables.candidates import labels_of
from crawler.analysis.tables.columns import Cells, Column, Source
from crawler.analysis.tables.own_fields import RESERVED
from crawler.analysis.tables.units import (
    BY_LABEL,
    ENTRY,
    IMAGE,
    PAGE,
    ROW,
    Cell,
    Unit,
    are_alike,
    steps_of,
    tags_of,
)

_LEAST_UNITS = {PAGE: 3, ENTRY: 3, ROW: 2}
_MOST_UNITS = 300  # of a template, to choose its columns from
_MOST_GROUPS = {PAGE: 100, ENTRY: 60, ROW: 500}
_CACHED_SHAPES = 4096
_DEEPEST_IN_ENTRY = 8  # steps
_LEAST_RECALL = 0.6  # of a template's core
_LEAST_PRECISION = 0.35  # of a unit's own features

Features = frozenset[str]


class Sampled(NamedTuple):
    url: str
    unit: Unit


@dataclass
class Template:
    """`core` has the features that most of its units have. A table's rows have its headers as features."""

    name: str
    kind: str
    core: list[str]
    root: str = ""
    labels: list[str] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)

    @property
    def link_column(self) -> str:
        """The column with each entry's or row's own address, if there is one."""
        return next((column.name for column in self.columns if column.sources[0].takes == "link"), "")

    def values(self, unit: Unit) -> dict[str, str]:
        """Empty if the unit only looks like the others."""
        cells = Cells(unit.cells, self.labels)
        values = {column.name: value for column in self.columns if (value := column.value_in(cells))}
        common = [column.name in values for column in self.columns if column.common]
        return values if 2 * sum(common) >= len(common) else {}


class Matcher:
    """Finds the template of each unit of a site's pages."""

    def __init__(self, templates: Sequence[Template]) -> None:
        self._cores = [(one, frozenset(one.core)) for one in templates]
        self._roots = {tags_of(one.root): one.root for one in reversed(templates) if one.kind == ENTRY}
        self._template_of = lru_cache(_CACHED_SHAPES)(self._find)

    def matched(self, units: Sequence[Unit]) -> Iterator[tuple[Template, Unit]]:
        """`units` are those of one page, which comes first."""
        for unit in [*units, *self._lone_entries(units)] if units and self._cores else ():
            if template := self._template_of(unit.kind, _features(unit)):
                yield template, unit

    def _find(self, kind: str, own: Features) -> Template | None:
        matches = ((_match(kind, own, core), one) for one, core in self._cores if one.kind == kind)
        score, best = max(matches, key=lambda match: match[0], default=(0, None))
        return best if score else None

    def _lone_entries(self, units: Sequence[Unit]) -> Iterator[Unit]:
        """The entry of a list's last page, where nothing repeats. It is known by its place."""
        repeated = {tags_of(unit.root) for unit in units if unit.kind == ENTRY}
        found: defaultdict[str, list[Cell]] = defaultdict(list)
        for cell in units[0].cells if self._roots else ():
            for tags, outer, inner in _splits(cell.path):
                if tags in self._roots and tags not in repeated and are_alike(outer, self._roots[tags]):
                    found[tags].append(cell._replace(path=inner))
        return (Unit(ENTRY, self._roots[tags], cells) for tags, cells in found.items() if len(cells) > 1)


@lru_cache(_CACHED_SHAPES)
def _splits(path: str) -> list[tuple[str, str, str]]:
    """Each way to cut a path near its end: the first part's tags, that part, and the rest."""
    steps, tags = path.split("/"), tags_of(path).split("/")
    cuts = range(max(len(steps) - _DEEPEST_IN_ENTRY, 1), len(steps) + 1)
    return [("/".join(tags[:at]), "/".join(steps[:at]), "/".join(steps[at:])) for at in cuts]


def learn(sample: Sequence[Sampled], saved: Sequence[Template], taken: set[str]) -> list[Template]:
    """A site's saved templates, with any new columns, and then new ones, whose names join `taken`."""
    templates, renewed = list(saved), set()
    for kind in PAGE, ENTRY, ROW:
        for core, members in _groups(kind, [one for one in sample if one.unit.kind == kind]):
            like = (
                (_match(kind, core, frozenset(one.core)) * bool(_match(kind, frozenset(one.core), core)), at)
                for at, one in enumerate(saved)
                if one.kind == kind and at not in renewed
            )
            score, at = max(like, default=(0, 0))
            template = _template(kind, core, members, saved[at] if score else None)
            if score:
                renewed.add(at)
                templates[at] = template
            elif _is_table(template, members):
                template.name = naming.unused(template.name, taken)
                taken.add(template.name)
                templates.append(template)
    return templates


def _is_table(template: Template, members: list[Sampled]) -> bool:
    """Not if it has only one column of text, or is a box that every page repeats."""
    sources = [column.sources[0] for column in template.columns]
    texts = [one for one in sources if one.takes not in ("link", "all") and not one.path.endswith(IMAGE)]
    distinct = len({tuple(cell.text for cell in one.unit.cells) for one in members})
    return len(texts) > 1 and (template.kind != ENTRY or distinct >= min(len(members) / 2, 20))


def _template(kind: str, core: Features, members: list[Sampled], saved: Template | None) -> Template:
    root = Counter(one.unit.root for one in members).most_common(1)[0][0]
    name = saved.name if saved else _name(kind, root, members)
    if kind == ROW:
        return Template(
            name, kind, sorted(core), columns=_row_columns(members, saved.columns if saved else [])
        )
    sample = [one.unit.cells for one in random.Random(0).sample(members, min(len(members), _MOST_UNITS))]
    labels = labels_of(sample) | set(saved.labels if saved else ())
    columns = choosing.choose(kind, sample, labels, saved.columns if saved else [])
    return Template(name, kind, sorted(core), root, sorted(labels), columns)


def _row_columns(rows: list[Sampled], saved: list[Column]) -> list[Column]:
    """Every column of an HTML table, and the link of the first whose links tell the rows apart."""
    columns = list(saved)
    known = {source.label for column in columns for source in column.sources}
    cells: defaultdict[str, list[Cell]] = defaultdict(list)
    for row in rows:
        for cell in row.unit.cells:
            cells[cell.label.casefold()].append(cell)
    sources = [(naming.slug(label) or "column", Source(label=label)) for label in cells if label not in known]
    distinct = len({tuple(cell.text for cell in row.unit.cells) for row in rows})
    for label, found in cells.items():
        if not saved and len({cell.link for cell in found} - {""}) > 0.8 * distinct:
            sources.append(("link", Source(label=label, takes="link")))
            break
    for name, source in sources:
        columns.append(Column(naming.unused(name, {*RESERVED, *(one.name for one in columns)}), [source]))
    return columns


def _name(kind: str, root: str, members: list[Sampled]) -> str:
    folder = naming.of_folder([one.url for one in members])
    if kind == ROW:
        return naming.slug(root) or "rows"
    if kind == ENTRY:
        return naming.of_entries(root)
    declared = Counter(cell.text for one in members for cell in one.unit.cells if cell.path == "=kind")
    return next((name for name, count in declared.items() if 2 * count > len(members)), folder or "pages")


def _features(unit: Unit, constant: Container[tuple[str, str]] = ()) -> Features:
    if unit.kind == ROW:
        return frozenset(cell.label.casefold() for cell in unit.cells)
    paths = {cell.path for cell in unit.cells if (cell.path, cell.text) not in constant}
    features = frozenset(feature for path in paths for feature in _of_path(path))
    return features | {f"in {name}" for name in _of_path(unit.root)} if unit.kind == ENTRY else features


@lru_cache(1 << 14)
def _of_path(path: str) -> list[str]:
    """Its tags, with each name of the last element that has any."""
    if path.startswith("="):
        return [] if path in ("=page_title", "=kind", BY_LABEL) else [path]
    names = next((step[1:] for step in steps_of(path)[:-3:-1] if step[1:]), [""])
    return [f"{tags_of(path)} {name}" for name in names[:2]]


def _match(kind: str, own: Features, core: Features) -> float:
    """0 unless a unit has most of a template's core. More and fuller matches count more."""
    if kind == ROW:
        return len(own & core) if len(own & core) > 0.7 * len(own | core) else 0
    if not (shared := own & core) or len(shared) < _LEAST_RECALL * len(core):
        return 0
    is_elsewhere = kind == ENTRY and not any(feature.startswith("in ") for feature in shared)
    return 0 if is_elsewhere else len(shared) ** 2 / len(core)


def _likeness(kind: str, own: Features, core: Features) -> float:
    """As `_match`, but 0 if the core is only a small part of the unit."""
    score = _match(kind, own, core)
    return score if score and len(own & core) >= _LEAST_PRECISION * len(own) else 0


def _groups(kind: str, sample: list[Sampled]) -> list[tuple[Features, list[Sampled]]]:
    """Each group's core and members, the largest first. Text that most pages repeat has no say."""
    counts = Counter(key for one in sample for key in {(cell.path, cell.text) for cell in one.unit.cells})
    constant = {key for key, count in counts.items() if kind == PAGE and count > max(2, len(sample) / 2)}
    alike: defaultdict[Features, list[Sampled]] = defaultdict(list)
    for one in sample:
        alike[_features(one.unit, constant)].append(one)
    shapes = sorted(filter(None, alike), key=lambda shape: (-len(alike[shape]), len(shape), sorted(shape)))
    cores: list[Features] = []
    groups: list[list[Features]] = []
    # The first round starts groups from single shapes. Later ones regroup around what their members share.
    for _ in range(3):
        groups = [[] for _ in cores]
        for shape in shapes:
            scores = [_likeness(kind, shape, core) for core in cores]
            if any(scores):
                groups[scores.index(max(scores))].append(shape)
            elif len(cores) < _MOST_GROUPS[kind]:
                cores.append(shape)
                groups.append([shape])
        groups = _merged(
            kind,
            sorted(filter(None, groups), key=lambda group: -sum(len(alike[one]) for one in group)),
            alike,
        )
        cores = [_core(group, alike) for group in groups]
    found = [
        (core, [one for shape in group for one in alike[shape]])
        for core, group in zip(cores, groups, strict=True)
    ]
    return [(core, members) for core, members in found if core and len(members) >= _LEAST_UNITS[kind]]


def _core(group: list[Features], alike: dict[Features, list[Sampled]]) -> Features:
    counts: Counter[str] = Counter()
    for shape in group:
        counts.update(dict.fromkeys(shape, len(alike[shape])))
    total = sum(len(alike[shape]) for shape in group)
    return frozenset(feature for feature, count in counts.items() if count >= 0.6 * total)


def _merged(
    kind: str, groups: list[list[Features]], alike: dict[Features, list[Sampled]]
) -> list[list[Features]]:
    """A group joins a larger one whose core it mostly has: its pages only have an optional section more."""
    kept: list[tuple[Features, list[Features]]] = []
    for group in groups:
        core = _core(group, alike)
        larger = (members for other, members in kept if _likeness(kind, core, other))
        if (members := next(larger, None)) is None:
            kept.append((core, list(group)))
        else:
            members += group
    return [members for _, members in kept]
