"""Scores pages and their passages by BM25, value and meaning. It was tuned with benchmarks/search.py."""

import heapq
import sqlite3
from collections.abc import Sequence
from functools import cache
from math import log, log2

import numpy as np

from crawler.analysis.search import terms
from crawler.analysis.search.clauses import Clause, clauses_of
from crawler.analysis.search.database import NAME
from crawler.analysis.search.editing import ranked_value, stored_values
from crawler.analysis.search.postings import Array, Postings
from crawler.analysis.search.query import Phrase, Query
from crawler.analysis.search.updating import is_searchable
from crawler.analysis.search.vectors import Similarities
from crawler.analysis.side_database import SideDamageError
from crawler.analysis.value import ceiling
from crawler.store.records import Page
from crawler.store.store import Store

SATURATION = 1.2  # BM25's k1
LENGTH_EFFECT = 0.7  # and its b
LABEL_WEIGHT = 0.3
VALUE_WEIGHT = 0.4
MEANING_WEIGHT = 1.5
_MOST_KEYWORDS = 3
_INCOMPLETE_SHARE = 0.5  # of its score, for a page that lacks one of so few words
_TRUSTED_COVERAGE = 0.4
_LEAST_TRUST = 0.1
_FURTHER_CANDIDATES = 200
_TITLE_SHARE = 0.2


class Ranking:
    """One query's scores. A page is given by its place in `Postings.pages`."""

    def __init__(
        self, db: sqlite3.Connection, query: Query, similarities: Similarities | None = None
    ) -> None:
        self._db, self._query, self._similarities = db, query, similarities
        self._texts, self._labels = Postings(db, "texts"), Postings(db, "labels")
        self._doc_ids = self._texts.pages["doc_id"]
        if not np.array_equal(self._doc_ids, self._labels.pages["doc_id"]):
            raise SideDamageError(f"the texts and labels in {NAME} are of different pages")
        self.rarities: dict[Phrase, float] = {}  # of each clause that some page has, times its weight
        self._matches = np.zeros(len(self._doc_ids), bool)
        self._relevance = np.zeros(len(self._doc_ids), "f4")
        self._value_weight = VALUE_WEIGHT
        self._exact_weights = cache(self._texts.weights)  # of the few phrases that are needed twice
        allowed = self._allowed()
        if allowed.any():
            coverage = self._score_words(allowed)
            if similarities:
                self._score_meaning(allowed, similarities.of_pages(self._doc_ids), coverage)

    def best(self, store: Store, count: int) -> list[tuple[float, Page, int]]:
        """The best pages, each with its score and its place."""
        places = self._matches.nonzero()[0]
        # Importance keeps changing. The value that a page was indexed with only chooses the candidates.
        priors = self._value_weight * np.log2(1 + self._texts.pages["value"][places])
        if len(places) > (most := count + _FURTHER_CANDIDATES):
            places = places[(self._relevance[places] + priors).argpartition(-most)[-most:]]
        scored = []
        for place, doc_id in zip(places.tolist(), self._doc_ids[places].tolist(), strict=True):
            worth = stored_values(self._db, doc_id)[1]
            if is_searchable(store, page := store.pages[doc_id]):
                prior = self._value_weight * log2(1 + ranked_value(worth * ceiling(store, page), worth))
                scored.append((self._relevance.item(place) + prior, page, place))
        return heapq.nlargest(count, scored, key=lambda found: (found[0], -found[1].id))

    def best_passage(self, place: int, repeat_title: Sequence[bool]) -> int:
        """The number of a page's passage that answers best. One that repeats its title says little."""
        count = len(repeat_title)
        lengths, found = self._texts.by_passage(place, count, list(self.rarities))
        scores, quoted, damping = np.zeros(count), np.zeros(count), _damping(lengths)
        for (phrase, rarity), weights in zip(self.rarities.items(), found, strict=True):
            # A word that most of the page's passages have says little about which one answers.
            scores += rarity * _rarity(weights) ** 0.5 * weights / (weights + damping)
            if phrase in self._query.required:
                quoted += weights > 0
        scores[np.array(repeat_title)] *= _TITLE_SHARE
        scores /= scores.max() or 1
        if (
            self._similarities
            and len(cosines := self._similarities.of_passages(self._doc_ids[place])) == count
        ):
            scores += MEANING_WEIGHT * cosines
        return int(np.where(quoted == quoted.max(), scores, -np.inf).argmax())

    def _allowed(self) -> Array:
        allowed = np.ones(len(self._doc_ids), bool)
        for choice in self._query.filters:
            allowed &= np.any([self._texts.weights((token,)) for token in choice], axis=0)
        for phrase in self._query.required:
            allowed &= self._exact_weights(phrase) > 0
        for phrases in self._query.excluded:
            allowed &= ~np.all([self._texts.weights(phrase) for phrase in phrases], axis=0)
        return allowed

    def _score_words(self, allowed: Array) -> float:
        """Score by BM25 of the page plus that of its labels, as a share of the best page's.

        Return the largest share of the query that one page has, with rare words counting more.
        """
        total, strongest, found, covered = np.zeros((4, len(allowed)), "f4")
        whole = 0.0
        text_damping, label_damping = (_damping(one.pages["length"]) for one in (self._texts, self._labels))
        clauses = clauses_of(
            self._query, self._texts.languages, lambda name: bool(self._exact_weights(name)[allowed].any())
        )
        for phrase, weight, finds in clauses:
            is_exact = phrase in self._query.required or phrase in self._query.names
            text = self._exact_weights(phrase) if is_exact else self._texts.weights(phrase)
            has_it, rarity = text > 0, weight * _rarity(text)
            # Many pairs of Chinese characters are no words, so there the single ones count.
            part = rarity * (len(phrase[0]) == 1 if terms.RUN.match(phrase[0]) else finds)
            whole += part
            if not has_it.any():
                continue
            self.rarities[phrase] = rarity
            label = self._labels.weights(phrase) * has_it
            scores = text / (text + text_damping) + LABEL_WEIGHT * label / (label + label_damping)
            scores *= rarity
            total += scores
            np.maximum(strongest, scores, out=strongest)
            if finds:
                found += has_it
            covered += has_it * np.float32(part)
        self._matches = allowed & (found > 0)
        if not self._matches.any():
            return 0
        total *= self._matches
        if keywords := _keyword_count(clauses):
            shares = np.where(found < keywords, _INCOMPLETE_SHARE, 1)
            total, strongest = total * shares, strongest * shares
        self._relevance = total / total.max()
        # Value may outweigh one word, but not all the words of a question.
        self._value_weight *= float(strongest[self._matches].max() / total.max())
        return float(covered[self._matches].max()) / whole if whole else 1

    def _score_meaning(self, allowed: Array, cosines: Array, coverage: float) -> None:
        """Every embedded page matches. One that is not embedded yet counts as average."""
        if (is_embedded := ~np.isnan(cosines)).any():
            # Where no page has much of the query, the best match of its words means little.
            trust = min(max(coverage / _TRUSTED_COVERAGE, _LEAST_TRUST), 1)
            self._relevance *= trust
            self._value_weight *= trust
            self._relevance += MEANING_WEIGHT * np.where(is_embedded, cosines, cosines[is_embedded].mean())
            self._matches |= allowed & is_embedded


def _keyword_count(clauses: list[Clause]) -> int:
    """The number of words, if they are a few keywords; 0 for a sentence, which no page need have whole."""
    weights = [clause.weight for clause in clauses if clause.finds]
    return len(weights) if len(weights) <= _MOST_KEYWORDS and min(weights) == 1 else 0


def _rarity(weights: Array) -> float:
    """BM25's inverse document frequency."""
    return log((len(weights) + 1) / (np.count_nonzero(weights > 0) + 0.5))


def _damping(lengths: Array) -> Array:
    """The weight at which a word earns half of its full score, in texts of these lengths."""
    relative = lengths.astype("f4") * np.float32(len(lengths) / max(lengths.sum(), 1))
    damping: Array = SATURATION * (1 - LENGTH_EFFECT + LENGTH_EFFECT * relative)
    return damping
