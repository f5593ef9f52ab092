"""`Supervisor`: a run from its start to its summary, apart from the requests."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine
from typing import Any

from scrapy.crawler import Crawler

from crawler.run.background_analysis import BackgroundAnalysis
from crawler.run.component import Component
from crawler.run.controller import Controller
from crawler.run.feed_sync import FeedSync
from crawler.run.reporter import Reporter

Spawn = Callable[[Coroutine[Any, Any, None]], "asyncio.Task[None]"]

TICK_SECONDS = 0.5


class Supervisor(Component):
    """Starts, polls and ends what runs beside the scheduler: seeding, steering, progress and analysis."""

    def __init__(self, crawler: Crawler, on_steering: Callable[[], None]) -> None:
        super().__init__(crawler)
        session = self._session
        self.has_seeds = False  # the given seeds are queued, though a sweep may still add more
        self._reporter = Reporter(crawler, session)
        self.controller = Controller(session, self._reporter.announce)
        self._analysis = BackgroundAnalysis(session.store.directory) if session.options.analyse else None
        self._on_steering = on_steering
        self._steering = asyncio.Lock()
        self._stopping: asyncio.Future[None] | None = None
        self._deadline = time.monotonic() + (session.options.max_time or math.inf)

    def start(self, spawn: Spawn) -> None:
        FeedSync(self._crawler, self._session.store)
        self._reporter.name_remembered()
        self.controller.start()
        self._session.start()
        if self._analysis:
            self._analysis.start()
        spawn(self._seed())
        if self._session.is_reported:
            spawn(self._reporter.show_progress())

    async def tick(self) -> None:
        if time.monotonic() >= self._deadline:
            self._stop("max_time")
        await self._steer()
        self._reporter.report_outage()
        self._session.stats.sample(self._session.totals.count("queued"))

    async def finish(self, reason: str) -> None:
        """Call once every task that was spawned has ended."""
        await self._session.finish(reason, self._reporter.prepare_summary)
        self._session.attempt(self.controller.forget_committed)
        if self._session.is_reported:
            self._reporter.conclude()
        if self._analysis:
            if wait := reason in ("finished", "max_pages") and not self._session.error:
                self._reporter.log("Finishing the analysis; `opic analyse` goes on from a Ctrl-C")
            await self._analysis.finish(wait)

    async def _seed(self) -> None:
        session, seeding = self._session, self._session.seeding
        await self._steer()
        for batches in (seeding.given(), seeding.swept()):
            await self._hold_sweep()
            async for seeds in batches:
                await session.add_seeds(seeds)
                await self._hold_sweep()
            await session.ready()
            session.write(seeding.finished, session.store.catalog)
            self.has_seeds = True
        seeding.done = True

    async def _hold_sweep(self) -> None:
        while self.has_seeds and self._session.steering.paused:
            await asyncio.sleep(TICK_SECONDS)

    async def _steer(self) -> None:
        async with self._steering:  # `_seed` may still be taking up a long list of added URLs
            if await self.controller.poll():
                self._on_steering()
        if self.controller.stop_asked:
            self._stop("shutdown")

    def _stop(self, reason: str) -> None:
        if not self._stopping:
            # Not spawned, as closing cancels those tasks.
            self._stopping = asyncio.ensure_future(self._crawler.engine.close_spider_async(reason=reason))
