"""A run as one worker of a swarm."""

import asyncio
import logging
import math
import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import timedelta
from functools import partial
from typing import Any

from crawler.config.options import frontier_config
from crawler.errors import UsageError
from crawler.frontier.steering import Steering
from crawler.run.committer import Committer
from crawler.run.session import Session
from crawler.store.totals import Totals
from crawler.swarm.redis.address import Address
from crawler.swarm.redis.client import SwarmClient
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
from crawler.web.seeds import Seed

logger = logging.getLogger(__name__)


class SwarmSession(Session):
    frontier: WorkerFrontier

    @property
    def budget_left(self) -> int | None:
        return 0 if self.frontier.io_thread.budget_spent else None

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

    def start(self) -> None:
        io_thread, loop = self.frontier.io_thread, asyncio.get_running_loop()

        def soon(action: Callable[..., object], *arguments: object) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(action, *arguments)

        io_thread.on_update = partial(soon, lambda: self.wake())
        io_thread.on_warning = partial(soon, logger.warning, "%s")
        io_thread.on_failure = partial(soon, self.fail)
        io_thread.start()

    def summary(self) -> list[str] | None:
        run, totals, seconds = self.run, self.totals, time.time() - self.run.started
        ending = {"finished": "Finished", "max_pages": "Reached max_pages"}.get(
            run.finish_reason or "", "Stopped"
        )
        held = self.store.totals.count("fetched")
        if self._managed:
            return []
        return [
            f"{ending}: the worker {self.frontier.heartbeat.name} requested {run.pages:,} pages in "
            f"{timedelta(seconds=round(seconds))}.",
            f"  fetched    {totals.count('fetched'):,}, of which this store holds {held:,}",
            f"  queued     {totals.count('queued'):,}",
            "Next:",
            f"  opic status{self.store_flag}",
            f"  opic merge {shlex.quote(str(self.store.directory))} OTHER_WORKERS... --store OUT",
        ]

    async def _queue_seeds(self, seeds: Sequence[Seed]) -> None:
        if taken := await self.change(self.frontier.add_soon, seeds):
            await asyncio.wrap_future(taken)
            self.committer.changed()  # added seeds are struck off at the next commit, so there must be one

    def _close_frontier(self, reason: str) -> None:
        finished = reason in ("finished", "max_pages")
        self.use(self.frontier.close, finished)
        if not self.frontier.leave(reason, finished):
            logger.warning("The swarm did not hear this worker leave: what it held will go to others")

    def _prepare(self) -> Steering:
        options = self.options
        self._managed = self.settings["_OPIC_DISK"] or ""  # set by `opic crawl --workers`
        address = Address.parse(options.swarm)
        seconds = math.inf if has_joined(options.store, address) else FIRST_WAIT_SECONDS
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
            metadata["run"]["agreement"]["config"]["rules"]
            if metadata.get("run")
            else metadata.get("rules", {})
        )
        config = frontier_config(self.settings, options, rules)
        wanted = SharedConfig(
            config, options.max_pages, self.settings.getfloat("OPIC_LEASE_SECONDS"), self.spider_name
        )
        who = identity(store, client.address, options.worker, self._managed)
        self.frontier = WorkerFrontier(store, client, who, wanted, self._report)
        self.config, self.steering_source = self.frontier.shared_config.config, self.frontier.heartbeat
        self.leases_at_once = self.frontier.io_thread.batch_size
        self.committer = Committer(store, self._committed)
        store.catalog.set("rules", asdict(self.config.rules))
        self.frontier.heartbeat.seed_addresses = self.network.guard.seed_addresses
        self.network.dns.shared = SharedDnsCache(client)
        if not self.frontier.began_run:
            self.seeding.skip_sweep()  # each address is probed once, not once for each worker

    def _committed(self) -> None:
        self.frontier.committed()
        self.wake()

    def _report(self) -> dict[str, Any]:
        """Called on the I/O thread, so it only reads."""
        run = self.run
        values = {
            "pages": run.pages,
            "bytes": run.bytes,
            "rate": run.last_rate,
            "in_flight": len(self.fetches),
        }
        return values | {"seeding": not self.seeding.done}
