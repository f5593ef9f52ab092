"""What a worker is told when it starts, so that its spider and middlewares are set up as the owner's are."""

import gc
import os
from dataclasses import replace
from typing import Any

from scrapy.crawler import Crawler
from scrapy.settings import BaseSettings
from scrapy.utils.python import global_object_name

from crawler.analysis.content_changes import ContentRule
from crawler.config.crawl_file import FILE_SETTING, CrawlFile
from crawler.errors import UsageError
from crawler.run.session import Session
from crawler.spiders import OpicSpider
from crawler.spiders.files import file_of
from crawler.workers.messages import Setup
from crawler.workers.wire import pack_value

# What only the owner runs. A worker has these empty.
OWNER_ONLY = (
    *("ADDONS", "FEEDS", "EXTENSIONS", "ITEM_PIPELINES", "SPIDER_MIDDLEWARES"),
    *("EXTENSIONS_BASE", "ITEM_PIPELINES_BASE", "SPIDER_MIDDLEWARES_BASE"),
)


def worker_setup(crawler: Crawler) -> Setup:
    session, spider, settings = Session.of(crawler), crawler.spidercls, crawler.settings
    assert isinstance(crawler.spider, OpicSpider) and isinstance(session.store.change_rule, ContentRule)
    if spider.__module__ == "__main__" or "<locals>" in spider.__qualname__:
        raise UsageError(f"workers must import the spider {spider.name}: define it in a module of its own")
    if not (arguments := pack_value(crawler.spider.opic_own_arguments)):
        raise UsageError(f"workers need the arguments of the spider {spider.name} as text, numbers or lists")
    sent, unsent = {}, []
    for name in set(settings) - {*OWNER_ONLY, FILE_SETTING}:
        is_table = isinstance(value := settings[name], BaseSettings)
        if is_table:
            value = {_as_path(key): _as_path(entry) for key, entry in value.items()}
        if (priority := settings.getpriority(name) or 0) or is_table:
            if packed := pack_value(value):
                sent[str(name)] = packed, priority, is_table
            else:
                unsent.append(str(name))
    return Setup(
        file_of(spider) or global_object_name(spider),
        arguments,
        sent,
        sorted(unsent),
        replace(session.options, seeds="", sweep=""),
        settings.get(FILE_SETTING, CrawlFile()),
        session.config.rules,
        session.store.change_rule,
        dict(os.environ),
        gc.get_threshold(),
    )


def _as_path(value: Any) -> Any:
    return global_object_name(value) if isinstance(value, type) else value
