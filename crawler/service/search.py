"""Searching a store's pages by their words."""

from dataclasses import dataclass

from crawler.analysis.search import database
from crawler.analysis.search.documents import Document
from crawler.analysis.search.query import Query, parse
from crawler.analysis.search.snippets import snippet
from crawler.analysis.side_database import SideDamageError
from crawler.errors import OpicError, UsageError
from crawler.service.lookup import named_site_ids
from crawler.store.problems import Progress
from crawler.store.store import Store
from crawler.swarm.marker import WORKER_STORES

KINDS = ("content", "list", "view", "login", "error")


@dataclass(frozen=True)
class Hit:
    """A page that a search found. `title` and `snippet` are plain text from the web."""

    url: str
    title: str
    snippet: str
    score: float


def search(
    store: Store,
    words: str,
    top: int = 10,
    *,
    site: str | None = None,
    language: str | None = None,
    kind: str | None = None,
    progress: Progress = lambda *_: None,
) -> list[Hit]:
    """The best pages first. Whatever is new or changed is analysed and indexed before the search."""
    if kind is not None and kind not in KINDS:
        raise UsageError(f"there is no kind {kind!r}: choose from {', '.join(KINDS)}")
    if (store.directory / WORKER_STORES).exists() and not _has_pages(store):
        raise OpicError("the stores of an earlier release's workers hold every page: run `opic merge`")
    query = parse(
        words,
        site=() if site is None else named_site_ids(store, site),
        language=() if language is None else [language.lower().replace("_", "-").partition("-")[0]],
        kind=() if kind is None else [kind],
    )
    if not query.wanted:
        return []
    try:
        return _hits(store, query, top, progress)
    except SideDamageError:
        if not database.SEARCH.is_writable(store.directory):
            raise
        database.discard(store.directory)
        return _hits(store, query, top, progress)


def _has_pages(store: Store) -> bool:
    return bool(store.catalog.value("SELECT 1 FROM originals"))


def _hits(store: Store, query: Query, top: int, progress: Progress) -> list[Hit]:
    from crawler.analysis.search.ranking import best_matches  # numpy is slow to import
    from crawler.analysis.search.updating import current_index

    hits = []
    with current_index(store, progress) as db:
        for score, page in best_matches(store, db, query, min(top, store.pages.count)):
            document = Document.read(db, page.id)
            hits.append(
                Hit(store.index.url(page), document.title, snippet(document.text, query), round(score, 4))
            )
    return hits
