"""Hands a worker's report of a page, or a reply that was held, to the spider, item pipelines and feeds."""

from functools import cached_property
from typing import Any, cast

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes

from crawler import scrapy_compat
from crawler.download.requests import Requests
from crawler.run.component import Component
from crawler.run.fetch import Fetch
from crawler.spiders import OpicSpider
from crawler.web.addresses import literal_address
from crawler.web.outcome import Outcome
from crawler.workers.messages import ResponseParts

_SIGNALS_WITH_RESPONSE = (
    signals.response_received,
    signals.item_scraped,
    signals.item_dropped,
    signals.item_error,
)


class Delivery(Component):
    """Passes outcomes to the owner's spider and pipelines.

    A project's own code runs here, in one process, so its state and its files are as without workers.
    Building a response again is costly, so that is done only if such code would read it.
    """

    def __init__(self, crawler: Crawler, requests: Requests) -> None:
        super().__init__(crawler)
        self._spider = cast(OpicSpider, crawler.spider)
        self._requests = requests

    @cached_property
    def wants_response(self) -> bool:
        """Asked at the first lease, when handlers that wait for `spider_opened` are connected too."""
        return (
            self._spider._reads_responses
            or self._count("SPIDER_MIDDLEWARES") > 0
            or self._count("ITEM_PIPELINES") > 1
            or any(scrapy_compat.is_watched(self._crawler, signal) for signal in _SIGNALS_WITH_RESPONSE)
        )

    async def as_item(self, fetch: Fetch, outcome: Outcome) -> None:
        self._crawler.stats.inc_value("response_received_count")
        if item := await self._spider._on_report(fetch, outcome, None, None):
            await scrapy_compat.process_item(self._crawler.engine, item, None)

    async def as_response(self, fetch: Fetch, outcome: Outcome, parts: ResponseParts) -> None:
        async def callback(response: Response) -> Any:
            return await self._spider._on_report(fetch, outcome, parts.found, response)

        crawler, errback = self._crawler, self._spider._on_failure
        request = self._requests.request(fetch, fetch.lease.url, callback=callback, errback=errback)
        request.meta["download_latency"] = outcome.latency
        fetch.status, fetch.head = outcome.status, outcome.head
        response = responsetypes.from_mimetype(outcome.media_type)(
            parts.url,
            status=parts.status,
            headers=Headers(parts.headers),
            body=outcome.body if parts.body is None else parts.body,
            flags=parts.flags,
            request=request,
            ip_address=literal_address(outcome.address or ""),
            protocol=parts.protocol,
        )
        crawler.signals.send_catch_log(
            signals.response_received, response=response, request=request, spider=crawler.spider
        )
        await scrapy_compat.scrape(crawler.engine, response)

    async def again(self, fetch: Fetch) -> None:
        """Go on with a reply that was held until its site showed it to be real."""
        outcome = fetch.lease.kept
        assert outcome
        found, response = outcome.parsed

        async def callback(response: Response | None) -> Any:
            return await self._spider._on_report(fetch, outcome, found, response)

        if response:
            request = self._requests.request(
                fetch, fetch.lease.url, callback=callback, errback=self._spider._on_failure
            )
            request.meta.update(response.meta | request.meta)
            await scrapy_compat.scrape(self._crawler.engine, response.replace(request=request))
        elif item := await callback(None):
            await scrapy_compat.process_item(self._crawler.engine, item, None)

    def _count(self, components: str) -> int:
        return sum(order is not None for order in self._crawler.settings.getwithbase(components).values())
