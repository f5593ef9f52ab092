"""Store-wide statistics for revisits: OPIC's dividend, importance scaling and estimated freshness."""

from dataclasses import dataclass

import numpy as np

from crawler.frontier.config import Intervals
from crawler.frontier.recrawl import freshness
from crawler.frontier.recrawl.freshness import Array
from crawler.frontier.recrawl.revisit_ranks import can_revisit
from crawler.store.importance import importances
from crawler.store.records import TICKS, UNIT, PageFlag, State
from crawler.store.store import Store
from crawler.store.tally import total_tally

_MOST_A_ROUND = TICKS // 4  # so that the window spans at least four rounds, and evens out their order
_SAMPLE_BLOCKS = 50
_SAMPLE_RECORDS = 4000


def site_priors(store: Store, intervals: Intervals) -> Array:
    """Each site's change rate, by site id."""
    rates = [freshness.site_rates(np.zeros(1), np.zeros(1), intervals)]
    for _, block in store.sites.scan():
        rates.append(freshness.site_rates(block["changes"], block["watched_seconds"], intervals))
    return np.concatenate(rates)


def rates_of(block: Array, priors: Array, intervals: Intervals) -> Array:
    site_ids = np.where(block["site_id"] < len(priors), block["site_id"], 0)
    return freshness.change_rates(block, priors[site_ids], intervals)


@dataclass
class Survey:
    """Sums over the page records."""

    store: Store
    visited: int = 0
    visited_importance: float = 0.0
    importance: float = 0.0
    ticks_owed: int = 0

    def add(self, block: Array) -> None:
        values, visited = importances(self.store, block), can_revisit(block)
        self.visited += int(visited.sum())
        self.visited_importance += float(values[visited].sum())
        self.importance += float(values.sum())
        self.ticks_owed += int(
            (self.store.totals.dividend - block["dividend_mark"][visited].astype(int)).sum()
        )

    def of_everything(self) -> "Survey":
        for _, block in self.store.pages.scan():
            self.add(block)
        return self

    @property
    def mean_importance(self) -> float:
        return self.visited_importance / self.visited if self.visited_importance else 1.0

    def declare_dividend(self, revisits: int) -> None:
        """Promise each visited page an equal part of the virtual page's cash, to collect at its next visit.

        The dividend is also the clock of the history's window, so it keeps pace with the revisits.
        """
        totals, visited = self.store.totals, self.visited
        if visited and (free := totals.virtual / UNIT * TICKS - self.ticks_owed) > 0:
            totals.dividend += int(min(free / visited, _MOST_A_ROUND) * min(revisits / visited, 1))

    def hold_importance(self) -> None:
        """Renormalise importance, so that revisits do not inflate its total."""
        totals = self.store.totals
        if self.importance:
            level = self.importance * UNIT / totals.minted
            totals.importance_level = totals.importance_level or level
            totals.importance_scale *= totals.importance_level / level


def estimated_freshness(store: Store, now: float) -> float | None:
    """The chance that a stored page is still current, weighted by importance. A large store is sampled."""
    intervals = Intervals(*store.catalog.get("intervals", []))
    priors, fresh, total = site_priors(store, intervals), 0.0, 0.0
    step = max(_SAMPLE_RECORDS, store.pages.count // _SAMPLE_BLOCKS)
    for start in range(1, store.pages.count + 1, step):
        for _, records in store.pages.scan(start, start + _SAMPLE_RECORDS):
            block = records[(records["state"] == State.FETCHED) & (records["flags"] & PageFlag.ASSET == 0)]
            weights, ages = importances(store, block), np.maximum(now - block["last_visit"], 0)
            fresh += float(weights @ np.exp(-rates_of(block, priors, intervals) * ages))
            total += float(weights.sum())
    # A page whose revisit has just failed cannot be vouched for, however young its copy is.
    failed = total_tally([store.catalog.get("run", {})]).failed_revisits
    return fresh / total * max(1 - failed / max(store.totals.count("fetched"), 1), 0) if total else None
