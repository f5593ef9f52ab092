"""A scheduler that saves a spider's own requests, and settles each once its callback's output is done."""

import asyncio
import logging
from collections import Counter
from contextlib import suppress
from contextvars import ContextVar
from hashlib import sha1
from os import urandom
from typing import Any

from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.http import Response
from twisted.internet.defer import Deferred, succeed
from twisted.python.failure import Failure

from crawler import scrapy_compat
from crawler.download.requests import own_proxy
from crawler.frontier.leases import Kind, Lease
from crawler.run.fetch import META_KEY, AbortedError, Fetch
from crawler.scheduler.scheduler import Scheduler
from crawler.scheduler.stock_spider import codec
from crawler.scheduler.stock_spider.cookies import SavedCookies
from crawler.scheduler.stock_spider.in_flight import InFlightRequest, scrapy_error
from crawler.web.outcome import Outcome, Result
from crawler.web.text import printable
from crawler.web.urls import MAX_URL_LENGTH, canonical, redact, split

logger = logging.getLogger(__name__)

# The request whose callback, errback or pipelines are running.
_scraping: ContextVar[InFlightRequest | None] = ContextVar("scraping", default=None)


class StockSpiderScheduler(Scheduler):
    """Scrapy's own middlewares still decide on retries, redirects and cookies. Each hop is leased."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._saved = self._session.frontier.requests
        self._in_flight: dict[Request, InFlightRequest] = {}
        self._successors: dict[Request, InFlightRequest] = {}
        self._unsaved: dict[int, Request] = {}
        self._seen_elsewhere: set[bytes] = set()  # of requests that are not for the web
        self._unfiltered: Counter[bytes] = Counter()
        self._warned: set[str] = set()

    def open(self, spider: Spider) -> None:
        self._spider = spider
        self._downloader.on_new_request = self._replaced
        # No signal says that a response's items and requests are all done; this method's Deferred does.
        self._enqueue_scrape = scrapy_compat.replace_scrape(self._engine, self._scrape)
        if middleware := self._crawler.get_downloader_middleware(CookiesMiddleware):
            self._cookies = SavedCookies(middleware, self._session.store.catalog)
            self._crawler.signals.connect(self._cookies.notice, signals.response_downloaded)
            self._session.store.before_commit.append(self._cookies.save)
        self._begin()

    def enqueue_request(self, request: Request) -> bool:
        request.meta.pop(META_KEY, None)
        if flight := self._successors.pop(request, None):
            return self._follow(flight, request)
        parent = _scraping.get()
        return self._add(request, parent if parent and not parent.over else None)

    def _add(self, request: Request, parent: InFlightRequest | None, redirect: bool = False) -> bool:
        fingerprint = self._fingerprint(request, parent)
        url = canonical(request.url)
        if url is None:
            if fingerprint in self._seen_elsewhere:
                return False
            self._seen_elsewhere.add(fingerprint)
            self._warn_once(request, "it is not for an http or https URL")
            self._ready.append(request)
            return True
        source = parent.fetch.lease.doc_id if parent else 0
        added = self._session.write(self._saved.add, url[:MAX_URL_LENGTH], fingerprint, source, redirect)
        if added is None:
            return False
        doc_id, wanted = added
        if parent:
            parent.children[doc_id] = None
        if wanted and doc_id not in self._unsaved:
            self._save(doc_id, request)
            self._crawler.stats.inc_value("scheduler/enqueued")
            return True
        self._crawler.stats.inc_value("dupefilter/filtered")
        return False

    def _fingerprint(self, request: Request, parent: InFlightRequest | None) -> bytes:
        """That of a `dont_filter` request includes its source, so only a repeat after a crash matches."""
        fingerprint = self._crawler.request_fingerprinter.fingerprint(request)
        if not request.dont_filter:
            return fingerprint
        if parent:
            counts, source = parent.unfiltered, f"page {parent.fetch.lease.doc_id}"
        elif request.meta.get("is_start_request"):
            counts, source = self._unfiltered, f"round {self._saved.round}"
        else:
            return urandom(20)
        counts[fingerprint] += 1
        return sha1(fingerprint + f"{source} {counts[fingerprint]}".encode()).digest()

    def _save(self, doc_id: int, request: Request, queue: bool = True) -> None:
        try:
            data = codec.encode(request, self._spider)
        except ValueError as error:
            self._warn_once(request, str(error))
            self._crawler.stats.inc_value("scheduler/unserializable")
            self._unsaved[doc_id], data = request, None
        self._session.write(self._saved.save, doc_id, data, request.priority, queue)

    def _warn_once(self, request: Request, cause: str, what: str = "saved") -> None:
        if what not in self._warned:
            self._warned.add(what)
            effect = "It will run, but not survive a restart" if what == "saved" else "It is left out"
            message = f"{request} cannot be {what}: {cause}. {effect}. Others like it are not reported."
            logger.warning("%s", printable(redact(message)))

    def _start(self, lease: Lease) -> Fetch:
        if lease.kind is Kind.ROBOTS and (
            doc_id := self._session.attempt(self._saved.next_of, lease.site_id)
        ):
            with suppress(Exception):  # `_send` reports a request that cannot be restored
                lease.proxy = own_proxy(self._restore(doc_id))
        return super()._start(lease)

    def _restore(self, doc_id: int) -> Request:
        if request := self._unsaved.get(doc_id):
            return request
        if not (data := self._session.attempt(self._saved.load, doc_id)):
            raise ValueError("it was never saved")
        return codec.decode(data, self._spider)

    def _send(self, fetch: Fetch) -> None:
        lease = fetch.lease
        try:
            request = self._restore(lease.doc_id)
        except Exception as error:
            self._warn_once(Request(lease.url), str(error), "restored")
            self._session.end_now(fetch, Outcome(Result.REFUSED, "not_saved"))
            return
        if lease.fail_reason:
            fetch.error = scrapy_error(lease.fail_reason, lease.site)
            request.meta["dont_retry"] = True
        self._launch(InFlightRequest(fetch), request)

    def _launch(self, flight: InFlightRequest, request: Request) -> None:
        request.meta[META_KEY] = flight.fetch
        self._in_flight[request] = flight
        self._ready.append(request)

    def _in_progress(self) -> set[Fetch | None]:
        return set(self._session.fetches)  # `_replaced` and `_scrape` between them see every end

    def _replaced(self, request: Request, successor: Request) -> None:
        if flight := self._in_flight.pop(request, None):
            self._successors[successor] = flight
            flight.replaced = request
            # The engine schedules it before this runs, unless the offsite filter drops it without a word.
            asyncio.get_running_loop().call_soon(self._dropped, successor)

    def _dropped(self, successor: Request) -> None:
        if flight := self._successors.pop(successor, None):
            outcome = flight.outcome()
            outcome.reason = "offsite"
            self._settle(flight, outcome)

    def _follow(self, flight: InFlightRequest, request: Request) -> bool:
        fetch, previous = flight.fetch, flight.replaced
        assert previous
        url = canonical(request.url)
        if fetch.answer is None and url and split(url)[0] == fetch.lease.site:  # changed before it was sent
            self._launch(flight, request)
        elif isinstance(fetch.answer, AbortedError):
            self._session.end_now(fetch, None)
        elif _is_retry(request, previous):
            outcome = flight.outcome()
            outcome.again = True
            self._settle(flight, outcome)
            self._save(fetch.lease.doc_id, request, queue=False)
        else:
            added = self._add(request, flight, redirect=True)
            outcome = flight.outcome()
            outcome.result, outcome.reason = Result.REDIRECTED, ""
            self._settle(flight, outcome)
            return added
        return True

    def _scrape(self, result: Response | Failure, request: Request) -> "Deferred[None]":
        flight = self._in_flight.pop(request, None)
        request.meta.pop(META_KEY, None)
        if flight and isinstance(result, Failure) and isinstance(result.value, AbortedError):
            self._session.end_now(flight.fetch, None)
            return succeed(None)
        token = _scraping.set(flight)
        try:
            done = self._enqueue_scrape(result, request)
        finally:
            _scraping.reset(token)
        if flight:
            answer: dict[str, Any] = (
                {"response": result} if isinstance(result, Response) else {"error": result.value}
            )
            done.addBoth(lambda _: self._settle(flight, flight.outcome(**answer)))
        return done

    def _settle(self, flight: InFlightRequest, outcome: Outcome) -> None:
        flight.over = True
        self._unsaved.pop(flight.fetch.lease.doc_id, None)
        self._session.end_now(flight.fetch, outcome)


def _is_retry(request: Request, previous: Request) -> bool:
    same = (request.url, request.method, request.body) == (previous.url, previous.method, previous.body)
    return (
        same
        and request.dont_filter
        and request.meta.get("redirect_times") == previous.meta.get("redirect_times")
    )
