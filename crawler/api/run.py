"""One run of `crawler.api.crawl`: its child process, and the pages that it has committed."""

import logging
import os
import threading
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from crawler.api.process import CrawlProcess
from crawler.api.reader import Page, StoreReader
from crawler.errors import CrawlFailedError
from crawler.export.query import Match
from crawler.service.verdict import Verdict
from crawler.store.page_feed import FeedReader
from crawler.store.store import Store, storage_errors
from crawler.web.text import printable

logger = logging.getLogger("opic")

_POLL_SECONDS = 0.05

_Found = tuple[int, Page]  # with its position in the feed


class _LiveReader(StoreReader):
    """Makes pages whose bodies can be read from any thread, during the run and after it."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self._for_bodies = Store(directory)  # the other is busy while the next page is awaited
        self._lock = threading.RLock()

    def fed(self, feed: FeedReader, text: bool) -> Generator[_Found | None, None, None]:
        """The feed's pages, for ever. None means that there are no more for now."""
        store = self._store
        with storage_errors(store.directory), ExitStack() as stack:
            if text:
                from crawler.analysis.pool import Pool
                from crawler.analysis.results import Results
                from crawler.analysis.runner import stream

                results, pool = stack.enter_context(Results(store)), stack.enter_context(closing(Pool()))
            while True:
                if not (entries := feed.read(store.catalog)):
                    yield None
                    continue
                store.reopen()
                records = (store.pages[doc_id] for _, doc_id in entries)
                found = stream(store, results, pool, records) if text else ((one, None) for one in records)
                with closing(found):
                    for (position, _), (record, analysis) in zip(entries, found, strict=True):
                        if record.body_at:  # unless it has gone, or was deleted, while it waited
                            yield position, self._page(Match(record, analysis))

    def close(self) -> None:
        with self._lock, closing(self._for_bodies):
            super().close()

    @contextmanager
    def _reading(self) -> Iterator[Store]:
        with self._lock, storage_errors(self._store.directory):
            if self._closed:
                with Store(self._store.directory) as store:
                    yield store
            else:
                if not self._for_bodies.is_current:
                    self._for_bodies.reopen()
                yield self._for_bodies


class Run:
    """Starts at the first `wait`. One thread may wait while another closes it.

    A page is confirmed to the feed when the next is asked for or the run is closed, so a consumer sees
    a page again only if it is killed or raises.
    """

    def __init__(self, job: str, text: bool) -> None:
        self._process: CrawlProcess | None = None
        self._feed: FeedReader | None = None
        self._handed_over = 0
        self._closing = threading.Event()
        self._busy = threading.RLock()
        self._owner = os.getpid()
        self._pages = self._run(job, text)

    @property
    def verdict(self) -> Verdict | None:
        return self._process.verdict if self._process else None

    def wait(self) -> _Found | None:
        """The next page, or None at the end of the run."""
        with self._busy:
            self._confirm()
            return next(self._pages, None)

    def hand_over(self, position: int, page: Page) -> Page:
        """Count a page as yielded. One that a cancelled `wait` found never gets here."""
        self._handed_over = position
        return page

    @property
    def has_page_out(self) -> bool:
        return bool(self._handed_over)

    def take_back(self) -> None:
        """Leave the last page for the next run, as the consumer has failed on it."""
        self._handed_over = 0

    def close(self) -> None:
        if os.getpid() == self._owner:  # and not a fork of it
            self._closing.set()
            with self._busy, closing(self._pages):
                self._confirm()
                self._feed = None

    def _confirm(self) -> None:
        position, self._handed_over = self._handed_over, 0
        if position and self._feed:
            self._feed.confirm(position)

    def _run(self, job: str, text: bool) -> Generator[_Found, None, None]:
        self._process = process = CrawlProcess(job)
        try:
            while not (process.directory or process.ended.is_set() or self._closing.is_set()):
                process.ended.wait(_POLL_SECONDS)
            if process.directory:
                yield from self._follow(process, process.directory, text)
        finally:
            process.stop()
        if self._closing.is_set():
            return
        if process.error:
            raise process.error
        if verdict := process.verdict:
            message = printable(" ".join([*verdict.problems, *verdict.remedies]))
            if verdict.exit_status:
                raise CrawlFailedError(message)
            if verdict.word == "Incomplete":
                logger.warning("The crawl is incomplete. %s", message)

    def _follow(self, process: CrawlProcess, directory: Path, text: bool) -> Iterator[_Found]:
        with (
            storage_errors(directory),
            closing(FeedReader(directory)) as self._feed,
            _LiveReader(directory) as reader,
            closing(reader.fed(self._feed, text)) as pages,
        ):
            while not self._closing.is_set():
                ended = process.ended.is_set()  # read first, so that the last commit is not missed
                if found := next(pages):
                    yield found
                elif ended:
                    return
                else:
                    process.ended.wait(_POLL_SECONDS)
