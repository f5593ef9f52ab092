"""When each page appeared, and when it last changed or went."""

import time
from collections.abc import Iterator

from crawler.store.catalog import Catalog
from crawler.store.records import Page

_MOST_SORTED = 50_000  # rows; more are read from the table in its own order


def born(catalog: Catalog, page: Page, now: float) -> None:
    catalog.execute("REPLACE INTO changes VALUES (?1, ?2, ?2, ?2)", (page.id, now))


def changed(catalog: Catalog, page: Page, now: float) -> None:
    """Note that the page's content changed, or that it lost its body."""
    catalog.execute(
        "INSERT INTO changes VALUES (?1, ?2, ?3, ?3)"
        " ON CONFLICT (doc_id) DO UPDATE SET at = ?3, touched = ?3",
        (page.id, page.first_visit, now),
    )


def touched(catalog: Catalog, page: Page) -> None:
    """Note that an unchanged page became a duplicate or an original, for incremental exports."""
    catalog.execute("UPDATE changes SET touched = max(touched, ?) WHERE doc_id = ?", (time.time(), page.id))


def changed_at(catalog: Catalog, page: Page) -> float:
    """When the page got its present content, or lost it."""
    return float(catalog.value("SELECT at FROM changes WHERE doc_id = ?", (page.id,)) or page.first_visit)


def touched_at(catalog: Catalog, doc_id: int) -> float:
    return float(catalog.value("SELECT touched FROM changes WHERE doc_id = ?", (doc_id,)) or 0)


def text_lost(catalog: Catalog, text_hash: int) -> None:
    """Note that a canonical page no longer has this text, so that an increment brings its copies back."""
    catalog.set(f"text lost {text_hash}", time.time())


def text_lost_at(catalog: Catalog, text_hash: int) -> float:
    return float(catalog.get(f"text lost {text_hash}", 0))


def since(catalog: Catalog, moment: float, column: str = "at", after: int = 0) -> Iterator[tuple[int, float]]:
    """The doc ids whose `at`, or whose `touched`, is that moment or later, each with the time."""
    # `touched` is never before `at`, so its index serves both.
    query = f"SELECT doc_id, {column} FROM changes WHERE touched >= ? LIMIT {_MOST_SORTED}"
    rows = catalog.execute(query, (moment,)).fetchall()
    in_order = sorted(rows) if len(rows) < _MOST_SORTED else catalog.walk("changes", column, after)
    return (row for row in in_order if row[1] >= moment and row[0] > after)


def kind_since(catalog: Catalog, page: Page, moment: float) -> str:
    if not page.body_at:
        return "gone"
    born_at = catalog.value("SELECT born FROM changes WHERE doc_id = ?", (page.id,))
    return "new" if born_at >= moment else "changed"
