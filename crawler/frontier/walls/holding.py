"""What is done about a wall: its pages keep their state, and its site is left alone."""

from collections.abc import Iterable, Sequence
from functools import reduce

from crawler.frontier.disposition import Disposition
from crawler.frontier.politeness import Politeness
from crawler.frontier.walls.doubts import Doubt
from crawler.frontier.walls.known import KnownWalls
from crawler.store.records import Site
from crawler.store.store import Store
from crawler.web.shingles import Shingles, common, without


class Holding:
    def __init__(
        self, store: Store, politeness: Politeness, disposition: Disposition, known: KnownWalls
    ) -> None:
        self._store = store
        self._politeness = politeness
        self._disposition = disposition
        self._known = known

    def keep_copies(self, site: Site, group: Sequence[Doubt], now: float) -> None:
        """Withhold pages whose replies are one wall. What these share, and their copies lack, marks it."""
        marks: Shingles | None = None
        if len(group) > 1:
            marks = reduce(without, (one.old for one in group), reduce(common, (one.new for one in group)))
        self._known.note(site.id, group[0].reason, marks, max(len(one.new) for one in group), group[0].sample)
        for doubt in group:
            self._disposition.withhold(self._store.pages[doubt.doc_id], doubt.reason, now)

    def take_back(self, doc_ids: Iterable[int], now: float) -> None:
        """Undo first visits that turned out to have met a wall."""
        for page in self._store.pages.many(doc_ids):
            self._disposition.take_back(page, now)

    def hold_site(self, site: Site, reason: str, now: float) -> None:
        self._politeness.suspend(site, now)
        site.reason = self._store.labels.number(reason)
        site.robots_until = 0  # the wall may have stood in for robots.txt too
        self._store.sites.dirty.add(site)

    def release_site(self, site: Site) -> None:
        site.failure_score, site.suspended_at, site.suspended_for, site.reason = 0, 0.0, 0.0, 0
        self._store.sites.dirty.add(site)
