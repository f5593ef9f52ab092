"""Scrapy's scheduler over a frontier."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Coroutine
from typing import Any, Protocol, cast, runtime_checkable

from scrapy import Request, Spider, signals
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import Deferred

from crawler import scrapy_compat
from crawler.frontier.protocol import Kind, Lease
from crawler.run.background_analysis import BackgroundAnalysis
from crawler.run.component import Component
from crawler.run.controller import Controller
from crawler.run.fetch import Fetch, fetch_of
from crawler.run.reporter import Reporter
from crawler.scheduler.prerequisites import LeasedDownloader, PrerequisiteFetcher
from crawler.scheduler.requests import Requests
from crawler.web.outcome import Outcome, Result
from crawler.web.urls import host_of

_TICK_SECONDS = 0.5
_STOP_SECONDS = 1.5  # that downloads are given to finish when the crawl is stopped
_LOOK_AHEAD_SECONDS = 3.0
_BRIEF_OUTAGE_SECONDS = 3.0


@runtime_checkable
class PageSpider(Protocol):
    def _on_response(self, response: Any) -> Any: ...
    def _on_failure(self, failure: Any) -> Any: ...


class Scheduler(Component, BaseScheduler):
    """Hands Scrapy only requests that may be sent now, and wakes it when the next one may."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._engine, session = crawler.engine, self._session
        self._downloader = downloader = cast(LeasedDownloader, self._engine.downloader)
        self._requests = Requests(session)
        self._prerequisites = PrerequisiteFetcher(session, self._requests, downloader)
        self._analysis = BackgroundAnalysis(session.store.directory) if session.options.analyse else None
        self._reporter = Reporter(crawler, session)
        self._controller = Controller(session, self._reporter.announce)
        self._steering = asyncio.Lock()
        self._stopping: asyncio.Future[None] | None = None
        self._set_limits()
        self._ready: deque[Request] = deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self._prerequisite_fetches: set[Fetch] = set()
        self._seeding = self._sweeping = True
        self._may_lease = True
        self._outage_reported = False
        self._waiting = True  # the frontier has something worth waiting for
        self._timer: asyncio.TimerHandle | None = None
        crawler.signals.connect(self._on_idle, signals.spider_idle)

    def open(self, spider: Spider) -> None:
        assert isinstance(spider, PageSpider)
        self._callbacks = {"callback": spider._on_response, "errback": spider._on_failure}
        self._begin()

    def _begin(self) -> None:
        # A page must not be committed while its items lie in a buffer that a crash would lose.
        self._session.store.before_commit.append(lambda: scrapy_compat.flush_feeds(self._crawler))
        self._session.wake = self._wake
        self._controller.start()
        self._session.start()
        if self._analysis:
            self._analysis.start()
        for work in (self._seed(), self._watch(), self._reporter.show_progress()):
            self._spawn(work)

    def close(self, reason: str) -> "Deferred[None]":
        return deferred_from_coro(self._close(reason))

    def has_pending_requests(self) -> bool:
        session = self._session
        if session.error or session.budget_spent:
            return False
        if session.steering.paused or (session.steering.blocked and session.options.mode == "continuous"):
            return True
        starting = (self._seeding or self._sweeping) and session.budget_left != 0
        return self._waiting or self._may_lease or starting or bool(session.fetches or self._ready)

    def enqueue_request(self, request: Request) -> bool:
        if fetch_of(request) in self._session.fetches:  # a middleware sends it again under the same lease
            self._ready.append(request)
            return True
        return False

    def next_request(self) -> Request | None:
        if not self._ready and self._may_lease and not self._seeding and not self._session.committer.busy:
            self._lease()
        return self._ready.popleft() if self._ready else None

    def _lease(self) -> None:
        session = self._session
        self._may_lease = False
        room = min(self._concurrency - len(session.fetches), session.leases_at_once)
        if room <= 0 or (session.budget_left == 0 and not session.config.rules.assets):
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
        for lease in leases:
            self._start(lease)
        if len(leases) == room or session.committer.busy:
            self._wake()
        else:
            self._sleep_until(session.attempt(session.frontier.next_wake))

    def _start(self, lease: Lease) -> None:
        fetch = self._requests.fetch(lease)
        self._session.begin(fetch)
        if lease.kind is Kind.PAGE and not self._requests.lacks_login(lease):
            self._send(fetch)
        else:
            self._prerequisite_fetches.add(fetch)
            self._spawn(self._prerequisites.run(fetch)).add_done_callback(
                lambda _: self._prerequisite_fetches.remove(fetch)
            )

    def _send(self, fetch: Fetch) -> None:
        self._ready.append(self._requests.request(fetch, fetch.lease.url, **self._callbacks))

    def _in_progress(self) -> set[Fetch | None]:
        return set(map(fetch_of, (*scrapy_compat.requests_in_progress(self._engine), *self._ready)))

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

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            self._session.fail(error)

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
            self._seeding = False
        self._sweeping = False
        seeding.done = True

    async def _hold_sweep(self) -> None:
        while not self._seeding and self._session.steering.paused:
            await asyncio.sleep(_TICK_SECONDS)

    def _set_limits(self) -> None:
        session = self._session
        self._concurrency = session.steering.concurrency or session.options.concurrent_requests or 10_000
        self._downloader.total_concurrency = self._concurrency
        longest_delay = max([session.config.politeness.delay, *session.steering.delays.values()])
        self._max_wait = max(session.options.max_wait, 2 * longest_delay)
        if session.options.mode == "continuous":
            self._max_wait = math.inf
        # A stock spider's own middlewares decide how often its requests are tried.
        session.frontier.trouble.patience = 0.0 if session.stock_spider else self._max_wait

    def _report_outage(self) -> None:
        """Say that the crawl waits, once an outage has lasted a while, and that it is over."""
        trouble, now = self._session.frontier.trouble, time.time()
        if trouble.in_outage(now):
            if not self._outage_reported and now - trouble.lost_at > _BRIEF_OUTAGE_SECONDS:
                self._outage_reported = True
                limit = f" for up to {self._max_wait:g} s (OPIC_MAX_WAIT)" * (self._max_wait < math.inf)
                self._reporter.announce(f"No site answers any more. Waiting and trying again{limit}.")
        elif self._outage_reported:
            self._outage_reported = False
            is_over = trouble.answered_at >= trouble.lost_at
            self._reporter.announce("Answers are coming again." if is_over else "Still no site answers.")

    async def _steer(self) -> None:
        async with self._steering:  # `_seed` may still be taking up a long list of added URLs
            if await self._controller.poll():
                self._set_limits()
        if self._controller.stop_asked and not self._stopping:
            # Not one of `_tasks`, which closing cancels.
            self._stopping = asyncio.ensure_future(self._engine.close_spider_async(reason="shutdown"))

    async def _watch(self) -> None:
        session, suspects = self._session, set[Fetch]()
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            closing = scrapy_compat.is_closing(self._engine)
            if session.error or session.budget_spent or closing:
                await asyncio.sleep(_STOP_SECONDS if closing else 0)
                self._downloader.abort()
                continue
            # Scrapy has no signal for "finished", and a middleware can make a request vanish.
            lost = session.fetches - self._in_progress() - self._prerequisite_fetches
            for fetch in lost & suspects:
                await session.ready()
                session.record(fetch, Outcome(Result.RETRY, "dropped_by_middleware"))
            suspects = lost
            await self._steer()
            self._report_outage()
            session.stats.sample(session.totals.count("queued"))
            if session.steering.paused:
                continue
            await session.ready()
            for site in session.attempt(session.frontier.upcoming, _LOOK_AHEAD_SECONDS) or ():
                session.network.dns.look_ahead(host_of(site))

    def _on_idle(self) -> None:
        if self._session.error:
            raise CloseSpider("error")
        if self._session.budget_left == 0:
            raise CloseSpider("max_pages")

    async def _close(self, reason: str) -> None:
        if self._timer:
            self._timer.cancel()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._session.finish(reason, self._reporter.prepare_summary)
        self._session.attempt(self._controller.forget_committed)
        self._reporter.conclude()
        if self._analysis:
            if wait := reason in ("finished", "max_pages") and not self._session.error:
                self._reporter.log("Finishing the analysis; `opic analyse` goes on from a Ctrl-C")
            await self._analysis.finish(wait)
