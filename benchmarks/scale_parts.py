"""The cost of a lease as sites grow, beside Scrapy's queue, and of an allocation as holes grow."""

import random
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from scrapy import Request
from scrapy.core.downloader import Downloader
from scrapy.pqueues import DownloaderAwarePriorityQueue
from scrapy.squeues import LifoMemoryQueue
from scrapy.utils.reactor import install_reactor
from scrapy.utils.test import get_crawler

from benchmarks.measure import print_table
from benchmarks.scale_web import url
from crawler.frontier.config import FrontierConfig
from crawler.frontier.frontier import Frontier
from crawler.frontier.politeness import Politeness
from crawler.store.free_list import FreeList
from crawler.store.records import SiteFlag
from crawler.store.store import Store
from crawler.web.outcome import Outcome, Result
from crawler.web.seeds import Seed

_SITES = (100, 10_000, 100_000)
_HOLES = (100, 100_000)
_LEASES = 2000
_POPS = 50
_ALLOCATIONS = 20_000


def _urls(sites: int) -> list[str]:
    """A page on every site, and enough in all that the queue does not run low."""
    return [url(number % sites, number // sites) for number in range(max(sites, 2 * _LEASES))]


def _lease_seconds(sites: int) -> float:
    now, spent = 1_800_000_000.0, 0.0
    with tempfile.TemporaryDirectory() as name, Store(Path(name), create=True) as store:
        frontier = Frontier(store, FrontierConfig(politeness=Politeness(obey_robots=False)), lambda: now)
        frontier.add([Seed(address, None, None) for address in _urls(sites)])
        for site in map(store.sites.__getitem__, range(1, sites + 1)):
            site.flags |= SiteFlag.RESOLVED  # so that every lease is of a page
            store.sites.dirty.add(site)
        store.commit()
        for _ in range(_LEASES):
            started = time.process_time()
            (lease,) = frontier.lease(1)
            spent += time.process_time() - started
            frontier.record(lease, Outcome(Result.FAILED, status=404))
            now += 0.02
    return spent / _LEASES


def _pop_seconds(sites: int) -> float:
    crawler: Any = get_crawler(settings_dict={"LOG_ENABLED": False, "TELNETCONSOLE_ENABLED": False})
    crawler.engine = SimpleNamespace(downloader=Downloader(crawler))
    queue = DownloaderAwarePriorityQueue.from_crawler(crawler, LifoMemoryQueue, "")
    for address in _urls(sites):
        queue.push(Request(address))
    started = time.process_time()
    for _ in range(_POPS):
        queue.pop()
    return (time.process_time() - started) / _POPS


def _allocation_seconds(holes: int) -> float:
    """Each allocation is freed again, so that the number of holes stays the same."""
    draw = random.Random(1).randrange
    space = FreeList(holes * 20_000 + 1000, [(at * 20_000 + 128, draw(200, 10_000)) for at in range(holes)])
    sizes = [draw(200, 10_000) for _ in range(_ALLOCATIONS)]
    started = time.process_time()
    for size in sizes:
        space.free(space.allocate(size), size)
    return (time.process_time() - started) / _ALLOCATIONS


def main() -> None:
    install_reactor("twisted.internet.asyncioreactor.AsyncioSelectorReactor")
    print_table(
        ["sites", "`lease`, µs", "Scrapy's `DownloaderAwarePriorityQueue.pop`, µs"],
        [[f"{n:,}", f"{_lease_seconds(n) * 1e6:,.0f}", f"{_pop_seconds(n) * 1e6:,.0f}"] for n in _SITES],
    )
    print_table(
        ["holes in the free list", "allocate and free, µs"],
        [[f"{n:,}", f"{_allocation_seconds(n) * 1e6:.1f}"] for n in _HOLES],
    )


if __name__ == "__main__":
    main()
