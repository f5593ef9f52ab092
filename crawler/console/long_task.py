"""`LongTask`: work that may take minutes, done one request at a time, with its progress."""

import asyncio
from collections.abc import Callable

from aiohttp import web

from crawler.console.query import Query
from crawler.errors import OpicError
from crawler.export.rows import Row
from crawler.store.problems import Progress


class LongTask:
    def __init__(self) -> None:
        self.progress: Row | None = None
        self.is_closing = False
        self._lock = asyncio.Lock()

    async def run(self, work: Callable[[Query, Progress], Row], request: web.Request) -> Row:
        """The work ends early if its view is left, or the console stops."""

        def report(step: str, done: int, total: int) -> None:
            if self.is_closing or not request.transport:
                raise OpicError("the console has been stopped")
            self.progress = {"step": step, "done": done, "total": total}

        async with self._lock:
            try:
                return await asyncio.to_thread(work, request.query, report)
            finally:
                self.progress = None
