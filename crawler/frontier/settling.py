"""Acting on the outcome of a lease that has ended."""

from dataclasses import dataclass, replace

from crawler.frontier.avoidance import record_avoided
from crawler.frontier.config import FrontierConfig
from crawler.frontier.discovery import Discovery
from crawler.frontier.disposition import Disposition
from crawler.frontier.learning.learner import Learner
from crawler.frontier.leases import Check, Kind, Lease
from crawler.frontier.leasing import LeaseBuilder
from crawler.frontier.page_queue import PageQueue
from crawler.frontier.requeueing import Suspects
from crawler.frontier.robots_cache import RobotsCache, sitemaps_in
from crawler.frontier.seed_answers import root_after, sitemap_after
from crawler.frontier.site_health import SiteHealth, is_turned_away
from crawler.frontier.site_scheduler import SiteScheduler
from crawler.frontier.sitemap_queue import SitemapQueue
from crawler.frontier.walls.watch import WallWatch
from crawler.store.records import Page, PageFlag, Site, SiteFlag
from crawler.store.store import Store
from crawler.web.addresses import pack_address
from crawler.web.outcome import OWN_FAULTS, Outcome, Result
from crawler.web.routes import page_url
from crawler.web.seeds import Seed


@dataclass(eq=False, repr=False)
class Settler:
    """Passes an outcome to each part that it concerns: first the site's, then the page's `Disposition`."""

    _store: Store
    _config: FrontierConfig
    _queue: PageQueue
    _scheduler: SiteScheduler
    _builder: LeaseBuilder
    _discovery: Discovery
    _disposition: Disposition
    _robots: RobotsCache
    _sitemaps: SitemapQueue
    _learner: Learner
    _walls: WallWatch
    _health: SiteHealth

    def __post_init__(self) -> None:
        self._politeness = self._config.politeness
        self.suspects = Suspects(self._store, self._queue)

    def settle(self, lease: Lease, outcome: Outcome, leased_at: float, now: float) -> Page | None:
        """Return the leased page's record, if there is one."""
        store = self._store
        site = store.sites[lease.site_id]
        is_stored = lease.kind is Kind.PAGE and lease.check is not Check.CONTROL
        page, known_good = store.pages[lease.doc_id] if is_stored else None, site.last_shown
        store.sites.dirty.add(site)
        if lease.kind is Kind.ADDRESS:
            site.flags |= SiteFlag.RESOLVED
            site.address = pack_address(outcome.address) if outcome.address else site.address
            return None
        if lease.kind is Kind.ROBOTS and outcome.result is Result.FETCHED:
            for url in sitemaps_in(self._robots.save(site, outcome.body, now), lease.site):
                self._sitemaps.add(url, 0, anywhere=self._discovery.scope.has_site(lease.site))
            site.ready_at = max(site.ready_at, now + site.crawl_delay)
        elif lease.kind is Kind.ROBOTS and outcome.result not in (Result.REFUSED, Result.THROTTLED):
            # Without its rules nothing may be fetched, so back off as for a dead site.
            outcome = replace(outcome, result=Result.UNREACHABLE)
        elif lease.kind is Kind.SITEMAP:
            self._sitemaps.settle(lease, outcome, now)
        elif page and lease.depth == 0 and not self._config.own_requests and not lease.asset:
            self._seed_answered(site, lease.url, outcome, now)
        if outcome.result is Result.REFUSED:
            self._not_sent(site, lease, leased_at, outcome.reason)
        elif outcome.cached and not outcome.is_transient:
            self._not_sent(site, lease, leased_at, "")
        elif not lease.fail_reason and outcome.reason not in OWN_FAULTS:
            self._observe(site, lease, page, outcome, now)
        if page:
            if not is_turned_away(outcome):
                self._learner.learn(page, lease, outcome)
            if outcome.avoided is not None:
                record_avoided(store, self._discovery, self._config.rules.allow, page, outcome)
            self._disposition.settle(page, lease.url, outcome, now)
            self._learner.save_if_done(site.id)
        if lease.kind is Kind.PAGE:
            self._walls.settled(lease, outcome, known_good)
        if outcome.result is Result.UNREACHABLE and not site.flags & SiteFlag.ANSWERED:
            self._fall_back_to_http(site, now)
        return page

    def _seed_answered(self, site: Site, url: str, outcome: Outcome, now: float) -> None:
        if root := root_after(url, outcome):
            self._discovery.add_root(root)
        robots = self._robots.rules(site, now) if self._politeness.obey_robots else None
        if sitemap := sitemap_after(url, outcome, robots):
            self._sitemaps.add(*sitemap, anywhere=False)

    def _observe(self, site: Site, lease: Lease, page: Page | None, outcome: Outcome, now: float) -> None:
        had_refusals = site.refusals > 0
        found = self._health.observe(self._politeness, site, lease, page, outcome, now)
        if page and found.works and not self._config.own_requests:
            site.last_shown = page.id
        if page and found.suspect:
            self.suspects.add(page)
        elif found.banned:
            self.suspects.requeue(site)
            site.robots_until = 0  # a refused robots.txt was taken to allow everything
        elif had_refusals and not site.refusals:
            self.suspects.forget(site)
        if found.address_pause:
            self._scheduler.sites.start_delay(site.address, now + found.address_pause, now)
        if outcome.result is not Result.HELD:
            site.reason = self._store.labels.number(outcome.reason) if site.failure_score else 0
        self._scheduler.note_outcome(site, lease, outcome, now)

    def _not_sent(self, site: Site, lease: Lease, leased_at: float, refusal: str) -> None:
        self._scheduler.cancel_delay(site, lease, leased_at)
        if lease.kind in (Kind.ROBOTS, Kind.PROBE):
            site.flags &= ~SiteFlag.PROBE
        if lease.kind is Kind.ROBOTS and refusal:
            self._builder.refuse_site(site, refusal)

    def _fall_back_to_http(self, site: Site, now: float) -> None:
        """Seeds given without a scheme are tried over https first."""
        if not site.flags & SiteFlag.SEED:
            return
        for page in self._queue.pages_of(site.id, 10_000):
            if page.flags & PageFlag.TRY_HTTP and page.id not in self._scheduler.leased_pages:
                url = self._store.index.url(page)
                plain = page_url(url.replace("https", "http", 1)) or url
                self._discovery.add_seed(Seed(plain, None, None))
                self._disposition.settle(
                    page, url, Outcome(Result.REDIRECTED, "https_unreachable", location=plain), now
                )
                if not site.queued:  # nobody has asked for https, so its failure is no trouble
                    site.reason, site.suspended_at = 0, 0.0
