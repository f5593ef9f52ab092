"""Every use of Scrapy's and scrapy-playwright's private API, apart from `scrapy_fast_path`.

This module is why both are pinned to one minor version. tests/test_scrapy_compat.py is its contract:
run it first when you raise a pin.
"""

import sys
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import suppress
from http.cookiejar import Cookie
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydispatch import dispatcher
from scrapy import Request, Spider, signals
from scrapy.commands import BaseRunSpiderCommand, genspider
from scrapy.core.engine import ExecutionEngine
from scrapy.crawler import Crawler
from scrapy.extensions.corestats import CoreStats
from scrapy.extensions.feedexport import FeedExporter
from scrapy.http import Response
from scrapy.http.cookies import CookieJar
from scrapy.utils.defer import maybe_deferred_to_future
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

Scrape = Callable[[Response | Failure, Request], "Deferred[None]"]


def is_closing(engine: ExecutionEngine) -> bool:
    return not engine._slot or bool(engine._slot.closing)


def wake(engine: ExecutionEngine) -> None:
    """Make the engine ask its scheduler now, not at its next 5-second heartbeat."""
    if (slot := engine._slot) and not slot.closing:
        slot.nextcall.schedule()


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
