"""The spider that follows links in OPIC order."""

from collections.abc import AsyncIterator
from functools import cached_property
from typing import Any, Self

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.http import Response, TextResponse
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings
from twisted.python.failure import Failure

from crawler.config.options import ARGUMENTS
from crawler.middlewares.item_barrier import VISIT_KEY
from crawler.pipelines.store import PageItem
from crawler.run import outcomes
from crawler.run.fetch import AbortedError, Fetch, fetch_of
from crawler.run.session import Session
from crawler.spiders.compat import check_conventions, exit_on_bad_reactor, is_own_attribute, split_arguments
from crawler.spiders.hooks import Hooks, as_text, extractor
from crawler.spiders.page_parser import PageParser
from crawler.web.links import ParsedPage
from crawler.web.outcome import Outcome, Result

_ADDON = "crawler.addon.OpicAddon"
_ITEM_BARRIER = "crawler.middlewares.item_barrier.ItemBarrierMiddleware"


class OpicSpider(Spider):
    """Parses each response. Its links go to the frontier as text, and come back as leased requests.

    A subclass may declare any spider argument (`seeds`, `allow`, ...) as an attribute, and may define:

    - `extract(self, response)`: the items of a page. Without it, the items are the pages' rows.
    - `link_weight(self, url, anchor, response)`: a link's share of the page's cash; 1 is the usual.
    - `should_render(self, url)`: whether the page needs a browser.
    """

    opic_given: dict[str, Any]
    opic_own_arguments: tuple[tuple[Any, ...], dict[str, Any]]  # with which a worker makes its spider
    _page_parser: PageParser | None = None

    def __init__(self, name: str | None = None, **arguments: Any) -> None:
        super().__init__(name)
        self._take(arguments)

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        for_init, others = split_arguments(cls, args, kwargs)
        spider = super().from_crawler(crawler, *args, **for_init)
        spider._take(others)
        own = {key: value for key, value in others.items() if key not in spider.opic_given}
        spider.opic_own_arguments = args, for_init | own
        check_conventions(spider, OpicSpider)
        spider._hooks.guard_should_render()
        return spider

    @property
    def opic_declared(self) -> dict[str, object]:
        names = [name for name in ARGUMENTS if not is_own_attribute(self, name)]
        declared = {name: value for name in names if not callable(value := getattr(self, name, None))}
        declared["seeds"] = declared.get("seeds") or getattr(self, "start_urls", None) or None
        return declared

    @classmethod
    def update_settings(cls, settings: BaseSettings) -> None:
        super().update_settings(settings)
        exit_on_bad_reactor(settings)
        _enable(settings, "ADDONS", _ADDON, 100)
        if extractor(cls):
            _enable(
                settings, "SPIDER_MIDDLEWARES", _ITEM_BARRIER, -1000
            )  # after every other has seen the items

    async def start(self) -> AsyncIterator[Any]:
        return
        yield

    def _take(self, arguments: dict[str, Any]) -> None:
        given = vars(self).setdefault("opic_given", {})
        for key, value in arguments.items():
            # What a subclass declares is its own, and scrapyd's arguments begin with an underscore.
            if key[:1] == "_" or is_own_attribute(self, key):
                setattr(self, key, value)
            else:
                given[key] = value

    @cached_property
    def _hooks(self) -> Hooks:
        return Hooks(self)

    @cached_property
    def _reads_responses(self) -> bool:
        return self._hooks.extracts or self._hooks.weighs

    # Not properties: feeds read every attribute of a spider, and a replay has no session.
    def _session(self) -> Session:
        return Session.of(self.crawler)

    def _parser(self) -> PageParser:
        if not self._page_parser:
            self._page_parser = PageParser(self.crawler, anchors=self._hooks.weighs)
        return self._page_parser

    async def _on_response(self, response: Response) -> PageItem | AsyncIterator[Any] | None:
        assert response.request
        fetch = fetch_of(response.request)
        assert fetch
        outcome, found = await self._parser().read(fetch, response)
        await self._session().prepare(fetch, outcome)
        return await self._on_report(fetch, outcome, found, response)

    async def _on_report(
        self, fetch: Fetch, outcome: Outcome, found: ParsedPage | None, response: Response | None
    ) -> PageItem | AsyncIterator[Any] | None:
        """Go on from where the response is parsed, which a worker may have done."""
        if (judged := await self._session().judge(fetch, outcome)) is not outcome:
            outcome.parsed = found, response
            self._session().end_now(fetch, judged)
            return None
        hooks = self._hooks
        page = as_text(response, outcome.media_type) if response and found and self._reads_responses else None
        if found and page and hooks.extracts and outcome.result is Result.FETCHED:
            page.meta[VISIT_KEY] = fetch, outcome
            return self._extract(page, found, outcome)
        if found and page:
            hooks.weigh(page, found, outcome)
        if outcome.result is not Result.FETCHED or hooks.extracts or fetch.lease.asset:
            await self._session().end(fetch, outcome)
            return None
        item = PageItem(url=fetch.lease.url)
        item.visit = fetch, outcome
        return item

    async def _extract(self, page: TextResponse, found: ParsedPage, outcome: Outcome) -> AsyncIterator[Any]:
        links: list[str] = []
        async for item in self._hooks.items(page, links):
            outcome.items += 1
            yield item
        self._parser().add_links(found, outcome, links)
        self._hooks.weigh(page, found, outcome)

    async def _on_failure(self, failure: Failure) -> None:
        fetch = fetch_of(failure.request)  # type: ignore[attr-defined]
        assert fetch
        assert failure.value
        is_aborted = isinstance(failure.value, AbortedError)
        await self._session().end(fetch, None if is_aborted else outcomes.of_error(fetch, failure.value))


def _enable(settings: BaseSettings, name: str, component: str, order: int) -> None:
    # The whole value is set, as Scrapy would overwrite one that was changed in place with the project's.
    priority = max((settings.getpriority(name) or 0) + 1, SETTINGS_PRIORITIES["spider"])
    settings.set(name, {component: order, **settings.getdict(name)}, priority)
