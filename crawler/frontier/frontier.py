"""The frontier, kept in its store: it leases what may be requested, and records what came of it."""

import math
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Self

from crawler.frontier import orders, priority_ranges
from crawler.frontier.assets import Assets
from crawler.frontier.clock_watch import ClockWatch
from crawler.frontier.config import FrontierConfig, note_change_of_render, save_rules, stored_rules
from crawler.frontier.discovery import Discovery
from crawler.frontier.disposition import Disposition
from crawler.frontier.learning.learner import Learner
from crawler.frontier.leases import Clock, Gate, Kind, Lease
from crawler.frontier.leasing import LeaseBuilder
from crawler.frontier.page_queue import PageQueue
from crawler.frontier.recrawl.planner import RevisitPlanner
from crawler.frontier.requeueing import retry_seed
from crawler.frontier.robots_cache import RobotsCache
from crawler.frontier.saved_requests import SavedRequests, StockDisposition, request_rank
from crawler.frontier.seed_answers import GIVEN
from crawler.frontier.settling import Settler
from crawler.frontier.site_health import SiteHealth
from crawler.frontier.site_scheduler import SiteScheduler
from crawler.frontier.sitemap_queue import SitemapQueue
from crawler.frontier.steering import Steering
from crawler.frontier.walls.watch import WallWatch
from crawler.store.defragment import defragment
from crawler.store.records import Page, PageFlag, Site, State
from crawler.store.schema import rank_at
from crawler.store.store import Store
from crawler.store.unused_assets import remove_unused_assets
from crawler.store.visits import Visits
from crawler.web.outcome import Outcome, Result
from crawler.web.seeds import Seed
from crawler.web.sitemaps import SitemapEntry
from crawler.web.urls import split

_STEPS = 400  # housekeeping steps in one call, so that no call holds up the event loop


class Frontier:
    """Decides what to request next and when, and acts on what comes of it.

    `SiteScheduler` picks a site, `LeaseBuilder` its request, and `Settler` takes the outcome.
    Every lease ends in one `record` or `release`, and ending it again changes nothing. The frontier's
    changes become durable with the store's next commit.
    """

    _SCHEDULER: type[SiteScheduler] = SiteScheduler
    _BUILDER: type[LeaseBuilder] = LeaseBuilder

    def __init__(
        self, store: Store, config: FrontierConfig, clock: Clock = time.time, is_offline: bool = False
    ) -> None:
        self.config = config
        self.gate: Gate | None = None
        self.only_assets = False  # set while the budget allows no more pages
        self._store, self._clock = store, clock
        self.health = health = SiteHealth(started := clock())
        note_change_of_render(store.catalog, config.rules, started)
        self._order = request_rank if config.own_requests else orders.ranker(config, store.index.url)
        is_plain = config.mode == "discover" and not config.rules.assets  # spares each link a call
        self.queue = queue = PageQueue(store, self._order if is_plain else self._rank)
        self.revisits = RevisitPlanner(store, config, queue, clock)
        self.discovery = discovery = Discovery(store, config, queue)
        self.learner = Learner(store, config, queue, discovery)
        self.robots = RobotsCache(store, config.politeness.agent, self.learner.reconsider)
        self.sitemaps = SitemapQueue(store, config, discovery)
        self.assets = Assets(store, config, queue, discovery)
        self.requests = SavedRequests(store, queue, discovery)
        kind = StockDisposition if config.own_requests else Disposition
        disposition = kind(store, config.politeness, queue, self.revisits, discovery, self.assets)
        self.walls = WallWatch(store, config, disposition, self._may_fetch, started)
        self._scheduler = scheduler = self._SCHEDULER(
            store, config, clock, queue, self.revisits, self.sitemaps, self.walls, health
        )
        self._sites, self.unsent = scheduler.sites, scheduler.unsent
        parts = discovery, disposition, self.robots, self.sitemaps, self.learner, self.walls
        self._builder = self._BUILDER(store, config, scheduler, *parts)
        self._settler = Settler(store, config, queue, scheduler, self._builder, *parts, health)
        self._watch = None if is_offline else ClockWatch(store)
        if self.revisits.new_batch:
            self.robots.expire_all()
            self.sitemaps.requeue_all(started)
        if not is_offline:
            self._settler.suspects.requeue_all()
            discovery.roots.load_suffix_list()
        discovery.postponed.bring_forward(math.inf)  # the pages that waited for the next run
        self.now()
        health.started = started
        store.before_commit.append(scheduler.flush)
        queue.rerank(orders.signature(config))

    @classmethod
    def offline(cls, store: Store, config: FrontierConfig | None = None) -> Self:
        """For a command that changes a store, under the rules that it remembers unless others are given."""
        config, admission = (
            config or FrontierConfig(stored_rules(store.catalog)),
            store.catalog.get("admission"),
        )
        # A user's own order may not be importable here, and ranks the queue at each start anyway.
        rules = config.rules if config.rules.order in orders.ORDERS else replace(config.rules, order="opic")
        store.catalog.delete("admission")  # these are not a run's settings, so nothing is reconsidered
        frontier = cls(store, replace(config, mode="discover", rules=rules), is_offline=True)
        save_rules(store.catalog, config.rules)
        store.catalog.set("admission", admission or config.admission)
        return frontier

    @property
    def has_doubts(self) -> bool:
        """Whether some replies wait for checks, which a spent budget does not stop."""
        return self.walls.is_waiting

    @property
    def leases(self) -> Iterable[Lease]:
        return self._scheduler.leases

    def add(self, seeds: Sequence[Seed]) -> None:
        """Queue seeds and widen the scope to them. A known URL keeps its state."""
        for seed in seeds:
            self.discovery.add_seed(seed)
        self._builder.forget_refusals()

    def try_again(self, seeds: Sequence[Seed]) -> None:
        """Give another try to those of these seeds that have failed, or whose site could not be reached."""
        doc_ids = filter(None, (self._store.index.find(seed.url) for seed in seeds))
        self.reschedule(
            [retry_seed(self._store, self.queue, page) for page in self._store.pages.many(doc_ids)]
        )

    def steer(self, steering: Steering) -> None:
        self.reschedule(self._scheduler.steering.apply(steering, self._clock()))
        self.reschedule(self.walls.accept(steering.accepted))
        self.learner.steer(steering.families)

    def add_listed(self, lease: Lease, entries: Sequence[SitemapEntry]) -> None:
        """Queue part of what a leased sitemap lists."""
        for entry in entries:
            if entry.is_sitemap:
                self.sitemaps.add(entry.url, lease.depth + 1, split(entry.url)[0] == split(lease.url)[0])
            elif (page := self.discovery.add_listed(entry.url, lease.depth >= GIVEN)) and entry.lastmod:
                self.revisits.hint(page, entry.lastmod)

    def lease(self, limit: int) -> list[Lease]:
        """Up to `limit` requests that may be sent right now, the most important first."""
        now = self.now()
        for page in self.discovery.postponed.take_due(now, _STEPS // 4):
            self.discovery.reconsider(page)
        self.sitemaps.requeue_due(now)
        if self.assets.has_unread:
            self.assets.read_stored(now)
        if self.config.mode == "continuous":
            self.assets.remove_unused_daily(now)
        if self._scheduler.only_assets != self.only_assets:
            self._scheduler.only_assets = self.only_assets
            self.reschedule(self.walls.waiting_sites)
        planning = self.revisits.plan(now)
        self._scheduler.flush()
        if planning:
            return []
        self._sites.wake(now)
        if self.config.mode == "continuous":
            self._sites.wake_suspended(now)
        leases: list[Lease] = []
        for _ in range(limit + _STEPS):
            if len(leases) == limit or (site_id := self._scheduler.best_site()) is None:
                break
            if lease := self._lease_from(self._store.sites[site_id], now):
                leases.append(lease)
        return leases

    def now(self) -> float:
        now = self._clock()
        if self._watch and (seconds := self._watch.check(now)):
            self.health.set_back(seconds)
            self._scheduler.forget_waits(now)
            self.sitemaps.set_back(seconds, now)
            self.revisits.plan_again()
            self.discovery.postponed.bring_forward(now, sys.float_info.max)
        return now

    def judge(self, lease: Lease, outcome: Outcome) -> Outcome:
        """Call before a page's reply is used. Return it or, if it may be a wall, what to record instead."""
        return self.walls.judge(lease, outcome, self.now())

    def leased_page(self, lease: Lease) -> Page | None:
        return (
            self._store.pages[lease.doc_id]
            if lease.kind is Kind.PAGE and lease in self._scheduler.leases
            else None
        )

    def is_leased(self, page: Page) -> bool:
        return page.id in self._scheduler.leased_pages

    def record(self, lease: Lease, outcome: Outcome) -> Page | None:
        """Store a fetched page, end its lease and act on the outcome, all in one commit.

        Return the page's record, which is valid until the next commit.
        """
        if outcome.result is Result.FETCHED and (page := self.leased_page(lease)):
            self._store.set_asset(page, lease.asset)  # its role may have changed while it was being fetched
            outcome.changed = Visits(self._store).write_page(page, lease.url, outcome, self.now())
        if (leased_at := self._scheduler.end(lease)) is None:
            return None
        return self._settler.settle(lease, outcome, leased_at, self.now())

    def release(self, lease: Lease) -> None:
        """Give a lease back without a result."""
        self._scheduler.end(lease)

    def reschedule(self, site_ids: Iterable[int]) -> None:
        self._scheduler.stale.update(site_ids)

    def next_wake(self) -> float | None:
        """When `lease` may next have something, unless a lease ends first. None if nothing waits."""
        return self._next_wake(self.only_assets)

    def next_page_wake(self) -> float | None:
        """As `next_wake`, if the budget allowed more pages."""
        return self._next_wake(False)

    def best_cash_rank(self) -> int | None:
        """The rank of the best new page that could be leased now, if the order is by cash."""
        if self.config.mode != "discover" or self.config.rules.order != "opic":
            return None
        self._sites.wake(self.now())
        site_id = self._sites.best(key_range=priority_ranges.DISCOVERIES)
        return (key := site_id and self._scheduler.best_key(self._store.sites[site_id])) and rank_at(key)

    def upcoming(self, seconds: float) -> list[str]:
        now = self._clock()
        return [
            self._store.index.site_name(at) for at in self._sites.waiting_between(now, now + seconds, 200)
        ]

    def close(self, finished: bool = True) -> None:
        """Commit, and save what makes the next start quick."""
        self.revisits.close(finished)
        self._store.noise.conclude()
        self.learner.models.save_all()
        deadline = time.monotonic() + 1
        while time.monotonic() < deadline and (pages := self.discovery.postponed.take_due(0.0, _STEPS)):
            for page in pages:
                self.discovery.reconsider(page)
        if finished and self.config.mode != "discover":
            remove_unused_assets(self._store)
            defragment(self._store)
        self._store.commit()
        self.discovery.seen.filter.save()

    def _rank(self, page: Page) -> int:
        """A page's place in its site's queue: assets, revisits, what a refresh has found, other new pages."""
        if page.flags & PageFlag.ASSET and self.config.rules.assets:
            return priority_ranges.ASSET
        if page.state != State.QUEUED and self.config.mode != "discover":
            return self.revisits.rank(page)
        return self._order(page) + (priority_ranges.FOUND if self.revisits.has_found(page) else 0)

    def _lease_from(self, site: Site, now: float) -> Lease | None:
        """Lease the site's next request. If there is none, reschedule the site or exclude its best page."""
        name = self._store.index.site_name(site.id)
        if not self._scheduler.may_ask(site, name, now):
            return None
        if self.gate and (opens_at := self.gate.opens_at(site, now)) > now:
            self._sites.delay(site.id, opens_at)
            return None
        if lease := self._builder.next_lease(site, name, now):
            lease.good_until = self.gate.good_until if self.gate else math.inf
            lease.site_flags, lease.address = site.flags, site.address
            self._scheduler.begin(lease, site, now)
        self._scheduler.schedule(site, now)
        return lease

    def _next_wake(self, only_assets: bool) -> float | None:
        self.now()
        self._scheduler.flush()
        if not self._scheduler.leases:
            self.discovery.open_new_domains()
        times = self._wake_times(only_assets)
        return min((at for at in times if at is not None and at < math.inf), default=None)

    def _wake_times(self, only_assets: bool) -> list[float | None]:
        if self.assets.has_unread:
            return [0.0]
        if only_assets:
            return [
                self._sites.next_wake_for(priority_ranges.ASSETS),
                self.discovery.postponed.next_asset_due(),
            ]
        times = [self._sites.next_wake(), self.discovery.postponed.next_due]
        if self.config.mode != "discover":
            times += [self.revisits.next_wake, self.sitemaps.next_wake]
        if self.config.mode == "continuous":
            times.append(self._sites.next_suspended_wake())
        return times

    def _may_fetch(self, page: Page) -> bool:
        return not self.discovery.refusal(page, self._store.index.url(page))
