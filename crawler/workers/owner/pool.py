"""`WorkerPool`: sends leases to local workers, acts on their reports, and replaces those that die."""

import asyncio
import logging
import math
from collections import deque
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from itertools import count
from typing import Any

from scrapy.crawler import Crawler

from crawler import scrapy_compat
from crawler.download.requests import Requests
from crawler.errors import OpicError, StoreDamagedError, UsageError
from crawler.frontier.leases import Lease
from crawler.run.component import Component
from crawler.run.fetch import Fetch
from crawler.run.network import SMALL_BODY
from crawler.run.supervisor import Spawn
from crawler.web.headers import header_value
from crawler.web.outcome import WORKER_DIED, Outcome, Result
from crawler.web.urls import host_of
from crawler.workers import messages
from crawler.workers.owner.delivery import Delivery
from crawler.workers.owner.process import Worker
from crawler.workers.owner.routing import Router
from crawler.workers.owner.shared_state import SharedState
from crawler.workers.setup import worker_setup

logger = logging.getLogger(__name__)

_EXIT_SECONDS = 5.0
_START_SECONDS = 120.0
_LEAST_SILENCE = 5.0  # seconds before a worker is taken to hang, however short DOWNLOAD_TIMEOUT is
_NAMED_DEATHS = 20
_FAILED_STARTS = 3  # for each worker, in a row


class WorkerPool(Component):
    """The owner's workers and the leases that each holds.

    Only the owner uses the frontier and the store, so a worker's death costs no more than its leases.
    Their URLs are quarantined, as one may have killed it. A worker gets one such URL at a time, and a URL
    whose worker dies again loses a try.
    """

    def __init__(self, crawler: Crawler, requests: Requests, spawn: Spawn) -> None:
        super().__init__(crawler)
        self.fetches: set[Fetch] = set()  # at a worker, or on their way through the pipelines
        self._spawn = spawn
        self._size = self._session.options.workers
        self._delivery = Delivery(crawler, requests)
        self._setup = worker_setup(crawler)
        private = [host for host, site in self._session.options.sites.items() if site.is_private]
        self._router = Router(crawler.settings.getbool("COOKIES_ENABLED"), private)
        self._shared = SharedState(self._session)
        self._running: dict[Worker, asyncio.Task[None]] = {}
        self._numbers = count()
        self._quarantined: set[str] = set()
        self._keep_open = scrapy_compat.keeping_open(crawler.engine)
        self._all_started = self._stopped = False
        self._failed_starts = 0
        self._ended: deque[dict[str, Any]] = deque(maxlen=self._size + _NAMED_DEATHS)
        self._session.stats.workers = self._rows

    @property
    def ready(self) -> bool:
        """Whether a lease would be taken up at once. The first wait for all, which spreads the sites."""
        return self._all_started and bool(self._router.workers) and not self._stopped

    def start(self) -> None:
        for _ in range(self._size):
            self._launch()

    def assign(self, fetches: Iterable[Fetch]) -> None:
        self._shared.send_changes(self._router.workers)
        for fetch in fetches:
            if not self.fetches:
                self._keep_open(True)  # or a stop would close the pipelines ahead of the reports
            self.fetches.add(fetch)
            if fetch.lease.kept:
                self._deliver(fetch, self._delivery.again(fetch))
                continue
            worker = self._router.choose(fetch.lease)
            if fetch.lease.url in self._quarantined:
                worker.quarantined.append(fetch)
                self._send_quarantined(worker)
            else:
                self._send(worker, fetch)

    def look_ahead(self, site: str) -> None:
        if worker := self._router.home(site):
            worker.channel.send(messages.LookAhead(host_of(site)))

    def end_silent(self, tick: float) -> None:
        """Kill the workers that hang. Time is counted in ticks, so a stall of the owner's own is left out."""
        patience = max(self._session.options.download_timeout, _LEAST_SILENCE)
        for worker in self._running:
            worker.silence += tick
            if worker.silence > (patience if worker in self._router.workers else _START_SECONDS):
                logger.warning("A worker has not answered for %.0f s, so it is killed", worker.silence)
                worker.silence = -math.inf
                worker.kill()

    def stop(self) -> None:
        """End every download and worker. A lease that has no outcome by then is released."""
        if self._stopped:
            return
        self._stopped = True
        for worker in self._running:
            if is_ready := worker in self._router.workers:
                worker.channel.send(messages.Stop())
            asyncio.get_running_loop().call_later(_EXIT_SECONDS * is_ready, worker.kill)

    async def close(self) -> None:
        self.stop()
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    def _rows(self) -> list[dict[str, Any]]:
        """Each worker for `opic status`, and then the last that have ended."""
        ended = {row["pid"] for row in self._ended}
        return [
            *(
                _row(worker, "running" if worker in self._router.workers else "starting")
                for worker in self._running
                if worker.pid not in ended
            ),
            *self._ended,
        ]

    def _launch(self) -> None:
        try:
            worker = Worker()
        except OSError as error:
            self._session.fail(OpicError(f"cannot start a worker: {error.strerror}"))
        else:
            self._running[worker] = self._spawn(self._serve(worker))

    def _send(self, worker: Worker, fetch: Fetch) -> None:
        worker.fetches[number := next(self._numbers)] = fetch
        frontier, lease = self._session.frontier, fetch.lease
        is_timed, sample_bytes = frontier.unsent.add(lease), frontier.learner.sample_bytes(lease)
        is_new = sample_bytes is not None and not self._session.store.pages[lease.doc_id].visits
        wants_response = self._delivery.wants_response
        wants_body = wants_response or not is_new
        worker.channel.send(
            messages.Assignment(
                number, lease, is_timed, sample_bytes, wants_response, wants_body, self._copy(lease)
            )
        )

    def _copy(self, lease: Lease) -> messages.StoredCopy | None:
        store = self._session.store
        if lease.revisit and (page := store.pages[lease.doc_id]).body_at and page.length <= SMALL_BODY:
            with suppress(StoreDamagedError):
                content_type = header_value(store.contents.headers(page), "content-type")
                return messages.StoredCopy(page.digest, content_type, store.contents.body(page))
        return None

    def _send_quarantined(self, worker: Worker) -> None:
        if worker.quarantined and not any(
            one.lease.url in self._quarantined for one in worker.fetches.values()
        ):
            self._send(worker, worker.quarantined.popleft())

    async def _serve(self, worker: Worker) -> None:
        try:
            await worker.connect()
            worker.channel.send(self._setup)
            async for batch in worker.channel.batches():
                worker.silence = -math.inf  # it is not listened to meanwhile
                for message in batch:
                    await self._session.ready()
                    await self._receive(worker, message)
                worker.silence = 0.0
        finally:
            worker.channel.close()
            await self._replace_worker(worker, worker.reap())
            del self._running[worker]

    async def _receive(self, worker: Worker, message: messages.Message) -> None:
        session = self._session
        match message:
            case messages.Report():
                await self._report(worker, message)
            case messages.Sent(number) if number in worker.fetches:
                session.write(session.frontier.unsent.sent, worker.fetches[number].lease)
            case messages.Listed(number, entries):
                await session.add_listed(worker.fetches[number], entries)
            case messages.SeedAddresses(addresses):
                for address in addresses:
                    session.network.trust(address)
            case messages.NoteWanted(key):
                worker.channel.send(messages.Note(key, await session.read_note(key)))
            case messages.Note(key, value):
                await session.write_note(key, value)
            case messages.Log(name, level, text):
                logging.getLogger(name).log(level, "%s", text)
            case messages.Counts(values):
                for name, value in values.items():
                    self._crawler.stats.inc_value(name, value)
            case messages.Failed(text, is_usage_error):
                session.fail(UsageError(text) if is_usage_error else OpicError(text))
            case messages.Ready():
                self._shared.send_all(worker)
                self._router.workers.append(worker)
                self._all_started |= len(self._router.workers) == self._size
                self._failed_starts = 0
                session.write(lambda: None)  # commits the worker's state, and wakes the crawl

    async def _report(self, worker: Worker, report: messages.Report) -> None:
        fetch, outcome = worker.fetches.pop(report.number), report.outcome
        worker.reports += 1
        if self._quarantined:
            self._quarantined.discard(fetch.lease.url)
            self._send_quarantined(worker)
        if outcome and outcome.has_cookies:
            self._router.pin(fetch.lease.site, worker)
        if outcome and report.parts:  # a project's code may wait for long, so the next report does not
            self._deliver(fetch, self._delivery.as_response(fetch, outcome, report.parts))
            return
        try:
            if outcome and report.is_response:
                await self._delivery.as_item(fetch, outcome)
            else:
                self._session.end_now(fetch, outcome)
        finally:
            self._done(fetch)

    def _deliver(self, fetch: Fetch, delivery: Coroutine[Any, Any, None]) -> None:
        self._spawn(delivery).add_done_callback(lambda _: self._done(fetch))

    def _done(self, fetch: Fetch) -> None:
        self.fetches.remove(fetch)
        self._session.wake()
        if not self.fetches:
            self._keep_open(False)

    async def _replace_worker(self, worker: Worker, status: int) -> None:
        """Take back the leases of a worker that has ended, and replace it unless the crawl is ending."""
        session = self._session
        if was_ready := worker in self._router.workers:
            self._router.remove(worker)
        await session.ready()
        ending = self._stopped or session.error or scrapy_compat.is_closing(self._crawler.engine)
        for fetch in worker.fetches.values():
            if fetch.lease.url in self._quarantined and not ending:
                session.end_now(fetch, Outcome(Result.RETRY, WORKER_DIED))
            self._quarantined.add(fetch.lease.url)
        for fetch in (*worker.fetches.values(), *worker.quarantined):
            session.end_now(fetch, None)
            self._done(fetch)
        cause = f"signal {-status}" if status < 0 else f"exit status {status}"
        self._ended.append(_row(worker, "ended") if ending else _row(worker, "died", cause))
        if ending:
            return
        session.write(lambda: None)  # so that the status tells of it, even in an idle crawl
        self._failed_starts += not was_ready
        if self._failed_starts >= _FAILED_STARTS * self._size:
            session.fail(OpicError(f"the workers end as they start ({cause})"))
        else:
            logger.warning("A worker ended (%s). Its requests are made again, and another starts", cause)
            self._crawler.stats.inc_value("opic/replaced_workers")
            self._launch()


def _row(worker: Worker, state: str, cause: str | None = None) -> dict[str, Any]:
    in_flight = len(worker.fetches) if state == "running" else 0
    return {
        "pid": worker.pid,
        "state": state,
        "cause": cause,
        "requests": worker.reports,
        "in_flight": in_flight,
    }
