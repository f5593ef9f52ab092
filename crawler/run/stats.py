"""The counts of one run, which `opic status` and the progress display read."""

import os
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from crawler.config.options import Options
from crawler.frontier.leases import Check, Kind, Lease
from crawler.store.tally import History, Tally
from crawler.web.outcome import WALL_REASONS, Outcome, Result
from crawler.web.sitemaps import SITEMAP_SIZE

_RATE_SECONDS = 10.0
_NAMED_SEEDS = 3


class RunStats:
    """Counts a run's requests by their outcome, and samples its rates."""

    def __init__(self, options: Options, stock_spider: bool) -> None:
        self.mode = options.mode
        self.delay = options.download_delay
        self.tally = Tally()
        self.troubled_sites: set[str] = set()
        self._unread_sitemaps: set[str] = set()
        self._fixed = {"fail_above": options.fail_above, "stock_spider": stock_spider}
        self._fixed |= {"max_pages": options.max_pages, "max_time": options.max_time}
        self.workers: Callable[[], list[dict[str, Any]]] = list  # those of `--workers`
        self.started = time.time()
        self.seeds = 0
        self.pages = 0  # requests for pages that reached their site
        self.assets = 0  # the same for assets
        self.answers = 0
        self.revisits: Counter[Result] = Counter()
        self.bytes = 0
        self.failures: Counter[str] = Counter()
        self.last_failure = ""
        self.last_rate = 0.0
        self.last_byte_rate = 0
        self.finish_reason: str | None = None
        self._samples = deque([(self.started, 0, 0)])
        self._history = History()

    def count(self, lease: Lease, outcome: Outcome) -> None:
        self.bytes += outcome.size
        if lease.check is Check.CONTROL:
            self.troubled_sites.add(lease.site)
            return
        if lease.revisit and not lease.asset:
            self.revisits[outcome.result] += 1
        self.assets += lease.asset and outcome.reached_site
        if lease.uses_budget and outcome.reached_site:
            self.pages += 1
            self.answers += outcome.status != 0
        if outcome.result is Result.UNREACHABLE or (outcome.result is Result.RETRY and not outcome.status):
            self.failures[outcome.reason] += 1
            self.last_failure = f"{lease.site}: {outcome.reason}"

        is_refused = outcome.result is Result.FAILED and outcome.status != 404
        if outcome.is_transient or is_refused or outcome.result is Result.HELD:
            self.troubled_sites.add(lease.site)
        elif outcome.size and lease.kind is Kind.PAGE:
            self.troubled_sites.discard(lease.site)
        if lease.is_page:
            self._count_page(lease, outcome)
        elif lease.kind is Kind.SITEMAP:
            busy = outcome.status in (429, 503)
            (self._unread_sitemaps.add if busy else self._unread_sitemaps.discard)(lease.url)
            self.tally.unread_sitemaps = len(self._unread_sitemaps)
            self.tally.cut_sitemaps += SITEMAP_SIZE in outcome.dropped

    def _count_page(self, lease: Lease, outcome: Outcome) -> None:
        if outcome.result is Result.REFUSED and lease.validators is not None:
            self.tally.causes[outcome.reason] = self.tally.causes.get(outcome.reason, 0) + 1
        gives_up = outcome.result is Result.RETRY and (lease.is_last_try or outcome.targets is not None)
        if (
            outcome.result in (Result.REFUSED, Result.HELD)
            or outcome.again
            or (outcome.is_transient and not gives_up)
        ):
            return
        tally, had_copy = self.tally, lease.validators is not None or bool(lease.copy_size)
        # On a revisit a 404 is news, and a page that had failed before is no new failure.
        known = lease.revisit and (not had_copy or outcome.status in (404, 410))
        failed = (gives_up or outcome.result is Result.FAILED) and (
            not known or outcome.reason in WALL_REASONS
        )
        tally.pages += 1
        tally.failed += failed
        tally.revisits += had_copy
        tally.failed_revisits += had_copy and failed
        if failed:
            tally.causes[outcome.reason] = tally.causes.get(outcome.reason, 0) + 1
        if failed and lease.depth == 0 and not had_copy and not self._fixed["stock_spider"]:
            tally.failed_seeds += 1
            if tally.failed_seeds <= _NAMED_SEEDS:
                tally.first_failed_seeds[lease.url] = outcome.reason

    def rate(self) -> float:
        """Pages a second, lately."""
        now, samples = time.time(), self._samples
        samples.append((now, self.pages, self.bytes))
        while len(samples) > 2 and now - samples[1][0] > _RATE_SECONDS:
            samples.popleft()
        return (self.pages - samples[0][1]) / max(now - samples[0][0], 1e-3)

    def byte_rate(self) -> int:
        """Bytes a second, over the same time as the last `rate`."""
        (start, _, before), (end, _, after) = self._samples[0], self._samples[-1]
        return round((after - before) / max(end - start, 1e-3))

    def sample(self, queued: int) -> None:
        self.last_rate, self.last_byte_rate = round(self.rate(), 2), self.byte_rate()
        self._history.add(time.time() - self.started, self.pages, self.bytes, queued)

    def record(self) -> dict[str, Any]:
        return {
            "started": self.started,
            "updated": time.time(),
            "mode": self.mode,
            "delay": self.delay,
            "pages": self.pages,
            "bytes": self.bytes,
            "rate": round(self.rate(), 2),
            "byte_rate": self.byte_rate(),
            "finish_reason": self.finish_reason,
            "tally": asdict(self.tally),
            **self._fixed,
            "pid": os.getpid(),
            "workers": self.workers(),
            "history": self._history.samples,
        }
