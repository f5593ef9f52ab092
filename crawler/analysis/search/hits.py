"""Answers a query: the best pages, each with its best passage."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

from crawler.analysis.chunking import Passage
from crawler.analysis.search import model as models
from crawler.analysis.search import vectors
from crawler.analysis.search.documents import Document
from crawler.analysis.search.query import Query
from crawler.analysis.search.ranking import Ranking
from crawler.analysis.search.snippets import snippet
from crawler.analysis.search.updating import current_index
from crawler.analysis.search.vectors import Similarities
from crawler.formatting import plural
from crawler.store.problems import Progress
from crawler.store.records import Page
from crawler.store.store import Store

logger = logging.getLogger(__name__)


class Found(NamedTuple):
    page: Page
    score: float
    title: str
    passage: Passage
    snippet: str


def meanings(
    store: Store, query: Query, model_name: str | None, seconds: float, progress: Progress
) -> Similarities:
    """Embed the pages that need it, for at most so many seconds, and compare the query with them."""
    model = models.load(model_name or vectors.model_name(store.directory) or models.DEFAULT)
    with current_index(store, progress):
        pass
    if left := vectors.update(store.directory, model, progress, seconds):
        logger.warning("%s not embedded yet, and ranked by words alone", plural(left, "page"))
    return vectors.similarities(store.directory, model, query.text)


def find(
    store: Store, query: Query, top: int, similarities: Similarities | None, progress: Progress, updates: bool
) -> Iterator[Found]:
    with current_index(store, progress, updates) as db:
        ranking = Ranking(db, query, similarities)
        for score, page, place in ranking.best(store, top):
            document = Document.read(db, page.id)
            repeats = list(map(document.repeats_title, document.passages))
            passage = document.passages[ranking.best_passage(place, repeats)] if repeats else Passage("")
            shown = snippet(document.plain(passage), document.language, ranking.rarities)
            yield Found(page, score, document.title, passage, shown)
