"""Commits the store, and with it the log of fetches, without stalling the event loop."""

import asyncio
import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from crawler.frontier.leases import Lease
from crawler.store.log_files import CRAWL_LOG, append_to_log
from crawler.store.store import Store
from crawler.web.outcome import Outcome

_COMMIT_SECONDS = 0.5


class CrawlLog:
    """Lines are written ahead of each commit, so a page that a crash takes back can appear twice."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._lines: list[str] = []
        self._second = 0
        self._stamp = ""
        with (directory / CRAWL_LOG).open("a+b") as file:
            if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
                self._lines.append("\n")  # the last run died in the middle of a line

    def add(self, lease: Lease, outcome: Outcome) -> None:
        second, fraction = divmod(time.time(), 1)
        if second != self._second:
            self._second, self._stamp = int(second), time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))
        self._lines.append(
            f"{self._stamp}.{int(fraction * 1000):03}Z\t{lease.kind.name.lower()}\t{outcome.status or '-'}"
            f"\t{outcome.result.name.lower()}\t{outcome.reason or '-'}\t{outcome.size}"
            f"\t{outcome.seconds * 1000:.0f}\t{lease.url}\n"
        )

    def write(self) -> None:
        if self._lines:
            append_to_log(self._directory, "".join(self._lines).encode())
            self._lines.clear()


class Committer:
    """Commits the store twice a second. The disk is waited for on another thread, while `busy` is set."""

    def __init__(self, store: Store, after_commit: Callable[[], None]) -> None:
        self.log = CrawlLog(store.directory)
        self._store = store
        self._after_commit = after_commit
        self._changed = asyncio.Event()
        self._due = asyncio.Event()
        self._idle = asyncio.Event()
        self._idle.set()
        self._stopping = False
        self._abandoned = False
        self._thread = ThreadPoolExecutor(1, "commit")
        self._writing: Future[None] | None = None
        self._task: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        return not self._idle.is_set()

    def start(self, on_error: Callable[[Exception], None]) -> None:
        self._task = asyncio.ensure_future(self._run(on_error))

    async def wait_until_idle(self) -> None:
        """After this the store may be used, up to the caller's next `await`."""
        while self.busy:
            await self._idle.wait()

    def join(self) -> None:
        """Block the event loop until the commit under way is written."""
        if self._writing:
            self._writing.result()

    def changed(self, at_once: bool = False) -> None:
        """Schedule a commit: within half a second, or at once if much has piled up."""
        self._changed.set()
        if (at_once or self._store.commit_due) and not self._stopping:
            self._idle.clear()
            self._due.set()

    async def stop(self) -> None:
        """Return once any commit under way is done."""
        self._end_loop()
        if self._task:
            await self._task

    def abandon(self) -> None:
        """Commit nothing more."""
        self._abandoned = True
        self._end_loop()

    def _end_loop(self) -> None:
        self._stopping = True
        self._changed.set()
        self._due.set()

    async def _run(self, on_error: Callable[[Exception], None]) -> None:
        loop = asyncio.get_running_loop()
        try:
            while not self._stopping:
                await self._changed.wait()
                timer = loop.call_later(_COMMIT_SECONDS, self._due.set)
                await self._due.wait()
                timer.cancel()
                self._changed.clear()
                self._due.clear()
                if not self._abandoned:
                    await self._commit()
        except Exception as error:
            on_error(error)
        finally:
            self._idle.set()
            self._thread.shutdown(wait=False)

    async def _commit(self) -> None:
        self._idle.clear()
        self._store.stage()
        self._writing = self._thread.submit(self._write)
        await asyncio.wrap_future(self._writing)
        self._idle.set()
        self._after_commit()

    def _write(self) -> None:
        self.log.write()
        self._store.persist()
        self._store.finish()
