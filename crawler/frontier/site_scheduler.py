"""Scheduling sites: when each may be asked, and with what priority."""

from collections import Counter
from functools import partial

from crawler.frontier import orders, priority_ranges
from crawler.frontier.config import FrontierConfig
from crawler.frontier.leases import Clock, Kind, Lease
from crawler.frontier.page_queue import PageQueue
from crawler.frontier.politeness import REVIVAL_SECONDS, SUSPENSION_SECONDS
from crawler.frontier.recrawl.planner import RevisitPlanner
from crawler.frontier.site_health import SiteHealth
from crawler.frontier.site_queue import SiteQueue
from crawler.frontier.site_steering import SiteSteering
from crawler.frontier.sitemap_queue import SitemapQueue
from crawler.frontier.unsent import UnsentLeases
from crawler.frontier.walls.watch import WallWatch
from crawler.store.records import Site, SiteFlag
from crawler.store.schema import sort_key
from crawler.store.store import Store
from crawler.web.outcome import Outcome
from crawler.web.scope import host_key


class SiteScheduler:
    """Keeps each site's entry in the `SiteQueue` true to its best work, its delays and its open leases.

    Whatever changes one of those adds the site to `stale`, and `flush` schedules it again.
    """

    def __init__(
        self,
        store: Store,
        config: FrontierConfig,
        clock: Clock,
        queue: PageQueue,
        revisits: RevisitPlanner,
        sitemaps: SitemapQueue,
        walls: WallWatch,
        health: SiteHealth,
    ) -> None:
        self._store, self._config, self._politeness, self._clock = store, config, config.politeness, clock
        self._queue, self._revisits, self._sitemaps = queue, revisits, sitemaps
        self._walls, self._health = walls, health
        self.sites = SiteQueue(store.catalog)
        self.steering = SiteSteering(store, config.politeness, self.sites)
        self.stale = sitemaps.sites_with_new_work
        self.unsent = UnsentLeases(store, config.politeness, self.sites, self.stale, clock)
        self.leases: dict[Lease, float] = {}  # the open ones, each with the time at which it began
        self.leased_pages: set[int] = set()
        self.only_assets = False
        self._load: Counter[int] = Counter()  # by site: how much of its concurrency is in use
        self._sitemap_key = sort_key(orders.sitemap_rank(config.rules.order), 0)
        self._revived_at = health.started

    def flush(self) -> None:
        if keys := self._queue.flush():
            self.sites.offer(keys)
            if self._config.mode == "continuous":  # a revisit's higher key must not hide a site's new pages
                self.stale.update(keys)
        while self.stale:
            self.schedule(self._store.sites[self.stale.pop()], self._clock())

    def best_site(self) -> int | None:
        if self.only_assets:
            return self.sites.best(key_range=priority_ranges.ASSETS)
        for key_range in self._revisits.search_order():
            if site_id := self.sites.best(key_range=key_range):
                return site_id
        return None if key_range is priority_ranges.EVERYTHING else self.sites.best()

    def best_key(self, site: Site) -> int | None:
        for key_range in self._revisits.search_order():
            if best := self._queue.best(site.id, self.leased_pages, key_range):
                return best
        return None

    def schedule(self, site: Site, now: float) -> None:
        if self._is_busy(site):
            self.sites.hold(site.id)
            return
        best = self.best_key(site)
        if self._sitemaps.has_waiting(site) or site.flags & SiteFlag.PROBE:
            best = max(best or 0, self._sitemap_key)
        if self._walls.wants_turn(site, partial(self._has_pages_due, site)):
            best = priority_ranges.ASSETS[0]  # checks go first, and outlast the budget as assets do
        if best is None and (site.id in self._load or (site.queued and self._config.mode == "refresh")):
            self.sites.hold_until_offer(site.id)
        elif best is None:
            self.sites.remove(site.id)
        else:
            self.sites.schedule(site.id, best, self.ready_at(site), now, suspended=self._is_suspended(site))
            if self.steering.blocked and self._is_blocked(self._store.index.site_name(site.id)):
                self.sites.hold(site.id)

    def may_ask(self, site: Site, name: str, now: float) -> bool:
        """Whether the site's own delay and those that it shares are over. If not, it is made to wait."""
        if self._is_busy(site) or self.ready_at(site) > now or self._is_blocked(name):
            self.schedule(site, now)
            return False
        return not any(self.sites.waits_for(shared, site.id, now) for shared, _ in self._shared(site, name))

    def begin(self, lease: Lease, site: Site, now: float) -> None:
        """Open a lease, and start its delays."""
        self.leases[lease] = now
        self._load[site.id] += self._weight(lease)
        if lease.kind is Kind.PAGE:
            self.leased_pages.add(lease.doc_id)
        if lease.kind is not Kind.ADDRESS:
            site.ready_at = now + self._politeness.site_delay(site, lease.site)
            self._store.sites.dirty.add(site)
            for shared, delay in self._shared(site, lease.site):
                self.sites.start_delay(shared, now + delay, now)

    def end(self, lease: Lease) -> float | None:
        """Return when the lease began, or None if it has already ended."""
        leased_at = self.leases.pop(lease, None)
        if leased_at is not None:
            self.unsent.discard(lease)
            self.leased_pages.discard(lease.doc_id)
            self._load[lease.site_id] -= self._weight(lease)
            if self._load[lease.site_id] <= 0:
                del self._load[lease.site_id]
            self.stale.add(lease.site_id)
        return leased_at

    def cancel_delay(self, site: Site, lease: Lease, leased_at: float) -> None:
        """Nothing was sent, so the next page need not wait."""
        if site.ready_at == leased_at + self._politeness.site_delay(site, lease.site):
            site.ready_at = leased_at
        for shared, delay in self._politeness.shared_delays(site, lease.site):
            self.sites.cancel_delay(shared, leased_at + delay)

    def note_outcome(self, site: Site, lease: Lease, outcome: Outcome, now: float) -> None:
        """Make other sites follow an answer: those on its host wait, and suspended ones get another try."""
        if outcome.retry_after:
            self.steering.note_retry_after(site, now + outcome.retry_after, now)
        # Suspended sites are retried only while others answer, so that they cannot keep a run alive.
        if not site.failure_score and now - self._revived_at > REVIVAL_SECONDS:
            self._revived_at = now
            self.sites.wake_suspended(now)
        for host, _ in self._politeness.shared_delays(site, lease.site)[:1]:
            if outcome.reached_site:
                self.sites.start_delay(host, site.ready_at, now)

    def forget_waits(self, now: float) -> None:
        """Call when the clock has been set back."""
        self._revived_at = now
        self.sites.reset()
        self.steering.forget_waits()

    def ready_at(self, site: Site) -> float:
        if self.fails_unsent(site):
            return 0.0
        ready_at = site.ready_at
        if self._is_suspended(site):
            ready_at = max(ready_at, site.suspended_at + max(site.suspended_for, SUSPENSION_SECONDS))
        if self._store.crashed:  # its last request may not have been recorded
            name = self._store.index.site_name(site.id)
            ready_at = max(ready_at, self._health.started + self._politeness.site_delay(site, name))
        return ready_at

    def fails_unsent(self, site: Site) -> bool:
        """Whether a stock spider's requests fail at once: its errbacks must hear of a dead site."""
        return self._config.own_requests and self._is_suspended(site) and not site.flags & SiteFlag.ANSWERED

    def _shared(self, site: Site, name: str) -> list[tuple[bytes | str, float]]:
        return [] if self.fails_unsent(site) else self._politeness.shared_delays(site, name)

    def _has_pages_due(self, site: Site) -> bool:
        if site.id in self._load:
            return True
        return not self.only_assets and bool(self._queue.best(site.id, (), priority_ranges.REVISITS))

    def _is_blocked(self, name: str) -> bool:
        return bool(self.steering.blocked) and host_key(name) in self.steering.blocked

    def _is_suspended(self, site: Site) -> bool:
        """A new run tries every site again."""
        return site.suspended_at >= self._health.started and site.suspended_at > 0

    def _is_busy(self, site: Site) -> bool:
        if site.id in self.unsent.sites:
            return True
        load, most = self._load[site.id], self._config.rules.max_site_pages
        if load and self._walls.wants_turn(site):
            return True
        return load >= self._politeness.concurrency or bool(load and most and site.visited + load >= most)

    def _weight(self, lease: Lease) -> int:
        """How much of the site's concurrency a lease takes. Only pages go side by side."""
        return 1 if lease.kind is Kind.PAGE and not lease.check else self._politeness.concurrency
