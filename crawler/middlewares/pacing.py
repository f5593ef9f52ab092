"""The wait between two requests that are sent under one lease."""

import asyncio
import time

from scrapy.crawler import Crawler

from crawler import scrapy_compat
from crawler.frontier.leases import Lease
from crawler.frontier.robots_cache import crawl_delay
from crawler.run.fetch import AbortedError
from crawler.run.session import Session
from crawler.store.records import Site

_WATCH_SECONDS = 0.5


async def wait_site_delay(crawler: Crawler, lease: Lease) -> None:
    """Raises AbortedError if the crawl stops meanwhile."""
    record = Site(0)
    record.crawl_delay = crawl_delay(lease.robots) if lease.robots else 0.0
    until = time.monotonic() + Session.of(crawler).config.politeness.site_delay(record, lease.site)
    while (left := until - time.monotonic()) > 0:
        if scrapy_compat.is_closing(crawler.engine):
            raise AbortedError
        await asyncio.sleep(min(left, _WATCH_SECONDS))
