"""Handing stored pages to a site spider as if they had just been fetched."""

import asyncio
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from scrapy import Request
from scrapy.exceptions import CloseSpider
from scrapy.http import Headers, Response, TextResponse

from crawler import scrapy_compat
from crawler.errors import OpicError
from crawler.export.rows import url_of
from crawler.export.selection import Selection
from crawler.export.sorting import best_first
from crawler.spiders.base import OpicSpider
from crawler.spiders.hooks import ERRORS_STAT, as_text
from crawler.store.records import Page, PageFlag, State
from crawler.store.store import Store, storage_errors
from crawler.web.depth import public_depth
from crawler.web.headers import parse_head


class _Fetched(Selection):
    """Duplicates and noindex pages too, as the crawl gave them to the spider."""

    def wants(self, field: Callable[[str], Any]) -> Any:
        return (field("state") == State.FETCHED) & (field("flags") & PageFlag.ASSET == 0)


class Replay:
    def __init__(self) -> None:
        self.error: OpicError | None = None
        self._pages = 0
        self._store: Store | None = None

    def open(self, directory: Path) -> None:
        self._store = Store(directory)

    def close(self) -> None:
        if self._store:
            self._store.close()

    async def run(self, spider: OpicSpider) -> None:
        store, engine = self._store, spider.crawler.engine
        assert store
        try:
            with storage_errors(store.directory):
                for page in best_first(store, _Fetched(), lambda *_: None):
                    await asyncio.sleep(0)  # so that Ctrl-C and CLOSESPIDER_ITEMCOUNT are heard
                    if scrapy_compat.is_closing(engine):
                        return
                    if response := _response(store, page):
                        self._pages += 1
                        await _scrape(spider, response)
        except OpicError as error:
            self.error = error

    def summary(self, stats: Mapping[str, Any]) -> str:
        counts = {"page": self._pages, "item": stats.get("item_scraped_count", 0)}
        if errors := stats.get(ERRORS_STAT):
            counts["error"] = errors
        return "Replayed " + ", ".join(f"{n:,} {noun}{'s' * (n != 1)}" for noun, n in counts.items())


def _response(store: Store, page: Page) -> TextResponse | None:
    page, head, body = store.read_content(page)
    if body is None or not (url := url_of(store, page.id)):
        return None
    headers = Headers(encoding="latin-1")
    for name, value in parse_head(head)[1]:
        headers.appendlist(name, value)
    request = Request(url, meta={"verbatim_url": True, "depth": public_depth(page.depth)})
    status = page.status if 200 <= page.status < 300 else 200  # the last visit may have been a 304
    response = Response(url, status=status, headers=headers, body=body, request=request)
    return as_text(response, store.labels[page.media_type] if page.media_type else "")


async def _scrape(spider: OpicSpider, response: TextResponse) -> None:
    """Through the spider middlewares, of which the last hands the items to the pipelines."""

    try:
        await scrapy_compat.run_spider_middlewares(
            spider.crawler.engine, response, spider._hooks.items(response, [])
        )
    except CloseSpider:
        raise
    except Exception as error:
        spider._hooks.failed("a spider middleware", response.url, error)
