"""`scrapy crawl`, with one line and an exit status for each error."""

import argparse
import asyncio
import logging
import sys
from typing import Any

from scrapy.commands import crawl
from scrapy.crawler import Crawler
from scrapy.exceptions import UsageError as ScrapyUsageError
from scrapy.utils.log import get_scrapy_root_handler

from crawler import scrapy_compat
from crawler.config.hints import BY_OPIC, for_scrapy
from crawler.config.values import MOST_WORKERS
from crawler.errors import OpicError, UsageError
from crawler.formatting import nearest
from crawler.run.session import Session
from crawler.spiders.files import spider_in
from crawler.stderr import tolerate_closed_stderr
from crawler.web.text import printable
from crawler.web.urls import redact

logger = logging.getLogger("opic")


class Command(crawl.Command):
    def process_options(self, args: list[str], opts: argparse.Namespace) -> None:
        tolerate_closed_stderr()
        super().process_options(args, opts)
        assert self.settings is not None
        workers = str(self.settings["OPIC_WORKERS"])
        if workers.isdecimal() and 0 < int(workers) <= MOST_WORKERS:  # the options refuse any other
            from crawler.workers.worker.forking import fork_workers

            fork_workers(int(workers))

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        if len(args) != 1:
            raise ScrapyUsageError("name one spider, as in: scrapy crawl opic -a seeds=seeds.txt")
        try:
            self._crawl(args[0], opts.spargs)
        except OpicError as error:
            self._report(error, logged=False)
        except Exception:
            if _logs_to_file():  # which is all that the owner of a scrapyd job sees
                logger.exception("The crawl could not start")
            raise

    def _crawl(self, name: str, arguments: dict[str, str]) -> None:
        process = self.crawler_process
        assert process
        is_file = name.endswith(".py")
        if not is_file and name not in (names := process.spider_loader.list()):
            raise UsageError(f"there is no spider {name!r}: {nearest(name, names)}")
        process.settings.set("_OPIC_COMMAND", True)
        crawler = scrapy_compat.create_crawler(self, spider_in(name) if is_file else name)
        self._run_to_end(crawler, arguments)
        if self.exitcode or not (session := crawler.get_extension(Session)):
            return
        if session.error:
            self._report(session.error, logged=True)
        else:
            self.exitcode = session.exit_status

    def _run_to_end(self, crawler: Crawler, arguments: dict[str, Any]) -> None:
        process = self.crawler_process
        assert process
        crawling = process.crawl(crawler, **arguments)
        process.start()
        if isinstance(crawling, asyncio.Task) and crawling.done() and not crawling.cancelled():
            crawling.result()
        if process.bootstrap_failed:
            self.exitcode = 1

    def _report(self, error: OpicError, logged: bool) -> None:
        message = printable(redact(str(error)))
        if not (self.settings and self.settings.getbool(BY_OPIC)):
            message = for_scrapy(message)
        print(f"opic: {message}", file=sys.stderr)
        if not logged and _logs_to_file():
            logger.error("%s", message)
        self.exitcode = error.exit_status


def _logs_to_file() -> bool:
    return isinstance(get_scrapy_root_handler(), logging.FileHandler)
