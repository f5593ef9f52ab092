"""`scrapy crawl`, with one line and an exit status for each error."""

import argparse
import asyncio
import sys

from scrapy.commands import crawl
from scrapy.crawler import Crawler
from scrapy.exceptions import UsageError as ScrapyUsageError

from crawler.errors import OpicError, UsageError
from crawler.scheduler.session import Session
from crawler.scheduler.values import nearest
from crawler.web.text import printable
from crawler.web.urls import redact


class Command(crawl.Command):
    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        if len(args) != 1:
            raise ScrapyUsageError("name one spider, as in: scrapy crawl opic -a seeds=seeds.txt")
        try:
            self._crawl(args[0], opts.spargs)
        except OpicError as error:
            print(f"opic: {printable(redact(str(error)))}", file=sys.stderr)
            self.exitcode = error.exit_status

    def _crawl(self, name: str, arguments: dict[str, str]) -> None:
        process = self.crawler_process
        assert process
        if name not in (names := process.spider_loader.list()):
            raise UsageError(f"there is no spider {name!r}: {nearest(name, names)}")
        process.settings.set("_OPIC_COMMAND", True)
        crawler = self._create_crawler(name)
        crawling = process.crawl(crawler, **arguments)
        process.start()
        if isinstance(crawling, asyncio.Task) and crawling.done() and not crawling.cancelled():
            crawling.result()
        if process.bootstrap_failed:
            self.exitcode = 1
        elif error := _error_of(crawler):
            raise error


def _error_of(crawler: Crawler) -> OpicError | None:
    session = crawler.get_extension(Session)
    return session.error if session else None
