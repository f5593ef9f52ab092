"""A page's value: its importance, damped, times how much of it is worth reading.

A page's record bounds its value, so a ranking reads only the pages that can reach its top.
"""

import heapq
from functools import lru_cache
from math import inf, log2
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary, proxy

from crawler.analysis import worth
from crawler.analysis.homes import Homes
from crawler.errors import StoreDamagedError
from crawler.store import menus
from crawler.store.canonicals import original_of
from crawler.store.importance import Bound, best_blocks, importance, importances
from crawler.store.passages import may_be_home
from crawler.store.problems import Progress
from crawler.store.records import FULL_AMOUNT, Page, original_pages
from crawler.store.store import Store
from crawler.store.summaries import BLOCK, amounts
from crawler.web.headers import header_value
from crawler.web.passages import is_prose
from crawler.web.prose import Prose, is_markup, read_prose

if TYPE_CHECKING:
    from numpy.typing import NDArray

_SAMPLED_TEXTS = 7
_SAMPLED_BYTES = 40_000  # smaller pages are preferred
_TEMPLATE_SHARE = 0.55
_CACHED_SITES = 2000
_CACHED_PAGES = 100_000
_QUICK_PAGES = 100


class Values:
    """The values of one open store's pages. Get it from `values_of`."""

    def __init__(self, store: Store) -> None:
        self.homes = Homes(store)
        self._template = lru_cache(_CACHED_SITES)(self._find_template)
        self._store = store
        self._menu = lru_cache(_CACHED_SITES)(lambda site_id: store.menus.find(site_id))
        self._worths: dict[tuple[int, bytes], float] = {}

    def of(self, page: Page) -> float:
        if not may_be_home(page) or original_of(self._store, page):
            return 0.0
        weight = ceiling(self._store, page)
        return (_unearned(weight) if self._is_in_menu(page) else weight) * self.worth(page)

    def worth(self, page: Page) -> float:
        if (key := (page.id, page.digest)) not in self._worths:
            if len(self._worths) >= _CACHED_PAGES:
                self._worths.clear()
            self._worths[key] = self._worth(page)
        return self._worths[key]

    def _is_in_menu(self, page: Page) -> bool:
        return bool(page.in_menu) if self._store.totals.summarised else page.id in self._menu(page.site_id)

    def _read(self, page: Page) -> Prose:
        """A damaged body counts as empty, so that it cannot stop the ranking of other pages."""
        try:
            _, head, body = self._store.read_content(page)
        except StoreDamagedError:
            return Prose([], False)
        return read_prose(body or b"", header_value(head, "content-type"))

    def _worth(self, page: Page) -> float:
        store = self._store
        url, media_type = store.index.url(page), store.labels[page.media_type]
        most = store.passages.amount(page)
        if not is_prose(media_type):
            return worth.of_file(url, most)
        standing = self.homes.standing(page)
        if is_markup(media_type):
            return worth.of_markup(url, most, standing, self._read(page), self._template(page.site_id))
        return worth.of_text(url, most, standing, page.length)

    def _find_template(self, site_id: int) -> frozenset[int]:
        """The marks of the blocks of text that most of the site's pages repeat."""
        store = self._store
        pages = [page for page in store.menus.sample_of(site_id) if is_markup(store.labels[page.media_type])]
        pages.sort(key=lambda page: page.length > _SAMPLED_BYTES)
        texts = map(self._read, pages[:_SAMPLED_TEXTS] if len(pages) >= menus.LEAST_SAMPLE else ())
        marks = [
            {block.mark for block in text.blocks} | {worth.PASSWORD * text.asks_password} for text in texts
        ]
        return menus.common(marks, _TEMPLATE_SHARE)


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


def _unearned(weight: float) -> float:
    """The weight of a page in its site's menu."""
    return float(min(weight, weight**0.25 / 4))


def blocks_by_value(store: Store) -> list[Bound]:
    scale = store.totals.importance_scale
    return best_blocks(
        (
            max(damped(one.earned * scale), _unearned(damped(one.importance * scale)))
            * one.amount
            / FULL_AMOUNT,
            one.first,
        )
        for one in store.summaries.all()
    )


def _bounds(store: Store, block: "NDArray[Any]") -> "NDArray[Any]":
    """The highest values that these records' pages can have, with room for rounding."""
    import numpy as np

    weights = np.log2(1 + np.maximum(importances(store, block), 0))
    weights = np.where(block["in_menu"], np.minimum(weights, weights**0.25 / 4), weights)
    bounds: NDArray[Any] = weights * amounts(block) / FULL_AMOUNT * 1.000001
    return bounds


class Leaders:
    """Keeps the `count` highest values so far, so that a page which cannot join them need not be read."""

    def __init__(self, store: Store, count: int | None, progress: Progress = lambda *_: None) -> None:
        self.read = 0
        self._store, self._count, self._progress = store, count, progress
        self._heap: list[tuple[float, int]] = []

    @property
    def floor(self) -> float:
        if self._count is None or len(self._heap) < self._count:
            return -inf
        return self._heap[0][0] if self._heap else inf

    def pages(self) -> list[Page]:
        return [self._store.pages[-negated] for _, negated in sorted(self._heap, reverse=True)]

    def add(self, doc_id: int) -> float:
        value = values_of(self._store).of(self._store.pages[doc_id])
        if self._count is not None:
            push = heapq.heappush if len(self._heap) < self._count else heapq.heappushpop
            push(self._heap, (value, -doc_id))
        self.read += 1
        if self.read % 64 == 0:
            self._progress("Reading", self.read, max(self.read, self._store.totals.count("fetched")))
        return value

    def among(
        self, ids: "NDArray[Any]", block: "NDArray[Any]", found: "NDArray[Any]"
    ) -> tuple["NDArray[Any]", "NDArray[Any]"]:
        """Add the records at `found` in a block. Return the positions and values of those that may lead."""
        import numpy as np

        values, bounds = np.full(len(found), -1.0), _bounds(self._store, block[found])
        # Where all are read, going site by site learns each template once.
        keys = block["site_id"][found] if self._count is None else -bounds
        for at in np.argsort(keys, kind="stable").tolist():
            if bounds[at] < self.floor:
                break
            values[at] = self.add(ids.item(found.item(at)))
        return found[values >= 0], values[values >= 0]


def best_pages(store: Store, count: int, progress: Progress, most_read: float = inf) -> list[Page]:
    """The fetched originals with the highest values. Pages are read in the order of their bounds."""
    leaders = Leaders(store, count, progress)
    # Each entry is a block that has not been opened, or a page.
    waiting = [(negated, first, True) for negated, first in blocks_by_value(store)]
    while waiting and -waiting[0][0] >= leaders.floor and leaders.read < most_read:
        _, first, is_block = heapq.heappop(waiting)
        if not is_block:
            leaders.add(first)
            continue
        _, block = next(store.pages.scan(first, first + BLOCK))
        bounds = _bounds(store, block)
        wanted = original_pages(block) & (bounds >= leaders.floor)
        for at in wanted.nonzero()[0].tolist():
            if not block["text_hash"][at] or not original_of(store, store.pages[first + at]):
                heapq.heappush(waiting, (-bounds.item(at), first + at, False))
    return leaders.pages()


def quick_best_pages(store: Store, count: int) -> list[Page]:
    """As `best_pages`, but among the likeliest pages only, so that its cost is bounded."""
    return best_pages(store, count, lambda *_: None, max(count, _QUICK_PAGES))
