"""A run as one worker of a swarm."""

import asyncio
import logging
import math
import shlex
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import timedelta
from functools import partial
from typing import Any

from crawler.errors import OpicError, UsageError
from crawler.formatting import summary_rows
from crawler.frontier.config import save_rules
from crawler.frontier.steering import Steering
from crawler.run.session import Session
from crawler.service.dead_ends import dead_end_lines
from crawler.store.records import Site
from crawler.store.totals import Totals
from crawler.swarm.redis import queries
from crawler.swarm.redis.address import Address
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.records import site_record
from crawler.swarm.redis.shared_config import SharedConfig
from crawler.swarm.redis.shared_steering import SharedSteering
from crawler.swarm.worker.dns_cache import SharedDnsCache
from crawler.swarm.worker.frontier import (
    FIRST_WAIT_SECONDS,
    WorkerFrontier,
    has_joined,
    identity,
    retry_while_unavailable,
)
from crawler.web.scope import Rules
from crawler.web.seeds import Seed

logger = logging.getLogger(__name__)


class SwarmSession(Session):
    frontier: WorkerFrontier

    @property
    def budget_left(self) -> int | None:
        return 0 if self.frontier.io_thread.budget_spent else None

    @property
    def budget_spent(self) -> bool:
        return self.budget_left == 0 and not self.pages_out

    @property
    def totals(self) -> Totals:
        return self.frontier.heartbeat.totals

    @property
    def share(self) -> float:
        return 1 / len(self.frontier.heartbeat.workers)

    @property
    def store_flag(self) -> str:
        if not self._managed:
            return super().store_flag
        return f" --store {shlex.quote(str(self.store.directory.parents[1]))}"  # the one that the user named

    @property
    def exit_status(self) -> int:
        """Under `opic crawl --workers`, the verdict is on all the workers together."""
        return 0 if self._managed else super().exit_status

    def start(self) -> None:
        super().start()
        io_thread, loop = self.frontier.io_thread, asyncio.get_running_loop()

        def soon(action: Callable[..., object], *arguments: object) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(action, *arguments)

        io_thread.on_update = partial(soon, lambda: self.wake())
        io_thread.on_warning = partial(soon, logger.warning, "%s")
        io_thread.on_failure = partial(soon, self.fail)
        io_thread.start()

    def summary(self, scrapy_stats: Mapping[str, Any]) -> list[str]:
        run, totals, seconds = self.stats, self.totals, time.time() - self.stats.started
        verdict = self.verdict()
        held = self.store.totals.count("fetched")
        if self._managed:
            return []
        rows = [
            ("fetched", f"{totals.count('fetched'):,}, of which this store holds {held:,}"),
            ("queued", f"{totals.count('queued'):,}"),
        ]
        return [
            f"{verdict.word}: the worker {self.frontier.heartbeat.name} requested "
            f"{run.pages:,} pages in {timedelta(seconds=round(seconds))}.",
            *summary_rows(rows),
            *verdict.lines(),
            *dead_end_lines(totals),
            "Next:",
            f"  opic status{self.store_flag}",
            f"  opic merge {shlex.quote(str(self.store.directory))} OTHER_WORKERS... --store OUT",
        ]

    async def _queue_seeds(self, seeds: Sequence[Seed]) -> None:
        if taken := self.write(self.frontier.add_soon, seeds):
            await asyncio.wrap_future(taken)
            self.committer.changed()  # added seeds are struck off at the next commit, so there must be one

    def _close_frontier(self, reason: str) -> None:
        finished = reason in ("finished", "max_pages")
        self.attempt(self.frontier.close, finished)
        if not self.frontier.leave(reason, finished):
            logger.warning("The swarm did not hear this worker leave: what it held will go to others")

    def _site_records(self, names: Sequence[str]) -> Iterator[tuple[str, Site, str]]:
        with suppress(OpicError):  # Redis is away, which leaving reports
            for name, values in zip(names, queries.sites(self._client, names), strict=True):
                if values:
                    yield name, site_record(values), values.reason.decode()

    def _prepare(self) -> Steering:
        options = self.options
        self._managed = self.settings["_OPIC_DISK"] or ""  # set by `opic crawl --workers`
        address = Address.parse(options.swarm)
        seconds = math.inf if has_joined(self.directory, address) else FIRST_WAIT_SECONDS
        self._client = client = retry_while_unavailable(partial(SwarmClient, address), seconds)
        self._metadata = client.metadata()
        if not (options.seeds or options.sweep or self._metadata):
            raise UsageError(f"give seeds with -a seeds=FILE: there is no crawl to join at {client.address}")
        for risk in [] if self._managed else client.redis.risks():
            logger.warning("%s", risk)
        return SharedSteering(client).read()

    def _open_frontier(self) -> None:
        store, options, client, metadata = self.store, self.options, self._client, self._metadata or {}
        rules = (
            SharedConfig.from_dict(metadata["run"]["agreement"]).config.rules
            if metadata.get("run")
            else Rules(**metadata.get("rules", {}))
        )
        config = options.frontier_config(rules)
        wanted = SharedConfig(config, options.max_pages, options.lease_seconds, self.spider_name)
        who = identity(store, client.address, options.worker, self._managed)
        self.frontier = WorkerFrontier(store, client, who, wanted, self._report)
        self.config, self.steering_source = self.frontier.shared_config.config, self.frontier.heartbeat
        self.leases_at_once = self.frontier.io_thread.batch_size
        save_rules(store.catalog, self.config.rules)
        self.frontier.heartbeat.seed_addresses = self.network.guard.seed_addresses
        self.network.dns.shared = SharedDnsCache(client)
        if not self.frontier.began_run:
            self.seeding.skip_sweep()  # each address is probed once, not once for each worker

    def _committed(self) -> None:
        self.frontier.committed()
        self.wake()

    def _report(self) -> dict[str, Any]:
        """Called on the I/O thread, so it only reads."""
        run = self.stats
        values = {
            "pages": run.pages,
            "bytes": run.bytes,
            "rate": run.last_rate,
            "byte_rate": run.last_byte_rate,
            "in_flight": len(self.fetches),
        }
        return values | {
            "seeding": not self.seeding.done,
            "tally": asdict(run.tally),
            "fail_above": self.options.fail_above,
        }
