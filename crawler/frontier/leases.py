"""Leases: the frontier's permits to send one request."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from crawler.store.records import Site
from crawler.web.outcome import Outcome
from crawler.web.robots import RobotsRules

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
    was_rendered: bool = False  # its copy
    asset: bool = False  # of the kind PAGE, but fetched because a page needs it
    is_named: bool = False  # by a seed or by `allow`, so that no rule for a signed-in crawl refuses it
    hops: int = 0  # redirects in a row that lead to the page; 0 if a link does
    check: Check | None = None
    kept: Outcome | None = None  # with `Check.KEPT`
    attempts: int = 0  # failed tries before this one
    is_last_try: bool = False
    copy_size: int = 0  # of the page's own stored body: 0 for none or a duplicate
    fail_reason: str = ""  # a stock spider's request to a dead site fails with this, unsent
    validators: dict[str, str] | None = None  # headers that make a revisit conditional
    proxy: tuple[str | None, bytes | None] | None = None  # for robots.txt: a request's own, and its login
    good_until: float = math.inf  # in a swarm; by the wall clock, which goes on while a machine sleeps

    @property
    def is_page(self) -> bool:
        return self.kind is Kind.PAGE and not self.asset

    @property
    def uses_budget(self) -> bool:
        return self.kind is Kind.PAGE and not self.asset and not self.check


class Gate(Protocol):
    """In a swarm: says which sites are this member's to ask."""

    good_until: float

    def opens_at(self, site: Site, now: float) -> float:
        """When the site may be asked. If that is never, it waits for `Frontier.reschedule`."""
