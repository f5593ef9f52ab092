"""Planning the swarm's revisits. One worker at a time passes over the visited pages, a step in each call."""

import time
from collections.abc import Iterator

import numpy as np

from crawler.frontier import priority_ranges
from crawler.frontier.config import FrontierConfig
from crawler.frontier.recrawl import freshness, revisit_ranks
from crawler.frontier.recrawl.freshness import Array
from crawler.frontier.recrawl.revisit_ranks import PLANNING_SHARE, Candidates, can_revisit
from crawler.frontier.recrawl.stats import new_ticks
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.queries import raw_totals
from crawler.swarm.redis.records import SURVEY_ROW

_NEVER = 1e18


class _Sums:
    def __init__(self, dividend: int) -> None:
        self.visited = self.ticks_owed = 0
        self.importance = 0.0
        self._dividend = dividend

    def add(self, block: Array) -> None:
        visited = block[can_revisit(block)]
        self.visited += len(visited)
        self.importance += float(visited["importance"].sum())
        self.ticks_owed += int((self._dividend - visited["dividend_mark"]).sum())

    @property
    def mean_importance(self) -> float:
        return self.importance / self.visited if self.importance else 1.0


class Planner:
    """A plan that is cut short, by a death or an outage, is made again from its start."""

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
        dividend, started, revisits, mean = claim
        if plan is None:
            refresh = self._config.mode == "refresh"
            plan = self._batch(dividend, started) if refresh else self._due(dividend, revisits, mean)
        if not next(plan, True):
            self._plan = plan

    def _batch(self, dividend: int, started: float) -> Iterator[None]:
        budget, sums, best = self._config.revisit_budget, _Sums(dividend), np.empty(0)
        for found in self._survey():
            sums.add(found.block)
            best = np.sort(np.concatenate([best, found.for_batch(started)]))[-(budget or 1) :]
            yield
        least = max(best[0], 0.0) if budget and budget < sums.visited else 0.0
        for found in self._survey():
            scores = found.for_batch(started)
            self._mark(found.block, scores, scores >= least, unmark=True)
            yield
        totals = raw_totals(self._client)
        dividend += new_ticks(totals["virtual"], sums.ticks_owed, sums.visited, budget or sums.visited)
        self._finish(dividend, _NEVER, totals["revisits"], sums)

    def _due(self, dividend: int, revisits: int, mean: float) -> Iterator[None]:
        client, intervals, sums, began = (
            self._client,
            self._config.intervals,
            _Sums(dividend),
            time.monotonic(),
        )
        soonest = client.now() + intervals.shortest
        for found in self._survey():
            scores, due, next_due = found.for_ever(client.now(), mean or 1.0)
            soonest = min(soonest, next_due)
            self._mark(found.block, scores, due, unmark=not self._has_planned)
            sums.add(found.block)
            yield
        totals = raw_totals(client)
        ticks = new_ticks(totals["virtual"], sums.ticks_owed, sums.visited, totals["revisits"] - revisits)
        rest = max(revisit_ranks.plan_gap(intervals), (time.monotonic() - began) / PLANNING_SHARE)
        # Revisits too few to make a tick count next time.
        self._finish(
            dividend + ticks,
            max(soonest, client.now() + rest),
            totals["revisits"] if ticks else revisits,
            sums,
        )

    def _finish(self, dividend: int, next_plan: float, revisits: int, sums: _Sums) -> None:
        arguments = [dividend, float(next_plan), revisits, sums.mean_importance]
        # The first partition says whether a plan is due, so it must be the last to hear that it is done.
        self._client.call("planned", dict.fromkeys(range(1, self._client.partitions), arguments))
        self._client.call("planned", {0: arguments})
        self._has_planned = True

    def _survey(self) -> Iterator[Candidates]:
        cursors, intervals = dict.fromkeys(range(self._client.partitions), b"0"), self._config.intervals
        while cursors:
            answers = self._client.call("survey", {at: [cursor] for at, cursor in cursors.items()})
            cursors = {at: cursor for at, (cursor, _) in answers.items() if cursor != b"0"}
            block = np.frombuffer(b"".join(rows for _, rows in answers.values()), SURVEY_ROW)
            priors = freshness.site_rates(block["site_changes"], block["site_watched"], intervals)
            yield Candidates(
                block, block["importance"], freshness.change_rates(block, priors, intervals), intervals
            )

    def _mark(self, block: Array, scores: Array, due: Array, unmark: bool) -> None:
        ranks = scores.astype(int)
        wanting, spare = revisit_ranks.to_mark(block, ranks + priority_ranges.REVISIT, due)
        marks = [(at, int(ranks[at])) for at in wanting] + [(at, -1) for at in spare if unmark]
        entries = ([bytes(block["key"][at]), rank, int(block["visits"][at])] for at, rank in marks)
        self._client.scatter("mark", ((entry[0], entry) for entry in entries))  # type: ignore[misc]
