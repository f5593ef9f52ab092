"""One run's store and frontier, and the leases that are out."""

import asyncio
import logging
import shlex
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from scrapy import Spider
from scrapy.crawler import Crawler

from crawler.config.options import DEFAULT_STORE, Options, frontier_config, read_options
from crawler.config.stock_spider import fit_for_plain_spider
from crawler.errors import OpicError, UsageError
from crawler.frontier.embedded import EmbeddedFrontier
from crawler.frontier.protocol import Frontier, Kind, Lease
from crawler.frontier.recording import record
from crawler.frontier.steering import Steering, SteeringFiles, SteeringSource
from crawler.run.committer import Committer
from crawler.run.fetch import Fetch
from crawler.run.network import Network
from crawler.run.seeding import Seeding
from crawler.run.stats import RunStats
from crawler.store.records import Page
from crawler.store.store import CATALOG, Store, storage_errors
from crawler.store.totals import Totals
from crawler.swarm.marker import WORKER, WORKER_STORES
from crawler.web.addresses import literal_address
from crawler.web.outcome import Outcome
from crawler.web.seeds import Seed
from crawler.web.urls import host_of, split

logger = logging.getLogger(__name__)

T = TypeVar("T")


def _is_plain(spider: Spider) -> bool:
    """Whether it is a plain Scrapy spider, which makes its own requests."""
    return not hasattr(spider, "opic_given")


class Session:
    """A Scrapy extension. It opens the store as it is built, so a refused crawl has touched nothing else.

    An error in the store or the frontier ends the run: what it half did is never committed.
    """

    leases_at_once = 32
    frontier: Frontier
    steering_source: SteeringSource

    def __init__(self, crawler: Crawler, options: Options) -> None:
        self.settings = settings = crawler.settings
        assert crawler.spider
        self.spider_name = crawler.spider.name
        self.plain = _is_plain(crawler.spider)
        self.options = options
        self.network = Network.of(crawler)
        self.seeding = Seeding(options, settings)
        self.error: OpicError | None = None
        self.run = RunStats(options.mode, settings.getfloat("DOWNLOAD_DELAY"))
        self.fetches: set[Fetch] = set()
        self.wake: Callable[[], None] = lambda: None
        self.pages_out = 0
        # Read before the lock is taken, as any `opic stop` from then on is meant for this run.
        self.steering = self._prepare()
        self.store = Store(options.store, create=True)
        try:
            with storage_errors(options.store):
                self._open()
        except BaseException:
            self.store.abandon()
            raise

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> "Session":
        spider = crawler.spider
        assert spider
        options = read_options(
            crawler.settings,
            getattr(spider, "opic_given", {}),
            getattr(spider, "opic_declared", {}),
            f"{DEFAULT_STORE}-{spider.name}" if _is_plain(spider) else DEFAULT_STORE,
            spider_name=spider.name,
        )
        if _is_plain(spider):
            fit_for_plain_spider(options)
        if not options.swarm:
            return cls(crawler, options)
        from crawler.run.swarm_session import SwarmSession  # a single crawl never loads Redis's client

        return SwarmSession(crawler, options)

    @classmethod
    def of(cls, crawler: Crawler) -> Self:
        session = crawler.get_extension(cls)
        assert session
        return session

    @property
    def budget_left(self) -> int | None:
        most = self.options.max_pages
        return None if most is None else most - self.run.pages - self.pages_out

    @property
    def budget_spent(self) -> bool:
        return self.budget_left == 0 and not self.pages_out

    @property
    def totals(self) -> Totals:
        """Of the whole crawl, which may be more than this store."""
        return self.store.totals

    @property
    def share(self) -> float:
        """This process's part of the limits from `opic set`."""
        return 1.0

    @property
    def store_flag(self) -> str:
        """What to add to an `opic` command that is suggested to the user."""
        directory = self.store.directory
        return "" if directory == Path(DEFAULT_STORE) else f" --store {shlex.quote(str(directory))}"

    def start(self) -> None:
        """Called once the event loop runs."""

    def summary(self) -> list[str] | None:
        """Lines to show at the end, in place of the store's summary."""
        return None

    def use(self, action: Callable[..., T], *arguments: Any) -> T | None:
        """Call something that uses the store. The committer must not be busy."""
        if self.error:
            return None
        try:
            return action(*arguments)
        except Exception as error:
            self.fail(error)
            return None

    async def change(self, action: Callable[..., T], *arguments: Any) -> T | None:
        """Call something that changes the store, as soon as it may be used."""
        await self.committer.turn()
        return self.change_now(action, *arguments)

    def change_now(self, action: Callable[..., T], *arguments: Any) -> T | None:
        """Like the other `_now` methods, it blocks while a commit is being written."""
        self.use(self.committer.join)
        result = self.use(action, *arguments)
        if not self.error:
            self.committer.changed()
        self.wake()
        return result

    async def add_seeds(self, seeds: Sequence[Seed]) -> None:
        for seed in seeds:
            if literal_address(host := host_of(split(seed.url)[0])):
                self.network.trust(host)
        self.run.seeds += len(seeds)
        await self._queue_seeds(seeds)

    def begin(self, fetch: Fetch) -> None:
        self.fetches.add(fetch)
        self.pages_out += fetch.lease.kind is Kind.PAGE

    async def settle(self, fetch: Fetch, outcome: Outcome) -> Page | None:
        """The record may be used up to the caller's next `await`."""
        await self.committer.turn()
        return self.settle_now(fetch, outcome)

    def settle_now(self, fetch: Fetch, outcome: Outcome) -> Page | None:
        self.use(self.committer.join)
        if not self._end(fetch):
            return None
        self.run.count(fetch.lease, outcome)
        if fetch.lease.kind is not Kind.ADDRESS:
            self.committer.log.add(fetch.lease, outcome)
        return self.change_now(record, self.store, self.frontier, fetch.lease, outcome)

    async def release(self, fetch: Fetch) -> None:
        await self.committer.turn()
        self.release_now(fetch)

    def release_now(self, fetch: Fetch) -> None:
        if self._end(fetch):
            self.change_now(self.frontier.release, fetch.lease)

    def lease(self, limit: int) -> list[Lease]:
        left = self.budget_left
        limit = limit if left is None else min(limit, left)
        if limit <= 0:
            return []
        leases = self.use(self.frontier.lease, limit) or []
        if self.store.pages.dirty and not self.error:
            self.committer.changed()
        return leases

    async def guarded(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        if self.error:
            return
        try:
            with storage_errors(self.store.directory):
                raise error
        except OpicError as known:
            self.error = known
        except Exception:
            logger.exception("Internal error")
            self.error = OpicError(f"internal error ({error!r}); the store is whole as of its last commit")
        self.committer.abandon()
        self.wake()

    async def finish(
        self, reason: str, keeping: asyncio.Task[None] | None, report: Callable[[], None]
    ) -> None:
        self.committer.stop()
        if keeping:
            await keeping
        self.network.dns.close()
        self.run.finish_reason = reason
        self.use(self.committer.log.write)
        self._close_frontier(reason)
        self.use(report)
        self.use(self.store.close)
        with suppress(Exception):  # whatever went wrong has been reported
            self.store.abandon()

    async def _queue_seeds(self, seeds: Sequence[Seed]) -> None:
        await self.change(self.frontier.add, seeds)

    def _close_frontier(self, reason: str) -> None:
        held_back = self.steering.blocked and self.store.totals.count("queued")
        if self.plain and reason == "finished" and not held_back:
            self.use(self.saved_requests.finish_round)
        self.use(self.frontier.close, reason in ("finished", "max_pages"))

    def _prepare(self) -> Steering:
        """Refuse what can be refused before there is a store, and read the steering."""
        options = self.options
        if options.worker:
            raise UsageError("a worker needs a swarm to join: add -a swarm=redis://HOST:6379/0")
        if not (self.plain or options.seeds or options.sweep or (options.store / CATALOG).exists()):
            raise UsageError(f"give seeds with -a seeds=FILE: there is no crawl to resume at {options.store}")
        if (
            options.store / WORKER_STORES
        ).exists():  # `opic crawl --workers` was killed before it could merge
            from crawler.swarm.admin.merge import merge_local_workers

            merge_local_workers(options.store, lambda *_: None)
        self.steering_source = SteeringFiles(options.store)
        with storage_errors(options.store):
            return self.steering_source.read()

    def _open_frontier(self) -> None:
        store = self.store
        if worker := store.catalog.get(WORKER):
            advice = f"add -a swarm={worker['swarm']}, or `opic merge` it into a store of its own"
            raise UsageError(f"{store.directory} is the store of a worker: {advice}")
        self.config = frontier_config(self.settings, self.options, store.catalog.get("rules", {}))
        self.config.own_requests = self.plain
        self.frontier = frontier = EmbeddedFrontier(store, self.config, time.time)
        self.saved_requests = frontier.requests
        self.committer = Committer(store, lambda: self.wake())

    def _open(self) -> None:
        store, catalog = self.store, self.store.catalog
        self._check_owner()
        self._open_frontier()
        self.seeding.resume(catalog)
        catalog.set("user_agent", self.settings["USER_AGENT"])
        catalog.set("agent", self.config.politeness.agent)
        addresses = catalog.execute("SELECT address FROM seed_addresses")
        self.network.guard.seed_addresses.update(address for (address,) in addresses)
        store.before_commit.append(self._save)
        store.commit()

    def _check_owner(self) -> None:
        catalog, name, directory = self.store.catalog, self.spider_name, self.store.directory
        owner, was_plain = catalog.get("spider", [name, self.plain])
        if was_plain != self.plain or (self.plain and owner != name):
            raise UsageError(f"the store {directory} belongs to the spider {owner}; name another for {name}")
        if owner != name and name != "opic":
            logger.warning(
                "%s gets only pages that %s has not fetched; `opic replay` has the rest", name, owner
            )
        catalog.set("spider", [name, self.plain])

    def _save(self) -> None:
        catalog, addresses = self.store.catalog, self.network.new_seed_addresses
        catalog.set("run", self.run.record())
        catalog.many("INSERT OR IGNORE INTO seed_addresses VALUES (?)", [(address,) for address in addresses])
        addresses.clear()

    def _end(self, fetch: Fetch) -> bool:
        if fetch not in self.fetches:
            return False
        self.fetches.remove(fetch)
        self.pages_out -= fetch.lease.kind is Kind.PAGE
        self.network.free_memory(fetch)
        return True
