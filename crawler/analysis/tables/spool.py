"""Reads a store's pages into units, in the analysis pool, and keeps them in a temporary database."""

import json
import sqlite3
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing
from typing import NamedTuple

import mmh3
import msgspec
import zstandard

from crawler.analysis.pool import Pool
from crawler.analysis.results import Result
from crawler.analysis.tables.own_fields import OwnFields
from crawler.analysis.tables.templates import Sampled
from crawler.analysis.tables.units import PAGE, Unit
from crawler.web.families import family_of
from crawler.web.scope import host_key
from crawler.web.urls import split

NOW, THEN = 1, 2  # whether a copy is a page's present one, the one at an increment's start, or both

_READER = "crawler.analysis.tables.reading:read_page"
_AHEAD_PER_WORKER = 8
_SAMPLED_PAGES = 400
_SAMPLED_CELLS = 300_000
_UNITS_A_PAGE = 40  # in the sample, of each of its lists and tables
_UNITS = msgspec.json.Decoder(list[Unit])


class Source(NamedTuple):
    """One copy of a page, to be read."""

    url: str
    when: int
    body: bytes
    content_type: str


class Spool:
    """The units of many pages, by site and in the order in which they were added."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        db.create_function("scrambled", 1, lambda url: mmh3.hash(url), deterministic=True)
        self.failures: Counter[str] = Counter()
        db.execute("CREATE TABLE copies (place INTEGER PRIMARY KEY, site, family, url, at, is_own)")
        db.execute("CREATE INDEX copies_by_site ON copies (site, place)")
        db.execute("CREATE TABLE units (place INTEGER PRIMARY KEY, data)")
        db.execute("CREATE TABLE failed (url TEXT PRIMARY KEY)")

    def fill(self, sources: Iterable[Source], own_of: Callable[[str], OwnFields | None]) -> None:
        waiting: deque[tuple[Source, bool, Future[Result]]] = deque()
        with closing(Pool(analyser=_READER)) as pool:
            for source in sources:
                own = own_of(source.url)
                job = pool.submit(
                    source.body, source.content_type, source.url, json.dumps(own) if own else ""
                )
                waiting.append((source, bool(own), job))
                if len(waiting) > _AHEAD_PER_WORKER * pool.size:
                    self._add(*waiting.popleft())
            while waiting:
                self._add(*waiting.popleft())

    def sites(self) -> list[str]:
        """Those whose columns are to be found, the one with the most pages first."""
        query = "SELECT site FROM copies WHERE NOT is_own GROUP BY site ORDER BY count(*) DESC, site"
        return [site for (site,) in self._db.execute(query)]

    def sample(self, site: str) -> list[Sampled]:
        """Units of its present pages. Families of URLs take turns, so that a small template is not missed."""
        query = (
            "SELECT place, url FROM copies WHERE site = ? AND at & ? ORDER BY"
            " min(row_number() OVER (PARTITION BY family ORDER BY scrambled(url)), 20),"
            " scrambled(url) LIMIT ?"
        )
        sample, room = [], _SAMPLED_CELLS
        for place, url in self._db.execute(query, (site, NOW, _SAMPLED_PAGES)).fetchall():
            counts: Counter[tuple[str, str]] = Counter()
            for unit in self._units(place):
                counts[key := (unit.kind, unit.root or unit.cells[0].label if unit.kind != PAGE else "")] += 1
                if counts[key] <= _UNITS_A_PAGE:
                    sample.append(Sampled(url, unit._replace(cells=unit.cells[:3000])))
                    room -= len(sample[-1].unit.cells)
            if room < 0:
                break
        return sample

    def pages(self) -> Iterator[tuple[str, str, int, list[Unit]]]:
        """Each copy's site, URL, time and units. A page of which any copy could not be read is left out."""
        query = "SELECT place, site, url, at FROM copies WHERE url NOT IN failed ORDER BY place"
        for place, site, url, when in self._db.execute(query):
            yield site, url, when, self._units(place)

    def _units(self, place: int) -> list[Unit]:
        (data,) = self._db.execute("SELECT data FROM units WHERE place = ?", (place,)).fetchone()
        return _UNITS.decode(zstandard.decompress(data))

    def _add(self, source: Source, is_own: bool, job: Future[Result]) -> None:
        result = job.result()
        if error := result["analysis_error"]:
            self.failures[error] += self._db.execute(
                "INSERT OR IGNORE INTO failed VALUES (?)", (source.url,)
            ).rowcount
            return
        site, path = split(source.url)
        family = family_of(path)
        row = (
            host_key(site),
            f"{family.pattern} {family.variants[0] * bool(family.folders)}",
            source.url,
            source.when,
            is_own,
        )
        place = self._db.execute("INSERT INTO copies VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid
        self._db.execute(
            "INSERT INTO units VALUES (?, ?)", (place, zstandard.compress(result["units"].encode(), 1))
        )
