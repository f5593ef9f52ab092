"""Real workers of one swarm, each with its own store."""

from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby, pairwise

from crawler.swarm.redis import registry
from crawler.swarm.redis.address import Address
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.shared_steering import SharedSteering
from tests.support.product import wait_until


class Workers:
    def __init__(self, opic, url):
        self.opic, self.url = opic, url
        self.stores = {}

    def start(self, name, seeds=None, settings=None, **options):
        store = self.stores.setdefault(name, self.opic.store.with_name(name))
        return self.opic.start(
            seeds, settings, **{"swarm": self.url, "worker": name, "store": store, **options}
        )

    def crawl(self, names, seeds=None, settings=None, **options):
        return [worker.wait() for worker in [self.start(name, seeds, settings, **options) for name in names]]

    def run(self, *words, **options):
        return self.opic.run(*words, "--swarm", self.url, **{"store": None, **options})

    def client(self):
        return SwarmClient(Address.parse(self.url))

    def wait_for(self, name, condition=bool):
        """Wait until a worker says something of itself."""
        with self.client() as client:
            wait_until(
                lambda: (beat := registry.read_reports(client).get(name)) and condition(beat), timeout=90
            )

    @contextmanager
    def paused(self):
        """So that the crawl gets no further while workers start, however long that takes."""
        with self.client() as client:
            steering = SharedSteering(client)
            steering.update(lambda state: replace(state, paused=True))
            yield
            steering.update(lambda state: replace(state, paused=False))

    def merge(self, *names):
        """Join the stores into the test's own, check both it and the swarm, and return its rows."""
        self.opic.run("merge", *(self.stores[name] for name in names or self.stores))
        self.opic.verify()
        assert "sound" in self.run("swarm", "verify").stdout
        return self.opic.rows()


def shortest_gap(log):
    """Between two requests to one site."""
    by_site = groupby(sorted(log, key=lambda hit: (hit.host, hit.time)), lambda hit: hit.host)
    return min(later.time - earlier.time for _, hits in by_site for earlier, later in pairwise(hits))
