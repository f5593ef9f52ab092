"""A log formatter that skips the two debug records of each page unless they would be shown."""

import logging
from typing import Any, Self

from scrapy.crawler import Crawler
from scrapy.logformatter import LogFormatter
from scrapy.utils.log import get_scrapy_root_handler


class QuietLogFormatter(LogFormatter):
    """Scrapy filters by level only in its handler, after the record has been built."""

    _debugging = True

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        formatter, handler = cls(), get_scrapy_root_handler()
        formatter._debugging = handler is None or handler.level <= logging.DEBUG
        return formatter

    def crawled(self, *arguments: Any, **named: Any) -> Any:
        return super().crawled(*arguments, **named) if self._debugging else None

    def scraped(self, *arguments: Any, **named: Any) -> Any:
        return super().scraped(*arguments, **named) if self._debugging else None
