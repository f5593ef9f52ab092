"""The spider that follows links in OPIC order."""

from collections.abc import AsyncIterator
from functools import cached_property
from typing import Any

from scrapy import Spider
from scrapy.http import Response
from scrapy.settings import BaseSettings
from twisted.python.failure import Failure

from crawler.download import outcomes
from crawler.download.fetch import AbortedError, fetch_of
from crawler.frontier.protocol import Result
from crawler.pipelines.store import PageItem
from crawler.scheduler.options import ARGUMENTS
from crawler.scheduler.reading import Reader
from crawler.scheduler.session import Session

_ADDON = "crawler.addon.OpicAddon"


class OpicSpider(Spider):
    """Links never become requests here: they go to the frontier as text, which leases them back."""

    def __init__(self, name: str | None = None, **arguments: Any) -> None:
        # What a subclass declares is its own, and scrapyd's arguments begin with an underscore.
        own = {key for key in arguments if key not in ARGUMENTS and (key[:1] == "_" or hasattr(self, key))}
        super().__init__(name, **{key: arguments[key] for key in own})
        self.opic_given = {key: value for key, value in arguments.items() if key not in own}

    @property
    def opic_declared(self) -> dict[str, object]:
        return {name: getattr(self, name, None) for name in ARGUMENTS}

    @classmethod
    def update_settings(cls, settings: BaseSettings) -> None:
        super().update_settings(settings)
        if _ADDON not in settings["ADDONS"]:
            settings["ADDONS"][_ADDON] = 100

    async def start(self) -> AsyncIterator[Any]:
        return
        yield

    @cached_property
    def _session(self) -> Session:
        return Session.of(self.crawler)

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self._session)

    async def _on_response(self, response: Response) -> PageItem | None:
        assert response.request
        fetch = fetch_of(response.request)
        assert fetch
        outcome = self._reader.read(fetch, response)
        if outcome.result is not Result.FETCHED or outcome.noindex:
            await self._session.settle(fetch, outcome)
            return None
        item = PageItem(url=fetch.lease.url)
        item.visit = fetch, outcome
        return item

    async def _on_failure(self, failure: Failure) -> None:
        fetch = fetch_of(failure.request)  # type: ignore[attr-defined]
        assert fetch
        assert failure.value
        if isinstance(failure.value, AbortedError):
            await self._session.release(fetch)
        else:
            await self._session.settle(fetch, outcomes.of_error(fetch, failure.value))
