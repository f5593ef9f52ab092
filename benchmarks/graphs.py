"""Link graphs with their true PageRank, and crawls of them by the real frontier on a simulated clock."""

import html
import lzma
import random
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from crawler.frontier.config import FrontierConfig
from crawler.frontier.frontier import Frontier
from crawler.frontier.politeness import Politeness
from crawler.store.store import Store
from crawler.web.depth import NO_DEPTH_LIMIT
from crawler.web.outcome import Outcome, Result
from crawler.web.scope import Rules
from crawler.web.seeds import Seed
from crawler.web.urls import canonical, split
from practice import words

SEEDS = 10

_SITE = "http://graph.test/"
_SENTENCES = 12  # on each page
_LETTERS, _DIGITS = str.maketrans("0123456789", "abcdefghij"), str.maketrans("abcdefghij", "0123456789")


class Graph:
    def __init__(self, edges: NDArray[Any]) -> None:
        self.size = int(edges.max()) + 1
        self.budget = self.size // 10
        self.urls = [_SITE + name_of(node) for node in range(self.size)]
        edges = edges[edges[:, 0] != edges[:, 1]]
        self._matrix = csr_array((np.ones(len(edges)), edges.T), shape=(self.size, self.size))
        degrees = np.maximum(np.diff(self._matrix.indptr), 1)
        self.pagerank = np.full(self.size, 1 / self.size)
        for _ in range(100):
            self.pagerank = 0.85 * (self._matrix.T @ (self.pagerank / degrees))
            self.pagerank += (1 - self.pagerank.sum()) / self.size

    @classmethod
    def read(cls, path: Path) -> Self:
        with lzma.open(path, "rt") as lines:
            return cls(np.loadtxt(lines, dtype=np.int32))

    @classmethod
    def of(cls, links: Mapping[str, Sequence[str]]) -> Self:
        """Links to pages that are not among the keys are dropped."""
        ids = {url: number for number, url in enumerate(links)}
        return cls(np.array([(ids[url], ids[to]) for url in links for to in links[url] if to in ids]))

    def use_paths(self, urls: Iterable[str]) -> None:
        """Give the pages the paths and queries of these URLs. A page whose path is taken keeps its name."""
        taken = set()
        for node, url in zip(range(self.size), urls, strict=True):
            renamed = canonical(_SITE + split(url)[1][1:])
            if renamed and renamed not in taken:
                taken.add(renamed)
                self.urls[node] = renamed

    def links(self, node: int) -> list[int]:
        start, end = self._matrix.indptr[node : node + 2]
        targets: list[int] = self._matrix.indices[start:end].tolist()
        return targets

    def seed_sets(self, chance: random.Random) -> Iterator[list[int]]:
        """Random sets from which a tenth of the graph can be reached."""
        while True:
            seeds = chance.sample(range(self.size), SEEDS)
            reached = [breadth_first_order(self._matrix, seed, return_predecessors=False) for seed in seeds]
            if len(np.unique(np.concatenate(reached))) >= self.budget:
                yield seeds

    def crawl(self, seeds: Sequence[int], order: str) -> list[int]:
        """The first tenth of the pages, one at a time, without delays or a depth limit."""
        nodes = {url: node for node, url in enumerate(self.urls)}
        Oracle.pagerank = dict(zip(self.urls, self.pagerank.tolist(), strict=True))
        rules = Rules(order=f"{__name__}.Oracle" if order == "oracle" else order, max_depth=NO_DEPTH_LIMIT)
        fetched: list[int] = []
        with tempfile.TemporaryDirectory() as directory, Store(Path(directory), create=True) as store:
            config = FrontierConfig(rules, Politeness(delay=0, obey_robots=False))
            frontier = Frontier(store, config, lambda: 1.8e9 + len(fetched))
            frontier.add([Seed(self.urls[seed], None, None) for seed in seeds])
            while len(fetched) < self.budget:
                (lease,) = frontier.lease(1)
                fetched.append(node := nodes[lease.url])
                frontier.record(lease, outcome_of(node, [self.urls[to] for to in self.links(node)]))
                if store.commit_due:
                    store.commit()
        return fetched


class Oracle:
    """An order that knows the final PageRank, but like any other can only fetch what it has found."""

    pagerank: Mapping[str, float]

    def priority(self, url: str, depth: int, cash: float) -> float:
        return self.pagerank[url]


def page_of(node: int, links: Iterable[str]) -> bytes:
    """A page's HTML. As on a real site, it has text of its own beside its links."""
    chance = random.Random(node)
    text = " ".join(words.sentence(chance) for _ in range(_SENTENCES))
    anchors = " ".join(f'<a href="{html.escape(link)}">{chance.choice(words.NOUNS)}</a>' for link in links)
    return f"<!doctype html><title>{words.title(chance)}</title><p>{text}</p>{anchors}".encode()


def outcome_of(node: int, links: Sequence[str]) -> Outcome:
    """A successful fetch of a page."""
    return Outcome(Result.FETCHED, status=200, body=page_of(node, links), media_type="text/html", links=links)


def name_of(node: int) -> str:
    """A page's number in letters, so that no page looks like a date or a mere variant of another."""
    return f"{str(node).translate(_LETTERS)}.html"


def node_of(url: str) -> int:
    return int(url.rpartition("/")[2].removesuffix(".html").translate(_DIGITS))
