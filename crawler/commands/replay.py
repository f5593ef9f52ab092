"""`scrapy replay`, behind `opic replay`: a site spider's extraction over stored pages."""

import argparse
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.exceptions import UsageError as ScrapyUsageError
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, Settings, default_settings
from scrapy.spiderloader import SpiderLoader
from scrapy.utils.misc import load_object

from crawler import scrapy_compat
from crawler.addon import OpicAddon
from crawler.commands import crawl
from crawler.errors import OpicError, UsageError
from crawler.formatting import nearest
from crawler.run.extension import options_of
from crawler.spiders.base import OpicSpider
from crawler.spiders.files import spider_in
from crawler.spiders.hooks import extractor
from crawler.spiders.replaying import Replay

_OFFLINE = {
    "DOWNLOAD_HANDLERS": dict.fromkeys(["http", "https", "ftp", "s3"]),
    "JOBDIR": None,  # it may be the store
    "LOGSTATS_INTERVAL": 0,
    "REMOTE_CONTROL_ENABLED": False,
    "SCHEDULER": default_settings.SCHEDULER,
    "TELNETCONSOLE_ENABLED": False,
}


class Command(crawl.Command):
    requires_project = False

    def short_desc(self) -> str:
        return "Run a site spider's extract() over stored pages"

    def process_options(self, args: list[str], opts: argparse.Namespace) -> None:
        super().process_options(args, opts)
        assert self.settings is not None
        _remove_addon(self.settings)

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        if len(args) != 1:
            raise ScrapyUsageError("name one spider, as in: scrapy replay sphinx -o items.jsonl")
        super().run(args, opts)

    def _crawl(self, name: str, arguments: dict[str, str]) -> None:
        cls = spider_in(name) if name.endswith(".py") else self._by_name(name)
        if not issubclass(cls, OpicSpider) or not extractor(cls):
            raise UsageError(
                f"spider {cls.name!r} cannot be replayed: it is not an OpicSpider with extract()"
            )
        crawler = scrapy_compat.create_crawler(self, cls)
        settings = crawler.settings
        as_given = settings.copy()
        _remove_addon(settings)
        settings.setdict(_OFFLINE, SETTINGS_PRIORITIES["cmdline"] + 10)
        if not settings.getdict("FEEDS") and not settings.getdict("ITEM_PIPELINES"):
            settings.set("FEEDS", {"stdout:": {"format": "jsonlines"}}, "cmdline")
        replay = Replay()
        _prepare(crawler, replay, as_given)
        try:
            self._run_to_end(crawler, arguments)
        finally:
            replay.close()
        if replay.error:
            raise replay.error
        if self.exitcode:
            return
        stats = crawler.stats.get_stats()
        if stats.get("finish_reason") == "start_error" or any("feedexport/failed" in key for key in stats):
            raise OpicError("the replay did not finish; the log says why")
        if settings.getbool("LOG_ENABLED"):
            print(replay.summary(stats), file=sys.stderr)

    def _by_name(self, name: str) -> type[Spider]:
        assert self.crawler_process
        ours = SpiderLoader(Settings({"SPIDER_MODULES": ["crawler.spiders"]}))
        loaders = [self.crawler_process.spider_loader, ours]
        for loader in loaders:
            with suppress(KeyError):
                return loader.load(name)
        names = sorted({name for loader in loaders for name in loader.list()})
        raise UsageError(f"there is no spider {name!r}: {nearest(name, names)}")


def _prepare(crawler: Crawler, replay: Replay, settings: BaseSettings) -> None:
    """Open the store as the spider is made: before any feed, so that a refused replay empties no file."""

    def prepare(spider: Spider) -> None:
        assert isinstance(spider, OpicSpider)
        replay.open(Path(options_of(spider, settings).store))

        async def start() -> AsyncIterator[Any]:
            await replay.run(spider)
            return
            yield

        vars(spider)["start"] = start

    scrapy_compat.on_spider_created(crawler, prepare)


def _remove_addon(settings: BaseSettings) -> None:
    for key in list(settings["ADDONS"]):
        if settings["ADDONS"][key] is not None:
            addon = load_object(key)
            if isinstance(addon, type) and issubclass(addon, OpicAddon):
                del settings["ADDONS"][key]
