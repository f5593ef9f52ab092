"""Writes an inverted index as segments: batches of pages, each with a row of postings for every term.

A segment's rows never change. A removed page is only struck from its segment's list of pages, and its terms
go when the segment's other pages are indexed again. Invariant: `members` names the one segment in which each
page is live.
"""

import json
import sqlite3
import zlib
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from crawler.analysis.search import terms
from crawler.analysis.search.database import NAME
from crawler.analysis.side_database import SideDamageError

MOST_PAGES = 2000
MOST_TOKENS = 1_500_000  # bounds the memory of writing; one page may have more
_MOST_UNDERFILLED = 8

# A slot is a page's place in its segment, and a position is a token's. A removed page has the doc id 0.
PAGE = np.dtype([("doc_id", "<u4"), ("length", "<u4"), ("value", "<f4")])
FIELD = np.dtype([("start", "<u4"), ("slot", "<u2"), ("weight", "<f2"), ("passage", "<i4")])
POSTING = np.dtype([("slot", "<u2"), ("weight", "<f2")])  # the sum of the weights of the term's tokens
POSITION = np.dtype("<u4")
_MOST_WEIGHT = 60_000  # fits in two bytes


class Field(NamedTuple):
    """A part of a page whose tokens have one weight. A phrase can go on into the next field."""

    tokens: Sequence[str]
    weight: float
    passage: int = -1


def unpacked(data: object, dtype: DTypeLike) -> NDArray[Any]:
    if not isinstance(data, bytes) or len(data) % np.dtype(dtype).itemsize:
        raise SideDamageError(f"{NAME} has an unreadable list")
    return np.frombuffer(data, dtype)


class SegmentWriter:
    """Changes `texts` or `labels` in the caller's transaction. `flush` must precede the commit."""

    def __init__(self, db: sqlite3.Connection, index: str) -> None:
        self._db, self._index = db, index
        self._removed: defaultdict[int, list[int]] = defaultdict(list)
        self._clear()

    def _clear(self) -> None:
        self._pages: list[tuple[int, int, float]] = []
        self._fields: list[tuple[int, int, float, int]] = []
        self._tokens = array("I")
        self._languages: Counter[str] = Counter()
        new_number = count().__next__
        self._numbers: defaultdict[str, defaultdict[str, int]] = defaultdict(lambda: defaultdict(new_number))

    def add(self, doc_id: int, value: float, language: str, fields: Iterable[Field]) -> None:
        start, number_of = len(self._tokens), self._numbers[language].__getitem__
        for tokens, weight, passage in fields:
            if tokens:
                self._fields.append((len(self._tokens), len(self._pages), weight, passage))
                self._tokens.extend(map(number_of, tokens))
        self._pages.append((doc_id, len(self._tokens) - start, value))
        self._tokens.append(number_of(terms.BREAK))
        self._languages[language] += 1
        if len(self._pages) >= MOST_PAGES or len(self._tokens) >= MOST_TOKENS:
            self.flush()

    def remove(self, doc_id: int) -> None:
        """Remove a page that was added before the last `flush`, if there is one."""
        where = "FROM members WHERE index_name = ? AND doc_id = ?"
        for (segment,) in self._db.execute(f"SELECT segment {where}", (self._index, doc_id)).fetchall():
            self._removed[segment].append(doc_id)
            self._db.execute(f"DELETE {where}", (self._index, doc_id))

    def flush(self) -> None:
        execute = self._db.execute
        while self._removed:
            segment, doc_ids = self._removed.popitem()
            (data,) = execute("SELECT (SELECT pages FROM segments WHERE id = ?)", (segment,)).fetchone()
            pages = unpacked(data, PAGE).copy()
            pages["doc_id"][np.isin(pages["doc_id"], doc_ids)] = 0
            if pages["doc_id"].any():
                execute("UPDATE segments SET pages = ? WHERE id = ?", (pages.tobytes(), segment))
            else:
                execute("DELETE FROM postings WHERE segment = ?", (segment,))
                execute("DELETE FROM segments WHERE id = ?", (segment,))
        if self._pages:
            self._write()
            self._clear()

    def pages_to_move(self, erase: bool) -> list[int]:
        """The pages to index again: those of small segments, if there are many, and of half-empty ones.

        With `erase`, also those of every segment that holds a removed page's terms.
        """
        stale, underfilled = [], []
        for (data,) in self._db.execute("SELECT pages FROM segments WHERE index_name = ?", (self._index,)):
            pages = unpacked(data, PAGE)
            live = pages[pages["doc_id"] != 0]
            if len(live) < (len(pages) if erase else len(pages) / 2):
                stale.append(live["doc_id"])
            elif 4 * len(live) < MOST_PAGES and 4 * live["length"].sum() < MOST_TOKENS:
                underfilled.append(live["doc_id"])
        moved = stale + (underfilled if len(underfilled) > _MOST_UNDERFILLED else [])
        return [doc_id for doc_ids in moved for doc_id in doc_ids.tolist()]

    def _write(self) -> None:
        fields = np.array(self._fields, FIELD)
        rows = list(self._rows(fields))
        segment = self._db.execute(
            "INSERT INTO segments (index_name, languages, checksum, pages, fields) VALUES (?, ?, ?, ?, ?)",
            (
                self._index,
                json.dumps(self._languages),
                _checksum(fields.tobytes(), rows),
                np.array(self._pages, PAGE).tobytes(),
                fields.tobytes(),
            ),
        ).lastrowid
        self._db.executemany(f"INSERT INTO postings VALUES ({segment}, ?, ?, ?)", rows)
        members = ((self._index, doc_id, segment) for doc_id, *_ in self._pages)
        self._db.executemany("INSERT INTO members VALUES (?, ?, ?)", members)

    def _rows(self, fields: NDArray[Any]) -> Iterator[tuple[str, bytes, bytes]]:
        """Each term in order, with its postings and its positions."""
        vocabulary, term_numbers, positions = self._occurrences()
        if not vocabulary:
            return
        lengths = np.diff(fields["start"], prepend=0, append=len(self._tokens))
        field_at = np.repeat(np.arange(-1, len(fields), dtype="i4"), lengths)[positions]
        slots = fields["slot"][field_at]
        is_first = np.append(True, (slots[1:] != slots[:-1]) | (term_numbers[1:] != term_numbers[:-1]))
        firsts = is_first.nonzero()[0]
        postings = np.empty(len(firsts), POSTING)
        postings["slot"] = slots[firsts]
        weights = np.add.reduceat(fields["weight"].astype("f4")[field_at], firsts)
        postings["weight"] = np.minimum(weights, _MOST_WEIGHT)
        numbers = np.arange(len(vocabulary) + 1, dtype="u4")
        posting_at = term_numbers[firsts].searchsorted(numbers).tolist()
        position_at = term_numbers.searchsorted(numbers).tolist()
        for at, term in enumerate(vocabulary):
            yield (
                term,
                postings[posting_at[at] : posting_at[at + 1]].tobytes(),
                positions[position_at[at] : position_at[at + 1]].tobytes(),
            )

    def _occurrences(self) -> tuple[list[str], NDArray[Any], NDArray[Any]]:
        """The sorted terms, and each occurrence as its term's number and its position, in that order."""
        of_token = {
            number: terms.indexed_terms(token, language)
            for language, numbers in self._numbers.items()
            for token, number in numbers.items()
        }
        vocabulary = sorted(set(chain.from_iterable(of_token.values())))
        number_of = {term: number for number, term in enumerate(vocabulary)}
        table = np.full((len(of_token), 2), -1, "i4")
        for number, found in of_token.items():
            for column, term in enumerate(found):
                table[number, column] = number_of[term]
        numbers = table[np.asarray(self._tokens)].ravel()
        present = (numbers >= 0).nonzero()[0]
        keys = numbers[present].astype("i8") << 32 | present // 2
        keys.sort()
        return vocabulary, (keys >> 32).astype("u4"), keys.astype(POSITION)


def check(db: sqlite3.Connection) -> None:
    """Raise if a segment does not match its checksum, or the indexes disagree with `members`."""
    if db.execute("SELECT 1 FROM members WHERE segment NOT IN (SELECT id FROM segments)").fetchone():
        raise SideDamageError(f"{NAME} lacks a segment")
    for segment, checksum, pages, fields in db.execute("SELECT id, checksum, pages, fields FROM segments"):
        query = (
            "SELECT CAST(term AS TEXT), CAST(pages AS BLOB), CAST(positions AS BLOB) FROM postings"
            " WHERE segment = ? ORDER BY term"
        )
        if checksum != _checksum(unpacked(fields, FIELD).tobytes(), db.execute(query, (segment,))):
            raise SideDamageError(f"segment {segment} of {NAME} does not match its checksum")
        members = {
            doc_id for (doc_id,) in db.execute("SELECT doc_id FROM members WHERE segment = ?", (segment,))
        }
        if members != set(unpacked(pages, PAGE)["doc_id"].tolist()) - {0}:
            raise SideDamageError(f"segment {segment} of {NAME} lists other pages than it should")


def _checksum(fields: bytes, rows: Iterable[tuple[str, bytes, bytes]]) -> int:
    checksum = zlib.crc32(fields)
    for term, postings, positions in rows:
        checksum = zlib.crc32(term.encode() + postings + positions, checksum)
    return checksum
