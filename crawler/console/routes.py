"""The console's routes for data and for steering. Blocking work runs on threads."""

import asyncio
import csv
import io
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from crawler.console import contents, documents
from crawler.console.cache import Cached
from crawler.console.long_task import LongTask
from crawler.console.metrics import exposition
from crawler.console.query import Query
from crawler.console.tables import Tables
from crawler.errors import OpicError, UsageError
from crawler.export.csv_table import cell
from crawler.export.rows import Row
from crawler.service import controls
from crawler.service.backend import Target
from crawler.service.listing import FIELDS, PageFilter
from crawler.service.notices import notices
from crawler.store.problems import Progress
from crawler.web.text import printable

_QUICK = {
    "explain": documents.explain,
    "sites": documents.sites,
    "site": documents.site,
    "warning": documents.warning,
}
_SLOW = {
    "pages": documents.pages,
    "count": documents.count,
    "text": contents.text,
    "versions": contents.versions,
    "diff": contents.diff,
    "changes": contents.changes,
    "wall": contents.wall,
}
_SLOW_AT_ONCE = 3  # so that threads are left for the status and for steering
_CSV_ROWS = 5000
_BETWEEN_BREAKS = re.compile(r"[^\n\t]+")


class Routes:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._status = Cached(partial(documents.status, target), 0.5)
        self._site_causes = Cached(partial(documents.site_causes, target), 1.0)
        self._best = Cached(partial(documents.best, target), 2.0)
        self._best_sites = Cached(partial(documents.best_sites, target), 3.0)
        self._kinds = Cached(partial(documents.kinds, target), 3.0)
        self._forecast = Cached(partial(documents.forecast, target), 3.0)
        self._slow = asyncio.Semaphore(_SLOW_AT_ONCE)
        self._tables = Tables(target)
        self._searching, self._scanning = LongTask(), LongTask()

    def add_to(self, app: web.Application) -> None:
        app.on_shutdown.append(self._close)
        app.add_routes(
            [
                web.get("/api/status", self._get_status),
                web.get("/api/best", partial(_with_age, self._best)),
                web.get("/api/kinds", partial(_with_age, self._kinds)),
                web.get("/api/rankings", self._rankings),
                web.get("/api/forecast", partial(_with_age, self._forecast)),
                web.get("/api/search", partial(_long, self._searching, partial(contents.hits, self._target))),
                web.get("/api/tables", partial(_long, self._scanning, self._tables.found)),
                web.get("/api/values", partial(_long, self._scanning, self._tables.values)),
                *(web.get(f"/api/{name}", partial(self._read, read)) for name, read in _QUICK.items()),
                *(web.get(f"/api/{name}", partial(self._read_slowly, read)) for name, read in _SLOW.items()),
                web.post("/api/{action:pause|resume|stop|add|remove|set|accept}", self._steer),
                web.get("/pages.csv", self._csv),
                web.get("/records.csv", self._records),
                web.get("/metrics", self._metrics),
            ]
        )

    async def _close(self, app: web.Application) -> None:
        self._searching.is_closing = self._scanning.is_closing = True

    async def _get_status(self, request: web.Request) -> web.Response:
        status = await self._status.get() | await self._site_causes.get()
        work = {"indexing": self._searching.progress, "scanning": self._scanning.progress}
        return _json(status | {"notices": notices(status, status["site_causes"])} | work)

    async def _rankings(self, request: web.Request) -> web.Response:
        found = await self._best.get() | await self._best_sites.get()
        return _json(found | {"age": max(self._best.age, self._best_sites.age)})

    async def _read(self, read: Callable[[Target, Query], Row], request: web.Request) -> web.Response:
        return _json(await asyncio.to_thread(read, self._target, request.query))

    async def _read_slowly(self, read: Callable[[Target, Query], Row], request: web.Request) -> web.Response:
        async with self._slow:
            return await self._read(read, request)

    async def _records(self, request: web.Request) -> web.StreamResponse:
        with TemporaryDirectory(prefix="opic-") as directory:
            await self._scanning.run(
                partial(self._tables.write_csv, path := Path(directory, "t.csv")), request
            )
            response = await _download(request, "records.csv")
            with path.open("rb") as file, suppress(ConnectionError):
                while data := file.read(1 << 20):
                    await response.write(data)
        return response

    async def _csv(self, request: web.Request) -> web.StreamResponse:
        """A whole list, sent as it is read. An error cuts the connection, so the download fails visibly."""
        wanted = PageFilter.parse({name: text for name, text in request.query.items() if name != "token"})
        data, cursor = await asyncio.to_thread(self._csv_part, wanted, "")
        response = await _download(request, "pages.csv")
        try:
            await response.write(data)
            while cursor is not None:
                data, cursor = await asyncio.to_thread(self._csv_part, wanted, cursor)
                await response.write(data)
        except (OpicError, ConnectionError):
            if request.transport:
                request.transport.abort()
        return response

    def _csv_part(self, wanted: PageFilter, cursor: str) -> tuple[bytes, str | None]:
        with self._target.open() as crawl:
            rows, following, _ = crawl.list_pages(wanted, cursor, _CSV_ROWS)
        further = ["change"] * bool(wanted.change) + ["time"] * bool(wanted.change or wanted.revisit)
        fields, text = (*FIELDS, *further), io.StringIO()
        lines = ([cell(row[name]) for name in fields] for row in rows)
        csv.writer(text).writerows(lines if cursor else [fields, *lines])
        return text.getvalue().encode(), following

    async def _metrics(self, request: web.Request) -> web.Response:
        body = exposition(await self._status.get())
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _steer(self, request: web.Request) -> web.Response:
        try:
            body = await request.json() if await request.read() else {}
        except (ValueError, LookupError, RecursionError):
            body = None
        if not isinstance(body, dict):
            raise UsageError("the body must be a JSON object")
        message = await asyncio.to_thread(self._control(request.match_info["action"], body))
        await self._status.expire()
        if "site" in body:
            await self._best_sites.expire()
        return _json({"message": message})

    def _control(self, action: str, body: dict[str, Any]) -> Callable[[], str]:
        if action in ("add", "remove"):
            urls = body.get("urls")
            if not isinstance(urls, list) or not all(isinstance(url, str) for url in urls):
                raise UsageError('give a list of URLs: {"urls": ["https://example.com/"]}')
            return partial(controls.add if action == "add" else controls.withdraw, self._target, urls)
        if action == "accept":
            return partial(controls.accept, self._target, str(body.get("site", "")))
        if action == "set":
            values = {name: str(value) for name, value in body.items() if name != "site"}
            site = None if body.get("site") is None else str(body["site"])
            return partial(controls.set_values, self._target, values, site)
        simple = {"pause": controls.pause, "resume": controls.resume, "stop": controls.stop}
        return partial(simple[action], self._target)


async def _long(task: LongTask, work: Callable[[Query, Progress], Row], request: web.Request) -> web.Response:
    return _json(await task.run(work, request))


async def _download(request: web.Request, name: str) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Disposition": f'attachment; filename="{name}"'})
    response.content_type, response.charset = "text/csv", "utf-8"
    await response.prepare(request)
    return response


async def _with_age(cached: Cached, request: web.Request) -> web.Response:
    return _json(await cached.get() | {"age": cached.age})


def _json(document: Row) -> web.Response:
    return web.json_response(_escaped(document))


def _escaped(value: object) -> object:
    """With control characters made visible, such as those that reverse the text around them."""
    if isinstance(value, str):
        return _BETWEEN_BREAKS.sub(lambda found: printable(found[0]), value)
    if isinstance(value, dict):
        return {name: _escaped(part) for name, part in value.items()}
    return list(map(_escaped, value)) if isinstance(value, list | tuple) else value
