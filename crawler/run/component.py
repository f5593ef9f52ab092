"""The base of the Scrapy components that work on a run's session."""

from typing import Any, Self, TypeVar

from scrapy.crawler import Crawler
from twisted.python.failure import Failure

from crawler.run.session import Session

E = TypeVar("E", bound=Exception)


class Component:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._session = Session.of(crawler)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def _send_signal(self, signal: object, objection: type[E], **named: Any) -> E | None:
        """Return the `objection`, if a receiver raised one."""
        crawler = self._crawler
        answers = crawler.signals.send_catch_log(signal, spider=crawler.spider, dont_log=objection, **named)
        raised = (answer.value for _, answer in answers if isinstance(answer, Failure))
        return next((error for error in raised if isinstance(error, objection)), None)
