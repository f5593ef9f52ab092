"""What a worker tells the swarm and hears from it a few times a second, beside leases."""

import json
from collections.abc import Callable
from typing import Any

from crawler.errors import OpicError
from crawler.frontier.steering import Steering
from crawler.store.rate_history import History
from crawler.store.totals import Totals
from crawler.swarm.redis import queries, registry
from crawler.swarm.redis.client import CHARTER
from crawler.swarm.redis.connection import AwayError
from crawler.swarm.redis.shared_steering import ADDED, STEERING, SharedSteering
from crawler.swarm.worker.redis_frontier import RedisFrontier
from crawler.web.seeds import Seed

HISTORY = "history"
SEED_ADDRESSES = "seed_addresses"
_BEAT_SECONDS = 1.0


class Pulse:
    """`take` and `share_addresses` block, and run on the worker's thread. The rest read what they left."""

    def __init__(self, frontier: RedisFrontier, name: str, report: Callable[[], dict[str, Any]]) -> None:
        self.name = name
        self.totals = Totals()
        self.workers = [name]
        self.others_seeding = False
        self.upcoming: list[str] = []
        self.seed_addresses: set[str] = set()  # the guard's own set, which grows here
        self._frontier = frontier
        self._queen = frontier.queen
        self._report = report
        self._shared = SharedSteering(self._queen)
        self._steering = self._shared.read()
        self._added: dict[str, list[Seed]] = {}
        self._removed: set[str] = set()
        self._addresses_shared: set[str] = set()
        self._loaded_at = self._queen.require()["loaded_at"]
        self._beaten: tuple[float, object] = (0.0, None)

    # For the helm, in the place of `SteeringFiles`.

    def read(self) -> Steering:
        return self._steering

    def batches(self) -> list[str]:
        return sorted(self._added.keys() - self._removed)

    def seeds(self, batch: str) -> list[Seed]:
        return self._added.get(batch, [])

    def remove(self, name: str) -> None:
        self._removed = self._removed | {name}

    def share_of(self, total: int) -> int:
        """This worker's part of a number that all must share."""
        whole, rest = divmod(total, len(workers := self.workers))
        return whole + (workers.index(self.name) < rest)

    def take(self) -> None:
        queen, key = self._queen, self._queen.key
        for batch in self._removed & self._added.keys():
            self._shared.remove(batch)
        # The seeds are listed before the steering is read, so none slips past a block that came first.
        batches, steering, charter, beats = queen.redis.ask_all(
            [
                ("HKEYS", key(ADDED)),
                ("GET", key(STEERING)),
                ("GET", key(CHARTER)),
                ("HGETALL", key(registry.BEATS)),
            ]
        )
        charter, beats = json.loads(charter or "null"), registry.beats_in(beats)
        self._check_membership(charter)
        self.workers = sorted({self.name, *registry.living(charter, beats, queen.now())})
        others = [beats.get(name, {"seeding": True}) for name in self.workers if name != self.name]
        self.others_seeding = any(beat["seeding"] for beat in others)
        self._steering = Steering(**json.loads(steering or "{}"))
        names = map(bytes.decode, batches)
        self._added = {name: self._added.get(name) or self._shared.seeds(name) for name in names}
        report = self._report()
        if queen.now() - self._beaten[0] >= _BEAT_SECONDS or report["seeding"] != self._beaten[1]:
            self._beat(report)

    def end(self, ending: str) -> None:
        for batch in self._removed:
            self._shared.remove(batch)
        self._beat(self._report() | {"ending": ending, "rate": 0.0, "in_flight": 0, "seeding": False})

    def share_addresses(self, listen: bool) -> None:
        """The private addresses that seeds led to are open to every worker's links."""
        queen, known = self._queen, self._addresses_shared
        if len(self.seed_addresses) > len(known):
            for address in self.seed_addresses.copy() - known:
                queen.shared("SADD", SEED_ADDRESSES, address)
                known.add(address)
        if listen and queen.redis.ask("SCARD", queen.key(SEED_ADDRESSES)) > len(known):
            known.update(map(bytes.decode, queen.redis.ask("SMEMBERS", queen.key(SEED_ADDRESSES))))
            self.seed_addresses.update(known)

    def _check_membership(self, charter: dict[str, Any] | None) -> None:
        queen = self._queen
        if not charter or charter["id"] != queen.id:
            raise queen.redis.gone()
        if charter["loading"]:
            raise AwayError("the swarm is being loaded")
        if charter["workers"].get(self.name, {}).get("number") != queen.worker:
            raise OpicError(f"the swarm has forgotten the worker {self.name}")
        if charter["loaded_at"] != self._loaded_at:
            raise OpicError("the swarm has been restored from a checkpoint: start this worker again")
        if charter["run"]["number"] != queen.run:  # it began while this worker was silent
            if self._frontier.agreement.conflicts(charter["run"]["agreement"]):
                raise OpicError(
                    "the swarm has begun another run with other settings: start this worker again"
                )
            queen.run = charter["run"]["number"]

    def _beat(self, report: dict[str, Any]) -> None:
        queen = self._queen
        registry.beat(queen, self.name, **report)
        self._beaten = queen.now(), report["seeding"]
        self.totals = queries.totals(queen)
        self.upcoming = self._frontier.upcoming(3.0)
        if self.workers[0] == self.name:
            self._write_history()

    def _write_history(self) -> None:
        queen, total = self._queen, self._frontier.total
        saved = queen.document(HISTORY)
        if not saved or saved["run"] != queen.run:
            saved = {"run": queen.run, "started": queen.require()["run"]["started"], "history": {}}
        history = History(**saved["history"])
        counts = total("spent") - total("out"), total("bytes"), self.totals.count("queued")
        if history.add(queen.now() - saved["started"], *counts):
            queen.shared("SET", HISTORY, json.dumps(saved | {"history": vars(history)}))
