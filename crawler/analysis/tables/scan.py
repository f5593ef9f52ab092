"""`Scan`: the tables of a set of pages, with their records now and, if asked, at an earlier time."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby, zip_longest
from math import log2
from typing import NamedTuple

import mmh3

from crawler.analysis.tables import templates
from crawler.analysis.tables.saved import Saved
from crawler.analysis.tables.spool import NOW, THEN, Spool
from crawler.analysis.tables.types import ColumnType, Value
from crawler.analysis.tables.units import OWN, PAGE, Unit

OWN_TABLE = "fields"
_EXAMPLES = 3
_WEIGHTS = {OWN: 1e9, PAGE: 3}
_CACHED_SITES = 100
_FOLDERS_UP = 3
_KEPT_MAIN_SHARE = 0.5  # of the best table's merit

Texts = dict[str, str]


@dataclass
class FoundColumn:
    name: str
    usual: bool = True
    type: ColumnType = field(default_factory=ColumnType)
    filled: int = 0
    examples: list[str] = field(default_factory=list)


@dataclass
class FoundTable:
    name: str
    kind: str
    site: str | None
    columns: dict[str, FoundColumn]
    records: int = 0
    repeats: int = 0  # records that are left out, as another page gives the same
    characters: int = 0
    url: str | None = None  # of its first record
    merit: float = 0  # how much it says

    @property
    def width(self) -> float:
        """The values of an average record."""
        return sum(one.filled for one in self.columns.values() if one.usual) / (self.records or 1)


class FoundRecord(NamedTuple):
    url: str
    fields: dict[str, Value]
    change: str | None = None  # "new", "changed" or "gone"
    former: dict[str, Value] | None = None  # of the fields that have changed


class Scan:
    """Learns the spooled sites' templates, and reads every page by them.

    A record is known from one time to the other by its key: its page, its own link, or its first text.
    """

    def __init__(
        self, db: sqlite3.Connection, spool: Spool, saved: Saved, own_names: Sequence[str], keep_repeats: bool
    ) -> None:
        self._db = db
        self.failures = spool.failures
        self._tables = {
            OWN_TABLE: FoundTable(OWN_TABLE, OWN, None, {name: FoundColumn(name) for name in own_names})
        }
        self.unmatched = set(own_names)  # own fields whose selectors match on no page
        self.own_units = 0
        self._outer: defaultdict[str, Counter[str | None]] = defaultdict(
            Counter
        )  # the tables of its entries' pages
        taken = {"all", OWN_TABLE, *(one.name for found in saved.sites.values() for one in found)}
        for site in spool.sites():
            if found := templates.learn(spool.sample(site), saved.sites.get(site, []), taken):
                saved.sites[site] = found
                self._tables |= {one.name: _table(site, one) for one in found}
        db.execute("CREATE TABLE found (place INTEGER PRIMARY KEY, name, at, url, key, same, texts)")
        matcher_of = lru_cache(_CACHED_SITES)(lambda site: templates.Matcher(saved.sites.get(site, [])))
        for site, url, when, units in spool.pages():
            rows = list(self._rows(url, units, matcher_of(site)))
            db.executemany(
                "INSERT INTO found VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                ((name, at, url, *rest) for at in (NOW, THEN) if when & at for name, *rest in rows),
            )
        if not keep_repeats:
            self._drop_repeats()
        db.execute("CREATE INDEX found_by_table ON found (name, at)")
        self._count()
        for template in (one for found in saved.sites.values() for one in found if one.name in self._tables):
            for column in template.columns:
                shown = self._tables[template.name].columns[column.name]
                column.used |= shown.filled > 0
                shown.usual &= column.used
        self._weigh()

    @property
    def tables(self) -> list[FoundTable]:
        """Those that have records, the best first."""
        return [one for one in self.every if one.records]

    @property
    def every(self) -> list[FoundTable]:
        """Also those that have no records any more."""
        return sorted((one for one in self._tables.values() if one.columns), key=lambda one: -one.merit)

    def named(self, name: str) -> FoundTable | None:
        """Also one that has no records any more."""
        table = self._tables.get(name)
        return table if table and table.columns else None

    def main(self, former: str, is_increment: bool) -> FoundTable | None:
        """The former main table stays so while it is not far behind, and always in an increment."""
        best, kept = next(iter(self.tables), None), self.named(former)
        if own := self.named(OWN_TABLE):
            return own
        return (
            kept
            if kept and (is_increment or not best or kept.merit >= _KEPT_MAIN_SHARE * best.merit)
            else best
        )

    def records(self, table: FoundTable, names: Sequence[str]) -> Iterator[FoundRecord]:
        typed = _Typed(table, names)
        query = "SELECT url, texts FROM found WHERE name = ? AND at = ? ORDER BY place"
        for url, texts in self._db.execute(query, (table.name, NOW)):
            yield FoundRecord(url, typed(json.loads(texts)))

    def changes(
        self, table: FoundTable, names: Sequence[str], unknown: Iterable[str] = ()
    ) -> Iterator[FoundRecord]:
        """The records that differ in these columns. The `unknown` URLs have lost their earlier copies."""
        typed, unknown = _Typed(table, names), set(unknown)
        query = "SELECT key, at, url, texts FROM found WHERE name = ? ORDER BY key, place"
        for _, rows in groupby(self._db.execute(query, (table.name,)), lambda row: row[0]):
            sides: defaultdict[int, list[FoundRecord]] = defaultdict(list)
            for _, at, url, texts in rows:
                sides[at].append(FoundRecord(url, typed(json.loads(texts))))
            for old, new in zip_longest(_without(sides[THEN], sides[NOW]), _without(sides[NOW], sides[THEN])):
                if not new:
                    yield old._replace(change="gone")
                elif not old:
                    yield new._replace(change="changed" if new.url in unknown else "new")
                else:
                    former = {name: value for name, value in old.fields.items() if value != new.fields[name]}
                    yield new._replace(change="changed", former=former)

    def _rows(
        self, url: str, units: list[Unit], matcher: templates.Matcher
    ) -> Iterator[tuple[str, str, int | None, str]]:
        """Each record's table, its key, a hash that it shares with its repeats, and its texts."""
        if units and units[0].kind == OWN:
            self.own_units += len(units)
            for unit in units:
                self.unmatched -= {cell.path for cell in unit.cells}
                if texts := {cell.path: cell.text for cell in unit.cells if cell.text}:
                    yield OWN_TABLE, f"{url} {_first_words(texts) * bool(unit.root)}", None, json.dumps(texts)
            return
        outer = None
        for template, unit in matcher.matched(units):
            if not (texts := template.values(unit)):
                continue
            if unit.kind == PAGE:
                outer = template.name
            else:
                self._outer[template.name][outer] += 1
            link = texts.get(template.link_column, "")
            key = url if unit.kind == PAGE else link or f"{url} {_first_words(texts)}"
            data = json.dumps(texts)
            may_repeat = link or (unit.kind == PAGE and len(texts) > 1)
            yield template.name, key, mmh3.hash64(data.encode())[0] if may_repeat else None, data

    def _drop_repeats(self) -> None:
        """Of equal records, that of the shortest URL stays. So does a page's over those of pages below it."""
        execute = self._db.execute
        ranked = "row_number() OVER (PARTITION BY name, at, same ORDER BY length(url), url, place) AS rank"
        execute(
            "CREATE TABLE repeats AS SELECT place, name, at"
            f" FROM (SELECT place, name, at, {ranked} FROM found WHERE same) WHERE rank > 1"
        )
        execute("CREATE INDEX found_by_key ON found (key, name, at)")
        pages = execute("SELECT place, name, at, url, texts FROM found WHERE key = url")
        self._db.executemany(
            "INSERT INTO repeats VALUES (?, ?, ?)",
            (row[:3] for row in pages if self._is_below_its_like(*row[1:])),
        )
        query = "SELECT name, count(DISTINCT place) FROM repeats WHERE at = ? GROUP BY name"
        for name, count in execute(query, (NOW,)):
            self._tables[name].repeats = count
        execute("DELETE FROM found WHERE place IN (SELECT place FROM repeats)")

    def _is_below_its_like(self, name: str, at: int, url: str, data: str) -> bool:
        """Whether a page above it has the same values, as a product's has over its review form."""
        query = "SELECT texts FROM found WHERE key IN (?, ?) AND name = ? AND at = ?"
        folder = url.partition("?")[0].rstrip("/")
        for _ in range(_FOLDERS_UP):
            folder = folder.rpartition("/")[0]
            for (other,) in self._db.execute(query, (folder, f"{folder}/", name, at)):
                above, own = json.loads(other), json.loads(data)
                if len(above) > 2 and above.items() <= own.items():
                    return True
        return False

    def _weigh(self) -> None:
        """A page of its own describes a thing better than a list's entry does.

        Entries on pages that say far more themselves, such as recommendations, rank below those pages.
        """
        for table in self._tables.values():
            size = table.records * min(table.width, 12) * log2(8 + table.characters / (table.records or 1))
            table.merit = size * _WEIGHTS.get(table.kind, 1)
        for name, counts in self._outer.items():
            table, outer = self._tables[name], self._tables.get(counts.most_common(1)[0][0] or "")
            if outer and outer.width > 1.5 * table.width + 1:
                table.merit = min(
                    table.merit, outer.merit / 3 * table.merit / (table.merit + outer.merit or 1)
                )

    def _count(self) -> None:
        for name, at, url, data in self._db.execute("SELECT name, at, url, texts FROM found ORDER BY place"):
            table = self._tables[name]
            for column, text in json.loads(data).items():
                (found := table.columns[column]).type.see(text)
                if at == NOW:
                    found.filled += 1
                    if len(found.examples) < _EXAMPLES and text[:200] not in found.examples:
                        found.examples.append(text[:200])
            if at == NOW:
                table.records, table.characters, table.url = (
                    table.records + 1,
                    table.characters + len(data),
                    table.url or url,
                )


class _Typed:
    """Converts a record's texts to the values of some columns."""

    def __init__(self, table: FoundTable, names: Sequence[str]) -> None:
        self._converters = {name: table.columns[name].type.converter() for name in names}

    def __call__(self, texts: Texts) -> dict[str, Value]:
        return {
            name: convert(texts[name]) if name in texts else None
            for name, convert in self._converters.items()
        }


def _table(site: str, template: templates.Template) -> FoundTable:
    columns = {
        one.name: FoundColumn(one.name, one.usual, ColumnType(one.sources[0].path == "=price"))
        for one in template.columns
    }
    return FoundTable(template.name, template.kind, site, columns)


def _first_words(texts: Texts) -> str:
    """The first value that is not mainly figures, since those are what tends to change."""
    wordy = (text for text in texts.values() if 2 * sum(map(str.isalpha, text[:200])) > len(text[:200]))
    return next(wordy, next(iter(texts.values())))[:200]


def _without(records: list[FoundRecord], others: list[FoundRecord]) -> list[FoundRecord]:
    counts, left = Counter(tuple(other.fields.values()) for other in others), []
    for record in records:
        counts[values := tuple(record.fields.values())] -= 1
        if counts[values] < 0:
            left.append(record)
    return left
