"""A run on the embedded frontier, in one process or as the owner of local workers."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from crawler.errors import UsageError
from crawler.frontier.config import stored_rules
from crawler.frontier.embedded import EmbeddedFrontier
from crawler.frontier.steering import Steering, SteeringFiles
from crawler.run.resuming import refuse_foreign_crawl
from crawler.run.session import Session
from crawler.run.summary import summary
from crawler.store.records import Site
from crawler.store.store import CATALOG, storage_errors
from crawler.swarm.marker import WORKER, WORKER_STORES
from crawler.web.seeds import Seed

_SEEDS_COMPARED = 100_000


class SingleSession(Session):
    frontier: EmbeddedFrontier

    def summary(self, scrapy_stats: Mapping[str, Any]) -> list[str]:
        return summary(self, scrapy_stats)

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
        self.attempt(self.frontier.close, reason in ("finished", "max_pages"))
