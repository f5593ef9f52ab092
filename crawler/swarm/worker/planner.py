"""Planning the swarm's revisits. One worker at a time passes over the visited pages, a step in each call."""

import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from crawler.frontier import priority_ranges
from crawler.frontier.config import FrontierConfig
from crawler.frontier.recrawl import freshness, revisit_ranks
from crawler.frontier.recrawl.freshness import Array
from crawler.frontier.recrawl.revisit_ranks import PLANNING_SHARE, Candidates, can_revisit
from crawler.frontier.recrawl.stats import new_ticks
from crawler.store.records import UNIT
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.queries import raw_totals
from crawler.swarm.redis.records import SURVEY_ROW

_NEVER = 1e18


@dataclass
class _Sums:
    dividend: int
    visited: int = 0
    ticks_owed: int = 0
    importance: float = 0.0
    history: float = 0.0

    def add(self, block: Array) -> None:
        visited = block[can_revisit(block)]
        self.visited += len(visited)
        self.ticks_owed += int((self.dividend - visited["dividend_mark"]).sum())
        self.importance += float(visited["importance"].sum())
        self.history += float(block["history"].sum())

    @property
    def mean_importance(self) -> float:
        return self.importance / self.visited if self.importance else 1.0


class Planner:
    """Marks pages for a revisit. A plan that a crash or an outage interrupts is made again from its start."""

    def __init__(self, client: SwarmClient, config: FrontierConfig) -> None:
        self._client = client
        self._config = config
        self._plan: Iterator[None] | None = None
        self._has_planned = False

    @property
    def busy(self) -> bool:
        return self._plan is not None

    def step(self) -> None:
        plan, self._plan = self._plan, None
        if not (claim := self._client.call("claim_plan", {0: []})[0]):
            return
        dividend, started, revisits, mean, scale = claim
        if plan is None and self._config.mode == "refresh":
            plan = self._plan_refresh(dividend, started)
        elif plan is None:
            plan = self._plan_continuous(dividend, revisits, mean, scale)
        if not next(plan, True):
            self._plan = plan

    def _plan_refresh(self, dividend: int, started: float) -> Iterator[None]:
        sums = yield from self._sum(dividend)
        budget, scale, best = self._config.revisit_budget, self._renormalise(sums), np.zeros(1)
        if budget and budget < sums.visited:
            for block in self._survey():
                scores = self._candidates(block, scale).for_batch(started)
                best = np.sort(np.concatenate([best, scores]))[-budget:]
                yield
        for block in self._survey():
            scores = self._candidates(block, scale).for_batch(started)
            self._mark(block, scores, scores >= max(best[0], 0.0), unmark=True)
            yield
        totals = raw_totals(self._client)
        dividend += new_ticks(totals["virtual"], sums.ticks_owed, sums.visited, budget or sums.visited)
        self._finish(dividend, _NEVER, totals["revisits"], 0.0)

    def _plan_continuous(self, dividend: int, revisits: int, mean: float, scale: float) -> Iterator[None]:
        """`revisits` and `mean` are the count of revisits and the mean importance at the last plan."""
        client, intervals, began = self._client, self._config.intervals, time.monotonic()
        if not mean:  # this is the run's first plan
            sums = yield from self._sum(dividend)
            scale, revisits = self._renormalise(sums), raw_totals(client)["revisits"]
            mean = sums.mean_importance * scale
        sums, soonest = _Sums(dividend), client.now() + intervals.shortest
        for block in self._survey():
            scores, due, next_due = self._candidates(block, scale).for_ever(client.now(), mean)
            soonest = min(soonest, next_due)
            self._mark(block, scores, due, unmark=not self._has_planned)
            sums.add(block)
            yield
        self._renormalise(sums)
        totals = raw_totals(client)
        if ticks := new_ticks(
            totals["virtual"], sums.ticks_owed, sums.visited, totals["revisits"] - revisits
        ):
            revisits = totals["revisits"]  # if they were too few for a tick, they count next time
        rest = max(revisit_ranks.plan_gap(intervals), (time.monotonic() - began) / PLANNING_SHARE)
        self._finish(
            dividend + ticks, max(soonest, client.now() + rest), revisits, sums.mean_importance * scale
        )

    def _sum(self, dividend: int) -> Generator[None, None, _Sums]:
        sums = _Sums(dividend)
        for block in self._survey():
            sums.add(block)
            yield
        return sums

    def _renormalise(self, sums: _Sums) -> float:
        """Return the scale that holds importance, for each unit of cash minted, at its first level."""
        totals = raw_totals(self._client)
        level = (sums.history * UNIT + totals["minted"] - totals["virtual"]) / max(totals["minted"], 1)
        return float(self._client.call_all("renormalise", level)[0]) if level else 1.0

    def _finish(self, dividend: int, next_plan: float, revisits: int, mean: float) -> None:
        arguments = [dividend, float(next_plan), revisits, mean]
        # The first partition says whether a plan is due, so it must be the last to hear that it is done.
        self._client.call("planned", dict.fromkeys(range(1, self._client.partitions), arguments))
        self._client.call("planned", {0: arguments})
        self._has_planned = True

    def _survey(self) -> Iterator[Array]:
        for parts in self._client.scan("survey"):
            yield np.frombuffer(b"".join(parts), SURVEY_ROW)

    def _candidates(self, block: Array, scale: float) -> Candidates:
        intervals = self._config.intervals
        priors = freshness.site_rates(block["site_changes"], block["site_watched"], intervals)
        rates = freshness.change_rates(block, priors, intervals)
        return Candidates(block, block["importance"] * scale, rates, intervals)

    def _mark(self, block: Array, scores: Array, due: Array, unmark: bool) -> None:
        ranks = scores.astype(int)
        wanting, spare = revisit_ranks.to_mark(block, ranks + priority_ranges.REVISIT, due)
        marks = [(at, int(ranks[at])) for at in wanting] + [(at, -1) for at in spare if unmark]
        rows = ((bytes(block["key"][at]), rank, int(block["visits"][at])) for at, rank in marks)
        self._client.scatter("mark", ((row[0], row) for row in rows))
