"""Lists of pages: which pages a list holds, and `list_pages`, which reads a store's one part at a time."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from heapq import merge
from itertools import groupby
from typing import Any, NamedTuple, Protocol, Self

from crawler.analysis.results import Results
from crawler.errors import UsageError
from crawler.export.rows import Row, iso_time, page_row
from crawler.formatting import nearest
from crawler.frontier.learning.policy import patterns_of
from crawler.service.lookup import failed_revisit, known_page, named_site_ids, typed_since
from crawler.service.search import KINDS
from crawler.store import changes, failed_revisits
from crawler.store.assets import all_needs, needed_by
from crawler.store.reading import page_at
from crawler.store.records import STATE_NAMES, Page, PageFlag
from crawler.store.store import Store
from crawler.store.summaries import BLOCK, kind
from crawler.store.totals import Totals
from crawler.web.families import family_of
from crawler.web.urls import split

FIELDS = ("url", "state", "reason", "status", "depth", "importance", "last_visit", "referrer")
CHANGES = ("new", "changed", "gone")

_CHOICES = {
    "state": STATE_NAMES,
    "kind": KINDS,
    "change": (*CHANGES, "any"),
    "revisit": ("failed",),
    "assets": ("true",),
}
_MOST_EXAMINED = 20_000  # records that one call reads singly


@dataclass(frozen=True)
class PageFilter:
    """The conditions that every page of a list meets. An empty one holds for all pages."""

    state: str = ""
    cause: str = ""
    site: str = ""
    family: str = ""  # a pattern of `crawler.web.families`
    kind: str = ""  # as analysed
    change: str = ""
    since: str = ""  # the time of `change`, as for `opic changes`
    revisit: str = ""  # "failed"
    assets: str = ""  # "true" for assets in place of pages
    links_to: str = ""
    linked_from: str = ""

    @classmethod
    def parse(cls, texts: Mapping[str, str]) -> Self:
        names = [one.name for one in fields(cls)]
        for name, text in texts.items():
            if name not in names:
                raise UsageError(f"a list has no filter {name[:50]!r}: {nearest(name, names)}")
            if text and text not in _CHOICES.get(name, [text]):
                raise UsageError(f"there is no {name} {text[:50]!r}: {nearest(text, _CHOICES[name])}")
        if sum(bool(texts.get(name)) for name in ("kind", "links_to", "linked_from")) > 1:
            raise UsageError("a list takes only one of kind, links_to and linked_from")
        return cls(**texts)

    @property
    def names(self) -> set[str]:
        return {name for name, text in vars(self).items() if text}

    @property
    def states(self) -> list[str]:
        return [self.state] if self.state else STATE_NAMES

    def count_in(self, totals: Totals) -> int:
        """The pages or assets of this state and cause, whatever the other conditions."""
        found = (totals.reasons(f"asset {state}" if self.assets else state).items() for state in self.states)
        return sum(count for causes in found for cause, count in causes if self.cause in ("", cause))

    def admits(self, state: int, cause: str, is_asset: bool) -> bool:
        """A list of links holds pages and assets alike."""
        is_of_sort = is_asset == bool(self.assets) or bool(self.links_to or self.linked_from)
        return is_of_sort and self.state in ("", STATE_NAMES[state]) and self.cause in ("", cause)

    def admits_url(self, url: str) -> bool:
        return not self.family or self.family in patterns_of(family_of(split(url)[1]))


class Listing(NamedTuple):
    """A part of a list. It may be short, or empty, and still have a `next`: the work of a call is bounded."""

    rows: list[Row]
    next: str | None  # the cursor of the next part
    note: str = ""  # what the whole list may lack, and why


class Lister(Protocol):
    def list_pages(self, wanted: PageFilter, cursor: str, limit: int) -> Listing: ...


def every_page(crawl: Lister, wanted: PageFilter) -> Iterator[Row]:
    cursor: str | None = ""
    while cursor is not None:
        rows, cursor, _ = crawl.list_pages(wanted, cursor, 5000)
        yield from rows


def list_pages(store: Store, wanted: PageFilter, cursor: str, limit: int) -> Listing:
    """Up to `limit` pages, in the order of their discovery, or of the links on the page `linked_from`."""
    if cursor and not (cursor.isascii() and cursor.isdecimal() and len(cursor) < 12):
        raise UsageError(f"{cursor[:50]!r} is not a position in this list")
    site_ids = named_site_ids(store, wanted.site) if wanted.site else []
    since, after = typed_since(store, wanted.since), int(cursor or 0)
    rows: list[Row] = []
    for examined, (position, doc_id) in enumerate(_candidates(store, wanted, site_ids, after)):
        if examined == _MOST_EXAMINED:
            return Listing(rows, str(after))
        page = page_at(store, doc_id)
        if (
            _admits(store, wanted, site_ids, page)
            and (extra := _extra(store, wanted, page, since)) is not None
        ):
            if len(rows) == limit:
                return Listing(rows, str(after))
            row = page_row(store, page)
            rows.append({name: row[name] for name in FIELDS} | extra)
        after = position
    return Listing(rows, None)


def count_pages(store: Store, wanted: PageFilter) -> int | None:
    """A list's length, or None if only reading all of it would tell."""
    if (names := wanted.names) <= {"state", "cause", "assets"}:
        return wanted.count_in(store.totals)
    if names <= {"state", "site"} and not store.totals.count("asset queued"):  # which a site counts as pages
        site_ids = named_site_ids(store, wanted.site)
        return sum(getattr(store.sites[at], state) for at in site_ids for state in wanted.states)
    if names - {"since"} == {"change"}:
        counts = count_changes(store, typed_since(store, wanted.since))
        return counts.get(wanted.change, sum(counts.values()))
    if names in ({"kind"}, {"links_to"}, {"linked_from"}):
        return sum(1 for _ in _candidates(store, wanted, [], 0))
    return None


def count_changes(store: Store, since: float) -> dict[str, int]:
    """The pages that are new, changed and gone since a time."""
    counts = dict.fromkeys(CHANGES, 0)
    # Without assets, a row that has never changed is a new page, so its record need not be read.
    is_new = "0" if store.totals.assets() else "at = born"
    counts["new"] = store.catalog.value(
        f"SELECT count(*) FROM changes WHERE touched >= ?1 AND at >= ?1 AND {is_new}", (since,)
    )
    others = store.catalog.execute(
        f"SELECT doc_id FROM changes WHERE touched >= ?1 AND at >= ?1 AND NOT {is_new}", (since,)
    )
    for (doc_id,) in others.fetchall():
        if not (page := page_at(store, doc_id)).flags & PageFlag.ASSET:
            counts[changes.kind_since(store.catalog, page, since)] += 1
    return counts


def _candidates(
    store: Store, wanted: PageFilter, site_ids: list[int], after: int
) -> Iterator[tuple[int, int]]:
    """The doc ids that may be in the list, each after its position, from the narrowest source."""
    if wanted.linked_from:
        page = known_page(store, wanted.linked_from)[1]
        targets = dict.fromkeys([*store.index.links(page.id), *(one.id for one in needed_by(store, page))])
        return enumerate([*targets][after:], after + 1)
    doc_ids: Iterable[int]
    if wanted.links_to:
        target = known_page(store, wanted.links_to)[1].id
        showing = sorted(owner for owner, needed in all_needs(store) if owner > after and target in needed)
        doc_ids = (doc_id for doc_id, _ in groupby(merge(store.index.sources(target, after), showing)))
    elif wanted.revisit:
        doc_ids = _perhaps_not_refreshed(store, after)
    elif wanted.kind:
        with Results(store) as results:
            doc_ids = results.of_kind(wanted.kind, after)
    elif wanted.change:
        found = changes.since(store.catalog, typed_since(store, wanted.since), after=after)
        doc_ids = (doc_id for doc_id, _ in found)
    else:
        doc_ids = _scan(store, wanted, site_ids, after)
    return ((doc_id, doc_id) for doc_id in doc_ids)


def _perhaps_not_refreshed(store: Store, after: int) -> Iterator[int]:
    """The pages with a failed revisit of their own, and those that are due on a failing site."""
    import numpy as np

    from crawler.store.site_pages import failing_sites

    def due() -> Iterator[int]:
        fails = failing_sites(store)
        for first, block in store.pages.scan(after + 1) if fails.any() else ():
            is_due = (block["flags"] & PageFlag.REVISIT != 0) & fails.take(block["site_id"], mode="clip")
            yield from (np.flatnonzero(is_due) + first).tolist()

    noted = sorted(doc_id for doc_id in failed_revisits.noted(store.catalog) if doc_id > after)
    return (doc_id for doc_id, _ in groupby(merge(noted, due())))


def _scan(store: Store, wanted: PageFilter, site_ids: list[int], after: int) -> Iterator[int]:
    """A pass over the page records, for those of a state, a cause and a site."""
    import numpy as np

    if not wanted.count_in(store.totals):
        return
    causes = [at for at in range(len(store.labels)) if store.labels[at] == wanted.cause]
    for doc_ids, block in _blocks(store, wanted, site_ids, causes, after):
        mask = (block["flags"] & PageFlag.ASSET != 0) == bool(wanted.assets)
        if wanted.state:
            mask &= block["state"] == STATE_NAMES.index(wanted.state)
        if wanted.cause:
            mask &= np.isin(block["reason"], causes)
        if site_ids:
            mask &= np.isin(block["site_id"], site_ids)
        yield from doc_ids[mask].tolist()


def _blocks(
    store: Store, wanted: PageFilter, site_ids: list[int], causes: list[int], after: int
) -> Iterator[tuple[Any, Any]]:
    """The doc ids and records that may be in the list."""
    import numpy as np

    from crawler.store.site_pages import pages_of_small_sites

    if (doc_ids := pages_of_small_sites(store, site_ids, share=0.02)) is not None:
        for at in range(np.searchsorted(doc_ids, after, "right"), len(doc_ids), BLOCK):
            yield doc_ids[at : at + BLOCK], store.pages.gather(doc_ids[at : at + BLOCK].tolist())
        return
    reasons = causes if wanted.cause else range(len(store.labels))
    states = [STATE_NAMES.index(state) for state in wanted.states]
    kinds = sum(kind(state, reason, bool(wanted.assets)) for state in states for reason in reasons)
    for first, block in store.summaries.scan(kinds, after + 1):
        yield np.arange(first, first + len(block)), block


def _admits(store: Store, wanted: PageFilter, site_ids: list[int], page: Page) -> bool:
    return (
        wanted.admits(page.state, store.labels[page.reason], bool(page.flags & PageFlag.ASSET))
        and (not site_ids or page.site_id in site_ids)
        and (not wanted.family or wanted.admits_url(store.index.url(page)))
    )


def _extra(store: Store, wanted: PageFilter, page: Page, since: float) -> Row | None:
    """The fields that a list of changes or of failed revisits adds, or None if the page has no such."""
    extra: Row = {}
    if wanted.revisit:
        if not (failure := failed_revisit(store, page)):
            return None
        extra = {"reason": failure.reason, "time": iso_time(failure.at)}
    if wanted.change:
        at = store.catalog.value("SELECT at FROM changes WHERE doc_id = ? AND at >= ?", (page.id, since))
        if not at or wanted.change not in ("any", change := changes.kind_since(store.catalog, page, since)):
            return None
        extra |= {"change": change, "time": iso_time(at), "redirect_to": page_row(store, page)["redirect_to"]}
    return extra
