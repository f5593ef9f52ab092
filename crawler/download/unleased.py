"""Downloads that a site spider's project asks for itself: a media pipeline's, and `download_async`."""

import asyncio
import logging
import time
from dataclasses import dataclass, field

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.redirect import RedirectMiddleware
from scrapy.http import Response

from crawler.download.prerequisites import LeasedDownloader, PrerequisiteFetcher
from crawler.download.requests import LARGEST_BODY, Requests, own_proxy
from crawler.frontier.leases import Kind, Lease
from crawler.frontier.robots_cache import ROBOTS_SECONDS, ParsedRobots, crawl_delay, delay_under
from crawler.run import outcomes
from crawler.run.component import Component
from crawler.run.fetch import META_KEY, Fetch, FetchError, RefusedError
from crawler.web.outcome import Result
from crawler.web.robots import RobotsRules
from crawler.web.scope import host_key
from crawler.web.text import printable
from crawler.web.urls import canonical, redact, split

logger = logging.getLogger(__name__)

_IDLE_SITES = 200


@dataclass
class _SiteTurns:
    """What the downloads from one site share."""

    sending: asyncio.Semaphore
    waiting: asyncio.Lock = field(default_factory=asyncio.Lock)
    users: int = 0
    robots: RobotsRules | None = None
    robots_until: float = 0.0
    not_before: float = 0.0


class UnleasedDownloads(Component):
    """Gives a project's own downloads robots.txt, the site's delay, retries and redirects.

    They cannot queue in the frontier, as the page that waits for them holds its site's lease. Each waits a
    whole delay before it is sent, which also keeps it apart from that page.
    """

    def __init__(self, crawler: Crawler, downloader: LeasedDownloader) -> None:
        super().__init__(crawler)
        self._downloader = downloader
        self._politeness = self._session.config.politeness
        self._requests = Requests(self._session)
        self._prerequisites = PrerequisiteFetcher(crawler, self._requests, downloader)
        self._parsed = ParsedRobots(self._politeness.agent)
        self._retry_codes = {int(code) for code in crawler.settings.getlist("RETRY_HTTP_CODES")}
        self._sites: dict[str, _SiteTurns] = {}
        self._reported: set[str] = set()
        self._redirects: RedirectMiddleware | None = None
        if crawler.settings.getbool("REDIRECT_ENABLED"):
            # Its `from_crawler` would warn that the referer middleware is off.
            self._redirects = RedirectMiddleware(crawler.settings)
            self._redirects.crawler = crawler

    async def download(self, request: Request) -> Response | Request:
        """The response, or the request that follows from it, which the engine brings back here."""
        site = split(canonical(request.url) or "")[0]
        turns = self._enter(site)
        try:
            answer = await self._with_retries(request, site, turns)
        except RefusedError as error:
            self._report(request, error.reason)
            raise
        finally:
            turns.users -= 1
            request.meta.pop(META_KEY, None)
        if isinstance(answer, Response) and self._redirects:
            answer = self._redirects.process_response(request, answer)
        if isinstance(answer, Request):
            answer.meta.pop(META_KEY, None)
        return answer

    def _enter(self, site: str) -> _SiteTurns:
        if site not in self._sites:
            idle = [name for name, turns in self._sites.items() if not turns.users]
            for name in idle[:-_IDLE_SITES]:
                del self._sites[name]
        turns = self._sites.pop(site, None) or _SiteTurns(asyncio.Semaphore(self._politeness.concurrency))
        self._sites[site] = turns
        turns.users += 1
        return turns

    async def _with_retries(self, request: Request, site: str, turns: _SiteTurns) -> Response | Request:
        retries = request.meta.get("max_retry_times", self._politeness.retries)
        tries = 0
        while True:
            tries += 1
            last = tries > retries or request.meta.get("dont_retry")
            try:
                fetch, answer = await self._send(request, site, turns)
            except FetchError as error:
                if last or error.result not in (Result.RETRY, Result.UNREACHABLE):
                    raise
            else:
                if isinstance(answer, Request) or answer.status not in self._retry_codes:
                    return answer
                pause = outcomes.of_response(fetch, answer, ()).retry_after or 0.0
                turns.not_before = max(turns.not_before, time.monotonic() + pause)
                if last:
                    return answer
            await asyncio.sleep(self._politeness.backoff(tries))

    async def _send(self, request: Request, site: str, turns: _SiteTurns) -> tuple[Fetch, Response | Request]:
        options = self._session.options
        async with turns.sending:
            if host_key(site) in self._session.steering.blocked:
                raise RefusedError("blocked")
            if turns.not_before - time.monotonic() > options.max_wait:
                raise RefusedError("retry_after")
            async with turns.waiting:
                robots = await self._robots(request, site, turns)
                if robots and not request.meta.get("dont_obey_robotstxt") and not robots.allows(request.url):
                    raise RefusedError("robots")
                await asyncio.sleep(max(self._delay(site, robots), turns.not_before - time.monotonic()))
            size = request.meta.get("download_maxsize", options.download_maxsize) or LARGEST_BODY
            # Waiting for the shared memory, which its page may hold, could deadlock.
            fetch = Fetch(Lease(Kind.PAGE, request.url, site, 0), size, unleased=True, memory=size)
            request.meta[META_KEY] = fetch
            if login := self._session.seeding.logins.get(site):
                request.headers.setdefault(b"Authorization", login)
                request.meta["dont_cache"] = True
            return fetch, await self._downloader.download(request)

    async def _robots(self, request: Request, site: str, turns: _SiteTurns) -> RobotsRules | None:
        if not self._politeness.obey_robots:
            return None
        for fetch in self._session.fetches:
            if fetch.lease.site == site and fetch.lease.robots:
                return fetch.lease.robots
        if turns.robots_until <= time.monotonic() and not request.meta.get("dont_obey_robotstxt"):
            lease = Lease(Kind.ROBOTS, f"{site}/robots.txt", site, 0, proxy=own_proxy(request))
            fetch = self._requests.fetch(lease)
            fetch.unleased = True
            await asyncio.sleep(self._delay(site, turns.robots))
            outcome = await self._prerequisites.robots(fetch)
            if outcome.result is Result.REFUSED:
                raise RefusedError(outcome.reason)
            if outcome.result is not Result.FETCHED:
                raise FetchError(Result.UNREACHABLE, outcome.reason)
            turns.robots, turns.robots_until = self._parsed[outcome.body], time.monotonic() + ROBOTS_SECONDS
        return turns.robots

    def _delay(self, site: str, robots: RobotsRules | None) -> float:
        if robots and crawl_delay(robots) > self._session.options.max_wait:
            raise RefusedError("crawl_delay")
        return delay_under(robots, self._politeness, site)

    def _report(self, request: Request, reason: str) -> None:
        """Scrapy's media pipelines say nothing of a request that is refused."""
        self._crawler.stats.inc_value(f"opic/refused_downloads/{reason}")
        if reason not in self._reported:
            self._reported.add(reason)
            url = printable(redact(request.url))
            logger.warning("%s is not downloaded (%s). Others like it are not reported.", url, reason)
