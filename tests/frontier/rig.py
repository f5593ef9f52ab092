"""A frontier on a simulated clock."""

import random
from dataclasses import fields
from typing import NamedTuple

from crawler.frontier.config import FrontierConfig
from crawler.frontier.frontier import Frontier
from crawler.frontier.leases import Kind
from crawler.frontier.politeness import Politeness
from crawler.maintenance.verify import verify
from crawler.store.importance import importance
from crawler.store.records import STATE_NAMES
from crawler.store.store import Store
from crawler.web.depth import public_depth
from crawler.web.outcome import Outcome, Result
from crawler.web.scope import Rules
from crawler.web.seeds import Seed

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


class Rig:
    def __init__(self, directory):
        self.directory = directory
        self.now = START
        self.frontier = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.crash()

    def connect(self, config):
        self.store = Store(self.directory, create=True)
        return Frontier(self.store, config, lambda: self.now)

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
        return Known(
            STATE_NAMES[page.state], self.store.labels[page.reason], page.cash, public_depth(page.depth)
        )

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
        return self.frontier.record(lease, outcome)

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
