"""The child process of `benchmarks.scale`: the real frontier and store, on a simulated web and clock.

`grow STORE URLS SITES NOW` prints its figures as JSON at that many URLs, and crawls on until it is killed.
`resume STORE NOW` prints the seconds from opening the store to its first lease.
"""

import json
import resource
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, TypeVar

import crawler.settings  # noqa: F401  (sets the garbage collector as a crawl has it)
from benchmarks.scale_web import SimulatedWeb
from crawler.frontier.config import FrontierConfig
from crawler.frontier.frontier import Frontier
from crawler.frontier.leases import Kind
from crawler.store.store import Store
from crawler.web.scope import Rules

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

START = 1_800_000_000.0

_LEASES_A_SECOND = 400
_LEASES_AT_ONCE = 8
_COMMIT_SECONDS = 0.5
_SEEDS_AT_ONCE = 1000
_CALLS = ["add", "next_wake", "lease", "record", "stage", "persist", "finish"]
_LAST_STRETCH = 300_000  # URLs


class Crawl:
    """Only calls into the frontier and the store are timed."""

    def __init__(self, directory: Path, sites: int, now: float = START) -> None:
        self.now = self._committed = now
        self.web = SimulatedWeb(sites)
        self.other_cpu = 0.0  # the part of `cpu` that went on addresses, robots.txt and sitemaps
        self.spent = 0.0  # CPU seconds of the last timed call
        self.store = Store(directory, create=True)
        # No depth limit, so that every URL is queued.
        self.frontier = Frontier(self.store, FrontierConfig(Rules(max_depth=60_000)), lambda: self.now)
        self.counts: Counter[str] = Counter()
        self.cpu: dict[str, float] = dict.fromkeys(_CALLS, 0.0)
        self.longest, self.longest_cpu = dict(self.cpu), dict(self.cpu)
        self.waits = dict.fromkeys(_CALLS, 0)  # how often the longest call slept, as for the disk

    def seed(self, sites: int) -> None:
        for start in range(0, sites, _SEEDS_AT_ONCE):
            self._timed(self.frontier.add, self.web.seeds(start, start + _SEEDS_AT_ONCE))
            if self.store.commit_due:
                self.commit()
        self.commit()

    def step(self) -> None:
        leases = self._timed(self.frontier.lease, _LEASES_AT_ONCE)
        each = self.spent / max(len(leases), 1)
        for lease in leases:
            outcome = self.web.answer(lease)
            self._timed(self.frontier.record, lease, outcome)
            self.counts["pages" if lease.kind is Kind.PAGE else "others"] += 1
            if lease.kind is not Kind.PAGE:
                self.other_cpu += each + self.spent
            self.counts["links"] += len(outcome.links)
            if self.store.commit_due:
                self.commit()
        self._timed(self.frontier.next_wake)
        self.now += _LEASES_AT_ONCE / _LEASES_A_SECOND
        if self.now - self._committed >= _COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        for part in (self.store.stage, self.store.persist, self.store.finish):
            self._timed(part)
        self._committed = self.now
        self.counts["commits"] += 1

    def _timed(
        self, call: Callable[Arguments, Value], *args: Arguments.args, **named: Arguments.kwargs
    ) -> Value:
        waits = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
        name, wall, cpu = call.__name__, time.perf_counter(), time.process_time()
        value = call(*args, **named)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        self.spent = cpu
        self.cpu[name] += cpu
        if wall > self.longest[name]:
            self.longest[name] = wall
            self.waits[name] = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw - waits
        self.longest_cpu[name] = max(self.longest_cpu[name], cpu)
        return value


def grow(directory: Path, urls: int, sites: int, now: float) -> None:
    crawl = Crawl(directory, sites, now)
    if crawl.store.pages.count:
        known = [
            block["queued"] + block["fetched"] + block["excluded"] for _, block in crawl.store.sites.scan()
        ]
        crawl.web = SimulatedWeb(sites, [count for block in known for count in block.tolist()])
    else:
        crawl.seed(sites)
    while crawl.store.pages.count < max(urls - _LAST_STRETCH, urls // 2):
        crawl.step()
    cpu, other_cpu, counts = dict(crawl.cpu), crawl.other_cpu, crawl.counts.copy()
    while crawl.store.pages.count < urls:
        crawl.step()
    stretch = crawl.counts - counts
    figures = {
        "now": crawl.now,
        "pages": crawl.store.totals.count("fetched"),
        "queued": crawl.store.totals.count("queued"),
        "disk": {path.name: path.stat().st_size for path in directory.iterdir()},
        "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
        "stretch": stretch,
        "cpu": {name: (crawl.cpu[name] - cpu[name]) / stretch["pages"] for name in cpu},
        "other_cpu": (crawl.other_cpu - other_cpu) / stretch["pages"],
        "longest": crawl.longest,
        "longest_cpu": crawl.longest_cpu,
        "waits": crawl.waits,
    }
    print(json.dumps(figures), flush=True)
    while True:
        crawl.step()


def resume(directory: Path, now: float) -> None:
    started = time.perf_counter()
    crawl = Crawl(directory, 1, now)
    crawl.now += 1  # after a crash every site waits out its delay once
    while not crawl.frontier.lease(1):
        crawl.now += 0.1
    print(json.dumps({"seconds": time.perf_counter() - started, "crashed": crawl.store.crashed}), flush=True)
    crawl.frontier.close()
    crawl.store.close()


if __name__ == "__main__":
    if sys.argv[1] == "grow":
        grow(Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]), float(sys.argv[5]))
    else:
        resume(Path(sys.argv[2]), float(sys.argv[3]))
