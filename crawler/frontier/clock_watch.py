"""Noticing that the clock has been set back, so that no stored time locks a site."""

import numpy as np

from crawler.frontier.site_health import CLOCK_SLACK
from crawler.store.store import Store

_KEY = "clock"


class ClockWatch:
    """Remembers the latest time seen, across runs too."""

    def __init__(self, store: Store) -> None:
        self._store = store
        catalog = store.catalog
        self._latest: float = max(catalog.get(_KEY, 0.0), (catalog.get("run") or {}).get("updated", 0.0))
        store.before_commit.append(lambda: catalog.set(_KEY, self._latest))

    def check(self, now: float) -> float:
        """Return how far the clock has gone back, after moving the sites' times back as far. Mostly 0."""
        seconds, self._latest = self._latest - now, now
        if seconds <= CLOCK_SLACK:
            return 0.0
        sites = self._store.sites
        for first, block in sites.scan():
            latest = np.maximum.reduce([block[name] for name in ("ready_at", "suspended_at", "answered_at")])
            for at in np.flatnonzero(latest > now).tolist():
                site = sites[first + at]
                site.ready_at = max(site.ready_at - seconds, 0.0)
                site.answered_at = min(site.answered_at, now)
                site.suspended_at = 0.0
                sites.dirty.add(site)
        return seconds
