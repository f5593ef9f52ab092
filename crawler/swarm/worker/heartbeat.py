"""A worker's heartbeat: it reports progress, and reads the steering, added seeds and live workers."""

import json
from collections.abc import Callable
from typing import Any

from crawler.errors import OpicError
from crawler.frontier.steering import Steering
from crawler.store.rate_history import History
from crawler.store.totals import Totals
from crawler.swarm.redis import queries, registry
from crawler.swarm.redis.client import METADATA
from crawler.swarm.redis.connection import UnavailableError
from crawler.swarm.redis.shared_steering import ADDED, STEERING, SharedSteering
from crawler.swarm.worker.redis_frontier import RedisFrontier
from crawler.web.seeds import Seed

HISTORY = "history"
SEED_ADDRESSES = "seed_addresses"
_BEAT_SECONDS = 1.0


class Heartbeat:
    """`exchange`, `end` and `share_addresses` block, so run on the I/O thread. The rest read its results."""

    def __init__(self, frontier: RedisFrontier, name: str, report: Callable[[], dict[str, Any]]) -> None:
        self.name = name
        self.totals = Totals()
        self.workers = [name]
        self.others_seeding = False
        self.upcoming: list[str] = []
        self.seed_addresses: set[str] = set()  # the guard's own set, which grows here
        self._frontier = frontier
        self._client = frontier.client
        self._report = report
        self._shared = SharedSteering(self._client)
        self._steering = self._shared.read()
        self._added: dict[str, list[Seed]] = {}
        self._removed: set[str] = set()
        self._addresses_shared: set[str] = set()
        self._loaded_at = self._client.require()["loaded_at"]
        self._last_beat: tuple[float, object] = (0.0, None)

    # The controller reads these as it would `SteeringFiles`.

    def read(self) -> Steering:
        return self._steering

    def batches(self) -> list[str]:
        return sorted(self._added.keys() - self._removed)

    def seeds(self, batch: str) -> list[Seed]:
        return self._added.get(batch, [])

    def remove(self, name: str) -> None:
        self._removed = self._removed | {name}

    def share_of(self, total: int) -> int:
        """This worker's even share of a swarm-wide limit."""
        whole, rest = divmod(total, len(workers := self.workers))
        return whole + (workers.index(self.name) < rest)

    def exchange(self) -> None:
        client, key = self._client, self._client.key
        for batch in self._removed & self._added.keys():
            self._shared.remove(batch)
        # The seeds are listed before the steering is read, so none slips past a block that came first.
        reads = ("HKEYS", ADDED), ("GET", STEERING), ("GET", METADATA), ("HGETALL", registry.BEATS)
        batches, steering, metadata, beats = client.redis.ask_all([(read, key(at)) for read, at in reads])
        metadata, beats = json.loads(metadata or "null"), registry.parse_heartbeats(beats)
        self._check_membership(metadata)
        self.workers = sorted({self.name, *registry.live_workers(metadata, beats, client.now())})
        others = [beats.get(name, {"seeding": True}) for name in self.workers if name != self.name]
        self.others_seeding = any(beat["seeding"] for beat in others)
        self._steering = Steering(**json.loads(steering or "{}"))
        names = map(bytes.decode, batches)
        self._added = {name: self._added.get(name) or self._shared.seeds(name) for name in names}
        report = self._report()
        if client.now() - self._last_beat[0] >= _BEAT_SECONDS or report["seeding"] != self._last_beat[1]:
            self._beat(report)

    def end(self, ending: str) -> None:
        for batch in self._removed:
            self._shared.remove(batch)
        self._beat(self._report() | {"ending": ending, "rate": 0.0, "in_flight": 0, "seeding": False})

    def share_addresses(self, listen: bool) -> None:
        """Publish the private addresses that seeds resolved to and, with `listen`, read the others'."""
        client, known = self._client, self._addresses_shared
        if len(self.seed_addresses) > len(known):
            for address in self.seed_addresses.copy() - known:
                client.shared("SADD", SEED_ADDRESSES, address)
                known.add(address)
        if listen and client.redis.ask("SCARD", client.key(SEED_ADDRESSES)) > len(known):
            known.update(map(bytes.decode, client.redis.ask("SMEMBERS", client.key(SEED_ADDRESSES))))
            self.seed_addresses.update(known)

    def _check_membership(self, metadata: dict[str, Any] | None) -> None:
        client = self._client
        if not metadata or metadata["id"] != client.id:
            raise client.redis.gone()
        if metadata["loading"]:
            raise UnavailableError("the swarm is being loaded")
        if metadata["workers"].get(self.name, {}).get("number") != client.worker:
            raise OpicError(f"the swarm has forgotten the worker {self.name}")
        if metadata["loaded_at"] != self._loaded_at:
            raise OpicError("the swarm has been restored from a checkpoint: start this worker again")
        if metadata["run"]["number"] != client.run:  # it began while this worker was silent
            if self._frontier.shared_config.conflicts(metadata["run"]["agreement"]):
                raise OpicError("the swarm has begun a run with other settings: start this worker again")
            client.run = metadata["run"]["number"]

    def _beat(self, report: dict[str, Any]) -> None:
        client = self._client
        registry.beat(client, self.name, **report)
        self._last_beat = client.now(), report["seeding"]
        self.totals = queries.totals(client)
        self.upcoming = self._frontier.upcoming(3.0)
        if self.workers[0] == self.name:
            self._write_history()

    def _write_history(self) -> None:
        client, total = self._client, self._frontier.total
        saved = client.document(HISTORY)
        if not saved or saved["run"] != client.run:
            saved = {"run": client.run, "started": client.require()["run"]["started"], "history": {}}
        history = History(**saved["history"])
        counts = total("spent") - total("out"), total("bytes"), self.totals.count("queued")
        if history.add(client.now() - saved["started"], *counts):
            client.shared("SET", HISTORY, json.dumps(saved | {"history": vars(history)}))
