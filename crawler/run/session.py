"""`Session`: one run's store and frontier, and the fetches in flight."""

import asyncio
import logging
import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from scrapy import Spider
from scrapy.crawler import Crawler

from crawler.analysis import selectors
from crawler.analysis.content_changes import apply_rules
from crawler.analysis.tables import own_fields
from crawler.config.crawl_file import FILE_SETTING, CrawlFile
from crawler.config.options import Options
from crawler.config.paths import DEFAULT_STORE
from crawler.config.sites import without_fallback
from crawler.errors import OpicError, UsageError
from crawler.frontier.config import stored_rules
from crawler.frontier.frontier import Frontier
from crawler.frontier.leases import Kind, Lease
from crawler.frontier.steering import Steering, SteeringFiles, SteeringSource
from crawler.run import preparing, resuming
from crawler.run.accounts import Accounts
from crawler.run.committer import Committer
from crawler.run.fetch import Fetch
from crawler.run.network import Network
from crawler.run.seeding import Seeding
from crawler.run.stats import RunStats
from crawler.service.verdict import ENDINGS, Verdict, verdict_on
from crawler.store import buffers
from crawler.store.page_feed import FeedWriter
from crawler.store.permissions import EVERY_HOST, keep_to_owner
from crawler.store.records import Page, Site
from crawler.store.store import CATALOG, Store, storage_errors
from crawler.store.totals import Totals
from crawler.store.visits import Visits
from crawler.swarm.marker import WORKER, WORKER_STORES
from crawler.web.addresses import literal_address
from crawler.web.masking import is_secret_name
from crawler.web.outcome import Outcome, Result
from crawler.web.scope import host_key
from crawler.web.seeds import Seed
from crawler.web.sitemaps import SitemapEntry
from crawler.web.urls import host_of, split

logger = logging.getLogger(__name__)

T = TypeVar("T")

_LARGE_PAGE = 100_000  # bytes
_SEEDS_COMPARED = 100_000


def is_stock_spider(spider: Spider) -> bool:
    """Whether it is an ordinary Scrapy spider, which makes its own requests."""
    return not hasattr(spider, "opic_given")


class Session:
    """Owns the store and the frontier. Scrapy's components reach both through it.

    While a commit is being written nothing may use the store. A coroutine calls `await ready()` and then
    has the store until its next `await`; a caller that cannot wait blocks in `write` until the disk is done.

    An error in the store or the frontier ends the run, and what was half done is never committed.
    """

    is_reported = True  # in its progress, its summary and `opic status`
    _BUFFERS = buffers.LARGE

    def __init__(self, crawler: Crawler, options: Options) -> None:
        self.settings = settings = crawler.settings
        assert crawler.spider
        self.spider_name = crawler.spider.name
        self.stock_spider = is_stock_spider(crawler.spider)
        self.options = options
        self.directory = Path(options.store)
        self.network = Network(options)
        self.seeding = Seeding(options, settings)
        self.error: OpicError | None = None
        self.stats = RunStats(options, self.stock_spider)
        self.fetches: set[Fetch] = set()
        self.wake: Callable[[], None] = lambda: None
        self.has_work: Callable[[], bool] = lambda: True  # in flight, or worth waiting for
        self.pages_out = 0
        self.feed: FeedWriter | None = None  # set when `crawler.api.crawl` waits for the pages
        self.remembered: list[str] = []  # the arguments in force that this run was not given
        self._open_store()

    @classmethod
    def of(cls, crawler: Crawler) -> Self:
        session = crawler.get_extension(cls)
        assert session
        return session

    @property
    def budget_left(self) -> int | None:
        most = self.options.max_pages
        return None if most is None else most - self.stats.pages - self.pages_out

    @property
    def has_reached_budget(self) -> bool:
        return self.budget_left == 0

    @property
    def waits_for_others(self) -> bool:
        """Whether work may yet come from other members of a swarm."""
        return False

    @property
    def started(self) -> float:
        return self.frontier.health.started

    @property
    def budget_spent(self) -> bool:
        return self.budget_left == 0 and not self.pages_out and not self.outlasts_budget

    @property
    def outlasts_budget(self) -> bool:
        """Whether the run goes on until it is idle, to fetch its pages' assets or to decide its doubts."""
        return (
            self.config.rules.assets
            or self.frontier.has_doubts
            or any(one.lease.check for one in self.fetches)
        )

    @property
    def totals(self) -> Totals:
        """The totals of the whole crawl, which in a swarm is more than this store."""
        return self.store.totals

    @property
    def share(self) -> float:
        """This process's part of the limits from `opic set`."""
        return 1.0

    @property
    def secret_headers(self) -> list[str]:
        """The names of those in DEFAULT_REQUEST_HEADERS that hold a credential."""
        return list(filter(is_secret_name, map(str, self.settings.getdict("DEFAULT_REQUEST_HEADERS"))))

    @property
    def store_flag(self) -> str:
        """What to add to an `opic` command that is suggested to the user."""
        directory = self.store.directory
        return "" if directory == Path(DEFAULT_STORE) else f" --store {shlex.quote(str(directory))}"

    def verdict(self) -> Verdict:
        return verdict_on(self.stats.record(), self.totals, self.steering, self.store_flag)

    @property
    def exit_status(self) -> int:
        return self.verdict().exit_status

    def start(self) -> None:
        """Called once the event loop runs."""
        self.committer.start(self.fail)

    def closing_lines(self) -> list[str]:
        """What to add to the summary."""
        return []

    async def ready(self) -> None:
        """Wait until no commit is being written."""
        await self.committer.wait_until_idle()

    def attempt(self, action: Callable[..., T], *arguments: Any) -> T | None:
        """Call something that uses the store. An exception fails the run; from then on this returns None."""
        if self.error:
            return None
        try:
            return action(*arguments)
        except Exception as error:
            self.fail(error)
            return None

    def write(self, action: Callable[..., T], *arguments: Any) -> T | None:
        """`attempt` something that changes the store, and schedule a commit."""
        self.attempt(self.committer.join)
        result = self.attempt(action, *arguments)
        if not self.error:
            self.committer.changed()
        self.wake()
        return result

    async def add_seeds(self, seeds: Sequence[Seed]) -> None:
        if sites := self.options.sites:
            seeds = [without_fallback(sites, seed) for seed in seeds]
        for seed in seeds:
            if literal_address(host := host_of(split(seed.url)[0])):
                self.network.trust(host)
        self.stats.seeds += len(seeds)
        await self.ready()
        if private := [split(seed.url)[0].partition("://")[2] for seed in seeds if seed.credentials]:
            self.write(keep_to_owner, self.store, private)
        self.write(self.frontier.add, seeds)

    async def add_listed(self, fetch: Fetch, entries: Sequence[SitemapEntry]) -> None:
        """Queue part of what a sitemap lists."""
        await self.ready()
        self.write(self.frontier.add_listed, fetch.lease, entries)

    async def read_note(self, key: str) -> Any:
        """An entry of the store's catalog, or None."""
        await self.ready()
        return self.attempt(self.store.catalog.get, key)

    async def write_note(self, key: str, value: object) -> None:
        await self.ready()
        self.write(self.store.catalog.set, key, value)

    def lease(self, limit: int) -> list[Lease]:
        left = self.budget_left
        self.frontier.only_assets = left == 0
        limit = min(limit, left or limit)
        leases = self.attempt(self.frontier.lease, limit) or []
        if self.store.pages.dirty and not self.error:
            self.committer.changed()
        return leases

    def begin(self, fetch: Fetch) -> None:
        self.fetches.add(fetch)
        self.pages_out += fetch.lease.uses_budget
        if fetch.lease.kind is Kind.PAGE and not self._accounts.has_begun:
            self._note_first_page()

    async def prepare(self, fetch: Fetch, outcome: Outcome) -> None:
        """Work out what storing a page will need. A revisit seldom needs any of it."""
        if outcome.result is not Result.FETCHED or (lease := fetch.lease).revisit:
            return
        await self.ready()
        try:
            if not self.error:
                compression, learner = self.store.content_file.compression, self.frontier.learner
                compressor = compression.compressor(compression.newest)
                await preparing.prepare(lease.url, outcome, compressor, learner.sample_bytes(lease))
        except Exception as error:
            self.fail(error)

    async def judge(self, fetch: Fetch, outcome: Outcome) -> Outcome:
        """The outcome of a page's request, or what to record in its place if it may be a wall."""
        await self.ready()
        if fetch.lease.revisit and outcome.size > _LARGE_PAGE and not outcome.differences:
            await self._compare_aside(fetch.lease, outcome)
        if not self.options.detect_walls or fetch not in self.fetches:
            return outcome
        return self.attempt(self.frontier.judge, fetch.lease, outcome) or outcome

    async def end(self, fetch: Fetch, outcome: Outcome | None) -> Page | None:
        """Every fetch ends here. It is counted and logged, its page stored and its lease settled.

        Without an outcome the lease is given back, and its page stays queued. Return the page's record.
        """
        await self.ready()
        return self.end_now(fetch, outcome)

    def end_now(self, fetch: Fetch, outcome: Outcome | None) -> Page | None:
        """`end` for a caller that cannot wait. It blocks while a commit is being written."""
        if fetch not in self.fetches:
            return None
        self.attempt(self.committer.join)
        self.fetches.remove(fetch)
        self.pages_out -= fetch.lease.uses_budget
        self.network.free_memory(fetch)
        if outcome is None:
            return self.write(self.frontier.release, fetch.lease)
        self.stats.count(fetch.lease, outcome)
        if fetch.lease.kind is not Kind.ADDRESS:
            self.committer.log.add(fetch.lease, outcome)
        page = self.write(self.frontier.record, fetch.lease, outcome)
        is_news = outcome.result is Result.FETCHED and outcome.changed and not outcome.noindex
        if self.feed and page and is_news and fetch.lease.is_page:
            self.feed.add(page.id)
        return page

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

    async def finish(self, reason: str, before_closing: Callable[[], None]) -> None:
        await self.committer.stop()
        self.network.dns.close()
        self.stats.finish_reason = reason
        self.attempt(self._accounts.complete_tally, reason, self._is_own)
        if not self.exit_status:
            self.attempt(self._accounts.end_well, reason)
        self.attempt(self.committer.log.write)
        self._close_frontier(reason)
        self.attempt(before_closing)
        self.attempt(self.store.close)
        with suppress(Exception):  # whatever went wrong has been reported
            self.store.abandon()

    async def _compare_aside(self, lease: Lease, outcome: Outcome) -> None:
        """Compare a large page with its copy in a thread, so that the event loop goes on."""
        if not (page := self.attempt(self.frontier.leased_page, lease)) or not page.body_at:
            return
        digest = page.digest
        if compare := self.attempt(Visits(self.store).comparison, page, lease.url, outcome):
            outcome.differences = {digest: await asyncio.to_thread(compare)}
            await self.ready()

    def _note_first_page(self) -> None:
        self.write(self._accounts.begin, self.started)

    def _is_own(self, site: Site) -> bool:
        return host_key(self.store.index.site_name(site.id)) not in self.steering.blocked

    def _prepare(self) -> Steering:
        """Make the checks that need no open store, and return the current steering."""
        options, directory = self.options, self.directory
        if options.worker and not options.workers:
            raise UsageError("a worker needs a swarm to join: add --swarm redis://HOST:6379/0")
        if not (self.stock_spider or options.seeds or options.sweep or (directory / CATALOG).exists()):
            raise UsageError(f"give seeds, as with --seeds FILE: there is no crawl to resume at {directory}")
        if options.is_default_store and not self.stock_spider:
            resuming.refuse_foreign_crawl(
                directory, self.spider_name, self.seeding.first_sites(_SEEDS_COMPARED)
            )
        self._merge_leftovers()
        self.steering_source: SteeringSource = SteeringFiles(directory)
        with storage_errors(directory):
            return self.steering_source.read()

    def _merge_leftovers(self) -> None:
        if (self.directory / WORKER_STORES).exists():
            from crawler.swarm.admin.merge import merge_local_workers

            merge_local_workers(self.directory, lambda *_: None)

    def _open_frontier(self) -> None:
        store = self.store
        if worker := store.catalog.get(WORKER):
            advice = f"add --swarm {worker['swarm']}, or `opic merge` it into a store of its own"
            raise UsageError(f"{store.directory} is the store of a worker: {advice}")
        self.config = self.options.frontier_config(stored_rules(store.catalog))
        self.config.own_requests = self.stock_spider
        self.frontier = Frontier(store, self.config, time.time)

    def _close_frontier(self, reason: str) -> None:
        held_back = self.steering.blocked and self.store.totals.count("queued")
        if self.stock_spider and reason == "finished" and not held_back:
            self.attempt(self.frontier.requests.finish_round)
        self.attempt(self.frontier.close, reason in ENDINGS)

    def _committed(self) -> None:
        self.wake()

    def _open_store(self) -> None:
        # Read before the lock is taken, as any `opic stop` from then on is meant for this run.
        self.steering = self._prepare()
        self.store = Store(self.directory, create=True, buffers=self._BUFFERS)
        try:
            with storage_errors(self.directory):
                self._open()
        except BaseException:
            self.store.abandon()
            raise

    def _open(self) -> None:
        store, catalog = self.store, self.store.catalog
        file = self.settings.get(FILE_SETTING, CrawlFile())
        resuming.claim(store, self.spider_name, self.stock_spider)
        self.remembered = resuming.remembered_arguments(catalog, self.options, file)
        if private := self._private_hosts():
            keep_to_owner(store, private)
        self._open_frontier()
        self._accounts = Accounts(store, self.frontier, self.stats, self.store_flag)
        self.committer = Committer(store, self._committed)
        self.seeding.resume(catalog)
        catalog.set("user_agent", self.settings["USER_AGENT"])
        catalog.set("agent", self.config.politeness.agent)
        selectors.remember(catalog, vars(self.options))
        selectors.remember_sites(catalog, {host: vars(site) for host, site in self.options.sites.items()})
        own_fields.remember(catalog, {host: site.fields for host, site in self.options.sites.items()})
        file.remember(catalog)
        apply_rules(store, self.config.rules)
        self.network.guard.seed_addresses.update(store.index.seed_addresses())
        store.before_commit.append(self._save)
        store.commit()

    def _private_hosts(self) -> list[str]:
        in_settings = [EVERY_HOST] if self.settings["HTTPAUTH_PASS"] or self.secret_headers else []
        return in_settings + [host for host, site in self.options.sites.items() if site.is_private]

    def _outage_since(self) -> float | None:
        health = self.frontier.health
        return health.lost_at if health.in_outage(time.time()) else None

    def _run_record(self) -> dict[str, Any]:
        return self.stats.record() | {"outage_since": self._outage_since()}

    def _save(self) -> None:
        self._accounts.note_walls()
        if self.is_reported:
            self.store.catalog.set("run", self._run_record())
        self.store.index.add_seed_addresses(self.network.new_seed_addresses)
        self.network.new_seed_addresses.clear()
