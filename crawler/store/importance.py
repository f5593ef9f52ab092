"""OPIC's estimate of a page's importance, in units of one page's starting cash."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from crawler.store.canonicals import original_of
from crawler.store.records import UNIT, Page, original_pages
from crawler.store.store import Store
from crawler.store.summaries import BLOCK, unscaled_importances

if TYPE_CHECKING:
    from numpy.typing import NDArray

# The negated score and the doc id of a page, or the least that these can be in a block. The best sort first.
Bound = tuple[float, int]


def importance(store: Store, page: Page) -> float:
    return (page.history + page.cash / UNIT) * store.totals.importance_scale


def importances(store: Store, block: "NDArray[Any]") -> "NDArray[Any]":
    """`importance` for a block of `RecordFile.scan`."""
    values: NDArray[Any] = unscaled_importances(block) * store.totals.importance_scale
    return values


def blocks_by_importance(store: Store) -> list[Bound]:
    scale = store.totals.importance_scale
    return best_blocks((summary.importance * scale, summary.first) for summary in store.summaries.all())


def best_blocks(bounds: Iterable[tuple[float, int]]) -> list[Bound]:
    return sorted((-bound, first) for bound, first in bounds)


def best_pages(
    store: Store,
    count: int,
    scores: Callable[[int, Any], Any] | None = None,
    blocks: Sequence[Bound] | None = None,
) -> list[Page]:
    """The best fetched originals: by importance, or by `scores(first_id, block)`.

    No score may exceed its page's importance, unless `blocks` gives other bounds.
    """
    import numpy as np

    best: list[Bound] = []
    for bound in blocks_by_importance(store) if blocks is None else blocks:
        if len(best) == count and (not best or bound > best[-1]):
            break
        first, block = next(store.pages.scan(bound[1], bound[1] + BLOCK))
        found = np.flatnonzero(original_pages(block))
        values = -(scores(first, block)[found] if scores else importances(store, block[found]))
        if len(best) == count:
            found, values = found[better := values <= best[-1][0]], values[better]
        ranked = ((values.item(at), found.item(at) + first) for at in np.argsort(values, kind="stable"))
        # Only a page that names a canonical one can be a copy, and its record is read to tell.
        originals = (
            entry
            for entry in ranked
            if not block["text_hash"][entry[1] - first] or not original_of(store, store.pages[entry[1]])
        )
        if len(found):
            best = sorted([*best, *islice(originals, count)])[:count]
    return [store.pages[doc_id] for _, doc_id in best]
