"""A page's value: its importance, damped, times how much of it is worth reading.

It is worked out from the stored body when it is asked for, so it costs a crawl nothing. What a site
repeats is learned from a sample of its pages that does not depend on the order of fetching.
"""

import heapq
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from math import inf, log2
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary, proxy

from crawler.analysis import worth
from crawler.errors import StoreDamagedError
from crawler.store import importance as by_importance
from crawler.store.canonicals import original_of
from crawler.store.importance import importance, importances
from crawler.store.problems import Progress
from crawler.store.records import Page, PageFlag, State, original_pages
from crawler.store.store import Store
from crawler.store.summaries import BLOCK, names_canonical
from crawler.web.headers import header_value
from crawler.web.prose import MOST_BYTES, Prose, is_markup, read_prose

if TYPE_CHECKING:
    from numpy.typing import NDArray

_SAMPLED_URLS = 300
_SAMPLED_LINKS = 30  # pages
_SAMPLED_TEXTS = 7
_SAMPLED_BYTES = 300_000
_LEAST_SAMPLE = 4
_SITE_WIDE = 0.7  # the share of a site's pages that makes a link part of its template
_UNREAD_WORTH = {"application/pdf": 0.3, "text/plain": 0.3, "text/markdown": 0.5}

_CACHED_SITES = 2000
_CACHED_PAGES = 100_000
_QUICK_PAGES = 300
_QUICK_BYTES = 4 << 20


class Template:
    """What most of a site's pages have in common."""

    def __init__(self, values: "Values", store: Store, site_id: int) -> None:
        self._values, self._store = values, store
        query = "SELECT doc_id FROM urls WHERE site_id = ? ORDER BY fingerprint LIMIT ?"
        ids = [doc_id for (doc_id,) in store.catalog.execute(query, (site_id, _SAMPLED_URLS))]
        known = self._records(ids)
        # Where few of the known URLs are fetched yet, the pages that led to them fill the sample.
        pages = {page.id: page for page in known + self._records(page.referrer for page in known)}
        self._sample = [
            page
            for page in pages.values()
            if page.site_id == site_id and _is_readable(page) and is_markup(store.labels[page.media_type])
        ][:_SAMPLED_LINKS]

    @cached_property
    def links(self) -> frozenset[int]:
        """The doc ids of the pages that its header, menu or footer links to."""
        return _common([{page.id, *self._links_of(page)} for page in self._sample], _SITE_WIDE)

    @cached_property
    def marks(self) -> frozenset[int]:
        """The marks of the blocks of text that it repeats."""
        pages = sorted(self._sample, key=lambda page: page.length > _SAMPLED_BYTES // _SAMPLED_TEXTS)
        texts = [self._values.read(page) for page in pages[:_SAMPLED_TEXTS]]
        return _common(
            [{block.mark for block in text.blocks} | {worth.PASSWORD * text.asks_password} for text in texts],
            0.55,
        )

    def _records(self, ids: Iterable[int]) -> list[Page]:
        pages = self._store.pages
        found = (pages.cache.get(at) or pages.read(at) for at in dict.fromkeys(ids) if 0 < at <= pages.count)
        return [page for page in found if page]

    def _links_of(self, page: Page) -> Iterable[int]:
        try:
            return self._store.index.links(page.id)
        except StoreDamagedError:
            return ()


class Values:
    """The values of one open store's pages. Get it from `values_of`."""

    def __init__(self, store: Store) -> None:
        self.bytes_read = 0
        self._store = store
        self._templates: dict[int, Template] = {}
        self._worths: dict[tuple[int, bytes], float] = {}

    def of(self, page: Page, floor: float = -inf) -> float:
        """The page's value. If that cannot reach `floor`, its body is not read and the result is 0."""
        if not _is_readable(page) or original_of(self._store, page):
            return 0.0
        template, weight = self._template(page.site_id), ceiling(self._store, page)
        if page.id in template.links:
            weight = min(weight, weight**0.25 / 4)  # its links were not earned
        if weight < floor:
            return 0.0
        if (key := (page.id, page.digest)) not in self._worths:
            if len(self._worths) >= _CACHED_PAGES:
                self._worths.clear()
            self._worths[key] = self._worth(page, template)
        return weight * self._worths[key]

    def read(self, page: Page) -> Prose:
        """A damaged body counts as empty, so that it cannot stop the ranking of other pages."""
        try:
            _, head, body = self._store.read_content(page)
        except StoreDamagedError:
            return Prose([], False)
        self.bytes_read += min(page.length, MOST_BYTES)
        return read_prose(body or b"", header_value(head, "content-type"))

    def _worth(self, page: Page, template: Template) -> float:
        url, media_type = self._store.index.url(page), self._store.labels[page.media_type]
        if is_markup(media_type):
            return worth.worth(url, self.read(page), template.marks)
        return max(_UNREAD_WORTH.get(media_type, 0) * worth.amount(url, page.length), worth.LEAST)

    def _template(self, site_id: int) -> Template:
        if site_id not in self._templates:
            if len(self._templates) >= _CACHED_SITES:
                del self._templates[next(iter(self._templates))]
            self._templates[site_id] = Template(self, self._store, site_id)
        return self._templates[site_id]


_values: WeakKeyDictionary[Store, Values] = WeakKeyDictionary()


def values_of(store: Store) -> Values:
    if store not in _values:
        _values[store] = Values(proxy(store))
    return _values[store]


def ceiling(store: Store, page: Page) -> float:
    """The highest value that a page of this importance can have."""
    return damped(importance(store, page))


def damped(importance: float) -> float:
    return log2(1 + max(importance, 0))


class Leaders:
    """Keeps the `count` highest values so far, so that a page which cannot join them need not be read."""

    def __init__(self, store: Store, count: int | None, progress: Progress = lambda *_: None) -> None:
        self._store, self._count, self._progress = store, count, progress
        self._heap: list[tuple[float, int]] = []
        self._read = 0

    @property
    def floor(self) -> float:
        if self._count is None or len(self._heap) < self._count:
            return -inf
        return self._heap[0][0] if self._heap else inf

    def pages(self) -> list[Page]:
        return [self._store.pages[-negated] for _, negated in sorted(self._heap, reverse=True)]

    def add(self, page: Page) -> float:
        value = values_of(self._store).of(page, self.floor)
        if self._count is not None:
            push = heapq.heappush if len(self._heap) < self._count else heapq.heappushpop
            push(self._heap, (value, -page.id))
        return value

    def among(
        self, ids: "NDArray[Any]", block: "NDArray[Any]", found: "NDArray[Any]"
    ) -> tuple["NDArray[Any]", "NDArray[Any]"]:
        """Add the records at `found` in a block. Return the positions and values of those that may lead."""
        import numpy as np

        values = np.full(len(found), -1.0)
        # Where all are read, going site by site learns each template once.
        keys = block["site_id"][found] if self._count is None else -importances(self._store, block[found])
        for at in np.argsort(keys, kind="stable").tolist():
            page = self._store.pages[ids.item(found.item(at))]
            if ceiling(self._store, page) < self.floor:
                break
            values[at] = self.add(page)
            self._read += 1
            if self._read % 64 == 0:
                self._progress("Reading", self._read, max(self._read, self._store.totals.count("fetched")))
        return found[values >= 0], values[values >= 0]


def best_pages(store: Store, count: int, progress: Progress) -> list[Page]:
    """The fetched originals with the highest values."""
    import numpy as np

    leaders = Leaders(store, count, progress)
    for negated, first in by_importance.blocks_by_importance(store):
        if damped(-negated) < leaders.floor:
            break
        _, block = next(store.pages.scan(first, first + BLOCK))
        wanted = original_pages(block)
        for at in (wanted & names_canonical(block)).nonzero()[0].tolist():
            wanted[at] = not original_of(store, store.pages[first + at])
        leaders.among(np.arange(first, first + len(block)), block, wanted.nonzero()[0])
    return leaders.pages()


def quick_best_pages(store: Store, count: int) -> list[Page]:
    """As `best_pages`, but among the most important pages only, so that its cost is bounded."""

    def scores(_: int, block: "NDArray[Any]") -> Any:
        return importances(store, block) * (block["flags"] & PageFlag.NOINDEX == 0)

    leaders, values = Leaders(store, count), values_of(store)
    limit = values.bytes_read + _QUICK_BYTES
    for done, page in enumerate(by_importance.best_pages(store, _QUICK_PAGES, scores)):
        if ceiling(store, page) < leaders.floor or (done >= count and values.bytes_read > limit):
            break
        leaders.add(page)
    return leaders.pages()


def _is_readable(page: Page) -> bool:
    return (
        page.state == State.FETCHED
        and not page.points_to
        and not page.flags & (PageFlag.NOINDEX | PageFlag.ASSET)
    )


def _common(sets: list[set[int]], share: float) -> frozenset[int]:
    if len(sets) < _LEAST_SAMPLE:
        return frozenset()
    counts = Counter(member for members in sets for member in members)
    return frozenset(member for member, count in counts.items() if count >= share * len(sets))
