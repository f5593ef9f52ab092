"""OPIC's estimate of a page's importance, in units of one page's starting cash."""

from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING, Any

from crawler.store.canonicals import original_of
from crawler.store.records import UNIT, Page, original_pages
from crawler.store.store import Store

if TYPE_CHECKING:
    from numpy.typing import NDArray


def importance(store: Store, page: Page) -> float:
    return (page.history + page.cash / UNIT) * store.totals.importance_scale


def importances(store: Store, block: "NDArray[Any]") -> "NDArray[Any]":
    """`importance` for a block of `RecordFile.scan`."""
    values: NDArray[Any] = (block["history"] + block["cash"] / UNIT) * store.totals.importance_scale
    return values


def best_pages(store: Store, count: int, scores: Callable[[int, Any], Any] | None = None) -> list[Page]:
    """The best fetched originals, in one pass: by importance, or by `scores(first_id, block)`."""
    import numpy as np

    best: list[tuple[float, int]] = []
    for first, block in store.pages.scan():
        found = np.flatnonzero(original_pages(block))
        values = -(scores(first, block)[found] if scores else importances(store, block[found]))
        if best and len(best) == count:
            found, values = found[better := values < best[-1][0]], values[better]
        ranked = ((values.item(at), found.item(at) + first) for at in np.argsort(values, kind="stable"))
        originals = (entry for entry in ranked if not original_of(store, store.pages[entry[1]]))
        best = sorted([*best, *islice(originals, count)])[:count]
    return [store.pages[doc_id] for _, doc_id in best]
