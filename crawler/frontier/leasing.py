"""Choosing what to request from a site that may be asked."""

from dataclasses import dataclass

from crawler.frontier.admission import is_named
from crawler.frontier.config import FrontierConfig
from crawler.frontier.discovery import Discovery
from crawler.frontier.disposition import Disposition
from crawler.frontier.learning.learner import Learner
from crawler.frontier.leases import Check, Kind, Lease
from crawler.frontier.robots_cache import RobotsCache
from crawler.frontier.site_health import tries_used
from crawler.frontier.site_scheduler import SiteScheduler
from crawler.frontier.sitemap_queue import SitemapQueue
from crawler.frontier.walls.watch import WallWatch
from crawler.store.records import Page, PageFlag, Site, SiteFlag, State
from crawler.store.schema import doc_id_at
from crawler.store.store import Store
from crawler.web.depth import public_depth
from crawler.web.robots import RobotsRules

_MOST_REFUSED_SITES = 100_000


@dataclass(eq=False, repr=False)
class LeaseBuilder:
    """Builds a site's next lease. Its address, robots.txt and a probe come before any page or sitemap."""

    _store: Store
    _config: FrontierConfig
    _scheduler: SiteScheduler
    _discovery: Discovery
    _disposition: Disposition
    _robots: RobotsCache
    _sitemaps: SitemapQueue
    _learner: Learner
    _walls: WallWatch

    def __post_init__(self) -> None:
        self._politeness = self._config.politeness
        self._refused_sites: dict[int, str] = {}

    def refuse_site(self, site: Site, rule: str) -> None:
        """Exclude the site's pages as they come up, since even its robots.txt may not be requested."""
        if len(self._refused_sites) > _MOST_REFUSED_SITES:
            self._refused_sites.clear()
        self._refused_sites[site.id] = rule
        site.flags &= ~SiteFlag.SITEMAPS

    def forget_refusals(self) -> None:
        self._refused_sites.clear()

    def next_lease(self, site: Site, name: str, now: float) -> Lease | None:
        """None if the site has nothing to request, or if its best page has just been excluded."""
        page, check = self._walls.next_check(site, now) or (None, None)
        if self._scheduler.ready_at(site) > now:  # it has just been found to show a wall
            return None
        if not page and (best := self._scheduler.best_key(site)) is not None:
            page = self._store.pages[doc_id_at(best)]
        is_asset = bool(page and page.flags & PageFlag.ASSET)
        if self._scheduler.only_assets and not is_asset and not check:
            return None
        url = self._store.index.url(page) if page else ""
        if page and not check and (rule := self._refusal(site, page, url)):
            self._disposition.refuse(page, rule, now)
            return None
        sitemap = None
        # In a refresh they come first, as they say which pages are worth the budget.
        sitemap_turn = not page or site.flags & SiteFlag.SITEMAP_TURN or self._config.mode == "refresh"
        if sitemap_turn and not is_asset and not check and self._sitemaps.has_waiting(site):
            sitemap = self._sitemaps.next(site)
        if not page and not sitemap and not site.flags & SiteFlag.PROBE:
            return None
        if page and self._scheduler.fails_unsent(site):
            return Lease(Kind.PAGE, url, name, site.id, page.id, fail_reason=self._store.labels[site.reason])
        if isinstance(robots := self._robots_or_prerequisite(site, name, now), Lease):
            return robots
        if site.flags & SiteFlag.PROBE:
            known_good = self._store.index.url(self._store.pages[site.last_shown])
            return Lease(Kind.PROBE, known_good, name, site.id, robots=robots)
        if sitemap:
            # Pages and sitemaps take turns, so a thousand sitemaps cannot keep the best pages waiting.
            site.flags &= ~SiteFlag.SITEMAP_TURN
            return Lease(Kind.SITEMAP, sitemap[0], name, site.id, depth=sitemap[1], robots=robots)
        assert page
        site.flags |= SiteFlag.SITEMAP_TURN
        if check in (Check.SECOND, Check.KEPT):
            self._disposition.ask_again(page)
        elif self._learner.holds_back(page, url):
            return None
        return self._page_lease(page, url, name, check, robots)

    def _robots_or_prerequisite(self, site: Site, name: str, now: float) -> RobotsRules | Lease | None:
        """The site's rules, if they are obeyed; or the lease for its address or its robots.txt."""
        if self._politeness.delay and not site.flags & SiteFlag.RESOLVED:
            return Lease(Kind.ADDRESS, f"{name}/", name, site.id)
        if not self._politeness.obey_robots:
            return None
        robots = self._robots.rules(site, now)
        return Lease(Kind.ROBOTS, f"{name}/robots.txt", name, site.id) if robots is None else robots

    def _page_lease(
        self, page: Page, url: str, site: str, check: Check | None, robots: RobotsRules | None
    ) -> Lease:
        lease = Lease(Kind.PAGE, url, site, page.site_id, page.id, public_depth(page.depth), robots=robots)
        lease.asset = bool(page.flags & PageFlag.ASSET)
        lease.is_named, lease.hops = is_named(self._store, self._config.rules.allow, page, url), page.hops
        lease.check, lease.attempts = check, tries_used(page.attempts)
        lease.kept = self._walls.kept_reply(page) if check is Check.KEPT else None
        lease.is_last_try = lease.attempts >= self._politeness.retries
        lease.copy_size = 0 if page.points_to else page.length
        if page.state != State.QUEUED:
            lease.revisit, lease.validators = True, self._disposition.validators(page)
            lease.was_rendered = bool(page.flags & PageFlag.RENDERED)
        return lease

    def _refusal(self, site: Site, page: Page, url: str) -> str | None:
        if page.state != State.QUEUED and self._config.mode == "discover":
            return "mode"  # an earlier run left it due
        return self._refused_sites.get(site.id) or self._discovery.refusal(page, url)
