"""Scrapy's scheduler over a frontier."""

import asyncio
import math
import time

from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import Deferred

from crawler import scrapy_compat, scrapy_fast_path
from crawler.download.lease_scheduler import LeaseScheduler
from crawler.run.fetch import Fetch
from crawler.run.supervisor import TICK_SECONDS, Supervisor
from crawler.spiders import OpicSpider
from crawler.web.urls import host_of
from crawler.workers.owner.delivery import Delivery
from crawler.workers.owner.pool import WorkerPool

_LEASES_AT_ONCE = 32
_STOP_SECONDS = 1.5  # that downloads are given to finish when the crawl is stopped
_LOOK_AHEAD_SECONDS = 3.0


class Scheduler(LeaseScheduler):
    """Hands Scrapy only requests that may be sent now, and wakes it when the next one may.

    With local workers, the leases go to them instead.
    """

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        session = self._session
        self._workers = WorkerPool(crawler, self._requests, self._spawn) if session.options.workers else None
        self._supervisor = Supervisor(crawler, self._set_limits)
        self._controller = self._supervisor.controller
        self._set_limits()
        self._may_lease = True
        self._waiting = True  # the frontier has something worth waiting for
        self._timer: asyncio.TimerHandle | None = None
        crawler.signals.connect(self._on_idle, signals.spider_idle)

    def open(self, spider: Spider) -> None:
        assert isinstance(spider, OpicSpider)
        self._callbacks = {"callback": spider._on_response, "errback": spider._on_failure}
        scrapy_fast_path.shorten_paths(self._crawler, self._downloader.fetch_leased)
        self._begin()

    def _begin(self) -> None:
        self._session.wake, self._session.has_work = self._wake, self._has_work
        self._supervisor.start(self._spawn)
        if self._workers:
            self._workers.start()
        self._spawn(self._watch())

    def close(self, reason: str) -> "Deferred[None]":
        return deferred_from_coro(self._close(reason))

    def has_pending_requests(self) -> bool:
        session = self._session
        if session.error or session.budget_spent:
            return False
        return self._may_lease or self._has_work() or session.waits_for_others

    def _has_work(self) -> bool:
        session = self._session
        if session.steering.paused or (session.steering.blocked and session.options.mode == "continuous"):
            return True
        starting = not session.seeding.done and session.budget_left != 0
        return self._waiting or starting or bool(session.fetches or self._ready)

    def next_request(self) -> Request | None:
        if (
            not self._ready
            and self._may_lease
            and self._supervisor.has_seeds
            and not self._session.committer.busy
        ):
            self._lease()
        return self._ready.popleft() if self._ready else None

    def _lease(self) -> None:
        session, workers = self._session, self._workers
        self._may_lease = False
        if workers and not workers.ready:
            self._waiting = True
            return  # a worker that starts wakes us
        room = min(self._concurrency - len((workers or session).fetches), _LEASES_AT_ONCE)
        if room <= 0 or (session.budget_left == 0 and not session.outlasts_budget):
            return  # the end of a lease wakes us
        if self._controller.limited:
            room, again = self._controller.room(room)
            if not room:
                # With nothing left to lease, the crawl need not sit out the limit before it ends.
                due = session.attempt(session.frontier.next_wake)
                self._sleep_until(due)
                self._set_timer(None if due is None or again is None else max(due, again))
                return
        leases = session.lease(room)
        if workers:
            session.attempt(workers.assign, map(self._begin_fetch, leases))
        else:
            for lease in leases:
                self._start(lease)
        if len(leases) == room or session.committer.busy:
            self._wake()
        else:
            self._sleep_until(session.attempt(session.frontier.next_wake))

    def _send(self, fetch: Fetch) -> None:
        if fetch.lease.kept:
            self._run_apart(fetch, Delivery(self._crawler, self._requests).again(fetch))
        else:
            super()._send(fetch)

    def _in_progress(self) -> set[Fetch | None]:
        return super()._in_progress().union(self._workers.fetches if self._workers else ())

    def _sleep_until(self, moment: float | None) -> None:
        self._waiting = moment is not None and moment - time.time() <= self._max_wait
        self._set_timer(moment)

    def _set_timer(self, moment: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        if moment is not None:
            self._timer = asyncio.get_running_loop().call_later(max(moment - time.time(), 0.001), self._wake)

    def _wake(self) -> None:
        self._may_lease = True
        scrapy_compat.wake(self._engine)

    def _set_limits(self) -> None:
        session = self._session
        requests = session.options.concurrent_requests * (session.options.workers or 1)
        self._concurrency = session.steering.concurrency or requests or 10_000
        self._downloader.total_concurrency = self._concurrency
        longest_delay = max([session.config.politeness.delay, *session.steering.delays.values()])
        self._max_wait = max(session.options.max_wait, 2 * longest_delay)
        if session.options.mode == "continuous":
            self._max_wait = math.inf
        # A stock spider's own middlewares decide how often its requests are tried.
        session.frontier.health.patience = 0.0 if session.stock_spider else self._max_wait

    async def _watch(self) -> None:
        session = self._session
        while True:
            await asyncio.sleep(TICK_SECONDS)
            closing = scrapy_compat.is_closing(self._engine)
            if session.error or session.budget_spent or closing:
                await asyncio.sleep(_STOP_SECONDS if closing else 0)
                self._downloader.abort()
                if self._workers:
                    self._workers.stop()
                continue
            if self._workers:
                self._workers.end_silent(TICK_SECONDS)
            await self._settle_lost()
            await self._supervisor.tick()
            if session.steering.paused:
                continue
            await session.ready()
            for site in session.attempt(session.frontier.upcoming, _LOOK_AHEAD_SECONDS) or ():
                if self._workers:
                    self._workers.look_ahead(site)
                else:
                    session.network.dns.look_ahead(host_of(site))

    def _on_idle(self) -> None:
        if self._session.error:
            raise CloseSpider("error")
        if self._session.has_reached_budget:
            raise CloseSpider("max_pages")

    async def _close(self, reason: str) -> None:
        if self._timer:
            self._timer.cancel()
        if self._workers:
            await self._workers.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._supervisor.finish(reason)
