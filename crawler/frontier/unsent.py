"""Delays for leases whose requests another process sends, perhaps late."""

from collections.abc import Hashable

from crawler.frontier.leases import Clock, Kind, Lease
from crawler.frontier.politeness import Politeness
from crawler.frontier.site_queue import SiteQueue
from crawler.store.store import Store


class UnsentLeases:
    """Such a lease's site, host and address get no other until it is sent, and their delays run from then.

    Otherwise a busy worker would send its request just before an idle one sends the next.
    """

    def __init__(
        self, store: Store, politeness: Politeness, sites: SiteQueue, to_schedule: set[int], clock: Clock
    ) -> None:
        self.sites: set[int] = set()
        self._store = store
        self._politeness = politeness
        self._queue = sites
        self._to_schedule = to_schedule
        self._clock = clock
        self._shared: dict[Lease, list[Hashable]] = {}

    def add(self, lease: Lease) -> bool:
        """Return whether any delay applies, so that `sent` must be called."""
        site = self._store.sites[lease.site_id]
        shared: list[Hashable] = [name for name, _ in self._politeness.shared_delays(site, lease.site)]
        if lease.kind is Kind.ADDRESS or not (shared or self._politeness.site_delay(site, lease.site)):
            return False
        self._shared[lease] = shared
        self.sites.add(site.id)
        for name in shared:
            self._queue.close_lane(name)
        return True

    def sent(self, lease: Lease) -> None:
        """Start the lease's delays again. It may be called more than once."""
        site, now = self._store.sites[lease.site_id], self._clock()
        site.ready_at = max(site.ready_at, now + self._politeness.site_delay(site, lease.site))
        self._store.sites.dirty.add(site)
        for name, delay in self._politeness.shared_delays(site, lease.site):
            self._queue.start_delay(name, now + delay, now)
        self.discard(lease)

    def discard(self, lease: Lease) -> None:
        if (shared := self._shared.pop(lease, None)) is not None:
            self.sites.discard(lease.site_id)
            self._to_schedule.add(lease.site_id)
            for name in shared:
                self._queue.open_lane(name)
