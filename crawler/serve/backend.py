"""`Backend`: what the HTTP routes and the MCP tools share."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from crawler.analysis.pool import Pool
from crawler.analysis.search.indexer import Indexer
from crawler.api.copies import Copies, Copy
from crawler.api.fetcher import ChildFetcher
from crawler.api.gateway import Gateway
from crawler.api.job_table import JobTable
from crawler.api.jobs import Jobs
from crawler.errors import UsageError
from crawler.export.rows import Row
from crawler.service.history import changes_since
from crawler.service.lookup import opened, since_when
from crawler.service.search import Hit, search
from crawler.store.store import CATALOG, JOBS, Store
from crawler.web.seeds.lines import complaint, read_seed

T = TypeVar("T")

_SPARE_HITS = 200  # stand in for those of private sites


class Backend:
    jobs: Jobs

    def __init__(self, directory: Path, settings: Mapping[str, Any], shares_private: bool) -> None:
        self._fetcher = ChildFetcher({"store": str(directory)}, settings)
        if not (directory / CATALOG).exists():
            with Store(directory, create=True) as store:
                store.commit()
        self.gateway = Gateway(directory, self._fetcher, Pool(), shares_private)
        self._slow = ThreadPoolExecutor(1, "search")  # indexing must not hold up single pages
        self._indexer = Indexer()
        self._table: JobTable | None = None

    def keep_jobs(self) -> None:
        """Have jobs outlive this process. Raises `StoreLockedError` if another server keeps the store's."""
        self._table = JobTable(self.gateway.directory / JOBS)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self.jobs = Jobs(self.gateway, self._table or JobTable(None))
        try:
            yield
        finally:
            await self.jobs.close()
            await self._fetcher.close()
            await self.gateway.close()
            self.gateway.pool.close()
            self._slow.shutdown(wait=False, cancel_futures=True)
            self._indexer.stop()

    async def search(self, query: str, most: int) -> list[tuple[Hit, Copy]]:
        asked_at = time.monotonic()
        spare = _SPARE_HITS if await self.gateway.hides_any() else 0
        hits = await self._with_store(
            lambda store: search(
                store, query, most + spare, updates=not self._indexer.covers(store, asked_at)
            )
        )
        by_url = {hit.url: hit for hit in hits}
        urls = (await self.gateway.visible(list(by_url)))[:most]
        copies = [await self.gateway.read(Copies.find, url) for url in urls]
        return [(by_url[copy.url], copy) for copy in copies if copy]

    async def changes(self, since: float | str, skip: int, most: int) -> tuple[list[Row], bool]:
        """Some rows of `opic changes`, and whether there are more."""
        rows = await self._with_store(
            lambda store: list(islice(changes_since(store, since_when(store, since)), skip, skip + most + 1))
        )
        shown = set(await self.gateway.visible([row["url"] for row in rows[:most]]))
        return [row for row in rows[:most] if row["url"] in shown], len(rows) > most

    async def _with_store(self, action: Callable[[Store], T]) -> T:
        def call() -> T:
            with opened(self.gateway.directory) as store:
                return action(store)

        return await asyncio.wrap_future(self._slow.submit(call))


def urls_meant(text: str) -> list[str]:
    """What a client's URL may mean: without a scheme, https and then http."""
    if not (seed := read_seed(text.strip())):
        raise UsageError(complaint(text))
    if seed.credentials:
        raise UsageError("a client's URL cannot hold a user name or a password")
    return seed.urls
