"""The start and the end of a worker process."""

import asyncio
import gc
import logging
import os
import socket
import sys
import threading
from typing import Any, NoReturn

from scrapy import Spider, signals
from scrapy.crawler import AsyncCrawlerProcess, Crawler
from scrapy.settings import BaseSettings, Settings
from scrapy.utils.misc import load_object
from scrapy.utils.project import get_project_settings

from crawler import scrapy_compat
from crawler.config.crawl_file import FILE_SETTING
from crawler.errors import OpicError, UsageError
from crawler.spiders.files import spider_in
from crawler.workers import messages
from crawler.workers.setup import OWNER_ONLY
from crawler.workers.wire import Channel, Decoder, unpack_value
from crawler.workers.worker.scheduler import WorkerScheduler
from crawler.workers.worker.session import WorkerSession

# The owner's spider hears these. Here they would make it open, write or close its files once more.
_OWNER_SIGNALS = (
    *(signals.engine_started, signals.spider_opened, signals.response_received),
    *(signals.spider_idle, signals.spider_closed, signals.engine_stopped),
)


def main(descriptor: str) -> None:
    os.set_inheritable(int(descriptor), False)  # a browser must not keep the socket open
    end, decoder = socket.socket(fileno=int(descriptor)), Decoder()
    received: list[messages.Message] = []
    while not received:
        if not (data := end.recv(1 << 20)):
            return
        received = decoder.decode(data)
    setup = received[0]
    assert isinstance(setup, messages.Setup)
    os.environ.update(setup.environment)
    gc.set_threshold(*setup.gc_threshold)
    settings = get_project_settings() if setup.unsent_settings else Settings()
    _apply(setup, settings)
    process = AsyncCrawlerProcess(settings)
    work = asyncio.get_event_loop().create_task(_work(process, setup, end))
    work.add_done_callback(lambda _: _exit())
    process.start(stop_after_crawl=False, install_signal_handlers=False)


async def _work(process: AsyncCrawlerProcess, setup: messages.Setup, end: socket.socket) -> None:
    channel = await Channel.open(end)
    try:
        load = spider_in if setup.spider.endswith(".py") else load_object
        crawler = process.create_crawler(load(setup.spider))
        _apply(setup, crawler.settings)  # again, over the spider's own
        if lost := [name for name in setup.unsent_settings if not crawler.settings.getpriority(name)]:
            raise UsageError(f"workers cannot be sent the setting {lost[0]}: set it in the project or spider")
        log = _LogForwarder(channel, crawler.settings["LOG_LEVEL"])

        def prepare(_: Spider) -> None:
            for signal in _OWNER_SIGNALS:
                crawler.signals.disconnect_all(signal)
            crawler.signals.connect(log.start, signals.spider_opened)

        scrapy_compat.on_spider_created(crawler, prepare)
        WorkerSession.given = setup, channel
        positional, named = unpack_value(setup.arguments)
        await process.crawl(crawler, *positional, **named)
        channel.send(messages.Counts(_counts(crawler)))
    except Exception as error:
        text = str(error) if isinstance(error, OpicError) else f"a worker cannot start: {error!r}"
        channel.send(messages.Failed(text, isinstance(error, UsageError)))
    await channel.drain()


def _apply(setup: messages.Setup, settings: BaseSettings) -> None:
    """The owner's settings as its add-ons left them, without the parts that only it runs."""
    own: dict[str, Any] = {
        **{name: {} for name in OWNER_ONLY},
        "EXTENSIONS": {WorkerSession: 0},
        "SCHEDULER": WorkerScheduler,
        FILE_SETTING: setup.crawl_file,
        "LOG_ENABLED": False,
        "LOG_FILE": None,
        "LOG_STDOUT": False,
        "SPIDER_MODULES": [],
        "STATS_CLASS": "scrapy.statscollectors.MemoryStatsCollector",
        "STATS_DUMP": False,
    }
    entries = {
        name: (unpack_value(data), priority, is_table)
        for name, (data, priority, is_table) in setup.settings.items()
    }
    entries |= {name: (value, 0, name in OWNER_ONLY) for name, value in own.items()}
    for name, (value, priority, is_table) in entries.items():
        settings.pop(name, None)
        settings.set(name, BaseSettings(value, priority) if is_table else value, priority)


def _counts(crawler: Crawler) -> dict[str, int]:
    return {name: value for name, value in crawler.stats.get_stats().items() if type(value) is int}


def _exit() -> NoReturn:
    """At once, as the owner is waiting and nothing here is left to save."""
    try:
        sys.stdout.flush()
    finally:
        os._exit(0)


class _LogForwarder(logging.Handler):
    """Sends log records to the owner. It starts late, as the owner has logged the same while it started."""

    def __init__(self, channel: Channel, level: int | str) -> None:
        super().__init__(level)
        self._channel = channel
        self._loop = asyncio.get_running_loop()

    def start(self) -> None:
        logging.root.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        message = messages.Log(record.name, record.levelno, self.format(record))
        if threading.current_thread() is threading.main_thread():
            self._channel.send(message)
        else:
            self._loop.call_soon_threadsafe(self._channel.send, message)
