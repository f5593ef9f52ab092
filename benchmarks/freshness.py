"""Importance-weighted freshness of the revisit policy, on a simulated clock."""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from benchmarks.graphs import Graph, node_of, outcome_of
from benchmarks.measure import print_table
from crawler.frontier.config import FrontierConfig, Intervals
from crawler.frontier.frontier import Frontier
from crawler.frontier.politeness import Politeness
from crawler.frontier.recrawl import freshness
from crawler.frontier.recrawl.freshness import Array
from crawler.store.importance import importance as importance_of
from crawler.store.records import PAGE_CODEC, Page, Site, State
from crawler.store.store import Store
from crawler.store.visits import count_visit
from crawler.web.depth import NO_DEPTH_LIMIT
from crawler.web.scope import Rules
from crawler.web.seeds import Seed

DAY = 86400
_DAYS, _FIRST_MEASURED = 365, 180
_DAILY_SHARE = 0.05
_ROUNDS_A_DAY = 4
_SEEDS = 3
_ROUNDS_SHOWN = (0, 1, 2, 3, 5, 10, 20)
_INTERVALS = Intervals(longest=_DAYS * DAY)  # a deadline would spend the budget for the policy

Policy = Callable[[Array, Array, Array, Array], Array]  # importance, learned rates, true rates, ages


def _best(importance: Array, rates: Array, ages: Array) -> Array:
    due = ages >= freshness.due_ages(importance / importance.mean(), rates, _INTERVALS)
    return freshness.worth(importance, rates, ages) * due


POLICIES: dict[str, Policy] = {
    "uniform": lambda importance, learned, true, ages: ages,
    "in proportion to the true rate": lambda importance, learned, true, ages: true * ages,
    "opic": lambda importance, learned, true, ages: _best(importance, learned, ages),
    "opic, told the true rates": lambda importance, learned, true, ages: _best(importance, true, ages),
}


def simulate(importance: Array, policy: Policy, seed: int) -> float:
    """The records, and what each visit writes in them, are the crawl's own."""
    size, rng, step = len(importance), np.random.default_rng(seed), DAY // _ROUNDS_A_DAY
    true = 1 / (DAY * np.exp(rng.uniform(0, np.log(365), size)))
    site, pages = Site(1), [Page(number + 1, state=State.FETCHED, visits=1) for number in range(size)]
    records: Array = np.zeros(size, np.dtype(PAGE_CODEC.dtype()))  # type: ignore[call-overload]
    stale_at, shares = rng.exponential(1 / true), []
    for now in range(step, _DAYS * DAY, step):
        prior = freshness.site_rates(np.array(site.changes), np.array(site.watched_seconds), _INTERVALS)
        learned = freshness.change_rates(records, prior, _INTERVALS)
        scores = policy(importance, learned, true, now - records["last_visit"].astype(float))
        for index in np.argsort(-scores, kind="stable")[: round(size * _DAILY_SHARE / _ROUNDS_A_DAY)]:
            page = pages[index]
            count_visit(page, site, stale_at[index] <= now, now)
            records[index] = np.frombuffer(PAGE_CODEC.pack(page), records.dtype)[0]
            stale_at[index] = now + rng.exponential(1 / true[index])
        if now >= _FIRST_MEASURED * DAY:
            shares.append(importance @ np.clip((stale_at - now) / step, 0, 1) / importance.sum())
    return float(np.mean(shares))


def _convergence(graph: Graph) -> None:
    """From its first page, crawl and then refresh an unchanging graph with the real frontier."""
    urls = graph.urls
    now, rows = 1_800_000_000, []
    with tempfile.TemporaryDirectory() as directory:
        for number in range(max(_ROUNDS_SHOWN) + 1):
            now += DAY
            politeness = Politeness(delay=0, obey_robots=False)
            config = FrontierConfig(
                Rules(max_depth=NO_DEPTH_LIMIT), politeness, mode="refresh" if number else "discover"
            )
            with Store(Path(directory), create=True) as store:
                frontier = Frontier(store, config, partial(float, now))
                frontier.add([Seed(urls[0], None, None)])
                while frontier.next_wake() is not None:
                    for lease in frontier.lease(1):
                        node = node_of(lease.url)
                        links = [urls[to] for to in graph.links(node)]
                        frontier.record(lease, outcome_of(node, links))
                frontier.close()
                values = np.array(
                    [importance_of(store, store.pages[store.index.find(url) or 0]) for url in urls]
                )
            if number in _ROUNDS_SHOWN:
                rows.append(
                    [
                        number,
                        f"{spearmanr(values, graph.pagerank).statistic:.4f}",
                        f"{np.abs(values / values.sum() - graph.pagerank).sum():.3f}",
                        f"{values.sum():,.0f}",
                    ]
                )
    print_table(["refreshes", "Spearman correlation with PageRank", "L1 distance", "total importance"], rows)


def main() -> None:
    if not (data := os.environ.get("OPIC_TEST_DATA")):
        print("Skipped: OPIC_TEST_DATA is not set.")
        return
    graph = Graph.read(Path(data, "webgraph", "hollins.tsv.xz"))
    _convergence(graph)
    importance = graph.pagerank
    fresh = {
        name: np.mean([simulate(importance, policy, seed) for seed in range(_SEEDS)])
        for name, policy in POLICIES.items()
    }
    print_table(
        ["policy", "freshness", "opic ÷ it"],
        [[name, f"{share:.3f}", f"{fresh['opic'] / share:.3f}"] for name, share in fresh.items()],
    )


if __name__ == "__main__":
    main()
