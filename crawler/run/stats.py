"""The counts of one run, which `opic status` and the progress display read."""

import os
import time
from collections import Counter, deque
from typing import Any

from crawler.frontier.protocol import Kind, Lease
from crawler.store.rate_history import History
from crawler.web.outcome import Outcome, Result

_RATE_SECONDS = 10.0


class RunStats:
    def __init__(self, mode: str, delay: float) -> None:
        self.mode = mode
        self.delay = delay
        self.started = time.time()
        self.seeds = 0
        self.pages = 0  # requests for pages that reached their site
        self.answers = 0
        self.revisits: Counter[Result] = Counter()
        self.bytes = 0
        self.failures: Counter[str] = Counter()
        self.last_failure = ""
        self.last_rate = 0.0
        self.finish_reason: str | None = None
        self._samples = deque([(self.started, 0)])
        self._history = History()

    def count(self, lease: Lease, outcome: Outcome) -> None:
        self.bytes += len(outcome.body)
        if lease.revisit:
            self.revisits[outcome.result] += 1
        if lease.kind is Kind.PAGE and outcome.reached_site:
            self.pages += 1
            self.answers += outcome.status != 0
        if outcome.result is Result.UNREACHABLE or (outcome.result is Result.RETRY and not outcome.status):
            self.failures[outcome.reason] += 1
            self.last_failure = f"{lease.site}: {outcome.reason}"

    def rate(self) -> float:
        """Pages a second, lately."""
        now, samples = time.time(), self._samples
        samples.append((now, self.pages))
        while len(samples) > 2 and now - samples[1][0] > _RATE_SECONDS:
            samples.popleft()
        return (self.pages - samples[0][1]) / max(now - samples[0][0], 1e-3)

    def sample(self, queued: int) -> None:
        self.last_rate = round(self.rate(), 2)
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
            "finish_reason": self.finish_reason,
            "pid": os.getpid(),
            "history": self._history.samples,
        }
