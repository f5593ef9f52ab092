"""A swarm's steering and added seeds, with the methods of `SteeringFiles`."""

import json
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict

from crawler.frontier.steering import Steering
from crawler.swarm.redis.client import SwarmClient
from crawler.web.seeds import Seed

STEERING = "steering"
ADDED = "added"


class SharedSteering:
    def __init__(self, client: SwarmClient) -> None:
        self._client = client

    def read(self) -> Steering:
        return Steering.of(self._client.document(STEERING))

    def update(self, change: Callable[[Steering], Steering]) -> Steering:
        return Steering.of(self._client.update(STEERING, lambda values: asdict(change(Steering.of(values)))))

    def add(self, seeds: Sequence[Seed], batch: str = "") -> None:
        batch = batch or f"{time.time_ns()}-{secrets.token_hex(4)}"
        self._client.small("HSET", ADDED, batch, json.dumps([(seed.url, seed.fallback) for seed in seeds]))

    def batches(self) -> list[str]:
        return sorted(name.decode() for name in self._client.redis.ask("HKEYS", self._client.key(ADDED)))

    def seeds(self, batch: str) -> list[Seed]:
        data = self._client.redis.ask("HGET", self._client.key(ADDED), batch)
        return [Seed(url, fallback, None) for url, fallback in json.loads(data or "[]")]

    def waiting(self) -> list[Seed]:
        return [seed for batch in self.batches() for seed in self.seeds(batch)]

    def remove(self, name: str) -> None:
        self._client.small("HDEL", ADDED, name)
