"""Export queries: a selection of pages, filtered by kind, language and near-duplicates."""

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from crawler.analysis.results import Results
from crawler.analysis.value import values_of
from crawler.export.rows import ANALYSIS_FIELDS, FIELDS, Row, analysis_row, page_row
from crawler.export.selection import Selection
from crawler.export.sorting import best_first
from crawler.store.canonicals import original_of
from crawler.store.problems import Progress
from crawler.store.records import Page
from crawler.store.store import Store


@dataclass(frozen=True)
class PageQuery:
    selection: Selection
    analyse: bool = False
    kinds: frozenset[str] = frozenset()
    languages: frozenset[str] = frozenset()
    distinct: bool = False

    @property
    def filters(self) -> bool:
        return bool(self.kinds or self.languages or self.distinct)

    def accepts(self, analysis: Row | None) -> bool:
        kind, language = ((analysis or {}).get(name) or "" for name in ("kind", "language"))
        language = language.lower().partition("-")[0]
        return (not self.kinds or kind in self.kinds) and (not self.languages or language in self.languages)


class Match(NamedTuple):
    page: Page
    analysis: Row | None = None
    dropped: bool = False  # with --since: it may have been exported before, and now fails the filters


def matches(
    store: Store, query: PageQuery, progress: Progress, failures: Counter[str] | None = None
) -> Generator[Match, None, None]:
    """Yield the matching pages, best first. Close the generator to stop the analysis early.

    `failures` counts the failed analyses by cause, also of pages that the filters then leave out.
    """
    failures = Counter() if failures is None else failures
    selection = query.selection
    if not query.filters:
        yield from _pages(store, selection, query.analyse, progress, failures)
    elif selection.top != 0:
        with closing(
            _pages(store, replace(selection, top=None), True, progress, failures, selection.top is not None)
        ) as found:
            kept = (
                _passing(store, query, found) if selection.since is None else _increment(store, query, found)
            )
            yield from islice(kept, selection.top)


def rows(store: Store, query: PageQuery, found: Iterator[Match], fields: Sequence[str]) -> Iterator[Row]:
    if tuple(fields) == FIELDS:
        yield from (page_row(store, match.page) for match in found)
        return
    if "near_duplicate_of" in fields and not query.distinct and query.selection.since is None:
        found = _marked(store, found)
    with_analysis = not set(fields).isdisjoint(ANALYSIS_FIELDS)
    for page, analysis, dropped in found:
        row = page_row(store, page)
        if "value" in fields:
            row["value"] = values_of(store).of(page)
        if with_analysis:
            row |= analysis_row(store, analysis)
            if query.distinct and not dropped:  # it represents its group
                row["near_duplicate_of"] = None
        if query.selection.since is not None:
            row["change"] = "gone" if dropped else query.selection.change(store, page)
        yield {name: row[name] for name in fields}


def _pages(
    store: Store,
    selection: Selection,
    analyse: bool,
    progress: Progress,
    failures: Counter[str],
    lazily: bool = False,
) -> Generator[Match, None, None]:
    if analyse and selection.since is not None:
        with Results(store) as saved:
            selection = replace(selection, revised=frozenset(saved.revised_since(selection.since)))
    pages = best_first(store, selection, progress, lazily=lazily)
    if not analyse:
        yield from map(Match, pages)
        return
    from crawler.analysis.runner import analysed

    with closing(analysed(store, pages)) as results:
        for page, analysis in results:
            if analysis and analysis["analysis_error"]:
                failures[analysis["analysis_error"]] += 1
            yield Match(page, analysis)


def _passing(store: Store, query: PageQuery, found: Iterator[Match]) -> Iterator[Match]:
    accepted = (match for match in found if query.accepts(match.analysis))
    if not query.distinct:
        return accepted
    marked = _marked(store, (match for match in accepted if not original_of(store, match.page)))
    return (match for match in marked if not (match.analysis and match.analysis["near_duplicate_of"]))


def _marked(store: Store, found: Iterator[Match]) -> Iterator[Match]:
    """Set `near_duplicate_of` afresh, since the stored values date from the last `opic analyse`."""
    from crawler.analysis.near_duplicates import NearDuplicates

    with NearDuplicates() as groups:
        for page, analysis, dropped in found:
            first = None if original_of(store, page) else groups.first_like(page.id, analysis)
            yield Match(page, analysis and analysis | {"near_duplicate_of": first}, dropped)


def _increment(store: Store, query: PageQuery, found: Iterator[Match]) -> Iterator[Match]:
    """Filter a --since export. A changed page may resemble an unchanged one, so all are compared."""
    selection, best = query.selection, None
    if query.distinct:
        whole = replace(query, selection=replace(selection, since=None, top=None))
        best = {match.page.id for match in matches(store, whole, lambda *_: None)}
    for match in found:
        page = match.page
        if query.accepts(match.analysis) and (best is None or page.id in best):
            yield match
        elif not selection.responses and (page.visits > 1 or not page.body_at or original_of(store, page)):
            yield match._replace(dropped=True)
