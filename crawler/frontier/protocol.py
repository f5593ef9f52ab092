"""What a crawl asks of a frontier, embedded or shared."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Protocol

from crawler.frontier.steering import Steering
from crawler.store.records import Page
from crawler.web.robots import RobotsRules
from crawler.web.seeds import Seed
from crawler.web.sitemaps import Entry
from crawler.web.urls import MAX_URL_LENGTH

Clock = Callable[[], float]


class Kind(Enum):
    """Everything sent to a site is leased, so that all of it obeys the site's delay."""

    PAGE = auto()
    ROBOTS = auto()
    SITEMAP = auto()
    ADDRESS = auto()  # look the host up, so that its address's delay holds from the first request


class Result(Enum):
    FETCHED = auto()
    UNCHANGED = auto()  # 304
    REDIRECTED = auto()
    UNWANTED = auto()  # dropped at the headers
    FAILED = auto()  # for good
    RETRY = auto()  # this page failed, perhaps only this once
    THROTTLED = auto()  # the site asked us to wait
    UNREACHABLE = auto()  # the site failed, not the page
    REFUSED = auto()  # by robots.txt or the address guard; nothing was sent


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
    doomed: str = ""  # for a spider's own request: why its site never answered. It is failed, not sent
    validators: dict[str, str] | None = None  # headers that make a revisit conditional
    # In a swarm:
    good_until: float = math.inf  # by the wall clock, which goes on while a machine sleeps
    cookies: Sequence[tuple[str, list[str]]] = ()  # that the site set while redirecting, with their URLs


@dataclass(slots=True, eq=False)
class Outcome:
    result: Result
    reason: str = ""
    status: int = 0
    head: bytes = b""
    body: bytes = b""
    media_type: str = ""
    address: str | None = None
    latency: float = 0.0  # until the headers
    seconds: float = 0.0  # until the last byte
    retry_after: float | None = None
    location: str = ""
    has_cookies: bool = False
    links: Sequence[str] = ()
    # The links' shares of the cash, if they are not equal. One below 1 also scales a link's starting cash.
    weights: Sequence[float] | None = None
    skeleton: int | None = None  # equal for pages that say the same; see `web.text.skeleton`
    noindex: bool = False
    rendered: bool = False
    dropped: dict[str, int] = field(default_factory=dict)
    # For a spider's own request, in place of `links`: the doc ids of the requests that it led to.
    targets: Sequence[int] | None = None
    again: bool = False  # its middlewares want another try

    @property
    def reached_site(self) -> bool:
        return self.result not in (Result.REFUSED, Result.UNREACHABLE)

    @property
    def may_pass(self) -> bool:
        """Whether it failed in a way that another try could mend."""
        return self.result in (Result.RETRY, Result.THROTTLED, Result.UNREACHABLE)

    def short_links(self) -> tuple[Sequence[str], Sequence[float] | None]:
        """The links that are not too long to record, and their weights."""
        links, weights = self.links, self.weights
        if max(map(len, links), default=0) <= MAX_URL_LENGTH:
            return links, weights
        kept = [at for at, link in enumerate(links) if len(link) <= MAX_URL_LENGTH]
        return [links[at] for at in kept], weights and [weights[at] for at in kept]


class Frontier(Protocol):
    """Every lease ends in one `settle` or `release`. Ending it again changes nothing."""

    def add(self, seeds: Sequence[Seed]) -> None:
        """Queue seeds and widen the scope to them. A known URL keeps its state."""

    def add_listed(self, lease: Lease, entries: Sequence[Entry]) -> None:
        """Queue part of what a leased sitemap lists."""

    def lease(self, limit: int) -> list[Lease]:
        """Up to `limit` requests that may be sent right now, the most important first."""

    def settle(self, lease: Lease, outcome: Outcome) -> Page | None:
        """Record what happened. Return the page's record, which is valid until the next commit."""

    def release(self, lease: Lease) -> None:
        """Give a lease back without a result."""

    def next_wake(self) -> float | None:
        """When `lease` may next have something, unless a lease ends first. None if nothing waits."""

    def upcoming(self, seconds: float) -> list[str]:
        """Some of the sites that become ready within this time."""

    def steer(self, steering: Steering) -> None:
        """Take up the blocked sites and the sites' own delays."""

    def close(self, finished: bool = True) -> None:
        """End this run. A refresh that is not finished is resumed by the next."""
