"""Politeness: a site's delay, back-off and suspension, from its record and its last answer."""

from dataclasses import dataclass, field

from crawler.store.records import Site, SiteFlag
from crawler.web.addresses import NO_ADDRESS, pack_address
from crawler.web.outcome import Outcome, Result
from crawler.web.scope import for_site, host_key

SUSPENSION_SECONDS = 1800.0  # the first time
_LONGEST_SUSPENSION = 4 * 86400.0
REVIVAL_SECONDS = 10.0  # between looks at the sites that are suspended
_LONGEST_ADAPTIVE_DELAY = 30.0
_LONGEST_BACKOFF = 600.0
_LATENCY_FACTOR = 2.0

# Failures add to a site's failure score until a good answer clears it. A broken page counts for much
# less than a refused connection.
SITE_FAILURE = 12
_OVERLOAD_FAILURE = 4
_PAGE_FAILURE = 1
_DEAD = 4 * SITE_FAILURE
_NEVER_ALIVE = 3 * SITE_FAILURE
_MOST_SITES = 100_000


@dataclass
class Politeness:
    """The settings that pace requests, and the rules that apply them to a site's record."""

    delay: float = 1.0
    address_delay: float = 0.25
    concurrency: int = 1
    retries: int = 2
    retry_delay: float = 2.0
    max_redirects: int = 20
    obey_robots: bool = True
    agent: str = "opic"
    site_delays: dict[str, float] = field(default_factory=dict)  # by host key
    steered_delays: dict[str, float] = field(default_factory=dict)  # from `opic set`; they come first

    def site_delay(self, site: Site, name: str) -> float:
        own = for_site(self.site_delays, name) if self.site_delays else None
        delay = self.delay if own is None else own
        if self.steered_delays:
            delay = self.steered_delays.get(host_key(name), delay)
        return max(
            delay, site.crawl_delay if self.obey_robots else 0.0, self._adaptive(site) if delay else 0.0
        )

    def shared_delays(self, site: Site, name: str) -> list[tuple[bytes | str, float]]:
        """The delays that the site shares with others: its host's (over both schemes) and its address's."""
        if not self.delay:
            return []
        delays: list[tuple[bytes | str, float]] = [(name.partition("://")[2], self.site_delay(site, name))]
        if self.address_delay and site.address != NO_ADDRESS:
            slowdown = max(1.0, self._adaptive(site) / self.delay)
            delays.append((site.address, min(self.address_delay * slowdown, max(self.address_delay, 5.0))))
        return delays

    def backoff(self, failures: int) -> float:
        return min(self.retry_delay * 2.0 ** min(failures - 1, 20), _LONGEST_BACKOFF)

    def failures_in_a_row(self, site: Site) -> int:
        return site.failure_score // SITE_FAILURE

    def note_answer(self, site: Site, name: str, outcome: Outcome, now: float) -> None:
        """Update a site's address, latency and wait after something was sent to it."""
        if outcome.address:
            site.address = pack_address(outcome.address)
        if outcome.status:
            site.flags |= SiteFlag.ANSWERED
        if outcome.latency:
            # Quick to back off, slow to speed up again.
            weight = 0.7 if outcome.latency > site.latency else 0.3
            site.latency += weight * (outcome.latency - site.latency)
        pause = max(self.site_delay(site, name) if self.concurrency == 1 else 0.0, outcome.retry_after or 0.0)
        site.ready_at = max(site.ready_at, now + pause)

    def count_result(self, site: Site, outcome: Outcome, first_try: bool, now: float) -> None:
        """Update the failure score of a site that was reached."""
        if outcome.result is Result.THROTTLED:
            self.count_site_failure(site, outcome, now)
        elif outcome.result is not Result.RETRY:
            site.failure_score, site.suspended_at = 0, 0.0
        else:
            step = _PAGE_FAILURE if outcome.status == 500 else _OVERLOAD_FAILURE
            self._add_to_score(site, step if first_try else 0, now)

    def count_site_failure(self, site: Site, outcome: Outcome, now: float) -> None:
        self._add_to_score(site, SITE_FAILURE, now)
        if not outcome.retry_after:
            site.ready_at = max(site.ready_at, now + self.backoff(self.failures_in_a_row(site)))

    def suspend(self, site: Site, now: float) -> None:
        """Leave the site alone: for twice as long, if it sat out the last time and has shown no page."""
        if now >= site.suspended_at + site.suspended_for:
            site.suspended_for = min(max(2 * site.suspended_for, SUSPENSION_SECONDS), _LONGEST_SUSPENSION)
        site.suspended_at, site.refusals = now, 0
        site.failure_score = max(site.failure_score, _NEVER_ALIVE)
        site.flags &= ~SiteFlag.PROBE

    def _add_to_score(self, site: Site, step: int, now: float) -> None:
        site.failure_score = min(site.failure_score + step, 2 * _DEAD)
        if site.failure_score >= (_DEAD if site.flags & SiteFlag.ANSWERED else _NEVER_ALIVE):
            self.suspend(site, now)

    def _adaptive(self, site: Site) -> float:
        return min(site.latency * _LATENCY_FACTOR, _LONGEST_ADAPTIVE_DELAY)


@dataclass
class AutoThrottle(Politeness):
    """Scrapy's AutoThrottle, whose own extension acts on slots that leased requests skip.

    A site's delay moves towards its latency divided by the target concurrency.
    """

    start_delay: float = 5.0
    max_delay: float = 60.0
    target_concurrency: float = 1.0

    def __post_init__(self) -> None:
        self._delays: dict[int, float] = {}  # by site id, the longest unused first

    def site_delay(self, site: Site, name: str) -> float:
        delay = super().site_delay(site, name)
        if host_key(name) in self.steered_delays:
            return delay
        return max(delay, self._delays.get(site.id, self.start_delay))

    def note_answer(self, site: Site, name: str, outcome: Outcome, now: float) -> None:
        if outcome.status:
            old = self._delays.pop(site.id, self.start_delay)
            target = outcome.latency / self.target_concurrency
            new = min(max(target, (old + target) / 2), self.max_delay)
            # An error page comes quickly, and is no reason to speed up.
            self._delays[site.id] = new if outcome.status == 200 else max(new, old)
            if len(self._delays) > _MOST_SITES:
                del self._delays[next(iter(self._delays))]
        super().note_answer(site, name, outcome, now)
