"""Commits the store, and with it the log of fetches, without stalling the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from crawler.run.crawl_log import CrawlLog
from crawler.store.store import Store

_COMMIT_SECONDS = 0.5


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
