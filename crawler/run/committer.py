"""Commits the store without stalling the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from crawler.run.crawl_log import CrawlLog
from crawler.store.store import Store

_COMMIT_SECONDS = 0.5


class Committer:
    """While a commit waits for the disk on another thread, `busy` is set and nothing may use the store."""

    def __init__(self, store: Store, after_commit: Callable[[], None]) -> None:
        self.log = CrawlLog(store.directory)
        self.busy = False
        self._store = store
        self._after_commit = after_commit
        self._changed = asyncio.Event()
        self._due = asyncio.Event()
        self._idle = asyncio.Event()
        self._stopping = False
        self._abandoned = False
        self._thread = ThreadPoolExecutor(1, "commit")
        self._writing: Future[None] | None = None

    async def turn(self) -> None:
        """After this the store may be used, up to the caller's next `await`."""
        while self.busy:
            await self._idle.wait()

    def join(self) -> None:
        """`turn` for a caller that cannot wait: it holds up the event loop until the disk is done."""
        if self._writing:
            self._writing.result()

    def changed(self) -> None:
        self._changed.set()
        if self._store.commit_due and not self._stopping:
            self._hold()
            self._due.set()

    def stop(self) -> None:
        """Make `keep` return, once any commit under way is done."""
        self._stopping = True
        self._changed.set()
        self._due.set()

    def abandon(self) -> None:
        """Like `stop`, but nothing more is committed."""
        self._abandoned = True
        self.stop()

    async def keep(self) -> None:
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
        finally:
            self._let_go()
            self._thread.shutdown(wait=False)

    async def _commit(self) -> None:
        self._hold()
        self._store.stage()
        self._writing = self._thread.submit(self._write)
        await asyncio.wrap_future(self._writing)
        self._let_go()
        self._after_commit()

    def _write(self) -> None:
        self.log.write()
        self._store.persist()
        self._store.finish()

    def _hold(self) -> None:
        self.busy = True
        self._idle.clear()

    def _let_go(self) -> None:
        self.busy = False
        self._idle.set()
