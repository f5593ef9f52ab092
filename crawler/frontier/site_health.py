"""Recognising outages, bans and overloaded addresses from the outcomes of a site's requests."""

import math
from dataclasses import dataclass

from crawler.frontier.leases import Kind, Lease
from crawler.frontier.politeness import SITE_FAILURE, SUSPENSION_SECONDS, Politeness
from crawler.store.records import Page, Site, SiteFlag, State
from crawler.web.addresses import NO_ADDRESS
from crawler.web.outcome import SIGN_IN_FAILED, WALL_REASONS, Outcome, Result
from crawler.web.urls import host_of

CLOCK_SLACK = 5.0  # a clock that goes back by more seconds than this has been set
REFUSALS_IN_A_ROW = 5
WITHHELD = 254  # in place of a page's attempts: its last fetch was withheld, and it has all its tries
LONGEST_ADDRESS_PAUSE = 60.0
_REFUSING = (401, 403, 418, 451)
_DOWN = (0, 502, 503, 504)  # statuses of failures that are seldom one page's own; 0 is no answer
_PROBE_SECONDS = 10.0  # with 15 s to connect, the end of an outage is seen within half a minute
_THROTTLED_HOSTS = 3
_THROTTLING_SECONDS = 2 * LONGEST_ADDRESS_PAUSE
_MOST_ADDRESSES = 10_000


def is_wall(outcome: Outcome) -> bool:
    return outcome.result is Result.FAILED and outcome.reason in WALL_REASONS


def is_turned_away(outcome: Outcome) -> bool:
    """Whether the site would not show the page to this client. That says nothing of its content."""
    return is_wall(outcome) or (outcome.result is Result.FAILED and outcome.status in _REFUSING)


def is_withheld(page: Page, outcome: Outcome) -> bool:
    """Whether a wall stands before the page, or a page that used to work is refused. It keeps its state."""
    return is_wall(outcome) or (page.state == State.FETCHED and is_turned_away(outcome))


def tries_used(attempts: int) -> int:
    return 0 if attempts == WITHHELD else attempts


def wall_wait(mode: str) -> float:
    """How long a page waits whose first fetch met a wall. An endless wait lasts until the next run."""
    return SUSPENSION_SECONDS if mode == "continuous" else math.inf


@dataclass
class Consequences:
    """What the frontier must do about an outcome, beyond saving the site's record."""

    works: bool = False  # the page becomes the one that its site's probes ask for
    suspect: bool = False  # the page has failed, but is queued again if a ban is found
    banned: bool = False  # queue the site's suspects again
    address_pause: float = 0.0


class SiteHealth:
    """Judges each outcome against what the crawl has seen lately, and updates its site's record.

    An outage begins when a site that answered in this run cannot be reached, and ends with any answer from
    any site. While it lasts, for up to `patience` seconds, failures do not add up to a suspension.
    """

    def __init__(self, started: float) -> None:
        self.patience = 0.0
        self.started = started
        self.answered_at = self.lost_at = 0.0
        self._throttled: dict[bytes, dict[str, float]] = {}  # by address: when each host last sent a 429

    def in_outage(self, now: float) -> bool:
        return self.lost_at > self.answered_at and now - self.lost_at < self.patience

    def set_back(self, seconds: float) -> None:
        self.started -= seconds
        self.answered_at -= seconds
        self.lost_at -= seconds
        self._throttled.clear()

    def observe(
        self,
        politeness: Politeness,
        site: Site,
        lease: Lease,
        page: Page | None,
        outcome: Outcome,
        now: float,
    ) -> Consequences:
        """Call after something was sent to the site. `page` is the leased one, not yet settled."""
        result, score, is_probe = outcome.result, site.failure_score, lease.kind is Kind.PROBE
        first_try = not page or not tries_used(page.attempts)
        is_down = result is Result.UNREACHABLE or (result is Result.RETRY and outcome.status in _DOWN)
        was_lost = not site.answered_at
        politeness.note_answer(site, lease.site, outcome, now)
        if not is_down:
            site.answered_at, self.answered_at = now, max(now, self.lost_at)
        if result is Result.HELD:
            return Consequences()
        if is_turned_away(outcome) and lease.kind is not Kind.SITEMAP:
            return self._turned_away(politeness, site, page, outcome, now)
        if outcome.reason == SIGN_IN_FAILED:  # waiting does not help
            politeness.suspend(site, now)
        elif result is Result.UNREACHABLE or (is_probe and is_down):
            self._unreachable(politeness, site, outcome, now)
        elif is_probe and result is not Result.THROTTLED:
            # The site is there, so the failures were the pages' own.
            site.flags &= ~SiteFlag.PROBE
            site.refusals = 0
            if was_lost:
                site.failure_score, site.suspended_at = 0, 0.0
        else:
            politeness.count_result(site, outcome, first_try, now)
            if page and is_down and site.last_shown and score < SITE_FAILURE <= site.failure_score:
                site.flags |= SiteFlag.PROBE
            if lease.kind is Kind.SITEMAP and result is Result.RETRY:
                site.ready_at = max(site.ready_at, now + politeness.retry_delay)
        if works := page is not None and result in (Result.FETCHED, Result.UNCHANGED):
            site.refusals, site.suspended_for = 0, 0.0
        return Consequences(works, address_pause=self._address_pause(politeness, site, lease, outcome, now))

    def _unreachable(self, politeness: Politeness, site: Site, outcome: Outcome, now: float) -> None:
        # A continuous crawl may have been restarted in the middle of an outage.
        was_answering = site.answered_at >= self.started or (site.answered_at and self.patience == math.inf)
        if was_answering and self.lost_at <= self.answered_at and outcome.reason != "credentials_needed":
            self.lost_at = max(now, math.nextafter(self.answered_at, math.inf))
        site.answered_at = 0.0
        if self.in_outage(now) and not site.suspended_at:
            lasted = now - self.lost_at
            pause = min(max(lasted, politeness.retry_delay, 0.1), _PROBE_SECONDS, self.patience - lasted)
            site.failure_score, site.ready_at = SITE_FAILURE, max(site.ready_at, now + pause)
        else:
            politeness.count_site_failure(site, outcome, now)

    def _turned_away(
        self, politeness: Politeness, site: Site, page: Page | None, outcome: Outcome, now: float
    ) -> Consequences:
        if not site.suspended_at:
            site.failure_score = 0
        if page is None:  # the probe: a page that worked is refused too
            politeness.suspend(site, now)
            return Consequences(banned=True)
        if is_withheld(page, outcome):
            # Only a page's first refusal counts, or a few that stay shut would block their site in every run.
            site.refusals += page.attempts != WITHHELD
            if site.refusals >= REFUSALS_IN_A_ROW:
                politeness.suspend(site, now)
                return Consequences(banned=True)
        elif page.state == State.QUEUED and site.last_shown:
            site.refusals = min(site.refusals + 1, REFUSALS_IN_A_ROW)
            if site.refusals == REFUSALS_IN_A_ROW:
                site.flags |= SiteFlag.PROBE
            return Consequences(suspect=True)
        return Consequences()

    def _address_pause(
        self, politeness: Politeness, site: Site, lease: Lease, outcome: Outcome, now: float
    ) -> float:
        """How long all sites on this one's address wait, once several of its host names have sent a 429."""
        if outcome.status != 429 or site.address == NO_ADDRESS:
            return 0.0
        if len(self._throttled) > _MOST_ADDRESSES:
            self._throttled.clear()
        earlier = self._throttled.get(site.address, {})
        hosts = {host: at for host, at in earlier.items() if abs(now - at) < _THROTTLING_SECONDS}
        self._throttled[site.address] = hosts = hosts | {host_of(lease.site): now}
        if len(hosts) < _THROTTLED_HOSTS:
            return 0.0
        pause = max(politeness.backoff(len(hosts) - _THROTTLED_HOSTS + 1), outcome.retry_after or 0.0)
        return min(pause, LONGEST_ADDRESS_PAUSE)
