"""Sending further requests under a lease that is open, each after the site's delay."""

import asyncio
import time

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from crawler import scrapy_compat
from crawler.download.downloader import DirectDownloader
from crawler.frontier.leases import Lease
from crawler.frontier.robots_cache import delay_under
from crawler.run.fetch import META_KEY, AbortedError, Fetch
from crawler.run.session import Session

_WATCH_SECONDS = 0.5


def site_delay(crawler: Crawler, lease: Lease) -> float:
    return delay_under(lease.robots, Session.of(crawler).config.politeness, lease.site)


async def wait_site_delay(crawler: Crawler, lease: Lease) -> None:
    """Raises AbortedError if the crawl stops meanwhile."""
    until = time.monotonic() + site_delay(crawler, lease)
    while (left := until - time.monotonic()) > 0:
        if scrapy_compat.is_closing(crawler.engine):
            raise AbortedError
        await asyncio.sleep(min(left, _WATCH_SECONDS))


async def send_once(crawler: Crawler, request: Request, fetch: Fetch) -> Response:
    """Download a request outside the engine. It is not cached or retried, and no redirect is followed."""
    flags = ("verbatim_url", "dont_cache", "dont_redirect", "dont_retry")
    request.meta.update({META_KEY: fetch}, **dict.fromkeys(flags, True))
    downloader = crawler.engine.downloader
    assert isinstance(downloader, DirectDownloader)
    answer: Request | Response = request
    while isinstance(answer, Request):  # a middleware's own retry
        answer = await downloader.download(answer)
    return answer
