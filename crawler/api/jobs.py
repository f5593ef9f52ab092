"""`Jobs`: clients' crawls, each with its own scope and budget, which share one gateway.

A job takes its pages in OPIC's order: a page that has been read shares its cash among its links.
"""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import regex

from crawler.api.copies import Copies, Copy
from crawler.api.gateway import Gateway, PageError
from crawler.api.job_table import Job, JobTable, Queued
from crawler.api.mapping import on_site, sitemap_urls
from crawler.errors import OpicError, StoreLockedError, UsageError
from crawler.formatting import plural
from crawler.web.scope import first_root
from crawler.web.urls import split

logger = logging.getLogger("opic")

MOST_JOBS = 100  # at a time
MOST_PAGES = 10_000
_MOST_KNOWN = 100_000
_MOST_FAILURES = 10_000
_TRIES = 3
_PASSING = ("RETRY", "THROTTLED", "UNREACHABLE")
_LOCKED_SECONDS = 3.0
_MATCH_SECONDS = 0.02


class BusyError(OpicError):
    """A limit on work in progress has been reached."""


@dataclass
class Plan:
    urls: list[str]  # what the first page's address may mean
    limit: int = MOST_PAGES
    max_age: float | None = None
    max_depth: int | None = None
    sitemap: str = "include"  # or skip, or only
    whole_site: bool = False  # else only what lies under the first page's folder
    subdomains: bool = False
    include: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    matches_url: bool = False  # the patterns are for whole URLs, not paths
    output: dict[str, Any] = field(default_factory=dict)  # kept for whoever presents the pages


class _Scope:
    def __init__(self, plan: Plan, homes: Sequence[str]) -> None:
        self._plan, self._is_on_site = plan, on_site(homes, plan.subdomains)
        self._folders = ("/",) if plan.whole_site else tuple(first_root(url).prefix for url in homes)
        try:
            self._include, self._exclude = (
                list(map(regex.compile, patterns)) for patterns in (plan.include, plan.exclude)
            )
        except regex.error as error:
            raise UsageError(f"a pattern is no regular expression: {error}") from None

    def __call__(self, url: str) -> bool:
        path = split(url)[1].partition("?")[0]
        if not (self._is_on_site(url) and f"{path}/".startswith(self._folders)):
            return False
        text = url if self._plan.matches_url else path
        try:
            wanted, unwanted = (
                any(pattern.search(text, timeout=_MATCH_SECONDS) for pattern in patterns)
                for patterns in (self._include, self._exclude)
            )
        except TimeoutError:
            raise UsageError(f"a pattern takes too long to match {text[:200]}") from None
        return (wanted or not self._include) and not unwanted


class Jobs:
    def __init__(self, gateway: Gateway, table: JobTable) -> None:
        self._gateway, self.table = gateway, table
        self._tasks: dict[str, asyncio.Task[None]] = {}
        for job in table.unfinished():
            self._launch(job)

    def start(self, plan: Plan) -> Job:
        if len(self._tasks) >= MOST_JOBS:
            raise BusyError(f"{MOST_JOBS} jobs are running, which is the limit; try again when one has ended")
        # `regex` writes out counted repeats, so a short pattern could fill the memory.
        if any(
            len(regex.findall(r"\{[\d,]+\}", one)) > 4 or regex.search(r"\{\d{3}", one)
            for one in plan.include + plan.exclude
        ):
            raise UsageError("a pattern may have four counted repeats, each of fewer than 100")
        _Scope(plan, plan.urls)
        self._launch(job := self.table.create(asdict(plan)))
        return job

    async def wait(self, name: str, seconds: float) -> None:
        if task := self._tasks.get(name):
            await asyncio.wait([task], timeout=seconds)

    def cancel(self, name: str) -> bool:
        """False if it had ended."""
        if (job := self.table[name]).ended:
            return False
        if task := self._tasks.get(name):
            task.cancel()
        self._end(job, "cancelled")
        return True

    async def close(self) -> None:
        """The jobs that are running go on when the table is next used."""
        for task in (tasks := list(self._tasks.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self.table.close()

    def _launch(self, job: Job) -> None:
        self._tasks[job.id] = task = asyncio.create_task(self._run(job))
        task.add_done_callback(lambda _: self._tasks.pop(job.id))

    async def _run(self, job: Job) -> None:
        while not job.ended:
            try:
                await self._crawl(job, Plan(**job.plan))
            except StoreLockedError:  # a crawl has the store
                await asyncio.sleep(_LOCKED_SECONDS)
            except OpicError as error:
                self._end(job, "failed", str(error))
            except Exception:
                logger.exception("The job %s failed", job.id)
                self._end(job, "failed", "The server's log tells why the job failed")

    async def _crawl(self, job: Job, plan: Plan) -> None:
        if not job.is_seeded:
            await self._seed(job, plan)
        in_scope = _Scope(plan, [*plan.urls, *self.table.pages(job, 0, 1)])
        while job.done < plan.limit and job.failed < _MOST_FAILURES and (best := self.table.best(job)):
            try:
                page = await self._get([best.url], plan)
            except PageError as error:
                self.table.fail(job, best.url, error.reason, str(error))
            else:
                is_own = in_scope(page.url)
                links = await self._links(page, best, plan, in_scope) if is_own else []
                self.table.succeed(job, best.url, page.url if is_own else None)
                self._offer(job, links)
            self.table.save(job)
        left = job.known - job.done - job.failed
        said = [
            job.warning,
            left and f"The job stopped at a limit, and left {plural(left, 'known URL')} unread.",
            job.failed and f"{plural(job.failed, 'URL')} could not be had; the job's errors list them.",
        ]
        self._end(job, "completed", " ".join(one for one in said if one) or None)

    async def _seed(self, job: Job, plan: Plan) -> None:
        try:
            home = await self._get(plan.urls, plan)
        except PageError as error:
            self.table.offer(job, [Queued(error.url, 1, 0)])
            self.table.fail(job, error.url, error.reason, str(error))
            raise
        in_scope = _Scope(plan, [*plan.urls, home.url])
        links = await self._links(home, Queued(home.url, 1, 0), plan, in_scope)
        self.table.succeed(job, home.url, home.url)
        self._offer(job, links)
        self.table.save(job)
        if plan.sitemap != "skip" and plan.limit > 1:
            async for listed in sitemap_urls(self._gateway, home.url, None):
                own = await self._gateway.visible([url for url in listed if in_scope(url)])
                self._offer(job, [Queued(url, 0, 0) for url in own])
                self.table.save(job)
                if job.known >= _MOST_KNOWN:
                    break
        job.is_seeded = True
        self.table.save(job)

    async def _get(self, urls: Sequence[str], plan: Plan) -> Copy:
        for _ in range(_TRIES - 1):
            try:
                return (await self._gateway.get(urls, plan.max_age)).copy
            except PageError as error:
                if error.result not in _PASSING:
                    raise
        return (await self._gateway.get(urls, plan.max_age)).copy

    async def _links(self, page: Copy, asked: Queued, plan: Plan, in_scope: _Scope) -> list[Queued]:
        if plan.sitemap == "only" or (plan.max_depth is not None and asked.depth >= plan.max_depth):
            return []
        links = [url for url in await self._gateway.read(Copies.links, page) if in_scope(url)]
        return [
            Queued(url, asked.cash / len(links), asked.depth + 1)
            for url in await self._gateway.visible(links)
        ]

    def _offer(self, job: Job, urls: list[Queued]) -> None:
        if len(urls) > (room := max(_MOST_KNOWN - job.known, 0)):
            job.warning = f"A job keeps track of {_MOST_KNOWN:,} URLs, and this one met more."
        self.table.offer(job, urls[:room])

    def _end(self, job: Job, status: str, warning: str | None = None) -> None:
        job.status, job.warning, job.ended = status, warning, time.time()
        self.table.save(job)
