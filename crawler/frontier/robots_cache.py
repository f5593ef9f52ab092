"""The robots.txt of each site: stored in the catalog, and parsed on demand."""

import zlib
from collections.abc import Callable

from crawler.errors import StoreDamagedError
from crawler.frontier.politeness import Politeness
from crawler.frontier.site_health import CLOCK_SLACK
from crawler.store.catalog import Catalog
from crawler.store.files import checked, checksummed
from crawler.store.records import Site
from crawler.store.store import Store
from crawler.web.robots import RobotsRules
from crawler.web.urls import canonical

ROBOTS_SECONDS = 24 * 3600
_LONGEST_CRAWL_DELAY = 24 * 3600.0
_PARSED_BYTES = 4 << 20


def stored_robots(catalog: Catalog, site_id: int) -> bytes | None:
    blob = catalog.value("SELECT body FROM robots WHERE site_id = ?", (site_id,))
    return None if blob is None else zlib.decompress(checked(blob, f"the robots.txt of site {site_id}"))


def crawl_delay(rules: RobotsRules) -> float:
    return min(rules.crawl_delay or 0.0, _LONGEST_CRAWL_DELAY)


def delay_under(rules: RobotsRules | None, politeness: Politeness, site: str) -> float:
    """A site's delay for a request that has no lease of its own, and so no site record at hand."""
    record = Site(0)
    record.crawl_delay = crawl_delay(rules) if rules else 0.0
    return politeness.site_delay(record, site)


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


class RobotsCache:
    """Keeps each site's robots.txt for a day, and reconsiders disallowed pages when the file changes."""

    def __init__(self, store: Store, agent: str, on_change: Callable[[int], None]) -> None:
        self._store = store
        self._catalog = store.catalog
        self._on_change = on_change
        self._parsed = ParsedRobots(agent)
        self._recent: dict[int, bytes] = {}  # by site id, to spare each lease a read
        self._recent_bytes = 0

    def rules(self, site: Site, now: float) -> RobotsRules | None:
        """The site's rules, or None if robots.txt must be fetched first."""
        if not now < site.robots_until <= now + ROBOTS_SECONDS + CLOCK_SLACK:
            return None
        if (body := self._recent.get(site.id)) is None:
            if (body := self.stored(site)) is None:
                return None
            if self._recent_bytes > _PARSED_BYTES:
                self._recent, self._recent_bytes = {}, 0
            self._recent[site.id] = body
            self._recent_bytes += len(body) + 200
        return self._parsed[body]

    def save(self, site: Site, body: bytes, now: float) -> RobotsRules:
        self._recent.pop(site.id, None)
        if body != self.stored(site):
            blob = checksummed(zlib.compress(body, 1))
            self._catalog.execute("REPLACE INTO robots VALUES (?, ?)", (site.id, blob))
            self._on_change(site.id)
        rules = self._parsed[body]
        site.robots_until, site.crawl_delay = int(now) + ROBOTS_SECONDS, crawl_delay(rules)
        return rules

    def expire_all(self) -> None:
        for (site_id,) in self._catalog.execute("SELECT site_id FROM robots").fetchall():
            site = self._store.sites[site_id]
            site.robots_until = 0
            self._store.sites.dirty.add(site)

    def stored(self, site: Site) -> bytes | None:
        try:
            return stored_robots(self._catalog, site.id)
        except StoreDamagedError:
            return None
