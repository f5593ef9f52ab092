"""Planning revisits: one batch for a refresh, or repeated passes in a continuous crawl."""

import math
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from crawler.frontier import admission, priority_ranges
from crawler.frontier.config import FrontierConfig
from crawler.frontier.leases import Clock
from crawler.frontier.page_queue import PageQueue
from crawler.frontier.recrawl import revisit_ranks
from crawler.frontier.recrawl.freshness import Array
from crawler.frontier.recrawl.revisit_ranks import HINTED, Candidates
from crawler.frontier.recrawl.stats import Survey, rates_of, site_priors
from crawler.store.importance import importance, importances
from crawler.store.records import Page, PageFlag, Site, State
from crawler.store.store import Store

_BLOCK = 4096
_FALSE_HINTS = 20
_PLANNING_SHARE = 0.05  # of the time


@dataclass
class BatchCount:
    refreshed: int = 0
    missed: int = 0  # failed, refused or held
    untried: int = 0


class RevisitPlanner:
    """A plan is one pass over the records, made a block at a time so that the event loop stays free.

    A page that is due has the REVISIT flag and lies in the queue's top range, so a plan survives a crash.
    """

    def __init__(self, store: Store, config: FrontierConfig, queue: PageQueue, clock: Clock) -> None:
        self.mode = config.mode
        self._queue = queue
        self._store = store
        self._config = config
        self._intervals = config.intervals
        self._clock = clock
        self._chance = random.Random(0)
        self._ranks: dict[int, int] = {}
        self._plan: Iterator[None] | None = None
        self._next_plan = math.inf
        self._since_plan = 0
        self._batch = store.catalog.get("refresh") if self.mode == "refresh" else None
        self.new_batch = self.mode == "refresh" and self._batch is None
        if self.mode == "refresh":
            self._batch = self._batch or self._new_batch()
            self._plan = self._plan_batch(self._batch)
        elif self.mode == "continuous":
            self._survey = self._first_survey()
            self._plan = self._plan_due(first=True)
        store.catalog.set("refresh", self._batch)
        if self.mode != "discover":
            store.catalog.set("intervals", [self._intervals.shortest, self._intervals.longest])

    def search_order(self) -> tuple[priority_ranges.KeyRange, ...]:
        """Where to look for the next page, in order. A refresh leaves the older queue alone."""
        if self.mode == "discover":
            return (priority_ranges.EVERYTHING,)
        new = priority_ranges.REFRESH_FINDS if self.mode == "refresh" else priority_ranges.DISCOVERIES
        first = (priority_ranges.ASSETS,) if self._config.rules.assets else ()
        if self._chance.random() < self._config.revisit_share:
            return (*first, priority_ranges.REVISITS, new)
        return (*first, new, priority_ranges.REVISITS)

    def plan(self, now: float) -> bool:
        """Plan a little more. Return whether leasing must wait, as it does until a batch is chosen."""
        if self._plan is None and now >= self._next_plan:
            self._plan = self._plan_due(first=False)
        if self._plan is not None and next(self._plan, True):
            self._plan = None
        return self._plan is not None and self.mode == "refresh"

    def plan_again(self) -> None:
        if self.mode == "continuous":
            self._next_plan = 0.0

    @property
    def next_wake(self) -> float | None:
        return 0.0 if self._plan else None if self._next_plan == math.inf else self._next_plan

    def hint(self, page: Page, lastmod: float) -> None:
        """Act on a sitemap's `lastmod`: a page that changed since its last visit is revisited first."""
        if page.state not in (State.FETCHED, State.GONE) or lastmod <= page.last_visit:
            return
        true, false = (admission.tally(self._store.catalog, page.site_id, f"hint {was}", 0) for was in (1, 0))
        if false > _FALSE_HINTS + 10 * true:  # some sitemaps give every page the time of day
            return
        page.flags |= PageFlag.HINTED
        self._store.pages.dirty.add(page)
        if self._batch and page.last_visit < self._batch["started"]:
            rank = int(revisit_ranks.rank_of(np.array(importance(self._store, page))))
            self._mark(page, priority_ranges.REVISIT + rank + HINTED)

    def done(self, page: Page, changed: bool) -> None:
        if page.flags & PageFlag.HINTED:
            admission.tally(self._store.catalog, page.site_id, f"hint {int(changed)}")
        self._since_plan += page.visits > 1
        page.flags &= ~(PageFlag.REVISIT | PageFlag.HINTED)

    def postpone(self, page: Page, now: float, is_missed: bool) -> float | None:
        """Drop a failed revisit and keep the stored copy. Return when to try again, if ever.

        A page that a refresh has missed stays due until the next run, and that is how it is counted.
        """
        self._queue.remove(page)
        self._store.pages.dirty.add(page)
        page.attempts = 0
        if self.mode == "refresh" and is_missed and not page.flags & PageFlag.ASSET:
            return math.inf
        if self.mode != "continuous":
            page.flags &= ~PageFlag.REVISIT
            return None
        return now + self._intervals.clamp(now - page.last_visit)

    def count_batch(self, is_unasked: Callable[[Site], bool]) -> BatchCount:
        """How the refresh has gone for the pages that have a copy, over all the runs that it took.

        A page that was not tried counts only if its site `is_unasked`.
        """
        assert self._batch
        self._store.commit()
        count = BatchCount()
        for _, block in self._store.pages.scan(1, self._batch["last"] + 1):
            flags, was_visited = block["flags"], block["last_visit"] >= int(self._batch["started"])
            is_page, is_due = flags & PageFlag.ASSET == 0, flags & PageFlag.REVISIT != 0
            has_copy, is_queued = is_page & (block["state"] == State.FETCHED), flags & PageFlag.IN_QUEUE != 0
            count.refreshed += int(np.sum(is_page & was_visited & (block["state"] != State.FAILED) & ~is_due))
            count.missed += int(np.sum(has_copy & is_due & ~is_queued))
            site_ids, pages = np.unique(block["site_id"][has_copy & is_due & is_queued], return_counts=True)
            for site_id, untried in zip(site_ids.tolist(), pages.tolist(), strict=True):
                count.untried += untried * is_unasked(self._store.sites[site_id])
        return count

    def close(self, finished: bool) -> None:
        if self.mode != "discover":
            Survey(self._store).of_everything().hold_importance()
        if finished:
            self._store.catalog.set("refresh", None)

    def rank(self, page: Page) -> int:
        """The rank of a page that is due for a revisit."""
        return self._ranks.pop(page.id, None) or max(page.rank, priority_ranges.REVISIT)

    def has_found(self, page: Page) -> bool:
        """Whether a queued page is the current refresh's to fetch, and not left over from discovery."""
        if not self._batch:
            return False
        return bool(page.id > self._batch["last"] or page.visits or page.rank >= priority_ranges.FOUND)

    def _first_survey(self) -> Survey:
        survey = Survey(self._store).of_everything()
        survey.hold_importance()
        return survey

    def _new_batch(self) -> dict[str, Any]:
        store, budget, started = self._store, self._config.revisit_budget, self._clock()
        survey, least = self._first_survey(), -math.inf
        if budget and budget < survey.visited:
            best, priors = np.empty(0), site_priors(store, self._intervals)
            for _, block in store.pages.scan():
                scores = self._candidates(block, priors).for_batch(started)
                best = np.sort(np.concatenate([best, scores]))[-budget:]
            least = best[0]
        survey.declare_dividend(budget or survey.visited)
        return {"started": started, "last": store.pages.count, "next": 1, "least": max(least, 0.0)}

    def _candidates(self, block: Array, priors: Array) -> Candidates:
        rates = rates_of(block, priors, self._intervals)
        return Candidates(block, importances(self._store, block), rates, self._intervals)

    def _plan_batch(self, batch: dict[str, Any]) -> Iterator[None]:
        priors = site_priors(self._store, self._intervals)
        for first, block in self._blocks(batch["next"], batch["last"]):
            scores = self._candidates(block, priors).for_batch(batch["started"])
            self._apply(first, block, scores, scores >= batch["least"], unmark=True)
            batch["next"] = first + len(block)
            self._store.catalog.set("refresh", batch)
            yield

    def _plan_due(self, first: bool) -> Iterator[None]:
        intervals, survey, cost = self._intervals, Survey(self._store), 0.0
        priors, gap = site_priors(self._store, intervals), revisit_ranks.plan_gap(intervals)
        soonest = self._clock() + intervals.shortest
        for start, block in self._blocks(1, self._store.pages.count):
            began, now = time.process_time(), self._clock()
            scores, due, next_due = self._candidates(block, priors).for_ever(
                now, self._survey.mean_importance
            )
            soonest = min(soonest, next_due)
            self._apply(start, block, scores, due, unmark=first)
            survey.add(block)
            cost += time.process_time() - began
            yield
        survey.hold_importance()
        ticks = self._store.totals.dividend
        survey.declare_dividend(self._since_plan)
        if ticks != self._store.totals.dividend:  # else too few to make a tick, and they count next time
            self._since_plan = 0
        self._survey = survey
        self._next_plan = max(soonest, self._clock() + max(gap, cost / _PLANNING_SHARE))

    def _blocks(self, first: int, last: int) -> Iterator[tuple[int, Array]]:
        """Each block is read when it is asked for, so none is stale."""
        for start in range(first, last + 1, _BLOCK):
            yield from self._store.pages.scan(start, min(start + _BLOCK, last + 1))

    def _apply(self, first: int, block: Array, scores: Array, due: Array, unmark: bool) -> None:
        pages, ranks = self._store.pages, scores.astype(int) + priority_ranges.REVISIT
        marks = PageFlag.REVISIT | PageFlag.IN_QUEUE
        marked = block["flags"] & marks == marks
        for index in np.flatnonzero(due & (~marked | (block["rank"] != ranks))).tolist():
            self._mark(pages[first + index], int(ranks[index]))
        for index in (
            np.flatnonzero(marked & ~due & revisit_ranks.can_revisit(block)).tolist() if unmark else ()
        ):
            self._queue.remove(page := pages[first + index])
            page.flags &= ~PageFlag.REVISIT

    def _mark(self, page: Page, rank: int) -> None:
        page.flags |= PageFlag.REVISIT
        self._store.pages.dirty.add(page)
        self._ranks[page.id] = rank
        self._queue.push(page)
