"""Fetches what a site needs besides its pages: its address, robots.txt, sitemaps and probes."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Protocol

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.robotstxt import ProtegoRobotParser

from crawler import scrapy_compat
from crawler.download.requests import Requests
from crawler.frontier.leases import Kind
from crawler.frontier.seed_answers import is_missing_sitemap
from crawler.run import outcomes
from crawler.run.fetch import AbortedError, Fetch
from crawler.run.session import Session
from crawler.web.outcome import Outcome, Result
from crawler.web.sitemaps import SITEMAP_SIZE, SitemapCutError, SitemapEntry, read_sitemap
from crawler.web.urls import host_of, split

_ROBOTS_REDIRECTS = 5
_ENTRIES_AT_ONCE = 250


class LeasedDownloader(Protocol):
    """What the scheduler needs of `DirectDownloader`."""

    total_concurrency: int
    on_new_request: Callable[[Request, Request], None] | None

    async def download(self, request: Request) -> Response | Request: ...
    def fetch_leased(self, request: Request) -> Awaitable[Response | Request]: ...
    def abort(self) -> None: ...


class PrerequisiteFetcher:
    """Carries out the leases that no spider sees, through the downloader but outside the engine."""

    def __init__(self, crawler: Crawler, requests: Requests, downloader: LeasedDownloader) -> None:
        self._crawler = crawler
        self._session = Session.of(crawler)
        self._requests = requests
        self._downloader = downloader

    async def run(self, fetch: Fetch) -> None:
        kind = fetch.lease.kind
        outcome: Outcome | None
        try:
            if kind is Kind.ADDRESS:
                outcome = await self._address(fetch)
            elif self._requests.lacks_login(fetch.lease):
                outcome = Outcome(Result.UNREACHABLE, "credentials_needed")
            elif kind is Kind.ROBOTS:
                outcome = await self.robots(fetch)
            elif kind is Kind.PROBE:
                outcome = replace(await self._download(fetch, fetch.lease.url), body=b"")
            else:
                outcome = await self._sitemap(fetch)
        except AbortedError:
            outcome = None
        await self._session.end(fetch, outcome)

    async def _address(self, fetch: Fetch) -> Outcome:
        addresses = await self._session.network.dns.resolve(host_of(fetch.lease.site))
        return Outcome(Result.FETCHED, address=next(iter(addresses), None))

    async def robots(self, fetch: Fetch) -> Outcome:
        """RFC 9309: a file that is unavailable allows everything, and one that is unreachable nothing."""
        outcome = await self._download(fetch, fetch.lease.url)
        address = outcome.address
        if outcome.result is Result.REFUSED:
            return outcome
        for _ in range(_ROBOTS_REDIRECTS):
            if outcome.result is not Result.REDIRECTED:
                break
            await asyncio.sleep(self._session.config.politeness.delay)
            trusted = fetch.trusted and host_of(split(outcome.location)[0]) == host_of(fetch.lease.site)
            hop = Fetch(fetch.lease, fetch.max_size, trusted, may_cut=True, unleased=fetch.unleased)
            outcome = await self._download(hop, outcome.location)
        if outcome.result in (Result.REDIRECTED, Result.FAILED) and outcome.status:
            outcome = replace(outcome, result=Result.FETCHED, body=b"")
        elif outcome.result is not Result.FETCHED:
            reason = f"robots_{outcome.reason}" if outcome.status else outcome.reason
            outcome = replace(outcome, result=Result.UNREACHABLE, reason=reason)
        if outcome.result is Result.FETCHED and scrapy_compat.is_watched(
            self._crawler, signals.robots_parsed
        ):
            await self._crawler.signals.send_catch_log_async(
                signals.robots_parsed,
                robotparser=ProtegoRobotParser.from_crawler(self._crawler, outcome.body),
                request=Request(fetch.lease.url),
            )
        return replace(outcome, address=address)

    async def _sitemap(self, fetch: Fetch) -> Outcome:
        session, lease = self._session, fetch.lease
        outcome = await self._download(fetch, lease.url)
        if is_missing_sitemap(lease.url, outcome, lease.robots):
            return replace(outcome, result=Result.FAILED, reason="no_sitemap", location="")
        entries = _entries(lease.url, outcome)
        # A file can hold megabytes between two entries, so it is read off the event loop.
        while batch := await asyncio.to_thread(lambda: list(islice(entries, _ENTRIES_AT_ONCE))):
            await session.add_listed(fetch, batch)
        return outcome

    async def _download(self, fetch: Fetch, url: str) -> Outcome:
        try:
            answer = await self._downloader.download(self._requests.request(fetch, url))
            while isinstance(answer, Request):  # a middleware's own retry
                answer = await self._downloader.download(answer)
        except AbortedError:
            raise
        except Exception as error:
            return outcomes.of_error(fetch, error)
        return outcomes.of_response(fetch, answer, outcomes.SERVER_ERRORS)


def _entries(url: str, outcome: Outcome) -> Iterator[SitemapEntry]:
    try:
        yield from read_sitemap(outcome.body, url)
    except SitemapCutError:
        outcome.dropped = {SITEMAP_SIZE: 1}
