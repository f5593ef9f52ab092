"""Blocking sites and changing their delays while they have work queued."""

from crawler.frontier.politeness import Politeness
from crawler.frontier.site_queue import SiteQueue
from crawler.frontier.steering import Steering
from crawler.store.records import Site
from crawler.store.store import Store
from crawler.web.scope import site_names

_APPLIED = "steered_delays"  # those that the sites' `ready_at` were worked out with
_MOST_WAITS = 10_000


class SiteSteering:
    def __init__(self, store: Store, politeness: Politeness, sites: SiteQueue) -> None:
        self.blocked: frozenset[str] = frozenset()
        self._store = store
        self._politeness = politeness
        self._sites = sites
        self._asked_until: dict[int, float] = {}
        self._sweep_above = _MOST_WAITS
        politeness.steered_delays = store.catalog.get(_APPLIED, {})

    def note_retry_after(self, site: Site, until: float, now: float) -> None:
        if len(self._asked_until) > self._sweep_above:
            self._asked_until = {at: end for at, end in self._asked_until.items() if end > now}
            self._sweep_above = len(self._asked_until) + _MOST_WAITS
        self._asked_until[site.id] = max(until, self._asked_until.get(site.id, 0.0))

    def forget_waits(self) -> None:
        self._asked_until.clear()

    def apply(self, steering: Steering, now: float) -> set[int]:
        """Return the sites that must be scheduled again."""
        politeness, blocked = self._politeness, frozenset(steering.blocked)
        hosts = {host for host, _ in politeness.steered_delays.items() ^ steering.delays.items()}
        before = {name: (site, politeness.site_delay(site, name)) for name, site in self._known(hosts)}
        if hosts:
            politeness.steered_delays = steering.delays
            self._store.catalog.set(_APPLIED, steering.delays)
        delays: dict[str, float] = {}
        for name, (site, old) in before.items():
            self._shift_ready_at(site, old, politeness.site_delay(site, name), now)
            shared = name.partition("://")[2]
            delays[shared] = max(site.ready_at, delays.get(shared, 0.0))
        for shared, until in delays.items():
            self._sites.move_delay(shared, until)
        hosts |= blocked ^ self.blocked
        self.blocked = blocked
        return {site.id for _, site in self._known(hosts)}

    def _shift_ready_at(self, site: Site, old: float, new: float, now: float) -> None:
        """Apply a new delay to the current wait, unless that is a Retry-After or a back-off."""
        floor = self._asked_until.get(site.id, 0.0)
        if site.ready_at > now + old or (not floor and self._politeness.failures_in_a_row(site)):
            floor = site.ready_at
        if site.ready_at:
            site.ready_at = max(min(site.ready_at - old, now) + new, floor)
            self._store.sites.dirty.add(site)

    def _known(self, hosts: set[str]) -> list[tuple[str, Site]]:
        ids = ((name, self._store.index.site_id(name)) for host in hosts for name in site_names(host))
        return [(name, self._store.sites[site_id]) for name, site_id in ids if site_id]
