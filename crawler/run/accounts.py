"""`Accounts`: what a run has left undone, for its verdict, and where `last` stands after it."""

import logging
from collections.abc import Callable
from itertools import islice

from crawler.frontier.frontier import Frontier
from crawler.run.stats import RunStats
from crawler.service.verdict import ENDINGS, WALLS, wall_remedy
from crawler.store import changes
from crawler.store.records import Site
from crawler.store.store import Store

logger = logging.getLogger(__name__)

_LONG_WAIT_SECONDS = 60
_MOST_SITES = 1000


class Accounts:
    def __init__(self, store: Store, frontier: Frontier, stats: RunStats, store_flag: str) -> None:
        self.has_begun = False  # to request pages
        self._store, self._frontier, self._stats = store, frontier, stats
        self._store_flag = store_flag
        self._mode = frontier.config.mode

    def begin(self, started: float) -> None:
        self.has_begun = True
        is_resumed = self._mode == "refresh" and not self._frontier.revisits.new_batch
        changes.begin_run(self._store.catalog, started, is_resumed)

    def note_walls(self) -> None:
        tally, met = self._stats.tally, islice(self._frontier.walls.known.met.items(), _MOST_SITES)
        walls = {self._store.index.site_name(site_id): reason for site_id, reason in met}
        if self._mode == "continuous":  # its summary may be a month away
            for site in walls.keys() - tally.walls.keys():
                logger.warning("%s %s. %s", site, WALLS[walls[site]], wall_remedy(site, self._store_flag))
        tally.walls = walls

    def complete_tally(self, reason: str, is_own: Callable[[Site], bool]) -> None:
        """A site that `is_own` is this run's to ask: it is neither blocked nor another member's."""
        self._stats.tally.held_sites = self._held_sites()
        self.note_walls()
        if self._mode == "refresh":
            self._count_refresh(reason, is_own)

    def end_well(self, reason: str) -> None:
        """Call if the exit status is 0."""
        if self.has_begun and (reason in ENDINGS or self._mode != "refresh"):
            changes.end_run(self._store.catalog)

    def _held_sites(self) -> dict[str, str]:
        """The sites whose work this run has to leave undone, each with its reason."""
        store, soon = self._store, self._frontier.now() + _LONG_WAIT_SECONDS
        sites = ((name, store.site_named(name)) for name in sorted(self._stats.troubled_sites))
        held = (
            (name, store.labels[site.reason] or "its delay")
            for name, site in sites
            if (site.suspended_at or site.ready_at > soon) and (site.queued or self._mode != "discover")
        )
        return dict(islice(held, _MOST_SITES))

    def _count_refresh(self, reason: str, is_own: Callable[[Site], bool]) -> None:
        def is_unasked(site: Site) -> bool:
            """Whether the site is why its pages were not tried, and not the budget or a stop."""
            is_held = self._store.index.site_name(site.id) in tally.held_sites
            is_held |= site.suspended_at >= self._frontier.health.started
            return (reason == "finished" or is_held) and is_own(site)

        tally = self._stats.tally
        count = self._frontier.revisits.count_batch(is_unasked)
        unexplained = {"held": count.missed - sum(tally.causes.values()), "untried": count.untried}
        tally.causes |= {cause: pages for cause, pages in unexplained.items() if pages > 0}
        tally.failed_revisits = count.missed + count.untried
        tally.revisits = count.refreshed + tally.failed_revisits
