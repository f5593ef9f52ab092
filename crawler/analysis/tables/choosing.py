"""Chooses a template's columns among the candidates, and names them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from statistics import fmean

from crawler.analysis.page.prices import CURRENCY
from crawler.analysis.tables import naming
from crawler.analysis.tables.candidates import (
    AS_TITLE,
    FROM_CLASS,
    FROM_LABEL,
    FROM_VALUE,
    Candidate,
    candidates,
)
from crawler.analysis.tables.columns import Cells, Column, Source
from crawler.analysis.tables.own_fields import RESERVED
from crawler.analysis.tables.types import day_of
from crawler.analysis.tables.units import ENTRY, IMAGE, Cell

MOST_USUAL = 30
_MOST_COLUMNS = 200
_COMMON_SHARE, _RARE_SHARE = 0.9, 0.02  # of the units
_SAME_SHARE = 0.9  # of a column's values, which make its text a repeat of another's
_MERITS = (2, 1, 1, 0.8, 0.8, 0.5)  # by where the name comes from
_FIGURE = re.compile(rf"(?:{CURRENCY})?\W{{0,2}}(\d[\d.,]*)\W{{0,2}}(?:{CURRENCY})?")
_HEADING = re.compile(r"(?:^|/)h\d")

Values = Sequence[str | None]


def choose(
    kind: str, sample: Sequence[Sequence[Cell]], labels: set[str], saved: Sequence[Column]
) -> list[Column]:
    """The saved columns, and after them those that are new."""
    units = [Cells(cells, labels) for cells in sample]
    found = _with_title(kind, _distinct(candidates(kind, units)))
    columns, known = [replace(one, sources=list(one.sources)) for one in saved], _Known()
    former = {column.name: (column, [column.value_in(unit) for unit in units]) for column in columns}
    for column, values in former.values():
        known.add(column.sources[0], values)
    best = sorted((one for one in found if known.holder_of(one) is None), key=_merit, reverse=True)
    best = best[: max(_MOST_COLUMNS - len(columns), 0)]
    images = [one for one in best if one.source.path.endswith(IMAGE)]
    further = images if any(one.sources[0].path.endswith(IMAGE) for one in saved) else images[1:]
    usual = [one for one in best if one not in further and one.coverage >= _RARE_SHARE][
        : max(MOST_USUAL - sum(one.usual for one in saved), 0)
    ]
    taken, new = {*RESERVED, *(column.name for column in columns)}, []
    for one in best:
        # The same name on other pages than before: the site has changed its markup.
        if (old := former.get(one.best_names[0])) and not any(map(all, zip(old[1], one.values, strict=True))):
            old[0].sources.append(one.source)
            continue
        free = (name for name in one.best_names if name not in taken)
        taken.add(name := next(free, None) or naming.unused(one.best_names[0], taken))
        new.append(
            (one, Column(name, [one.source], one in usual, not saved and one.coverage >= _COMMON_SHARE))
        )
    return columns + [
        column for _, column in sorted(new, key=lambda pair: (not pair[1].usual, pair[0].order))
    ]


def _merit(one: Candidate) -> float:
    """High for a well-named column near the top, which most units fill, and not mostly with one value."""
    filled = [value for value in one.values if value]
    dull = Counter(filled).most_common(1)[0][1] / len(filled)
    if one.source.takes == "all":
        dull = max(dull, fmean(", " not in value for value in filled))
    return one.coverage * _MERITS[min(one.names)[0]] * (1 - dull**4 / 2) - one.order / 20


@lru_cache(1 << 14)
def _comparable(text: str) -> str:
    """So that `£12.50` repeats `12.5`, and `In stock` repeats `InStock`."""
    if day := day_of(text):
        return day.isoformat()
    if figure := _FIGURE.fullmatch(text):
        return re.sub(r"\D", "", re.sub(r"[.,]00?$|(?<=[.,]\d)0$", "", figure[1]))
    return re.sub(r"[\W_]", "", text[:300].casefold()) or text


class _Known:
    """The values of the columns so far, to tell which of them a candidate repeats."""

    def __init__(self) -> None:
        self._holders: defaultdict[tuple[int, str], list[int]] = defaultdict(list)
        self._filled: list[int] = []
        self._takes: list[str] = []

    def add(self, source: Source, values: Values) -> None:
        self._takes.append(source.takes)
        keys = _keys(values)
        for key in keys:
            self._holders[key].append(len(self._filled))
        self._filled.append(len(keys))

    def holder_of(self, one: Candidate) -> int | None:
        keys = _keys(one.values)
        same = Counter(holder for key in keys for holder in self._holders.get(key, ()))
        holder, count = same.most_common(1)[0] if same else (0, 0)
        # A sale price or a further author may differ in only a few units.
        is_first_of_list = one.source.takes == "all" and self._takes[holder : holder + 1] != ["all"]
        is_exact = is_first_of_list or one.source.label or all(text.isdigit() for _, text in keys)
        if count < len(keys) * (1 if is_exact else _SAME_SHARE):
            return None
        # A label's few values may equal some of a fuller column's by chance.
        is_chance = len(keys) < self._filled[holder] and (
            len(keys) < 3 or len({text for _, text in keys}) < 2
        )
        return None if one.source.label and is_chance else holder


def _keys(values: Values) -> list[tuple[int, str]]:
    return [(at, _comparable(value)) for at, value in enumerate(values) if value]


def _distinct(found: list[Candidate]) -> list[Candidate]:
    """The candidates without those that repeat another. The one that stays takes their names."""

    def precedence(one: Candidate) -> tuple[float, ...]:
        """What the page shows comes before what it declares, and a label before a path."""
        source = one.source
        return -one.coverage, source.takes == "all", source.path.startswith("="), not source.label, one.order

    kept, known = list[Candidate](), _Known()
    for one in sorted(found, key=precedence):
        if (holder := known.holder_of(one)) is None:
            kept.append(one)
            known.add(one.source, one.values)
        elif one.source.takes != "all" and one.coverage > kept[holder].coverage / 2:
            kept[holder].names += one.names
    return kept


def _with_title(kind: str, found: list[Candidate]) -> list[Candidate]:
    """The candidates with the title named and first, and without those that give other units' titles."""
    if not (title := _title(kind, found)):
        return found
    is_guess = min(title.names)[0] > FROM_CLASS or title.source.path == "=page_title" or _is_heading(title)
    if any((FROM_LABEL, "title") in one.names for one in found if one is not title):
        title.names = [(FROM_CLASS, "heading")]
    elif is_guess:
        title.names, title.order = [(AS_TITLE, "title")], -1
    titles, kept = set(title.values), []
    for one in found:
        if one.source == replace(title.source, takes="all"):
            one.names = [(FROM_VALUE, f"{title.best_names[0]}_all")]
        pairs = zip(one.values, title.values, strict=True)
        names_others = (
            not one.source.label
            and fmean(value in titles and value != own for value, own in pairs if value) > 0.5
        )
        if one is title or not (names_others or one.source.path in ("=page_title", "=name")):
            kept.append(one)
    return kept


def _title(kind: str, found: list[Candidate]) -> Candidate | None:
    """The first heading that the pages' titles repeat, or else such a text, an <h1>, or those titles."""
    page_title = next((one for one in found if one.source.path == "=page_title"), None)
    shown = [
        one for one in found if one is not page_title and one.coverage > 0.5 and one.source.takes != "link"
    ]
    headings = list(filter(_is_heading, shown))
    if kind != ENTRY:
        repeated = [one for one in shown if page_title and _is_within(one.values, page_title.values)]
        named = [one for one in headings if (FROM_CLASS, "title") in one.names]
        headings = [one for one in repeated if one in headings] or repeated or named
    return min(headings, key=lambda one: one.order, default=page_title)


def _is_heading(one: Candidate) -> bool:
    is_text = not one.source.path.endswith(IMAGE)
    return is_text and bool(_HEADING.search(one.source.path) or (FROM_CLASS, "title") in one.names)


def _is_within(values: Values, titles: Values) -> bool:
    pairs = zip(values, titles, strict=True)
    found = (
        bool(value and title and _comparable(value)[:30] in _comparable(title)) for value, title in pairs
    )
    return len(set(values)) > len(values) / 2 and fmean(found) > 0.7
