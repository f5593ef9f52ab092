"""The base of the Scrapy components that work on a run's session."""

from typing import Self

from scrapy.crawler import Crawler

from crawler.run.session import Session


class Component:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._session = Session.of(crawler)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)
