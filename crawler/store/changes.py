"""When each page appeared, and when it last changed or went; and the moment that `last` names."""

import math
import time
from collections.abc import Iterator

from crawler.store.catalog import Catalog
from crawler.store.records import Page

Times = tuple[float, float, float]  # when a page appeared, last changed, and was last touched

_MOST_SORTED = 50_000  # rows; more are read from the table in its own order
_CLOCK_SLACK = 5.0  # seconds
_LAST = "changes_since"
_UNTOLD = "changes_untold"  # the last run that requested pages did not end well


def last(catalog: Catalog) -> float:
    return float(catalog.get(_LAST, 0.0))


def set_last(catalog: Catalog, moment: float) -> None:
    catalog.set(_LAST, moment)


def begin_run(catalog: Catalog, started: float, is_resumed: bool) -> None:
    """Call at a run's first page. After a run that failed or was killed, `last` stays where it is."""
    # Times in the future come from a wrong clock, and would be reported after every run.
    before = math.nextafter(started, 0)
    catalog.execute(
        "UPDATE changes SET born = min(born, ?1), at = min(at, ?1), touched = ?1 WHERE touched > ?2",
        (before, started + _CLOCK_SLACK),
    )
    is_untold = catalog.get(_UNTOLD, is_resumed)
    set_last(catalog, min(last(catalog), before) if is_untold else started)
    catalog.set(_UNTOLD, True)


def keep_last(catalog: Catalog) -> None:
    """Call when pages are fetched outside a run. The next run's `last` then covers them."""
    catalog.set(_UNTOLD, True)


def end_run(catalog: Catalog) -> None:
    """Call when a run that requested pages has ended well, so that its changes will have been read."""
    catalog.set(_UNTOLD, False)


def born(catalog: Catalog, page: Page, now: float) -> None:
    catalog.execute("REPLACE INTO changes VALUES (?1, ?2, ?2, ?2)", (page.id, now))


def changed(catalog: Catalog, page: Page, now: float) -> None:
    """Note that the page's content changed, or that it lost its body."""
    catalog.execute(
        "INSERT INTO changes VALUES (?1, ?2, ?3, ?3)"
        " ON CONFLICT (doc_id) DO UPDATE SET at = ?3, touched = ?3",
        (page.id, page.first_visit, now),
    )


def touched(catalog: Catalog, page: Page, now: float = 0.0) -> None:
    """Note that a page's row is another, though it has no change to report. Increments then hold it."""
    query = "UPDATE changes SET touched = max(touched, ?) WHERE doc_id = ?"
    catalog.execute(query, (now or time.time(), page.id))


def unreport(catalog: Catalog, doc_id: int, at: float, before: float) -> None:
    """Take back a change that was noise, unless another has followed it."""
    catalog.execute("UPDATE changes SET at = ? WHERE doc_id = ? AND at = ?", (before, doc_id, at))


def taken_back(catalog: Catalog, page: Page) -> None:
    """Note that what was stored was never the page. Increments delete it, and no change is reported."""
    catalog.execute(
        "UPDATE changes SET at = 0, touched = max(touched, ?) WHERE doc_id = ?", (time.time(), page.id)
    )


def changed_at(catalog: Catalog, page: Page) -> float:
    """When the page got its present content, or lost it."""
    return float(catalog.value("SELECT at FROM changes WHERE doc_id = ?", (page.id,)) or page.first_visit)


def times_of(catalog: Catalog, page: Page) -> Times:
    row = catalog.execute("SELECT born, at, touched FROM changes WHERE doc_id = ?", (page.id,)).fetchone()
    return row or (0.0, 0.0, 0.0)


def set_times(catalog: Catalog, page: Page, born_at: float, at: float, touched_at: float) -> None:
    catalog.execute("REPLACE INTO changes VALUES (?, ?, ?, ?)", (page.id, born_at, at, touched_at))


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
