"""A run on the embedded frontier, in one process or as the owner of local workers."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from crawler.errors import UsageError
from crawler.frontier.config import stored_rules
from crawler.frontier.embedded import EmbeddedFrontier
from crawler.frontier.protocol import Kind
from crawler.frontier.steering import Steering, SteeringFiles
from crawler.run.fetch import Fetch
from crawler.run.resuming import refuse_foreign_crawl
from crawler.run.session import Session
from crawler.run.summary import summary
from crawler.service.verdict import WALLS, wall_remedy
from crawler.store import changes
from crawler.store.records import Site
from crawler.store.store import CATALOG, storage_errors
from crawler.swarm.marker import WORKER, WORKER_STORES
from crawler.web.scope import host_key
from crawler.web.seeds import Seed

logger = logging.getLogger(__name__)

_SEEDS_COMPARED = 100_000
_ENDINGS = ("finished", "max_pages")  # of a run that was not cut short
_MOST_WALLS = 1000


class SingleSession(Session):
    frontier: EmbeddedFrontier
    _has_begun = False  # to request pages

    def summary(self, scrapy_stats: Mapping[str, Any]) -> list[str]:
        return summary(self, scrapy_stats)

    def begin(self, fetch: Fetch) -> None:
        super().begin(fetch)
        if fetch.lease.kind is Kind.PAGE and not self._has_begun:
            self._has_begun = True
            is_resumed = self.options.mode == "refresh" and not self.frontier.revisits.new_batch
            self.write(changes.begin_run, self.store.catalog, self.frontier.trouble.started, is_resumed)

    def _sum_up(self, reason: str) -> None:
        self._note_walls()
        if self.options.mode == "refresh":
            self._count_refresh(reason)
        is_whole = reason in _ENDINGS or self.options.mode != "refresh"
        if self._has_begun and is_whole and not self.exit_status:
            changes.end_run(self.store.catalog)

    def _save(self) -> None:
        self._note_walls()
        super()._save()

    def _note_walls(self) -> None:
        tally, met = self.stats.tally, islice(self.frontier.walls.known.met.items(), _MOST_WALLS)
        walls = {self.store.index.site_name(site_id): reason for site_id, reason in met}
        if self.options.mode == "continuous":  # its summary may be a month away
            for site in walls.keys() - tally.walls.keys():
                logger.warning("%s %s. %s", site, WALLS[walls[site]], wall_remedy(site, self.store_flag))
        tally.walls = walls

    def _count_refresh(self, reason: str) -> None:
        def is_unasked(site: Site) -> bool:
            """Whether the site is why its pages were not tried, and not the budget, a stop or a block."""
            name = self.store.index.site_name(site.id)
            is_held = name in tally.held_sites or site.suspended_at >= self.frontier.trouble.started
            return (reason == "finished" or is_held) and host_key(name) not in self.steering.blocked

        tally = self.stats.tally
        count = self.frontier.revisits.count_batch(is_unasked)
        unexplained = {"held": count.missed - sum(tally.causes.values()), "untried": count.untried}
        tally.causes |= {cause: pages for cause, pages in unexplained.items() if pages > 0}
        tally.failed_revisits = count.missed + count.untried
        tally.revisits = count.refreshed + tally.failed_revisits

    def _site_records(self, names: Sequence[str]) -> Iterator[tuple[str, Site, str]]:
        for name in names:
            site = self.store.site_named(name)
            yield name, site, self.store.labels[site.reason]

    def _prepare(self) -> Steering:
        options, directory = self.options, self.directory
        if options.worker and not options.workers:
            raise UsageError("a worker needs a swarm to join: add -a swarm=redis://HOST:6379/0")
        if not (self.stock_spider or options.seeds or options.sweep or (directory / CATALOG).exists()):
            raise UsageError(f"give seeds with -a seeds=FILE: there is no crawl to resume at {directory}")
        if options.is_default_store and not self.stock_spider:
            refuse_foreign_crawl(directory, self.spider_name, self.seeding.first_sites(_SEEDS_COMPARED))
        if (directory / WORKER_STORES).exists():  # left by workers that had stores of their own
            from crawler.swarm.admin.merge import merge_local_workers

            merge_local_workers(directory, lambda *_: None)
        self.steering_source = SteeringFiles(directory)
        with storage_errors(directory):
            return self.steering_source.read()

    def _open_frontier(self) -> None:
        store = self.store
        if worker := store.catalog.get(WORKER):
            advice = f"add -a swarm={worker['swarm']}, or `opic merge` it into a store of its own"
            raise UsageError(f"{store.directory} is the store of a worker: {advice}")
        self.config = self.options.frontier_config(stored_rules(store.catalog))
        self.config.own_requests = self.stock_spider
        self.frontier = EmbeddedFrontier(store, self.config, time.time)

    async def _queue_seeds(self, seeds: Sequence[Seed]) -> None:
        self.write(self.frontier.add, seeds)

    def _close_frontier(self, reason: str) -> None:
        held_back = self.steering.blocked and self.store.totals.count("queued")
        if self.stock_spider and reason == "finished" and not held_back:
            self.attempt(self.frontier.requests.finish_round)
        self.attempt(self.frontier.close, reason in _ENDINGS)
