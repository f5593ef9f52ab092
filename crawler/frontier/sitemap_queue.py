"""The sitemaps that wait to be read, for each site."""

import math
from collections.abc import Sequence

from crawler.frontier import admission
from crawler.frontier.config import FrontierConfig
from crawler.frontier.discovery import Discovery
from crawler.frontier.leases import Lease
from crawler.frontier.seed_answers import GIVEN
from crawler.store.catalog import Catalog
from crawler.store.records import Site, SiteFlag
from crawler.store.store import Store
from crawler.web.outcome import Outcome, Result
from crawler.web.urls import MAX_URL_LENGTH, split

_MAX_SITEMAP_LEVEL = 5  # indexes and redirects together
_MAX_SITEMAPS = 50_000  # for each site
_SITEMAP_RETRY_SECONDS = 60.0  # until the busy sitemaps are tried again; it doubles each time


def stored_sitemaps(catalog: Catalog, site_id: int) -> list[tuple[str, int, int]]:
    """The URL, level and tries left of each of a site's sitemaps."""
    return catalog.execute(
        "SELECT url, level, waiting FROM sitemaps WHERE site_id = ?", (site_id,)
    ).fetchall()


class SitemapQueue:
    """Every known sitemap has a row, whose `waiting` column is the number of tries that it has left.

    A sitemap that used up its tries on passing trouble has -1, and gets another later and in the next run.
    """

    def __init__(self, store: Store, config: FrontierConfig, discovery: Discovery) -> None:
        self._store = store
        self._catalog = store.catalog
        self._config = config
        self._discovery = discovery
        self._tries = config.politeness.retries + 1
        self.sites_with_new_work: set[int] = set()
        self.due = self._next_reading(self._catalog.get("sitemaps_read", 0.0))
        self._retry_at, self._retry_seconds = math.inf, _SITEMAP_RETRY_SECONDS
        self._retry_busy()
        if config.rules.sitemaps:  # an earlier run's arguments or address guard may have left some unread
            query = "SELECT site_id FROM sitemaps WHERE waiting EXCEPT SELECT site_id FROM site_queue"
            for (site_id,) in self._catalog.execute(query).fetchall():
                self._mark_waiting(store.sites[site_id])

    def add(self, url: str, level: int, anywhere: bool) -> None:
        """Queue a sitemap. Unless it may be `anywhere`, its site must be in scope."""
        name = split(url)[0]
        if len(url) > MAX_URL_LENGTH or not (anywhere or self._discovery.scope.has_site(name)):
            return
        site = self._store.site_named(name)
        known = self._level(site.id, url)
        if known is not None and not known < GIVEN <= level:
            return
        too_deep = level % GIVEN > _MAX_SITEMAP_LEVEL
        if too_deep or admission.tally(self._catalog, site.id, "sitemaps") > _MAX_SITEMAPS:
            self._discovery.count_dropped("sitemap_limit")
            return
        self._catalog.execute("REPLACE INTO sitemaps VALUES (?, ?, ?, ?)", (site.id, url, level, self._tries))
        self._mark_waiting(site)

    def adopt(self, site: Site, sitemaps: Sequence[tuple[str, int, int]], read_again: bool = False) -> None:
        """Take a site's sitemaps as another store has them."""
        rows = [
            (site.id, url, level, self._tries if waiting or read_again else 0)
            for url, level, waiting in sitemaps
        ]
        self._catalog.many("REPLACE INTO sitemaps VALUES (?, ?, ?, ?)", rows)
        if any(row[-1] for row in rows):
            self._mark_waiting(site)

    def give_away(self, site: Site) -> list[tuple[str, int]]:
        """Forget the waiting sitemaps of a site that is another member's, and return them."""
        waiting = [(url, level) for url, level, tries in stored_sitemaps(self._catalog, site.id) if tries]
        self._catalog.execute("DELETE FROM sitemaps WHERE site_id = ? AND waiting", (site.id,))
        site.flags &= ~SiteFlag.SITEMAPS
        return waiting

    def requeue_due(self, now: float) -> None:
        if now >= self.due:
            self.requeue_all(now)
        if now >= self._retry_at:
            self._retry_at, self._retry_seconds = math.inf, 2 * self._retry_seconds
            self._retry_busy()

    @property
    def next_wake(self) -> float:
        """Only a continuous crawl waits for a busy sitemap."""
        return min(self.due, self._retry_at) if self._config.mode == "continuous" else math.inf

    def set_back(self, seconds: float, now: float) -> None:
        self.due = min(self.due, self._next_reading(now))
        self._retry_at -= seconds

    def requeue_all(self, now: float) -> None:
        self._catalog.set("sitemaps_read", now)
        self.due = self._next_reading(now)
        self._catalog.execute("UPDATE sitemaps SET waiting = ?", (self._tries,))
        for (site_id,) in self._catalog.execute("SELECT DISTINCT site_id FROM sitemaps").fetchall():
            self._mark_waiting(self._store.sites[site_id])

    def has_waiting(self, site: Site) -> bool:
        """Whether the site has unread sitemaps that this crawl's arguments have a use for."""
        rules = self._config.rules
        full = rules.max_site_pages is not None and site.visited >= rules.max_site_pages
        return bool(site.flags & SiteFlag.SITEMAPS) and rules.sitemaps and rules.max_depth > 0 and not full

    def next(self, site: Site) -> tuple[str, int] | None:
        """The URL and level of a sitemap that waits."""
        query = (
            "SELECT url, level FROM sitemaps INDEXED BY sitemaps_waiting"
            " WHERE site_id = ? AND waiting AND waiting > 0 LIMIT 1"
        )
        row: tuple[str, int] | None = self._catalog.execute(query, (site.id,)).fetchone()
        if row is None:
            site.flags &= ~SiteFlag.SITEMAPS
            self._store.sites.dirty.add(site)
        return row

    def settle(self, lease: Lease, outcome: Outcome, now: float) -> None:
        if outcome.result is Result.UNREACHABLE:
            return  # the site failed, so the sitemap loses no try
        if lease.depth < GIVEN <= (self._level(lease.site_id, lease.url) or 0):
            return  # it has turned out to be a seed meanwhile, and is read again as one
        which, row = "WHERE site_id = ? AND url = ?", (lease.site_id, lease.url)
        tries = self._catalog.value(f"SELECT waiting FROM sitemaps {which}", row) or 0
        left = 0 if not outcome.is_transient else tries - 1 if tries > 1 else -1
        self._catalog.execute(f"UPDATE sitemaps SET waiting = ? {which}", (left, *row))
        if left < 0:
            self._retry_at = min(self._retry_at, now + self._retry_seconds)
        for limit, count in outcome.dropped.items():
            self._discovery.count_dropped(limit, count)
        if outcome.result is Result.REDIRECTED:
            self.add(outcome.location, lease.depth + 1, anywhere=True)
        self.next(self._store.sites[lease.site_id])

    def _retry_busy(self) -> None:
        busy = "WHERE waiting AND waiting < 0"
        for (site_id,) in self._catalog.execute(f"SELECT DISTINCT site_id FROM sitemaps {busy}").fetchall():
            self._mark_waiting(self._store.sites[site_id])
        self._catalog.execute(f"UPDATE sitemaps SET waiting = 1 {busy}")

    def _level(self, site_id: int, url: str) -> int | None:
        query = "SELECT level FROM sitemaps WHERE site_id = ? AND url = ?"
        level: int | None = self._catalog.value(query, (site_id, url))
        return level

    def _next_reading(self, last: float) -> float:
        return last + self._config.sitemap_seconds if self._config.mode == "continuous" else math.inf

    def _mark_waiting(self, site: Site) -> None:
        if not site.flags & SiteFlag.SITEMAPS:
            site.flags |= SiteFlag.SITEMAPS
            self._store.sites.dirty.add(site)
        self.sites_with_new_work.add(site.id)
