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
from crawler.swarm.redis.client import Queen
from crawler.swarm.redis.shared_config import Agreement
from crawler.swarm.redis.shared_steering import SharedSteering
from crawler.swarm.worker.dns_cache import SharedAnswers
from crawler.swarm.worker.frontier import FIRST_WAIT_SECONDS, WorkerFrontier, has_joined, identity, patiently
from crawler.web.seeds import Seed

logger = logging.getLogger(__name__)


class SwarmSession(Session):
    frontier: WorkerFrontier

    @property
    def budget_left(self) -> int | None:
        return 0 if self.frontier.link.budget_spent else None

    @property
    def totals(self) -> Totals:
        return self.frontier.pulse.totals

    @property
    def share(self) -> float:
        return 1 / len(self.frontier.pulse.workers)

    @property
    def store_flag(self) -> str:
        if not self._managed:
            return super().store_flag
        return f" --store {shlex.quote(str(self.store.directory.parents[1]))}"  # the one that the user named

    def start(self) -> None:
        link, loop = self.frontier.link, asyncio.get_running_loop()

        def soon(action: Callable[..., object], *arguments: object) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(action, *arguments)

        link.on_news = partial(soon, lambda: self.wake())
        link.on_trouble = partial(soon, logger.warning, "%s")
        link.on_failure = partial(soon, self.fail)
        link.start()

    def summary(self) -> list[str] | None:
        run, totals, seconds = self.run, self.totals, time.time() - self.run.started
        ending = {"finished": "Finished", "max_pages": "Reached max_pages"}.get(
            run.finish_reason or "", "Stopped"
        )
        held = self.store.totals.count("fetched")
        if self._managed:
            return []
        return [
            f"{ending}: the worker {self.frontier.pulse.name} requested {run.pages:,} pages in "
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
        self._queen = queen = patiently(partial(Queen, address), seconds)
        self._charter = queen.charter()
        if not (options.seeds or options.sweep or self._charter):
            raise UsageError(f"give seeds with -a seeds=FILE: there is no crawl to join at {queen.address}")
        for risk in [] if self._managed else queen.redis.risks():
            logger.warning("%s", risk)
        return SharedSteering(queen).read()

    def _open_frontier(self) -> None:
        store, options, queen, charter = self.store, self.options, self._queen, self._charter or {}
        rules = (
            charter["run"]["agreement"]["config"]["rules"] if charter.get("run") else charter.get("rules", {})
        )
        config = frontier_config(self.settings, options, rules)
        wanted = Agreement(
            config, options.max_pages, self.settings.getfloat("OPIC_LEASE_SECONDS"), self.spider_name
        )
        who = identity(store, queen.address, options.worker, self._managed)
        self.frontier = WorkerFrontier(store, queen, who, wanted, self._report)
        self.config, self.steering_source = self.frontier.agreement.config, self.frontier.pulse
        self.leases_at_once = self.frontier.link.batch_size
        self.committer = Committer(store, self._committed)
        store.catalog.set("rules", asdict(self.config.rules))
        self.frontier.pulse.seed_addresses = self.network.guard.seed_addresses
        self.network.dns.shared = SharedAnswers(queen)
        if not self.frontier.began_run:
            self.seeding.skip_sweep()  # each address is probed once, not once for each worker

    def _committed(self) -> None:
        self.frontier.committed()
        self.wake()

    def _report(self) -> dict[str, Any]:
        """Called on the link's thread, so it only reads."""
        run = self.run
        values = {
            "pages": run.pages,
            "bytes": run.bytes,
            "rate": run.last_rate,
            "in_flight": len(self.fetches),
        }
        return values | {"seeding": not self.seeding.done}
