"""PageRank over the stored link graph, and SiteRank as its sum for each site."""

import math
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from crawler.analysis.templates import Templates
from crawler.store.records import PageFlag, State
from crawler.store.store import Store

Progress = Callable[[str, int, int], None]

DAMPING = 0.85
_TOLERANCE = 1e-8  # of the summed change in one round
_MOST_ROUNDS = math.ceil(math.log(_TOLERANCE / 2, DAMPING))
_SLICE_LINKS = 1 << 20


@dataclass
class Ranks:
    """Both arrays are indexed by id. A page outside the graph has rank 0."""

    pages: NDArray[np.float32]
    sites: NDArray[np.float64]
    nodes: int
    links: int


@dataclass
class _Slice:
    """The links of some pages: column n of the matrix holds those of `sources[n]`."""

    sources: NDArray[Any]
    shares: NDArray[Any]
    matrix: Any


def compute(store: Store, progress: Progress, discount_templates: bool = False) -> Ranks:
    """The nodes are the pages that are not barred. Those without links share their rank among all."""
    is_node = np.zeros(store.pages.count + 1, bool)
    for first, block in store.pages.scan():
        is_node[first : first + len(block)] = block["flags"] & PageFlag.BARRED == 0
    slices = list(_slices(store, is_node, progress, discount_templates))
    links = sum(part.matrix.nnz for part in slices)
    ranks = _iterate(slices, is_node, progress)
    sites = np.zeros(store.sites.count + 1)
    for first, block in store.pages.scan():
        # The scan checks no checksum, so a damaged site id is kept in range. Saving reports it.
        np.add.at(sites, np.minimum(block["site_id"], store.sites.count), ranks[first : first + len(block)])
    return Ranks(ranks.astype(np.float32), sites, int(is_node.sum()), links)


def best_ids(store: Store, ranks: Ranks, number: int) -> list[int]:
    """The fetched originals of highest rank."""
    originals = np.zeros(len(ranks.pages), bool)
    for first, block in store.pages.scan():
        originals[first : first + len(block)] = (block["state"] == State.FETCHED) & (block["points_to"] == 0)
    ids = np.flatnonzero(originals)
    best: list[int] = ids[np.argsort(-ranks.pages[ids], kind="stable")[:number]].tolist()
    return best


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


def _iterate(slices: list[_Slice], is_node: NDArray[Any], progress: Progress) -> NDArray[Any]:
    nodes = max(int(is_node.sum()), 1)
    ranks: NDArray[Any] = is_node / nodes
    for done in range(_MOST_ROUNDS):
        progress("Ranking", done, _MOST_ROUNDS)
        following = np.zeros_like(ranks)
        for part in slices:
            following += part.matrix @ (ranks[part.sources] * part.shares)
        # What followed no link, whether damped or held by a dead end, goes to every page alike.
        np.add(following, (1 - following.sum()) / nodes, out=following, where=is_node)
        ranks -= following
        change, ranks = np.abs(ranks, out=ranks).sum(), following
        if change < _TOLERANCE:
            break
    progress("Ranking", _MOST_ROUNDS, _MOST_ROUNDS)
    return ranks


def _slices(store: Store, is_node: NDArray[Any], progress: Progress, discount: bool) -> Iterator[_Slice]:
    """Slices share one array of ones as their values, so a link costs four bytes.

    Each slice costs a pass over all pages in every round, so it holds at least half as many links.
    """
    count = len(is_node) - 1
    size = max(_SLICE_LINKS, count // 2)
    ones = np.ones(0)
    templates = Templates(store, count, _read_links(store, is_node, size, progress)) if discount else None
    for sources, ends, targets in _read_links(store, is_node, size, progress):
        # A running crawl adds pages after the scan; links to them go to id 0, which is no node.
        targets[targets > count] = 0
        kept = is_node[targets]
        if templates:
            kept &= ~templates.among((sources, ends, targets))
        starts = np.concatenate([[0], np.cumsum(kept, dtype=np.int32)[ends - 1]]).astype(np.int32)
        if len(ones) < starts[-1]:
            ones = np.ones(len(targets) + len(targets) // 8)
        columns = (ones[: starts[-1]], targets[kept].astype(np.int32), starts)
        matrix = csc_array(columns, shape=(count + 1, len(sources)))
        yield _Slice(sources, DAMPING / np.maximum(np.diff(starts), 1), matrix)


def _read_links(
    store: Store, is_node: NDArray[Any], size: int, progress: Progress
) -> Iterator[tuple[NDArray[Any], NDArray[Any], NDArray[Any]]]:
    """Yield batches of (sources, where each one's targets end, targets)."""
    count = len(is_node) - 1
    sources, ends, targets = array("I"), array("I"), array("I")
    for seen, (doc_id, links) in enumerate(store.index.all_links()):
        if doc_id <= count and is_node[doc_id] and links:
            sources.append(doc_id)
            targets.extend(dict.fromkeys(links) if len(set(links)) < len(links) else links)
            ends.append(len(targets))
        if len(targets) >= size:
            yield np.asarray(sources), np.asarray(ends), np.asarray(targets)
            sources, ends, targets = array("I"), array("I"), array("I")
        if seen % 5000 == 0:
            progress("Reading links", min(doc_id, count), count)
    if sources:
        yield np.asarray(sources), np.asarray(ends), np.asarray(targets)
    progress("Reading links", count, count)
