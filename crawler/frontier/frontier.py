"""The frontier, kept in its store: it leases what may be requested, and records what came of it."""

import math
import sys
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Self

from crawler.frontier import orders, priority_ranges
from crawler.frontier.assets import Assets
from crawler.frontier.clock_watch import ClockWatch
from crawler.frontier.config import FrontierConfig, save_rules, stored_rules
from crawler.frontier.discovery import Discovery
from crawler.frontier.disposition import Disposition
from crawler.frontier.learning.learner import Learner
from crawler.frontier.leases import Check, Clock, Gate, Kind, Lease
from crawler.frontier.page_queue import PageQueue
from crawler.frontier.politeness import REVIVAL_SECONDS, SUSPENSION_SECONDS
from crawler.frontier.recrawl.planner import RevisitPlanner
from crawler.frontier.requeueing import Suspects
from crawler.frontier.robots_cache import RobotsCache, sitemaps_in
from crawler.frontier.saved_requests import SavedRequests, request_rank
from crawler.frontier.seed_answers import GIVEN, root_after, sitemap_after
from crawler.frontier.site_queue import SiteQueue
from crawler.frontier.site_steering import SiteSteering
from crawler.frontier.sitemap_queue import SitemapQueue
from crawler.frontier.steering import Steering
from crawler.frontier.trouble import Trouble, is_turned_away, tries_used
from crawler.frontier.unsent import UnsentLeases
from crawler.frontier.walls.watch import WallWatch
from crawler.store.defragment import defragment
from crawler.store.records import Page, PageFlag, Site, SiteFlag, State
from crawler.store.schema import doc_id_at, rank_at, sort_key
from crawler.store.store import Store
from crawler.store.unused_assets import remove_unused_assets
from crawler.store.visits import Visits
from crawler.web.addresses import pack_address
from crawler.web.outcome import OWN_FAULTS, Outcome, Result
from crawler.web.robots import RobotsRules
from crawler.web.scope import host_key
from crawler.web.seeds import Seed
from crawler.web.sitemaps import Entry
from crawler.web.urls import canonical, split

_STEPS = 400  # housekeeping steps in one call, so that no call holds up the event loop
_MOST_REFUSED_SITES = 100_000


class Frontier:
    """Every lease ends in one `record` or `release`, and ending it again changes nothing.

    The frontier's changes become durable with the store's next commit.
    """

    def __init__(
        self, store: Store, config: FrontierConfig, clock: Clock = time.time, is_offline: bool = False
    ) -> None:
        self.gate: Gate | None = None
        self._store = store
        self.config = config
        self._politeness = config.politeness
        self._clock = clock
        self.trouble = Trouble(started := clock())
        rank = request_rank if config.own_requests else orders.ranker(config, store.index.url)
        self.queue = PageQueue(store, rank)
        self.revisits = RevisitPlanner(store, config, self.queue, clock)
        self._sitemap_key = sort_key(orders.sitemap_rank(config.rules.order), 0)
        self._sites = SiteQueue(store.catalog)
        self._steering = SiteSteering(store, config.politeness, self._sites)
        self.discovery = Discovery(store, config, self.queue)
        self.learner = Learner(store, config, self.queue, self.discovery)
        self.robots = RobotsCache(store, config.politeness.agent, self.discovery.reconsider_listed)
        self.sitemaps = SitemapQueue(store, config, self.discovery)
        self.assets = Assets(store, config, self.queue, self.discovery)
        self.only_assets = False  # set while the budget allows no more pages
        self._disposition = Disposition(
            store, config.politeness, self.queue, self.revisits, self.discovery, self.assets
        )
        self.requests = SavedRequests(store, self.queue, self.discovery)
        self._suspects = Suspects(store, self.queue)
        self.walls = WallWatch(store, config, self._disposition, self._may_fetch, started)
        self._hurries_doubts = False
        self._watch = None if is_offline else ClockWatch(store)
        self._revived_at = started
        self._leases: dict[Lease, float] = {}
        self._leased_pages: set[int] = set()
        self._load: Counter[int] = Counter()
        self._to_schedule = self.sitemaps.sites_with_new_work
        self.unsent = UnsentLeases(store, config.politeness, self._sites, self._to_schedule, clock)
        self._refused_sites: dict[int, str] = {}
        if self.revisits.new_batch:
            self.robots.expire_all()
            self.sitemaps.requeue_all(started)
        if not is_offline:
            self._suspects.requeue_all()
        self.discovery.postponed.bring_forward(math.inf)  # the pages that waited for the next run
        self.now()
        self.trouble.started = started
        store.before_commit.append(self._flush)
        self.queue.rerank(orders.signature(config))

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

    def add(self, seeds: Sequence[Seed]) -> None:
        """Queue seeds and widen the scope to them. A known URL keeps its state."""
        for seed in seeds:
            self.discovery.add_seed(seed)
        self._refused_sites.clear()

    def steer(self, steering: Steering) -> None:
        self._to_schedule.update(self._steering.apply(steering, self._clock()))
        self._to_schedule.update(self.walls.accept(steering.accepted))
        self.learner.steer(steering.families)

    def add_listed(self, lease: Lease, entries: Sequence[Entry]) -> None:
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
        if self._hurries_doubts != self.only_assets:
            self._hurries_doubts = self.only_assets
            self._to_schedule.update(self.walls.waiting_sites)
        planning = self.revisits.plan(now)
        self._flush()
        if planning:
            return []
        self._sites.wake(now)
        if self.config.mode == "continuous":
            self._sites.wake_suspended(now)
        leases: list[Lease] = []
        for _ in range(limit + _STEPS):
            if len(leases) == limit or (site_id := self._best_site()) is None:
                break
            if lease := self._lease_from(self._store.sites[site_id], now):
                leases.append(lease)
        return leases

    def now(self) -> float:
        now = self._clock()
        if self._watch and (seconds := self._watch.check(now)):
            self._revived_at = now
            self.trouble.set_back(seconds)
            self._sites.reset()
            self._steering.forget_waits()
            self.sitemaps.set_back(seconds, now)
            self.revisits.plan_again()
            self.discovery.postponed.bring_forward(now, sys.float_info.max)
        return now

    def judge(self, lease: Lease, outcome: Outcome) -> Outcome:
        """Call before a page's reply is used. Return it or, if it may be a wall, what to record instead."""
        return self.walls.judge(lease, outcome, self.now())

    def leased_page(self, lease: Lease) -> Page | None:
        return self._store.pages[lease.doc_id] if lease.kind is Kind.PAGE and lease in self._leases else None

    def is_leased(self, page: Page) -> bool:
        return page.id in self._leased_pages

    def record(self, lease: Lease, outcome: Outcome) -> Page | None:
        """Store a fetched page, end its lease and act on the outcome, all in one commit.

        Return the page's record, which is valid until the next commit.
        """
        if outcome.result is Result.FETCHED and (page := self.leased_page(lease)):
            self._store.set_asset(page, lease.asset)  # its role may have changed while it was being fetched
            outcome.changed = Visits(self._store).write_page(page, lease.url, outcome, self.now())
        return self._settle(lease, outcome)

    def _settle(self, lease: Lease, outcome: Outcome) -> Page | None:
        if (leased_at := self._end(lease)) is None:
            return None
        store, now = self._store, self.now()
        site = store.sites[lease.site_id]
        is_stored = lease.kind is Kind.PAGE and lease.check is not Check.CONTROL
        page, witness = store.pages[lease.doc_id] if is_stored else None, site.witness
        store.sites.dirty.add(site)
        if lease.kind is Kind.ADDRESS:
            site.flags |= SiteFlag.RESOLVED
            site.address = pack_address(outcome.address) if outcome.address else site.address
            return None
        if lease.kind is Kind.ROBOTS and outcome.result is Result.FETCHED:
            for url in sitemaps_in(self.robots.save(site, outcome.body, now), lease.site):
                self.sitemaps.add(url, 0, anywhere=self.discovery.scope.has_site(lease.site))
            site.ready_at = max(site.ready_at, now + site.crawl_delay)
        elif lease.kind is Kind.ROBOTS and outcome.result not in (Result.REFUSED, Result.THROTTLED):
            # Without its rules nothing may be fetched, so back off as for a dead site.
            outcome = replace(outcome, result=Result.UNREACHABLE)
        elif lease.kind is Kind.SITEMAP:
            self.sitemaps.settle(lease, outcome, now)
        elif page and lease.depth == 0 and not self.config.own_requests and not lease.asset:
            self._seed_answered(site, lease.url, outcome, now)
        if outcome.result is Result.REFUSED:
            self._cancel_delay(site, lease, leased_at, outcome.reason)
        elif outcome.cached and not outcome.is_transient:
            self._cancel_delay(site, lease, leased_at, "")
        elif not lease.fail_reason and outcome.reason not in OWN_FAULTS:
            self._observe(site, lease, page, outcome, now)
        if page:
            if not is_turned_away(outcome):
                self.learner.learn(page, lease, outcome)
            if outcome.avoided is not None:
                self.discovery.avoid(page, outcome)
            self._disposition.settle(page, lease.url, outcome, now)
        if lease.kind is Kind.PAGE:
            self.walls.settled(lease, outcome, witness)
        if outcome.result is Result.UNREACHABLE and not site.flags & SiteFlag.ANSWERED:
            self._fall_back_to_http(site, now)
        return page

    def release(self, lease: Lease) -> None:
        """Give a lease back without a result."""
        self._end(lease)

    def reschedule(self, site_ids: Iterable[int]) -> None:
        self._to_schedule.update(site_ids)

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
        return (key := site_id and self._best_key(self._store.sites[site_id])) and rank_at(key)

    def _next_wake(self, only_assets: bool) -> float | None:
        self.now()
        self._flush()
        if not self._leases:
            self.discovery.open_new_domains()
        times = self._wake_times(only_assets)
        return min((at for at in times if at is not None and at < math.inf), default=None)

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

    def _seed_answered(self, site: Site, url: str, outcome: Outcome, now: float) -> None:
        if root := root_after(url, outcome):
            self.discovery.add_root(root)
        robots = self.robots.rules(site, now) if self._politeness.obey_robots else None
        if sitemap := sitemap_after(url, outcome, robots):
            self.sitemaps.add(*sitemap, anywhere=False)

    def _flush(self) -> None:
        if keys := self.queue.flush():
            self._sites.offer(keys)
            if self.config.mode == "continuous":  # a revisit's higher key must not hide a site's new pages
                self._to_schedule.update(keys)
        while self._to_schedule:
            self._schedule(self._store.sites[self._to_schedule.pop()], self._clock())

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

    def _best_site(self) -> int | None:
        if self.only_assets:
            return self._sites.best(key_range=priority_ranges.ASSETS)
        for key_range in self.revisits.search_order():
            if site_id := self._sites.best(key_range=key_range):
                return site_id
        return None if key_range is priority_ranges.EVERYTHING else self._sites.best()

    def _best_key(self, site: Site) -> int | None:
        for key_range in self.revisits.search_order():
            if best := self.queue.best(site.id, self._leased_pages, key_range):
                return best
        return None

    def _schedule(self, site: Site, now: float) -> None:
        if self._is_busy(site):
            self._sites.hold(site.id)
            return
        best = self._best_key(site)
        if self.sitemaps.has_waiting(site) or site.flags & SiteFlag.PROBE:
            best = max(best or 0, self._sitemap_key)
        if self.walls.wants_turn(site, partial(self._has_pages_due, site)):
            best = priority_ranges.ASSETS[0]  # checks go first, and outlast the budget as assets do
        if best is None and (site.id in self._load or (site.queued and self.config.mode == "refresh")):
            self._sites.hold_until_offer(site.id)
        elif best is None:
            self._sites.remove(site.id)
        else:
            self._sites.schedule(site.id, best, self._ready_at(site), now, suspended=self._is_suspended(site))
            if self._steering.blocked and self._is_blocked(self._store.index.site_name(site.id)):
                self._sites.hold(site.id)

    def _has_pages_due(self, site: Site) -> bool:
        if site.id in self._load:
            return True
        return not self.only_assets and bool(self.queue.best(site.id, (), priority_ranges.REVISITS))

    def _may_fetch(self, page: Page) -> bool:
        return not self.discovery.refusal(page, self._store.index.url(page))

    def _is_blocked(self, name: str) -> bool:
        return bool(self._steering.blocked) and host_key(name) in self._steering.blocked

    def _is_suspended(self, site: Site) -> bool:
        """A new run tries every site again."""
        return site.suspended_at >= self.trouble.started and site.suspended_at > 0

    def _fails_unsent(self, site: Site) -> bool:
        """Whether a stock spider's requests fail at once: its errbacks must hear of a dead site."""
        return self.config.own_requests and self._is_suspended(site) and not site.flags & SiteFlag.ANSWERED

    def _ready_at(self, site: Site) -> float:
        if self._fails_unsent(site):
            return 0.0
        ready_at = site.ready_at
        if self._is_suspended(site):
            ready_at = max(ready_at, site.suspended_at + max(site.suspended_for, SUSPENSION_SECONDS))
        if self._store.crashed:  # its last request may not have been recorded
            name = self._store.index.site_name(site.id)
            ready_at = max(ready_at, self.trouble.started + self._politeness.site_delay(site, name))
        return ready_at

    def _lease_from(self, site: Site, now: float) -> Lease | None:
        """Lease the site's next request. If there is none, reschedule the site or exclude its best page."""
        politeness, name = self._politeness, self._store.index.site_name(site.id)
        if self._is_busy(site) or self._ready_at(site) > now or self._is_blocked(name):
            self._schedule(site, now)
            return None
        delays = [] if self._fails_unsent(site) else politeness.shared_delays(site, name)
        if any(self._sites.waits_for(shared, site.id, now) for shared, _ in delays):
            return None
        if self.gate and (opens_at := self.gate.opens_at(site, now)) > now:
            self._sites.delay(site.id, opens_at)
            return None
        lease = self._next_request(site, name, now)
        if lease:
            lease.good_until = self.gate.good_until if self.gate else math.inf
            lease.site_flags, lease.address = site.flags, site.address
            self._leases[lease] = now
            self._load[site.id] += self._weight(lease)
            if lease.kind is not Kind.ADDRESS:
                site.ready_at = now + politeness.site_delay(site, name)
                self._store.sites.dirty.add(site)
                for shared, delay in delays:
                    self._sites.start_delay(shared, now + delay, now)
        self._schedule(site, now)
        return lease

    def _next_request(self, site: Site, name: str, now: float) -> Lease | None:
        page, check = self.walls.next_check(site, now) or (None, None)
        if self._ready_at(site) > now:  # it has just been found to show a wall
            return None
        if not page and (best := self._best_key(site)) is not None:
            page = self._store.pages[doc_id_at(best)]
        is_asset = bool(page and page.flags & PageFlag.ASSET)
        if self.only_assets and not is_asset and not check:
            return None
        url = self._store.index.url(page) if page else ""
        if page and not check and (rule := self._refusal(site, page, url)):
            self._disposition.refuse(page, rule, now)
            return None
        sitemap = None
        # In a refresh they come first, as they say which pages are worth the budget.
        sitemap_turn = not page or site.flags & SiteFlag.SITEMAP_TURN or self.config.mode == "refresh"
        if sitemap_turn and not is_asset and not check and self.sitemaps.has_waiting(site):
            sitemap = self.sitemaps.next(site)
        if not page and not sitemap and not site.flags & SiteFlag.PROBE:
            return None
        if page and self._fails_unsent(site):
            self._leased_pages.add(page.id)
            return Lease(Kind.PAGE, url, name, site.id, page.id, fail_reason=self._store.labels[site.reason])
        if self._politeness.delay and not site.flags & SiteFlag.RESOLVED:
            return Lease(Kind.ADDRESS, f"{name}/", name, site.id)
        robots: RobotsRules | None = None
        if self._politeness.obey_robots and (robots := self.robots.rules(site, now)) is None:
            return Lease(Kind.ROBOTS, f"{name}/robots.txt", name, site.id)
        if site.flags & SiteFlag.PROBE:
            witness = self._store.index.url(self._store.pages[site.witness])
            return Lease(Kind.PROBE, witness, name, site.id, robots=robots)
        if sitemap:
            # Pages and sitemaps take turns, so a thousand sitemaps cannot keep the best pages waiting.
            site.flags &= ~SiteFlag.SITEMAP_TURN
            return Lease(Kind.SITEMAP, sitemap[0], name, site.id, depth=sitemap[1], robots=robots)
        assert page
        site.flags |= SiteFlag.SITEMAP_TURN
        if check in (Check.SECOND, Check.KEPT):
            self._disposition.ask_again(page)
        elif self.learner.holds_back(page, url):
            return None
        self._leased_pages.add(page.id)
        lease = Lease(Kind.PAGE, url, name, site.id, page.id, page.depth, robots=robots, asset=is_asset)
        lease.is_named, lease.hops = self.discovery.is_named(page, url), page.hops
        lease.check, lease.attempts = check, tries_used(page.attempts)
        lease.kept = self.walls.kept_reply(page) if check is Check.KEPT else None
        lease.is_last_try = lease.attempts >= self._politeness.retries
        lease.copy_size = 0 if page.points_to else page.length
        if page.state != State.QUEUED:
            lease.revisit, lease.validators = True, self._disposition.validators(page)
        return lease

    def _refusal(self, site: Site, page: Page, url: str) -> str | None:
        if page.state != State.QUEUED and self.config.mode == "discover":
            return "mode"  # an earlier run left it due
        return self._refused_sites.get(site.id) or self.discovery.refusal(page, url)

    def _is_busy(self, site: Site) -> bool:
        if site.id in self.unsent.sites:
            return True
        load, most = self._load[site.id], self.config.rules.max_site_pages
        if load and self.walls.wants_turn(site):
            return True
        return load >= self._politeness.concurrency or bool(load and most and site.visited + load >= most)

    def _weight(self, lease: Lease) -> int:
        """How much of the site's concurrency a lease takes. Only pages go side by side."""
        return 1 if lease.kind is Kind.PAGE and not lease.check else self._politeness.concurrency

    def _end(self, lease: Lease) -> float | None:
        """Return when the lease began, or None if it has already ended."""
        leased_at = self._leases.pop(lease, None)
        if leased_at is not None:
            self.unsent.discard(lease)
            self._leased_pages.discard(lease.doc_id)
            self._load[lease.site_id] -= self._weight(lease)
            if self._load[lease.site_id] <= 0:
                del self._load[lease.site_id]
            self._to_schedule.add(lease.site_id)
        return leased_at

    def _observe(self, site: Site, lease: Lease, page: Page | None, outcome: Outcome, now: float) -> None:
        had_refusals = site.refusals > 0
        verdict = self.trouble.observe(self._politeness, site, lease, page, outcome, now)
        if page and verdict.works and not self.config.own_requests:
            site.witness = page.id
        if page and verdict.suspect:
            self._suspects.add(page)
        elif verdict.banned:
            self._suspects.requeue(site)
            site.robots_until = 0  # a refused robots.txt was taken to allow everything
        elif had_refusals and not site.refusals:
            self._suspects.forget(site)
        if verdict.address_pause:
            self._sites.start_delay(site.address, now + verdict.address_pause, now)
        if outcome.retry_after:
            self._steering.note_retry_after(site, now + outcome.retry_after, now)
        # Suspended sites are retried only while others answer, so that they cannot keep a run alive.
        if not site.failure_score and now - self._revived_at > REVIVAL_SECONDS:
            self._revived_at = now
            self._sites.wake_suspended(now)
        if outcome.result is not Result.HELD:
            site.reason = self._store.labels.number(outcome.reason) if site.failure_score else 0
        for host, _ in self._politeness.shared_delays(site, lease.site)[:1]:
            if outcome.reached_site:
                self._sites.start_delay(host, site.ready_at, now)

    def _cancel_delay(self, site: Site, lease: Lease, leased_at: float, reason: str) -> None:
        """Nothing was sent, so the next page need not wait."""
        if site.ready_at == leased_at + self._politeness.site_delay(site, lease.site):
            site.ready_at = leased_at
        for shared, delay in self._politeness.shared_delays(site, lease.site):
            self._sites.cancel_delay(shared, leased_at + delay)
        if lease.kind in (Kind.ROBOTS, Kind.PROBE):
            site.flags &= ~SiteFlag.PROBE
        if lease.kind is Kind.ROBOTS and reason:
            if len(self._refused_sites) > _MOST_REFUSED_SITES:
                self._refused_sites.clear()
            self._refused_sites[site.id] = reason
            site.flags &= ~SiteFlag.SITEMAPS

    def _fall_back_to_http(self, site: Site, now: float) -> None:
        """Seeds given without a scheme are tried over https first."""
        if not site.flags & SiteFlag.SEED:
            return
        for page in self.queue.pages_of(site.id, 10_000):
            if page.flags & PageFlag.TRY_HTTP and page.id not in self._leased_pages:
                url = self._store.index.url(page)
                plain = canonical(url.replace("https", "http", 1)) or url
                self.discovery.add_seed(Seed(plain, None, None))
                self._disposition.settle(
                    page, url, Outcome(Result.REDIRECTED, "https_unreachable", location=plain), now
                )
