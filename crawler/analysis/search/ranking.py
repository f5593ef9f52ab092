"""Finds the pages that match a query, and scores them. The weights were tuned with benchmarks/search.py."""

import heapq
import sqlite3
from math import log2
from statistics import median

from crawler.analysis.search.database import NAME
from crawler.analysis.search.query import Query
from crawler.analysis.search.updating import is_searchable
from crawler.analysis.side_database import SideDamageError
from crawler.analysis.value import ceiling
from crawler.store.records import Page
from crawler.store.store import Store

# BM25's weight for each column.
COLUMN_WEIGHTS = {"texts": (3, 1, 1, 0.3, 0.3, 0), "labels": (3, 1, 1, 0)}
LABEL_WEIGHT = 0.3
VALUE_WEIGHT = 0.4

# BM25 costs microseconds a page, so only this many matches are scored, in the order of discovery.
MOST_SCORED = 5000
_CANDIDATES = 200
_PROMOTED = 20

Scores = dict[int, float]


def best_matches(store: Store, db: sqlite3.Connection, query: Query, count: int) -> list[tuple[float, Page]]:
    relevance = _relevance(db, query, count, loose=False)
    if not relevance and query.every_part(loose=True) != query.every_part(loose=False):
        relevance = _relevance(db, query, count, loose=True)
    scored = []
    for doc_id in _best(relevance, max(count, _CANDIDATES)):
        row = db.execute("SELECT worth FROM pages WHERE doc_id = ?", (doc_id,)).fetchone()
        if row is None or not isinstance(row[0], float):
            raise SideDamageError(f"{NAME} lacks page {doc_id}")
        if is_searchable(store, page := store.pages[doc_id]):
            # Importance keeps changing, so only the other factor of the page's value is stored.
            value = row[0] * ceiling(store, page)
            scored.append((relevance[doc_id] + VALUE_WEIGHT * log2(1 + value), page))
    return heapq.nlargest(count, scored, key=lambda found: (found[0], -found[1].id))


def _relevance(db: sqlite3.Connection, query: Query, count: int, loose: bool) -> Scores:
    """BM25 of the whole page plus BM25 of its title, headings and anchors, each as a share of the best."""
    expression, most = query.every_part(loose), max(count, MOST_SCORED)
    if not (texts := _bm25(db, "texts", expression, most)):
        return {}
    labels = _bm25(db, "labels", query.any_part(loose), most)
    if len(labels) == most and query.any_part(loose) != expression:
        labels |= _bm25(db, "labels", expression, most)
    if len(texts) == most:
        # A later page still competes if its labels match well. It is given the score of a good text.
        good, last = median(heapq.nlargest(_CANDIDATES, texts.values())), max(texts)
        later = _best({doc_id: score for doc_id, score in labels.items() if doc_id > last}, _PROMOTED)
        matching = f"SELECT rowid FROM texts(?) WHERE rowid IN ({','.join(map(str, later))})"
        texts |= {doc_id: good for (doc_id,) in db.execute(matching, (expression,))}
    best_text, best_label = max(texts.values()) or 1, max(labels.values(), default=0) or 1
    return {
        doc_id: score / best_text + LABEL_WEIGHT * labels.get(doc_id, 0) / best_label
        for doc_id, score in texts.items()
    }


def _bm25(db: sqlite3.Connection, table: str, expression: str, most: int) -> Scores:
    weights = ", ".join(map(str, COLUMN_WEIGHTS[table]))
    return dict(
        db.execute(f"SELECT rowid, -bm25({table}, {weights}) FROM {table}(?) LIMIT ?", (expression, most))
    )


def _best(scores: Scores, count: int) -> list[int]:
    return heapq.nlargest(count, scores, key=scores.__getitem__)
