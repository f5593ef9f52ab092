"""A frontier that leases only what it is asked for, as `opic get`, `map`, `serve` and `mcp` need.

Delays, robots.txt, walls and the store's records work as in any crawl. Links are recorded and stay queued for
a later one. What has been asked is kept in memory alone: whoever asked does so again after a crash.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from crawler.frontier import priority_ranges
from crawler.frontier.config import FrontierConfig
from crawler.frontier.frontier import Frontier
from crawler.frontier.leases import Check, Kind, Lease
from crawler.frontier.leasing import LeaseBuilder
from crawler.frontier.site_scheduler import SiteScheduler
from crawler.store.records import UNIT, Page, PageFlag, Site, SiteFlag, State
from crawler.store.schema import sort_key
from crawler.store.store import Store
from crawler.web.depth import UNLINKED
from crawler.web.outcome import AVOIDING_RULES, Outcome, Result
from crawler.web.scope import host_key
from crawler.web.sitemaps import SitemapEntry
from crawler.web.urls import split

MOST_LISTED = 100_000  # entries of one sitemap


@dataclass(eq=False)
class Ask:
    """One wish for a page or a sitemap. Several for the same page share a request."""

    number: int
    url: str
    is_sitemap: bool
    is_urgent: bool  # it goes before all that are not
    patience: float  # it fails at once if its site must be left alone for longer
    doc_id: int = 0
    is_held: bool = False  # its reply may be a wall, which the frontier is checking
    listed: list[tuple[str, bool]] = field(default_factory=list)


class _Scheduler(SiteScheduler):
    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.asks: defaultdict[int, list[Ask]] = defaultdict(list)  # by site

    def next_ask(self, site: Site) -> Ask | None:
        waiting = (
            ask
            for ask in self.asks.get(site.id, ())
            if not ask.is_held and ask.doc_id not in self.leased_pages
        )
        return max(waiting, key=lambda ask: ask.is_urgent, default=None)

    def schedule(self, site: Site, now: float) -> None:
        ask = self.next_ask(site)
        if self._is_busy(site):
            self.sites.hold(site.id)
        elif ask or self._walls.wants_turn(site, lambda: False):
            rank = priority_ranges.ASSET - (not (ask and ask.is_urgent))
            self.sites.schedule(site.id, sort_key(rank, 1), self.ready_at(site), now)
            if self._is_blocked(self._store.index.site_name(site.id)):
                self.sites.hold(site.id)
        elif site.flags & (SiteFlag.SITEMAPS | SiteFlag.PROBE) or self._queue.best(site.id, ()):
            self.sites.hold_until_offer(site.id)  # its row is the next crawl's
        else:
            self.sites.remove(site.id)


class _Builder(LeaseBuilder):
    _scheduler: _Scheduler

    def next_lease(self, site: Site, name: str, now: float) -> Lease | None:
        page, check = self._walls.next_check(site, now) or (None, None)
        ask = self._scheduler.next_ask(site)
        if not (page or ask) or self._scheduler.ready_at(site) > now:
            return None
        if isinstance(robots := self._robots_or_prerequisite(site, name, now), Lease):
            return robots
        if ask and not page:
            if ask.is_sitemap:
                return Lease(Kind.SITEMAP, ask.url, name, site.id, robots=robots)
            page = self._store.pages[ask.doc_id]
        assert page
        if check in (Check.SECOND, Check.KEPT):
            self._disposition.ask_again(page)
        return self._page_lease(page, self._store.index.url(page), name, check, robots)


class OnRequestFrontier(Frontier):
    """Each `Ask` gets one entry in `answers`, unless it is cancelled. Send those on after the next commit."""

    _SCHEDULER, _BUILDER = _Scheduler, _Builder
    _scheduler: _Scheduler

    def __init__(self, store: Store, config: FrontierConfig, trusts_seeds: bool) -> None:
        super().__init__(store, config)
        self.answers: list[tuple[int, dict[str, Any]]] = []
        self._trusts_seeds = trusts_seeds

    def ask(self, ask: Ask) -> None:
        store = self._store
        if host_key(split(ask.url)[0]) in self._scheduler.steering.blocked:
            return self._answer(ask, Result.REFUSED, "blocked")
        if ask.is_sitemap:
            site = store.site_named(split(ask.url)[0])
        else:
            page, is_new = self.discovery.seen.find_or_add(ask.url)
            if rule := self._admit(page, ask.url, is_new):
                return self._answer(ask, Result.REFUSED, rule)
            site, ask.doc_id = store.sites[page.site_id], page.id
        self._scheduler.asks[site.id].append(ask)
        self._answer_impatient(site)
        self.reschedule([site.id])
        return None

    def cancel(self, number: int) -> None:
        for site_id in list(self._scheduler.asks):
            self._take(site_id, lambda ask: ask.number == number)

    def add_listed(self, lease: Lease, entries: Sequence[SitemapEntry]) -> None:
        for ask in self._scheduler.asks.get(lease.site_id, ()):
            if ask.is_sitemap and ask.url == lease.url:
                ask.listed += [
                    (entry.url, entry.is_sitemap) for entry in entries[: MOST_LISTED - len(ask.listed)]
                ]

    def record(self, lease: Lease, outcome: Outcome) -> Page | None:
        page = super().record(lease, outcome)
        site, result = self._store.sites[lease.site_id], outcome.result
        if lease.kind is Kind.ROBOTS and result is not Result.FETCHED:
            ended = self._take(site.id, lambda ask: True)
        elif lease.kind is Kind.SITEMAP:
            ended = self._take(site.id, lambda ask: ask.is_sitemap and ask.url == lease.url)
        elif lease.kind is Kind.PAGE and result is Result.HELD and lease.check is not Check.CONTROL:
            ended = []
            for ask in self._scheduler.asks.get(site.id, ()):
                ask.is_held |= ask.doc_id == lease.doc_id
        else:
            is_stored = lease.kind is Kind.PAGE and lease.check is not Check.CONTROL
            ended = self._take(site.id, lambda ask: is_stored and ask.doc_id == lease.doc_id)
        for ask in ended:
            self._answer(ask, result, outcome.reason, outcome)
        self._answer_impatient(site)
        return page

    def answer_held(self) -> None:
        """Call now and then. A held reply that no check will decide any more was a wall."""
        for site_id in () if self.has_doubts or self._scheduler.leases else list(self._scheduler.asks):
            for ask in self._take(site_id, lambda ask: ask.is_held):
                self._answer(ask, Result.HELD, "wall")

    def _admit(self, page: Page, url: str, is_new: bool) -> str | None:
        """Queue the page whatever the scope. Return the rule, if the store's owner has ruled it out."""
        rule = self._store.labels[page.reason] if page.state == State.EXCLUDED else ""
        if is_new:
            page.depth = UNLINKED
        if rule == "deleted" or rule in AVOIDING_RULES:
            return rule
        refusal = self.discovery.scope.patterns.refusal(url, *split(url), from_seed=True)
        if refusal and not page.flags & PageFlag.SEED:
            if is_new:
                self.discovery.exclude(page, refusal)
            return refusal
        if page.flags & PageFlag.ASSET:
            return "asset"
        if is_new or page.state == State.EXCLUDED:
            self.discovery.ledger.mint(page, 0 if page.cash else UNIT)
            page.flags &= ~PageFlag.BARRED
            self._store.set_state(page, State.QUEUED)
            self.queue.push(page)
        return None

    def _answer_impatient(self, site: Site) -> None:
        wait = self._scheduler.ready_at(site) - self.now()
        for ask in self._take(
            site.id, lambda ask: wait > ask.patience and ask.doc_id not in self._scheduler.leased_pages
        ):
            self._answer(ask, Result.THROTTLED, "site_waiting", seconds=wait)

    def _take(self, site_id: int, is_meant: Callable[[Ask], bool]) -> list[Ask]:
        asks = self._scheduler.asks.pop(site_id, [])
        taken = list(filter(is_meant, asks))
        if left := [ask for ask in asks if ask not in taken]:
            self._scheduler.asks[site_id] = left
        return taken

    def _answer(
        self, ask: Ask, result: Result, reason: str, outcome: Outcome | None = None, seconds: float = 0
    ) -> None:
        answer: dict[str, Any] = {
            "result": result.name,
            "reason": reason,
            "seconds": seconds,
            "listed": ask.listed,
        }
        if outcome:
            answer |= {
                "status": outcome.status,
                "location": outcome.location,
                "media_type": outcome.media_type,
            }
        self.answers.append((ask.number, answer))

    def _lease_from(self, site: Site, now: float) -> Lease | None:
        if (lease := super()._lease_from(site, now)) and not self._trusts_seeds:
            lease.site_flags &= ~SiteFlag.SEED  # which would let it reach a private address
        return lease
