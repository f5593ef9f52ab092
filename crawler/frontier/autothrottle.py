"""Scrapy's AutoThrottle as a kind of politeness. Scrapy's own acts on slots, which leased requests skip."""

from dataclasses import dataclass

from crawler.frontier.politeness import Politeness
from crawler.store.records import Site
from crawler.web.outcome import Outcome
from crawler.web.scope import host_key

_MOST_SITES = 100_000


@dataclass
class AutoThrottle(Politeness):
    """A site's delay moves towards its latency divided by the target concurrency."""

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
