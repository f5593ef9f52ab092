"""Every use of Scrapy's and scrapy-playwright's private API.

This module is why both are pinned to one minor version. tests/test_scrapy_compat.py is its contract:
run it first when you raise a pin.
"""

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import suppress
from http.cookiejar import Cookie
from inspect import iscoroutinefunction
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydispatch import dispatcher
from scrapy import Request, Spider, signals
from scrapy.commands import BaseRunSpiderCommand, genspider
from scrapy.core.downloader.middleware import DownloaderMiddlewareManager
from scrapy.core.engine import ExecutionEngine
from scrapy.core.engine import logger as engine_logger
from scrapy.crawler import Crawler
from scrapy.exceptions import _InvalidOutput
from scrapy.extensions.corestats import CoreStats
from scrapy.extensions.feedexport import FeedExporter
from scrapy.http import Response
from scrapy.http.cookies import CookieJar
from scrapy.utils.defer import ensure_awaitable, maybe_deferred_to_future
from scrapy.utils.log import logformatter_adapter
from scrapy.utils.spider import iterate_spider_output
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

Download = Callable[[Request], Awaitable[Response | Request]]
Scrape = Callable[[Response | Failure, Request], "Deferred[None]"]


def is_closing(engine: ExecutionEngine) -> bool:
    return not engine._slot or bool(engine._slot.closing)


def wake(engine: ExecutionEngine) -> None:
    """Make the engine ask its scheduler now, not at its next 5-second heartbeat."""
    if (slot := engine._slot) and not slot.closing:
        slot.nextcall.schedule()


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
    _wake_without_timers(crawler.engine)
    vars(crawler.engine)["_start_scheduled_request"] = _OneTaskPerRequest(crawler, download).start
    _skip_awaiting_none(crawler.engine.downloader.middleware)
    _skip_unheard_signals(crawler)


def requests_in_progress(engine: ExecutionEngine) -> Collection[Request]:
    """The requests that have left the scheduler and are not yet through the pipelines."""
    return engine._slot.inprogress if engine._slot else ()


def replace_scrape(engine: ExecutionEngine, replacement: Scrape) -> Scrape:
    """Intercept each download's result. The original's Deferred fires when its output is all processed."""
    original: Scrape = engine.scraper.enqueue_scrape
    engine.scraper.enqueue_scrape = replacement  # type: ignore[method-assign, assignment]
    return original


async def process_item(engine: ExecutionEngine, item: Any, response: Response | None) -> None:
    """Return once the item is through the pipelines and feeds."""
    await engine.scraper.start_itemproc_async(item, response=response)


async def scrape(engine: ExecutionEngine, response: Response) -> None:
    """Pass a response that another process downloaded to its callback. Return once the output is done."""
    assert response.request
    await maybe_deferred_to_future(engine.scraper.enqueue_scrape(response, response.request))


def keeping_open(engine: ExecutionEngine) -> Callable[[bool], None]:
    """A switch. While it is on, a closing engine waits, as it does for a request in progress."""
    placeholder = Request("data:,")

    def switch(on: bool) -> None:
        assert engine._slot
        (engine._slot.add_request if on else engine._slot.remove_request)(placeholder)

    return switch


def is_watched(crawler: Crawler, signal: object) -> bool:
    """Whether anything but Scrapy's own counts and feeds is connected to the signal."""
    receivers = dispatcher.liveReceivers(dispatcher.getAllReceivers(crawler, signal))
    return any(type(getattr(one, "__self__", None)) not in (CoreStats, FeedExporter) for one in receivers)


async def run_spider_middlewares(
    engine: ExecutionEngine, response: Response, output: AsyncIterator[Any]
) -> None:
    """Pass a response that was never downloaded, and the output for it, through the spider middlewares."""

    async def callback(*_: Any) -> AsyncIterator[Any]:
        return output

    scraper = engine.scraper
    assert response.request
    try:
        async for _ in await scraper.spidermw.scrape_response_async(callback, response, response.request):
            pass
    finally:
        # A stop waits for these items, but Scrapy looks again only when a download ends.
        if scraper.slot and scraper.slot.closing and not scraper.slot.closing.called:
            scraper._check_if_closing()


def flush_feeds(crawler: Crawler) -> None:
    feeds = crawler.get_extension(FeedExporter)
    for slot in feeds.slots if feeds else ():
        with suppress(AttributeError, ValueError):  # not yet open, or closed
            getattr(slot.file, "head_plugin", slot.file).flush()  # type: ignore[union-attr]


def open_feeds(crawler: Crawler) -> list[tuple[str, object, dict[str, Any]]]:
    """Each feed's URI, storage and options. A change to the options holds, if made before the first item."""
    feeds = crawler.get_extension(FeedExporter)
    return [(slot.uri, slot.storage, slot.feed_options) for slot in (feeds.slots if feeds else ())]


def cookies_by_domain(jar: CookieJar) -> dict[str, dict[str, dict[str, Cookie]]]:
    """A jar's cookies by domain, path and name, without a pass over all of them."""
    return jar.jar._cookies  # type: ignore[attr-defined, no-any-return]


def create_crawler(command: BaseRunSpiderCommand, spider: type[Spider] | str) -> Crawler:
    return command._create_crawler(spider)


def on_spider_created(crawler: Crawler, action: Callable[[Spider], None]) -> None:
    """Call `action` between the spider's construction and that of any extension or feed."""
    create = crawler._create_spider

    def create_spider(*args: Any, **kwargs: Any) -> Spider:
        action(spider := create(*args, **kwargs))
        return spider

    vars(crawler)["_create_spider"] = create_spider


def running_command() -> str | None:
    """The `scrapy` command of this process. Scrapy takes it out of `sys.argv`, and does not tell add-ons."""
    words = [word for word in sys.orig_argv if not word.startswith("-")]
    return next((after for word, after in pairwise(words[:4]) if Path(word).stem == "scrapy"), None)


class GenspiderWithTemplate(genspider.Command):
    """`scrapy genspider` with one more template."""

    template: Path

    def _find_template(self, template: str) -> Path | None:
        return self.template if template == self.template.stem else super()._find_template(template)

    def _list_templates(self) -> None:
        super()._list_templates()
        print(f"  {self.template.stem}")


def playwright_handler(crawler: Crawler) -> Any:
    """scrapy-playwright's download handler, which does not start its driver with the engine."""
    from scrapy_playwright.handler import ScrapyPlaywrightDownloadHandler

    handler = ScrapyPlaywrightDownloadHandler(crawler)
    crawler.signals.disconnect(handler._maybe_launch_in_thread, signals.engine_started)
    return handler


async def launch_browser(handler: Any) -> None:
    """Start the handler's driver and browser. The caller, not the handler, deals with a browser that dies."""
    await handler._launch()
    await handler._maybe_launch_browser()
    handler.browser.remove_listener("disconnected", handler._browser_disconnected_callback)
