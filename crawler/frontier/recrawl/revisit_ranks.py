"""Which pages of a block are due for a revisit, and at what rank."""

import math
from dataclasses import dataclass

import numpy as np

from crawler.frontier.config import Intervals
from crawler.frontier.recrawl import freshness
from crawler.frontier.recrawl.freshness import Array
from crawler.frontier.site_health import CLOCK_SLACK
from crawler.store.records import PageFlag, State

_STEPS_AN_OCTAVE = 8  # ranks for each doubling of worth: few, so that entries seldom move as pages age
MIDDLE, OVERDUE, HINTED = 2000, 10_000, 20_000
_BODILESS_WEIGHT = 0.1


def can_revisit(block: Array) -> Array:
    """Assets are not planned: each is revisited with a page that needs it."""
    states: Array = (block["state"] != State.QUEUED) & (block["state"] != State.EXCLUDED)
    pages: Array = block["flags"] & PageFlag.ASSET == 0
    return states & pages & (block["visits"] > 0)


def rank_of(worth: Array) -> Array:
    ranks: Array = np.log2(np.clip(worth, 1e-30, 1e30)) * _STEPS_AN_OCTAVE + MIDDLE
    return ranks


def plan_gap(intervals: Intervals) -> float:
    """The least time between two plans of a continuous crawl."""
    return intervals.shortest / 4


@dataclass
class Candidates:
    """A block of page records, with each one's importance and change rate."""

    block: Array
    importances: Array
    rates: Array
    intervals: Intervals

    def for_batch(self, now: float) -> Array:
        """Each page's rank with its fraction, or -1 if it is left out."""
        block, shortest = self.block, self.intervals.shortest
        ages = np.maximum(self._ages(now), 0)
        # Without the added time, a few seconds' difference would outweigh importance on a young store.
        scores = self._scores(ages + shortest)
        just_refused = (
            (block["state"] == State.FAILED) & (block["status"] // 100 == 4) & (block["status"] != 429)
        )
        return np.where(can_revisit(block) & ~(just_refused & (ages < shortest)), scores, -1)

    def for_ever(self, now: float, mean_importance: float) -> tuple[Array, Array, float]:
        """The ranks, which pages are due, and when the next one will be."""
        block, intervals, flags = self.block, self.intervals, self.block["flags"]
        # Visits are recorded to the second, and the next plan may be a gap away.
        ages = self._ages(now) - 1
        deadline = max(intervals.longest - plan_gap(intervals) - 1, intervals.shortest)
        relative = self.importances / mean_importance
        due_ages = np.minimum(freshness.due_ages(relative, self.rates, intervals), deadline)
        waits = np.where(flags & PageFlag.HINTED, intervals.shortest, due_ages) - ages
        put_off = flags & (PageFlag.REVISIT | PageFlag.IN_QUEUE) == PageFlag.REVISIT
        open_to = can_revisit(block) & ~put_off
        scores = self._scores(np.maximum(ages, 0)) + OVERDUE * (ages >= deadline)
        return scores, open_to & (waits <= 0), now + waits[open_to & (waits > 0)].min(initial=math.inf)

    def _ages(self, now: float) -> Array:
        """A visit in the future was dated by a wrong clock, so its page is taken to be as old as any."""
        ages = now - self.block["last_visit"]
        return np.where(ages < -CLOCK_SLACK, self.intervals.longest + 1, ages)

    def _scores(self, ages: Array) -> Array:
        stored = np.where(self.block["state"] == State.FETCHED, 1, _BODILESS_WEIGHT)
        worth = rank_of(freshness.worth(self.importances * stored, self.rates, ages))
        return np.where(self.block["flags"] & PageFlag.HINTED, rank_of(self.importances) + HINTED, worth)
