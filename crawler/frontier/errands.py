"""What a site is asked for besides pages: its robots.txt and its sitemaps."""

import math
import zlib

from crawler.errors import StoreDamagedError
from crawler.frontier import admission
from crawler.frontier.config import FrontierConfig
from crawler.frontier.discovery import Discovery
from crawler.frontier.protocol import Lease, Outcome, Result
from crawler.store.catalog import Catalog
from crawler.store.files import checked, checksummed
from crawler.store.records import Site, SiteFlag
from crawler.store.store import Store
from crawler.web.robots import RobotsRules
from crawler.web.urls import MAX_URL_LENGTH, canonical, split

ROBOTS_SECONDS = 24 * 3600
MAX_SITEMAP_LEVEL = 5  # indexes and redirects together
MAX_SITEMAPS = 50_000  # for each site
_LONGEST_CRAWL_DELAY = 24 * 3600.0
_PARSED_BYTES = 4 << 20


def stored_robots(catalog: Catalog, site_id: int) -> bytes | None:
    blob = catalog.value("SELECT body FROM robots WHERE site_id = ?", (site_id,))
    return None if blob is None else zlib.decompress(checked(blob, f"the robots.txt of site {site_id}"))


def crawl_delay(rules: RobotsRules) -> float:
    return min(rules.crawl_delay or 0.0, _LONGEST_CRAWL_DELAY)


def sitemaps_in(rules: RobotsRules, site: str) -> list[str]:
    return [url for reference in rules.sitemaps[:1000] if (url := canonical(reference, f"{site}/"))]


class ParsedRobots:
    """Parsed rules by their text, which many sites share, in bounded memory."""

    def __init__(self, agent: str) -> None:
        self._agent = agent
        self._parsed: dict[bytes, RobotsRules] = {}
        self._bytes = 0

    def __getitem__(self, body: bytes) -> RobotsRules:
        rules = self._parsed.pop(body, None)
        if rules is None:
            rules = RobotsRules(body, self._agent)
            self._bytes += len(body) + 200
        self._parsed[body] = rules
        while self._bytes > _PARSED_BYTES:
            oldest = next(iter(self._parsed))
            self._bytes -= len(oldest) + 200
            del self._parsed[oldest]
        return rules


class Errands:
    def __init__(self, store: Store, config: FrontierConfig, discovery: Discovery) -> None:
        self._store = store
        self._catalog = store.catalog
        self._config = config
        self._discovery = discovery
        self._parsed = ParsedRobots(config.politeness.agent)
        self.sites_with_new_work: set[int] = set()
        self.sitemaps_due = self._next_reading(self._catalog.get("sitemaps_read", 0.0))
        if config.rules.sitemaps:  # an earlier run's arguments may have left some unread
            query = "SELECT site_id FROM sitemaps WHERE waiting EXCEPT SELECT site_id FROM site_queue"
            self.sites_with_new_work.update(row[0] for row in self._catalog.execute(query))

    def robots(self, site: Site, now: float) -> RobotsRules | None:
        """None if the rules must be fetched first."""
        if site.robots_until <= now:
            return None
        body = self._stored_robots(site)
        return None if body is None else self._parsed[body]

    def save_robots(self, site: Site, name: str, body: bytes, now: float) -> None:
        if body != self._stored_robots(site):
            blob = checksummed(zlib.compress(body, 1))
            self._catalog.execute("REPLACE INTO robots VALUES (?, ?)", (site.id, blob))
            self._discovery.postponed.add_site("forbidden", site.id)
            self._catalog.execute("DELETE FROM forbidden WHERE site_id = ?", (site.id,))
        rules = self._parsed[body]
        site.robots_until, site.crawl_delay = int(now) + ROBOTS_SECONDS, crawl_delay(rules)
        for url in sitemaps_in(rules, name):
            self.add_sitemap(url, 0)

    def add_sitemap(self, url: str, level: int) -> None:
        name = split(url)[0]
        if len(url) > MAX_URL_LENGTH or not self._discovery.scope.has_site(name):
            return
        site = self._store.site_named(name)
        if self._catalog.value("SELECT 1 FROM sitemaps WHERE site_id = ? AND url = ?", (site.id, url)):
            return
        if level > MAX_SITEMAP_LEVEL or admission.tally(self._catalog, site.id, "sitemaps") > MAX_SITEMAPS:
            self._discovery.count_dropped("sitemap_limit")
            return
        tries = self._config.politeness.retries + 1
        self._catalog.execute("INSERT INTO sitemaps VALUES (?, ?, ?, ?)", (site.id, url, level, tries))
        self._has_sitemaps(site)

    def read_robots_again(self) -> None:
        for (site_id,) in self._catalog.execute("SELECT site_id FROM robots").fetchall():
            site = self._store.sites[site_id]
            site.robots_until = 0
            self._store.sites.dirty.add(site)

    def read_sitemaps_again(self, now: float) -> None:
        self._catalog.set("sitemaps_read", now)
        self.sitemaps_due = self._next_reading(now)
        self._catalog.execute("UPDATE sitemaps SET waiting = ?", (self._config.politeness.retries + 1,))
        for (site_id,) in self._catalog.execute("SELECT DISTINCT site_id FROM sitemaps").fetchall():
            self._has_sitemaps(self._store.sites[site_id])

    def wants_sitemaps(self, site: Site) -> bool:
        rules = self._config.rules
        full = rules.max_site_pages is not None and site.visited >= rules.max_site_pages
        return bool(site.flags & SiteFlag.SITEMAPS) and rules.sitemaps and rules.max_depth > 0 and not full

    def next_sitemap(self, site: Site) -> tuple[str, int] | None:
        query = (
            "SELECT url, level FROM sitemaps INDEXED BY sitemaps_waiting"
            " WHERE site_id = ? AND waiting LIMIT 1"
        )
        row: tuple[str, int] | None = self._catalog.execute(query, (site.id,)).fetchone()
        if row is None:
            site.flags &= ~SiteFlag.SITEMAPS
            self._store.sites.dirty.add(site)
        return row

    def settle_sitemap(self, lease: Lease, outcome: Outcome) -> None:
        self._catalog.execute(
            "UPDATE sitemaps SET waiting = max(waiting - 1, 0) * ? WHERE site_id = ? AND url = ?",
            (outcome.may_pass, lease.site_id, lease.url),
        )
        for limit, count in outcome.dropped.items():
            self._discovery.count_dropped(limit, count)
        if outcome.result is Result.REDIRECTED:
            self.add_sitemap(outcome.location, lease.depth + 1)
        self.next_sitemap(self._store.sites[lease.site_id])

    def _next_reading(self, last: float) -> float:
        return last + self._config.sitemap_seconds if self._config.mode == "continuous" else math.inf

    def _has_sitemaps(self, site: Site) -> None:
        site.flags |= SiteFlag.SITEMAPS
        self._store.sites.dirty.add(site)
        self.sites_with_new_work.add(site.id)

    def _stored_robots(self, site: Site) -> bytes | None:
        try:
            return stored_robots(self._catalog, site.id)
        except StoreDamagedError:
            return None
