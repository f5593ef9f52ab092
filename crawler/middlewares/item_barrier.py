"""A spider middleware that records a site spider's page only after its items are processed."""

from collections.abc import AsyncIterator
from typing import Any, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from crawler import scrapy_compat
from crawler.run.session import Session

VISIT_KEY = "_opic_visit"


class ItemBarrierMiddleware:
    """Runs last, so that a crash may repeat a page's items but never loses them.

    Scrapy reads a callback's output ahead of the pipelines, so the callback cannot tell when they are done.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_spider_output(
        self, response: Response, result: AsyncIterator[Any]
    ) -> AsyncIterator[Any]:
        visit = response.meta.pop(VISIT_KEY, None)
        requests, failure = [], None
        try:
            async for value in result:
                if isinstance(value, Request):
                    requests.append(value)
                elif value is not None:
                    await scrapy_compat.process_item(self._crawler.engine, value, response)
        except Exception as error:  # CloseSpider, or another middleware's
            failure = error
        if visit:
            await Session.of(self._crawler).end(*visit)
        for request in requests:
            yield request
        if failure:
            raise failure
