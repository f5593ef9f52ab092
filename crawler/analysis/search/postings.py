"""Reads an inverted index: how much of a word or a phrase each page has, and each passage of a page."""

import json
import sqlite3
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crawler.analysis.search import terms
from crawler.analysis.search.database import NAME
from crawler.analysis.search.segments import FIELD, PAGE, POSITION, POSTING, unpacked
from crawler.analysis.side_database import SideDamageError

Array = NDArray[Any]

_FEW_POSITIONS = 1000  # for so many, a binary search is quicker than a table


class Postings:
    """One index, `texts` or `labels`, for the time of one search.

    `pages` lists its live pages by doc id, and every array that it returns for pages is in that order.
    """

    def __init__(self, db: sqlite3.Connection, index: str) -> None:
        self._db = db
        self._slots: dict[int, range] = {}  # of each segment, in the slots of all
        self.languages: Counter[str] = Counter()  # how many pages were indexed in each
        query, parts, end = "SELECT id, languages, pages FROM segments WHERE index_name = ?", [], 0
        for segment, languages, pages in db.execute(query, (index,)):
            parts.append(unpacked(pages, PAGE))
            self._slots[segment] = range(end, end := end + len(parts[-1]))
            try:
                self.languages.update(dict(json.loads(languages)))
            except (TypeError, ValueError) as error:
                raise SideDamageError(f"segment {segment} of {NAME} has unreadable languages") from error
        every = np.frombuffer(b"".join(part.data for part in parts), PAGE)
        self._slot_count = end
        self._live = every["doc_id"].argsort(kind="stable")[end - np.count_nonzero(every["doc_id"]) :]
        self.pages = every.take(self._live)

    def weights(self, tokens: Sequence[str]) -> Array:
        """For each page, the summed weight of the places where the tokens stand in a row."""
        weights = self._of_token(tokens[0]) if len(tokens) == 1 else self._of_phrase(tokens)
        return weights[self._live]

    def by_passage(
        self, page: int, count: int, phrases: Sequence[Sequence[str]]
    ) -> tuple[Array, list[Array]]:
        """The lengths of a page's `count` passages, and each phrase's weight in them."""
        slot = self._live.item(page)
        segment = next(segment for segment, slots in self._slots.items() if slot in slots)
        fields = self._fields(segment)
        own = (fields["slot"] == slot - self._slots[segment].start).nonzero()[0]
        fields = fields[own]
        edges = np.append(fields["start"], fields["start"][:1] + self.pages["length"][page])
        # Fields outside the passages have the number -1.
        numbers, weights = fields["passage"].clip(-1, count - 1) + 1, fields["weight"].astype("f4")
        found = (np.diff(self._starts(segment, tokens).searchsorted(edges)) for tokens in phrases)
        lengths = np.bincount(numbers, np.diff(edges), count + 1)[1:]
        return lengths, [np.bincount(numbers, counts * weights, count + 1)[1:] for counts in found]

    def _of_token(self, token: str) -> Array:
        weights = np.zeros(self._slot_count, "f4")
        sought = self._terms(token)
        rows = self._db.execute(
            "SELECT segment, pages FROM postings WHERE segment IN (SELECT value FROM json_each(?))"
            f" AND term IN ({','.join('?' * len(sought))})",
            (json.dumps(list(self._slots)), *sought),
        ).fetchall()
        counts = [len(unpacked(data, POSTING)) for _, data in rows]
        postings = np.frombuffer(b"".join(data for _, data in rows), POSTING)
        slots = np.repeat([self._slots[segment].start for segment, _ in rows], counts).astype("i4")
        slots += postings["slot"]
        _check_slots(slots, self._slot_count)
        # A word with two terms counts once.
        np.maximum.at(weights, slots, postings["weight"].astype("f4"))
        return weights

    def _of_phrase(self, tokens: Sequence[str]) -> Array:
        weights = np.zeros(self._slot_count, "f4")
        for segment, slots in self._slots.items():
            if len(starts := self._starts(segment, tokens)):
                fields = self._fields(segment)
                found = fields.take(fields["start"].searchsorted(starts, "right") - 1)
                weights[slots.start : slots.stop] = np.bincount(found["slot"], found["weight"], len(slots))
        return weights

    def _starts(self, segment: int, tokens: Sequence[str]) -> Array:
        """The positions at which the tokens follow one another."""
        starts = self._positions(segment, tokens[0])
        for offset, token in enumerate(tokens[1:], 1):
            if not len(starts) or not len(later := self._positions(segment, token)):
                return starts[:0]
            starts = _common(starts, later[later.searchsorted(np.uint32(offset)) :] - offset)
        return starts

    def _positions(self, segment: int, token: str) -> Array:
        query = "SELECT positions FROM postings WHERE segment = ? AND term = ?"
        rows = (row for term in self._terms(token) for row in self._db.execute(query, (segment, term)))
        found = [unpacked(data, POSITION) for (data,) in rows]
        return found[0] if len(found) == 1 else np.unique(np.concatenate([np.empty(0, POSITION), *found]))

    def _fields(self, segment: int) -> Array:
        (data,) = self._db.execute("SELECT fields FROM segments WHERE id = ?", (segment,)).fetchone()
        fields = unpacked(data, FIELD)
        _check_slots(fields["slot"], len(self._slots[segment]))
        return fields

    def _terms(self, token: str) -> set[str]:
        return {term for language in self.languages for term in terms.sought_terms(token, language)}


def _check_slots(slots: Array, count: int) -> None:
    if len(slots) and slots.max() >= count:
        raise SideDamageError(f"a segment of {NAME} names a page that it lacks")


def _common(one: Array, other: Array) -> Array:
    """The numbers that two sorted arrays share."""
    few, many = sorted((one, other), key=len)
    if len(few) > _FEW_POSITIONS:
        is_taken = np.zeros(int(many[-1]) + 2, bool)
        is_taken.put(many, True, mode="clip")
        return few.compress(is_taken.take(few, mode="clip"))
    return few.compress(many.take(many.searchsorted(few), mode="clip") == few)
