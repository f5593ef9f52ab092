"""A shorter way through Scrapy's engine for each request, to save CPU.

It replaces private methods on live objects, and would fail silently if Scrapy changed them. So it is on only
for the versions named here. Add one once tests/test_scrapy_fast_path.py passes with it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from inspect import iscoroutinefunction
from typing import Any

import scrapy
from pydispatch import dispatcher
from scrapy import Request, signals
from scrapy.core.downloader.middleware import DownloaderMiddlewareManager
from scrapy.core.engine import ExecutionEngine
from scrapy.core.engine import logger as engine_logger
from scrapy.crawler import Crawler
from scrapy.exceptions import _InvalidOutput
from scrapy.extensions.corestats import CoreStats
from scrapy.http import Response
from scrapy.utils.defer import ensure_awaitable, maybe_deferred_to_future
from scrapy.utils.log import logformatter_adapter
from scrapy.utils.spider import iterate_spider_output
from twisted.python.failure import Failure

TESTED_VERSIONS = ("2.19.0",)

Download = Callable[[Request], Awaitable[Response | Request]]


def _wake_without_timers(engine: ExecutionEngine) -> None:
    """The engine sets a timer of no length several times for each request, where a callback would do."""
    assert engine._slot
    call, soon = engine._slot.nextcall, asyncio.get_running_loop().call_soon

    def schedule() -> None:
        if call._call is None:
            call._call = soon(call)  # type: ignore[assignment]

    vars(call)["schedule"] = schedule


class _OneTaskPerRequest:
    """Takes a request through the downloader, its `async def` callback and the pipelines in one task.

    Scrapy's way has four tasks, a queue, a chain of Deferreds and a dozen turns of the loop. Its scraper
    is still used for errors, spider middlewares and any output but a single item.
    """

    def __init__(self, crawler: Crawler, download: Download) -> None:
        assert crawler.engine._slot
        self._crawler, self._engine, self._slot = crawler, crawler.engine, crawler.engine._slot
        self._scraper = self._engine.scraper
        self._download = download
        self._has_middlewares = any(map(any, self._scraper.spidermw.methods.values()))
        self._tasks: set[asyncio.Task[Any] | None] = set()

    def start(self) -> bool:
        """In place of the engine's `_start_scheduled_request`."""
        if (request := self._slot.scheduler.next_request()) is None:
            self._crawler.signals.send_catch_log(signals.scheduler_empty)
            return False
        self._slot.add_request(request)
        self._tasks.add(asyncio.create_task(self._run(request, self._download(request))))
        return True

    async def _run(self, request: Request, downloading: Awaitable[Response | Request]) -> None:
        result: Response | Request | Failure
        try:
            try:
                result = await downloading
            except Exception:
                result = Failure()
            if isinstance(result, Request):
                self._engine.crawl(result)
            elif isinstance(result, Response):
                await self._received(result, request)
            else:
                await maybe_deferred_to_future(self._scraper.enqueue_scrape(result, request))
        finally:
            self._tasks.discard(asyncio.current_task())
            self._slot.remove_request(request)
            self._slot.nextcall.schedule()

    async def _received(self, response: Response, request: Request) -> None:
        scraper, spider, callback = self._scraper, self._crawler.spider, request.callback
        assert scraper.slot and spider
        response.request = origin = response.request or request
        if record := self._crawler.logformatter.crawled(origin, response, spider):
            engine_logger.log(*logformatter_adapter(record), extra={"spider": spider})
        self._crawler.signals.send_catch_log(
            signals.response_received, response=response, request=origin, spider=spider
        )
        if self._has_middlewares or origin is not request or not iscoroutinefunction(callback):
            await maybe_deferred_to_future(scraper.enqueue_scrape(response, request))
            return
        scraper.slot.active.add(request)
        scraper.slot.active_size += max(len(response.body), scraper.slot.MIN_RESPONSE_SIZE)
        try:
            output = await callback(response, **request.cb_kwargs)
            if isinstance(output, dict):
                await scraper.start_itemproc_async(output, response=response)
            elif output is not None:
                await scraper.handle_spider_output_async(iterate_spider_output(output), request, response)
        except Exception:
            scraper.handle_spider_error(Failure(), request, response)
        finally:
            scraper.slot.finish_response(response, request)
            scraper._check_if_closing()


def _skip_awaiting_none(manager: DownloaderMiddlewareManager) -> None:
    """Nearly every `process_request` returns None, which Scrapy wraps in a coroutine to await it."""
    methods = [method for method in manager.methods["process_request"] if method]

    async def process_request(request: Request, download: Download) -> Response | Request:
        for method in methods:
            if (result := method(request=request)) is None or (
                result := await ensure_awaitable(result)
            ) is None:
                continue
            if not isinstance(result, Response | Request):
                raise _InvalidOutput(
                    f"Middleware {method.__qualname__} must return None, Response or Request"
                )
            return result
        return await download(request)

    if not manager._mw_methods_requiring_spider:
        vars(manager)["_process_request"] = process_request


def _skip_unheard_signals(crawler: Crawler) -> None:
    """Send only the signals that have a receiver. Scrapy's two counts for each page are then made here."""
    manager, connections = crawler.signals, dispatcher.connections
    send, send_async, counts = manager.send_catch_log, manager.send_catch_log_async, {}
    if type(core := crawler.get_extension(CoreStats)) is CoreStats:
        manager.disconnect(core.response_received, signals.response_received)
        manager.disconnect(core.item_scraped, signals.item_scraped)
        counts = {
            signals.response_received: "response_received_count",
            signals.item_scraped: "item_scraped_count",
        }
    count = crawler.stats.inc_value

    def is_heard(signal: Any) -> bool:
        if signal in counts:
            count(counts[signal])
        heard = connections.get(id(crawler), ())
        return signal in heard or dispatcher.Any in heard or id(dispatcher.Any) in connections

    def send_catch_log(signal: Any, **named: Any) -> Any:
        return send(signal, **named) if is_heard(signal) or "sender" in named else []

    async def send_catch_log_async(signal: Any, **named: Any) -> Any:
        return await send_async(signal, **named) if is_heard(signal) or "sender" in named else []

    vars(manager).update(send_catch_log=send_catch_log, send_catch_log_async=send_catch_log_async)


def shorten_paths(crawler: Crawler, download: Download) -> None:
    """Spare each request the work that nothing asks for. Call it once the engine has its scheduler."""
    if scrapy.__version__ not in TESTED_VERSIONS:
        return
    _wake_without_timers(crawler.engine)
    vars(crawler.engine)["_start_scheduled_request"] = _OneTaskPerRequest(crawler, download).start
    _skip_awaiting_none(crawler.engine.downloader.middleware)
    _skip_unheard_signals(crawler)
