"""Export queries: a selection of pages, filtered by kind, language and near-duplicates."""

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from crawler.analysis import views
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
        best = None
        if query.distinct and selection.since is not None:
            best, turned = _distinct_pages(store, query, selection.since)
            selection = replace(selection, revised=turned)
        every = replace(selection, top=None)
        with closing(
            _pages(store, every, True, progress, failures, selection.top is not None, bool(query.kinds))
        ) as found:
            if selection.since is None:
                kept = _passing(store, query, found)
            else:
                kept = _increment(store, replace(query, selection=selection), found, best)
            with closing(kept):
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
    kinds: bool = False,
) -> Generator[Match, None, None]:
    if analyse and selection.since is not None:
        with Results(store) as saved:
            if kinds:
                saved.revise_kinds()
            selection = replace(selection, revised=selection.revised | saved.revised_since(selection.since))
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


def _passing(store: Store, query: PageQuery, found: Iterator[Match]) -> Generator[Match, None, None]:
    accepted = (match for match in found if query.accepts(match.analysis))
    if not query.distinct:
        yield from accepted
        return
    with Results(store) as saved:
        left_out, turned = saved.left_out(), {}
        try:
            originals = (one for one in accepted if not original_of(store, one.page))
            for match in _marked(store, originals, has_homes=not query.kinds or "content" in query.kinds):
                is_out = bool(match.analysis and match.analysis["near_duplicate_of"])
                if is_out != (match.page.id in left_out):
                    turned[match.page.id] = is_out
                if not is_out:
                    yield match
        finally:
            saved.note_left_out(turned)


def _marked(store: Store, found: Iterator[Match], has_homes: bool = True) -> Iterator[Match]:
    """Set `near_duplicate_of` afresh, since the stored values date from the last `opic analyse`.

    If the export `has_homes`, a view names its original, whether that comes before it or after.
    """
    from crawler.analysis.near_duplicates import NearDuplicates

    with NearDuplicates() as groups:
        for page, analysis, dropped in found:
            first = None
            if analysis and not original_of(store, page):
                first = has_homes and views.shown_page(store, page, analysis)
                first = first or groups.first_like(
                    page.id, analysis, not (has_homes and views.repeats(store, page))
                )
            yield Match(page, analysis and analysis | {"near_duplicate_of": first}, dropped)


def _distinct_pages(store: Store, query: PageQuery, since: float) -> tuple[set[int], frozenset[int]]:
    """The doc ids of a full export, and those that have entered or left it because of another page."""
    whole = replace(query, selection=replace(query.selection, since=None, top=None))
    with Results(store) as saved:
        left_out = saved.left_out()
    best = {match.page.id for match in matches(store, whole, lambda *_: None)}
    with Results(store) as saved:
        return best, frozenset(saved.turned_since(since) | left_out & best)


def _increment(
    store: Store, query: PageQuery, found: Iterator[Match], best: set[int] | None
) -> Generator[Match, None, None]:
    """Filter a --since export. A page that an earlier export could have held is dropped openly."""
    selection = query.selection
    for match in found:
        page = match.page
        if query.accepts(match.analysis) and (best is None or page.id in best):
            yield match
        elif not selection.responses and (
            page.visits > 1 or not page.body_at or page.id in selection.revised or original_of(store, page)
        ):
            yield match._replace(dropped=True)
