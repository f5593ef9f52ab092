"""PageRank over the stored link graph, with or without template links, and SiteRank as its sum by site."""

import math
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crawler.store.problems import Progress
from crawler.store.records import PageFlag
from crawler.store.store import Store

DAMPING = 0.85
_TOLERANCE = 1e-8  # of the summed change in one round
_MOST_ROUNDS = math.ceil(math.log(_TOLERANCE / 2, DAMPING))
_SLICE_LINKS = 1 << 18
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


@dataclass
class Ranks:
    """PageRank by doc id and SiteRank by site id. A page outside the graph has rank 0."""

    pages: NDArray[np.float32]
    sites: NDArray[np.float64]
    nodes: int
    links: int


def compute(store: Store, progress: Progress, discount_templates: bool = False) -> Ranks:
    """Rank the pages that no scope or trap rule bars. A page without links shares its rank among all."""
    is_node = np.zeros(store.pages.count + 1, bool)
    for first, block in store.pages.scan():
        is_node[first : first + len(block)] = block["flags"] & PageFlag.BARRED == 0
    templates = (
        Templates(store, len(is_node), _read_links(store, is_node, progress)) if discount_templates else None
    )
    slices = [
        part.only(~templates.among(part)) if templates else part
        for part in _read_links(store, is_node, progress)
    ]
    links = sum(len(part.targets) for part in slices)
    ranks = _iterate(slices, is_node, progress)
    sites = np.zeros(store.sites.count + 1)
    for first, block in store.pages.scan():
        # The scan checks no checksum, so a damaged site id is kept in range. Saving reports it.
        np.add.at(sites, np.minimum(block["site_id"], store.sites.count), ranks[first : first + len(block)])
    return Ranks(ranks.astype(np.float32), sites, int(is_node.sum()), links)


def save(store: Store, ranks: Ranks, progress: Progress) -> None:
    for doc_id in range(1, len(ranks.pages)):
        page = store.pages[doc_id]
        page.pagerank = ranks.pages.item(doc_id)
        store.pages.dirty.add(page)
        if store.commit_due:
            store.commit()
            progress("Saving", doc_id, store.pages.count)
    for site_id in range(1, len(ranks.sites)):
        site = store.sites[site_id]
        site.siterank = ranks.sites.item(site_id)
        store.sites.dirty.add(site)
        if store.commit_due:
            store.commit()
    store.commit()
    progress("Saving", store.pages.count, store.pages.count)


def _iterate(slices: list[Links], is_node: NDArray[Any], progress: Progress) -> NDArray[Any]:
    nodes = max(int(is_node.sum()), 1)
    ranks: NDArray[Any] = is_node / nodes
    for done in range(_MOST_ROUNDS):
        progress("Ranking", done, _MOST_ROUNDS)
        following = np.zeros_like(ranks)
        for sources, counts, targets in slices:
            np.add.at(following, targets, np.repeat(DAMPING * ranks[sources] / np.maximum(counts, 1), counts))
        # The rank that followed no link, because of damping or a dead end, is shared among all nodes.
        np.add(following, (1 - following.sum()) / nodes, out=following, where=is_node)
        ranks -= following
        change, ranks = np.abs(ranks, out=ranks).sum(), following
        if change < _TOLERANCE:
            break
    progress("Ranking", _MOST_ROUNDS, _MOST_ROUNDS)
    return ranks


def _read_links(store: Store, is_node: NDArray[Any], progress: Progress) -> Iterator[Links]:
    """Yield the distinct links between nodes in slices, which keep the temporary arrays small."""
    count = len(is_node) - 1

    def between_nodes() -> Links:
        part = Links(np.asarray(sources), np.asarray(counts), np.asarray(targets))
        # A running crawl adds pages after the scan; links to them go to id 0, which is no node.
        part.targets[part.targets > count] = 0
        return part.only(is_node[part.targets])

    sources, counts, targets = array("I"), array("I"), array("I")
    for seen, (doc_id, links) in enumerate(store.index.all_links()):
        if doc_id <= count and is_node[doc_id] and links:
            sources.append(doc_id)
            counts.append(distinct := len(set(links)))
            targets.extend(dict.fromkeys(links) if distinct < len(links) else links)
        if len(targets) >= _SLICE_LINKS:
            yield between_nodes()
            sources, counts, targets = array("I"), array("I"), array("I")
        if seen % 5000 == 0:
            progress("Reading links", min(doc_id, count), count)
    yield between_nodes()
    progress("Reading links", count, count)
