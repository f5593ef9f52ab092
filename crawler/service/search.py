"""Searching a store's pages."""

from dataclasses import dataclass, field
from math import inf

from crawler.analysis.search.database import EMBEDDINGS, SEARCH
from crawler.analysis.side_database import SideDamageError
from crawler.errors import OpicError, UsageError
from crawler.service.lookup import named_site_ids
from crawler.store.problems import Progress
from crawler.store.store import Store
from crawler.swarm.marker import WORKER_STORES

KINDS = ("content", "list", "view", "login", "error")


@dataclass(frozen=True)
class Hit:
    """A page that a search found, with the passage that answers best. All its text is from the web."""

    url: str
    title: str
    snippet: str
    score: float
    passage: str = ""  # as a chunk has it
    heading_path: list[str] = field(default_factory=list, hash=False)
    anchor: str | None = None


def search(
    store: Store,
    words: str,
    top: int = 10,
    *,
    site: str | None = None,
    language: str | None = None,
    kind: str | None = None,
    semantic: bool = False,
    model: str | None = None,
    embedding_seconds: float = inf,
    progress: Progress = lambda *_: None,
    updates: bool = True,
) -> list[Hit]:
    """The best pages first. With `updates`, whatever is new or changed is analysed and indexed first."""
    from crawler.analysis.search import hits  # numpy is slow to import
    from crawler.analysis.search.query import parse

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
    if query.is_empty:
        return []

    def answer() -> list[Hit]:
        meanings = (
            hits.meanings(store, query, model, embedding_seconds, progress) if semantic or model else None
        )
        return [
            Hit(store.index.url(page), title, snippet, round(score, 4), text, list(headings), anchor or None)
            for page, score, title, (text, headings, anchor, _), snippet in hits.find(
                store, query, top, meanings, progress, updates
            )
        ]

    try:
        return answer()
    except SideDamageError as error:
        damaged = EMBEDDINGS if EMBEDDINGS.name in error.what else SEARCH
        if not damaged.is_writable(store.directory):
            raise
        damaged.discard(store.directory)
        return answer()


def _has_pages(store: Store) -> bool:
    return bool(store.catalog.value("SELECT 1 FROM originals"))
