"""The crawl behind `crawler.api.crawl`, in a process of its own. `crawler.api.process` has the protocol."""

import argparse
import asyncio
import json
import logging
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any, TextIO

from scrapy import signals
from scrapy.crawler import AsyncCrawlerProcess, Crawler
from scrapy.settings import Settings
from scrapy.utils.log import install_scrapy_root_handler

from crawler.api.process import STOP_SECONDS
from crawler.commands.crawl import Command
from crawler.errors import OpicError, StoreDamagedError
from crawler.frontier.on_request import Ask
from crawler.run.on_request import OnRequestSession
from crawler.run.session import Session
from crawler.store.page_feed import FeedWriter
from crawler.web.urls import redact


class _Parent(logging.Handler):
    """The way to the calling process, for the log and for every other message."""

    def __init__(self, pipe: TextIO) -> None:
        super().__init__()
        self._pipe = pipe

    def send(self, *message: object) -> None:
        assert self.lock
        with self.lock, suppress(BrokenPipeError):
            print(json.dumps(message), file=self._pipe, flush=True)

    def emit(self, record: logging.LogRecord) -> None:
        self.send("log", record.levelno, self.format(record))


class _LogSetup:
    """An add-on, so that it acts once the crawl file's settings are known."""

    def update_settings(self, settings: Settings) -> None:
        level = logging.Handler(settings["LOG_LEVEL"]).level
        for handler in logging.root.handlers:
            handler.addFilter(lambda record: record.name == "opic" or record.levelno >= level)
        logging.root.setLevel(min(level, logging.INFO))
        if settings["LOG_FILE"]:
            install_scrapy_root_handler(settings)


class _FeedingCommand(Command):
    """`scrapy crawl`, which queues each page for the caller and reports to it."""

    def __init__(self, parent: _Parent) -> None:
        super().__init__()
        self._parent = parent

    def _run_to_end(self, crawler: Crawler, arguments: dict[str, Any]) -> None:
        def open_feed() -> None:
            session = Session.of(crawler)
            if isinstance(session, OnRequestSession):
                session.send = partial(self._parent.send, "answer")
                threading.Thread(
                    target=_pass_on_asks, args=(session, asyncio.get_running_loop()), daemon=True
                ).start()
            else:
                session.feed = session.attempt(FeedWriter, session.store)
            self._parent.send("opened", str(session.directory.absolute()))

        crawler.signals.connect(open_feed, signals.spider_opened)
        super()._run_to_end(crawler, arguments)
        if not self.exitcode and not (session := Session.of(crawler)).error:
            self._parent.send("verdict", asdict(session.verdict()))

    def _report(self, error: OpicError, logged: bool) -> None:
        text = error.what if isinstance(error, StoreDamagedError) else str(error)
        self._parent.send("error", type(error).__name__, redact(text))


def _pass_on_asks(session: OnRequestSession, loop: asyncio.AbstractEventLoop) -> None:
    for line in sys.stdin:
        verb, *details = json.loads(line)
        asyncio.run_coroutine_threadsafe(
            session.ask(Ask(*details)) if verb == "ask" else session.cancel(*details), loop
        )


def main(parent_id: str) -> None:
    parent = _Parent(os.fdopen(os.dup(1), "w"))
    with open(os.devnull, "w") as nowhere:  # nothing that the crawl prints may pass for a message
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
    job = json.loads(sys.stdin.readline())
    threading.Thread(target=_stop_with_parent, args=(int(parent_id),), daemon=True).start()
    try:
        _crawl(parent, job["arguments"], job["settings"])
    except Exception as error:
        logging.getLogger("opic").exception("The crawl could not run")  # the log masks secrets
        parent.send("error", "OpicError", f"the crawl could not run ({type(error).__name__}): see the log")


def _crawl(parent: _Parent, arguments: dict[str, Any], given: dict[str, Any]) -> None:
    command = _FeedingCommand(parent)
    command.settings = settings = Settings()
    settings.setmodule("crawler.settings", "project")
    settings.setdict(given, "cmdline")
    settings.set("LOG_INSTALL_ROOT_HANDLER", False, "command")
    settings["ADDONS"][_LogSetup] = 1000
    logging.root.addHandler(parent)
    command.crawler_process = AsyncCrawlerProcess(settings)
    command.run(["opic"], argparse.Namespace(spargs=arguments))


def _stop_with_parent(parent_id: int) -> None:
    """Stop the crawl if the caller dies. The end of input would not tell, as a fork can keep it open."""
    while os.getppid() == parent_id:
        time.sleep(0.25)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(STOP_SECONDS)
    os._exit(1)
