"""Fetching on request in the caller's own process, which can do so once. It starts sooner than a child."""

import argparse
import asyncio
import gc
import logging
from collections.abc import Callable, Coroutine, Mapping
from itertools import count
from typing import Any, Generic, TypeVar

from scrapy import signals
from scrapy.crawler import AsyncCrawlerProcess, Crawler
from scrapy.settings import Settings

from crawler.api.fetcher import NO_FILES, Answer, Fetcher
from crawler.commands.crawl import Command
from crawler.errors import OpicError
from crawler.frontier.on_request import Ask
from crawler.run.on_request import SETTING, OnRequestSession
from crawler.run.session import Session

T = TypeVar("T")
Work = Callable[[Fetcher], Coroutine[Any, Any, T]]


def with_fetcher(arguments: Mapping[str, Any], given: Mapping[str, Any], work: Work[T]) -> T:
    """The result of `work`, whose URLs are trusted as seeds are."""
    logging.disable()  # a failure is told in one line
    command = _Command(work)
    command.settings = settings = Settings()
    settings.setmodule("crawler.settings", "project")
    settings.setdict({**NO_FILES, **given, SETTING: "trusted"}, "cmdline")
    command.crawler_process = AsyncCrawlerProcess(settings)
    gc.freeze()
    gc.enable()
    command.run(["opic"], argparse.Namespace(spargs=dict(arguments)))
    gc.freeze()  # Python would walk everything several times as it exits
    if not command.task or not command.task.done() or command.task.cancelled():
        raise KeyboardInterrupt
    return command.task.result()


class _Fetcher:
    def __init__(self, session: OnRequestSession) -> None:
        self._session, self._numbers = session, count(1)
        self._waiting: dict[int, asyncio.Future[Answer]] = {}
        session.send = self._resolve

    async def fetch(
        self, url: str, *, is_sitemap: bool = False, is_urgent: bool = True, patience: float
    ) -> Answer:
        future: asyncio.Future[Answer] = asyncio.Future()
        self._waiting[number := next(self._numbers)] = future
        await self._session.ask(Ask(number, url, is_sitemap, is_urgent, patience))
        return await future

    def _resolve(self, number: int, fields: dict[str, Any]) -> None:
        if not (future := self._waiting.pop(number)).done():
            future.set_result(Answer(**fields))


class _Command(Command, Generic[T]):
    def __init__(self, work: Work[T]) -> None:
        super().__init__()
        self._work = work
        self.task: asyncio.Task[T] | None = None

    def _run_to_end(self, crawler: Crawler, arguments: dict[str, Any]) -> None:
        def begin() -> None:
            session = Session.of(crawler)
            assert isinstance(session, OnRequestSession)
            self.task = asyncio.create_task(self._work(_Fetcher(session)))
            self.task.add_done_callback(lambda _: asyncio.ensure_future(crawler.stop_async()))

        crawler.signals.connect(begin, signals.spider_opened)
        super()._run_to_end(crawler, arguments)

    def _report(self, error: OpicError, logged: bool) -> None:
        raise error
