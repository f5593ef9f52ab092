"""The `Frontier` protocol, which the embedded and the swarm's frontier implement, and its leases."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from crawler.frontier.steering import Steering
from crawler.store.records import Page
from crawler.web.outcome import Outcome
from crawler.web.robots import RobotsRules
from crawler.web.seeds import Seed
from crawler.web.sitemaps import Entry

Clock = Callable[[], float]


class Kind(Enum):
    """Everything sent to a site is leased, so that all of it obeys the site's delay."""

    PAGE = auto()
    ROBOTS = auto()
    SITEMAP = auto()
    ADDRESS = auto()  # look the host up, so that its address's delay holds from the first request
    PROBE = auto()  # ask again for a page that worked, to tell a site's trouble from its pages' own


class Check(Enum):
    """Why a page is leased outside the queue and the budget: to tell whether a reply was a wall."""

    SECOND = auto()  # its last reply is in doubt
    KEPT = auto()  # its last reply has turned out to be real, so nothing is sent
    CONTROL = auto()  # only to see whether it is healthy; nothing is stored


@dataclass(slots=True, eq=False)
class Lease:
    kind: Kind
    url: str
    site: str
    site_id: int
    doc_id: int = 0
    depth: int = 0
    site_flags: int = 0
    address: bytes = bytes(16)  # the site's, as last recorded
    robots: RobotsRules | None = None
    revisit: bool = False
    asset: bool = False  # of the kind PAGE, but fetched because a page needs it
    is_named: bool = False  # by a seed or by `allow`, so that no rule for a signed-in crawl refuses it
    hops: int = 0  # redirects in a row that lead to the page; 0 if a link does
    check: Check | None = None
    kept: Outcome | None = None  # with `Check.KEPT`
    attempts: int = 0  # failed tries before this one
    is_last_try: bool = False
    copy_size: int = 0  # of the page's own stored body: 0 for none or a duplicate, -1 if unknown
    fail_reason: str = ""  # a stock spider's request to a dead site fails with this, unsent
    validators: dict[str, str] | None = None  # headers that make a revisit conditional
    proxy: tuple[str | None, bytes | None] | None = None  # for robots.txt: a request's own, and its login
    # In a swarm:
    good_until: float = math.inf  # by the wall clock, which goes on while a machine sleeps
    cookies: Sequence[tuple[str, list[str]]] = ()  # that the site set while redirecting, with their URLs

    @property
    def is_page(self) -> bool:
        return self.kind is Kind.PAGE and not self.asset

    @property
    def uses_budget(self) -> bool:
        return self.kind is Kind.PAGE and not self.asset and not self.check


class OutageWatch(Protocol):
    """What a run sets and reads of its frontier's `Trouble`."""

    patience: float  # how long an outage is waited out
    answered_at: float
    lost_at: float

    def in_outage(self, now: float) -> bool: ...


class Frontier(Protocol):
    """Every lease ends in one `settle` or `release`. Ending it again changes nothing."""

    only_assets: bool  # set while the budget allows no more pages

    @property
    def has_doubts(self) -> bool:
        """Whether some replies wait for checks, which a spent budget does not stop."""

    @property
    def trouble(self) -> OutageWatch: ...

    def add(self, seeds: Sequence[Seed]) -> None:
        """Queue seeds and widen the scope to them. A known URL keeps its state."""

    def add_listed(self, lease: Lease, entries: Sequence[Entry]) -> None:
        """Queue part of what a leased sitemap lists."""

    def lease(self, limit: int) -> list[Lease]:
        """Up to `limit` requests that may be sent right now, the most important first."""

    def now(self) -> float:
        """The time on the frontier's clock."""

    def judge(self, lease: Lease, outcome: Outcome) -> Outcome:
        """Call before a page's reply is used. Return it or, if it may be a wall, what to record instead."""

    def leased_page(self, lease: Lease) -> Page | None:
        """The leased page's record in this process's store. None once the lease has ended."""

    def settle(self, lease: Lease, outcome: Outcome) -> Page | None:
        """End a lease and act on its outcome. A fetched page must be stored first, as `record` does.

        Return the page's record, which is valid until the next commit.
        """

    def release(self, lease: Lease) -> None:
        """Give a lease back without a result."""

    def next_wake(self) -> float | None:
        """When `lease` may next have something, unless a lease ends first. None if nothing waits."""

    def upcoming(self, seconds: float) -> list[str]:
        """Some of the sites that become ready within this time."""

    def steer(self, steering: Steering) -> None:
        """Apply the blocked sites and per-site delays of `opic set`."""

    def close(self, finished: bool = True) -> None:
        """End this run. A refresh that is not finished is resumed by the next."""
