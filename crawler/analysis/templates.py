"""Template links: those that nearly all of a site's pages carry, such as its licence and its index."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crawler.store.store import Store

Batch = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]  # sources, where each one's targets end, targets

_LEAST_SHARE = 0.8  # of the site's pages that have links
_LEAST_PAGES = 10  # a smaller site cannot tell its template from its content


class Templates:
    def __init__(self, store: Store, count: int, batches: Iterable[Batch]) -> None:
        """`count` is the highest doc id among the sources."""
        self._site_of = np.zeros(count + 1, np.uint32)
        for first, block in store.pages.scan(stop=count + 1):
            self._site_of[first : first + len(block)] = np.minimum(block["site_id"], store.sites.count)
        pages = np.zeros(store.sites.count + 1, np.int64)
        keys, counts = [np.zeros(0, np.uint64)], [np.zeros(0, np.uint32)]
        for batch in batches:
            np.add.at(pages, self._site_of[batch[0]], 1)
            found, times = np.unique(self._keys(batch), return_counts=True)
            keys.append(found)
            counts.append(times.astype(np.uint32))
        distinct, which = np.unique(np.concatenate(keys), return_inverse=True)
        carriers = np.bincount(which, np.concatenate(counts))
        size = pages[distinct >> 32]
        self._templates = distinct[(size >= _LEAST_PAGES) & (carriers >= _LEAST_SHARE * size)]

    def among(self, batch: Batch) -> NDArray[np.bool_]:
        """For each link of the batch, whether it belongs to its source's template."""
        return np.isin(self._keys(batch), self._templates)

    def _keys(self, batch: Batch) -> NDArray[Any]:
        sources, ends, targets = batch
        sites = np.repeat(self._site_of[sources], np.diff(ends, prepend=0).astype(np.int64))
        keys: NDArray[Any] = sites.astype(np.uint64) << 32 | targets
        return keys
