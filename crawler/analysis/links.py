"""The link graph as arrays, and its template links: those that nearly all of a site's pages carry."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crawler.store.store import Store

_LEAST_SHARE = 0.8  # of the site's pages that have links
_LEAST_PAGES = 10  # a smaller site cannot tell its template from its content


class Links(NamedTuple):
    """A slice of the graph, at four bytes a link. The first `counts[0]` targets are `sources[0]`'s."""

    sources: NDArray[Any]
    counts: NDArray[Any]
    targets: NDArray[Any]

    def only(self, kept: NDArray[np.bool_]) -> "Links":
        """The links for which `kept` is true."""
        ends = np.concatenate([[0], np.cumsum(kept)])[np.cumsum(self.counts)]
        return Links(self.sources, np.diff(ends, prepend=0).astype(np.uint32), self.targets[kept])


class Templates:
    """The template links of every site, among the pages with a doc id below `stop`."""

    def __init__(self, store: Store, stop: int, slices: Iterable[Links]) -> None:
        self._site_of = np.zeros(stop, np.uint32)
        for first, block in store.pages.scan(stop=stop):
            self._site_of[first : first + len(block)] = np.minimum(block["site_id"], store.sites.count)
        pages = np.zeros(store.sites.count + 1, np.int64)
        keys, counts = [np.zeros(0, np.uint64)], [np.zeros(0, np.uint32)]
        for links in slices:
            np.add.at(pages, self._site_of[links.sources], 1)
            found, times = np.unique(self._keys(links), return_counts=True)
            keys.append(found)
            counts.append(times.astype(np.uint32))
        distinct, which = np.unique(np.concatenate(keys), return_inverse=True)
        carriers = np.bincount(which, np.concatenate(counts))
        size = pages[distinct >> 32]
        self._templates = distinct[(size >= _LEAST_PAGES) & (carriers >= _LEAST_SHARE * size)]

    def among(self, links: Links) -> NDArray[np.bool_]:
        """For each link, whether it belongs to its source's template."""
        return np.isin(self._keys(links), self._templates)

    def _keys(self, links: Links) -> NDArray[Any]:
        """A number for each link: its source's site and its target."""
        sites = np.repeat(self._site_of[links.sources], links.counts)
        keys: NDArray[Any] = sites.astype(np.uint64) << 32 | links.targets
        return keys
