"""A frontier on a simulated clock. A back end supplies the methods that `Rig` leaves abstract."""

import random
import secrets
from abc import ABC, abstractmethod
from dataclasses import fields
from typing import NamedTuple

from crawler.frontier.config import FrontierConfig
from crawler.frontier.embedded import EmbeddedFrontier
from crawler.frontier.politeness import Politeness
from crawler.frontier.protocol import Kind
from crawler.frontier.recording import record
from crawler.maintenance.verify import verify
from crawler.store.importance import importance
from crawler.store.records import STATE_NAMES
from crawler.store.store import Store
from crawler.swarm.admin.audit import audit
from crawler.swarm.redis import queries, registry
from crawler.swarm.redis.address import Address
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.keys import page_key
from crawler.swarm.redis.shared_config import SharedConfig
from crawler.swarm.worker.frontier import WorkerFrontier, identity
from crawler.swarm.worker.redis_frontier import RedisFrontier
from crawler.web.outcome import Outcome, Result
from crawler.web.scope import Rules
from crawler.web.seeds import Seed
from tests.support.needs import shared_redis

START = 1_800_000_000.0  # January 2027
A, B, C = "http://a.test", "http://b.test", "http://c.test"


class Known(NamedTuple):
    state: str
    reason: str
    cash: int
    depth: int


def fetched(*links, **details):
    return Outcome(Result.FETCHED, status=200, media_type="text/html", links=links, **details)


def prose(seed):
    """A text of its own for each seed, so that the page counts as new content."""
    return "".join(random.Random(str(seed)).choices("abcdefghij ", k=500))


def redirect(location, **details):
    return Outcome(Result.REDIRECTED, status=302, location=location, **details)


def config_of(**options):
    """No delay and no robots.txt unless asked for. Each option goes to the part that has its name."""
    options = {"delay": 0, "obey_robots": False} | options

    def part(kind):
        return kind(**{f.name: options.pop(f.name) for f in fields(kind) if f.name in options})

    return FrontierConfig(part(Rules), part(Politeness), **options)


class Rig(ABC):
    def __init__(self, directory):
        self.directory = directory
        self.now = START
        self.frontier = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.crash()

    @abstractmethod
    def connect(self, config): ...

    @abstractmethod
    def commit(self): ...

    @abstractmethod
    def close(self): ...

    @abstractmethod
    def crash(self): ...

    @abstractmethod
    def look_up(self, url):
        """A `Known`, or None."""

    @abstractmethod
    def queued(self):
        """How many pages are in the state `queued`."""

    @abstractmethod
    def check_cash(self): ...

    @abstractmethod
    def visits(self, url):
        """Something with the counts of a page's record."""

    @abstractmethod
    def importance(self, url): ...

    @abstractmethod
    def close_and_verify(self): ...

    def open(self, *seeds, **options):
        """Start a run, after closing the last one."""
        if self.frontier:
            self.close()
        self.frontier = self.connect(config_of(**options))
        self.frontier.add([Seed(url, None, None) for url in seeds])
        return self.frontier

    def lease(self, limit):
        return self.frontier.lease(limit)

    def next_wake(self):
        return self.frontier.next_wake()

    def settle(self, lease, outcome):
        return self.frontier.settle(lease, outcome)

    def fate(self, url):
        return self.look_up(url)[:2]

    def next(self, patience=600):
        """Sleep as `next_wake` says until there is a lease. None if none comes within `patience`."""
        deadline = self.now + patience
        for _ in range(100):
            if leases := self.frontier.lease(1):
                return leases[0]
            wake = self.frontier.next_wake()
            if wake is None or wake > deadline:
                return None
            self.now = max(self.now, wake)
        raise AssertionError("next_wake keeps waking a frontier that has nothing")

    def crawl(self, web, limit=10_000, robots=b"", patience=600):
        """Return the pages' URLs in fetch order. `web` maps a URL to its links or its outcome."""
        answer = web if callable(web) else lambda url: web.get(url, ())
        order, self.log = [], []
        while len(order) < limit and (lease := self.next(patience)):
            self.log.append((self.now - START, lease.kind, lease.url))
            assert len(self.log) < 2 * limit + 100
            if lease.kind is Kind.PAGE:
                order.append(lease.url)
                outcome = answer(lease.url)
                if not isinstance(outcome, Outcome):
                    outcome = fetched(*outcome, body=prose(lease.url).encode())
            else:
                outcome = fetched(body=robots, address="192.0.2.1")
            self.settle(lease, outcome)
        self.check_cash()
        return order


class EmbeddedRig(Rig):
    def connect(self, config):
        self.store = Store(self.directory, create=True)
        return EmbeddedFrontier(self.store, config, lambda: self.now)

    def settle(self, lease, outcome):
        return record(self.store, self.frontier, lease, outcome)

    def commit(self):
        self.store.commit()

    def close(self):
        self.frontier.close()
        self.store.close()
        self.frontier = None

    def crash(self):
        if self.frontier:
            self.store.abandon()
        self.frontier = None

    def look_up(self, url):
        if (doc_id := self.store.index.find(url)) is None:
            return None
        page = self.store.pages[doc_id]
        return Known(STATE_NAMES[page.state], self.store.labels[page.reason], page.cash, page.depth)

    def queued(self):
        return sum(STATE_NAMES[page.state] == "queued" for page in self._pages())

    def check_cash(self):
        held, totals = [page.cash for page in self._pages()], self.store.totals
        assert min([*held, totals.virtual]) >= 0
        assert sum(held) + totals.virtual == totals.minted

    def visits(self, url):
        return self.store.pages[self.store.index.find(url)]

    def importance(self, url):
        return importance(self.store, self.visits(url))

    def close_and_verify(self):
        self.close()
        assert verify(self.directory, lambda *_: None) == []

    def _pages(self):
        return [self.store.pages[doc_id] for doc_id in range(1, self.store.pages.count + 1)]


class BlockingFrontier(RedisFrontier):
    """`Frontier`'s methods straight on Redis, with no store and no thread."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.settled = []

    def settle(self, lease, outcome):
        message = self.disposition.decide(lease, outcome, self.client.now())
        self.settled.append(lease)
        return message.page if self.settle_all([message]) and lease.kind is Kind.PAGE else None

    def release(self, lease):
        self.release_all([lease])

    def next_wake(self):
        self.poll()
        return self.last_wake


class RedisRig(Rig):
    """One worker of a swarm. A commit is its word that the settled pages are on its disk."""

    partitions = 1
    lease_seconds = 1e9

    def __init__(self, directory, crawl=None, name="rig"):
        super().__init__(directory)
        self.crawl_name, self.name = crawl or secrets.token_hex(6), name
        url = f"{shared_redis().url}?crawl={self.crawl_name}&partitions={self.partitions}"
        self.client = SwarmClient(Address.parse(url), lambda: self.now)

    def __exit__(self, *_):
        self.client.erase()
        self.client.redis.close()

    def connect(self, config, max_pages=None):
        wanted = SharedConfig(config, max_pages, self.lease_seconds)
        return BlockingFrontier(self.client, registry.join(self.client, self.name, "disk", wanted)[0])

    def commit(self):
        self.frontier.confirm(self.frontier.settled)
        self.frontier.settled = []

    def close(self):
        self.commit()
        self.frontier.close()
        self.frontier = None

    def crash(self):
        self.frontier = None

    def look_up(self, url):
        (entry,) = queries.page_records(self.client, [page_key(url)])
        return entry and Known(STATE_NAMES[entry.state], entry.reason, entry.cash, entry.depth)

    def queued(self):
        return queries.totals(self.client).count("queued")

    def check_cash(self):
        assert list(filter(None, audit(self.client))) == []

    def visits(self, url):
        return queries.visit(self.client, page_key(url))

    def importance(self, url):
        return queries.page_records(self.client, [page_key(url)])[0].importance

    def close_and_verify(self):
        self.close()
        self.check_cash()


class WorkerRig(RedisRig):
    """A worker as a crawl runs it: `record`, its own store, and the I/O thread's queues.

    The thread is never started. The rig does its steps, so that nothing depends on real time.
    """

    def connect(self, config):
        self.store = Store(self.directory, create=True)
        who = identity(self.store, self.client.address, self.name, "disk")
        return WorkerFrontier(
            self.store, self.client, who, SharedConfig(config, None, self.lease_seconds), dict
        )

    def lease(self, limit):
        io_thread = self.frontier.io_thread
        io_thread._send()
        self.frontier.lease(limit)  # the first call only asks
        io_thread._poll_at = 0
        io_thread._seed_and_lease()
        if not limit:
            self.frontier._shared.poll()
        return self.frontier.lease(limit)

    def next_wake(self):
        self.frontier._shared.poll()
        return self.frontier._shared.last_wake

    def settle(self, lease, outcome):
        page = record(self.store, self.frontier, lease, outcome)
        self.frontier.io_thread._send()
        return page

    def close(self):
        self.frontier.close()
        self.frontier.io_thread._send()
        self.frontier._shared.close()
        self.store.close()
        self.frontier = None

    def __exit__(self, *_):
        if self.frontier:
            self.store.abandon()
        super().__exit__()


class PartitionedRig(RedisRig):
    partitions = 7  # which keeps A, B and C apart


BACK_ENDS = {"embedded": EmbeddedRig, "redis": RedisRig, "partitioned": PartitionedRig}
