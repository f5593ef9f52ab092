"""The wait between two requests that are sent under one lease."""

import asyncio
import time

from scrapy.crawler import Crawler

from crawler import scrapy_compat
from crawler.frontier.leases import Lease
from crawler.frontier.robots_cache import delay_under
from crawler.run.fetch import AbortedError
from crawler.run.session import Session

_WATCH_SECONDS = 0.5


async def wait_site_delay(crawler: Crawler, lease: Lease) -> None:
    """Raises AbortedError if the crawl stops meanwhile."""
    until = time.monotonic() + delay_under(lease.robots, Session.of(crawler).config.politeness, lease.site)
    while (left := until - time.monotonic()) > 0:
        if scrapy_compat.is_closing(crawler.engine):
            raise AbortedError
        await asyncio.sleep(min(left, _WATCH_SECONDS))
