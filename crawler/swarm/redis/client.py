"""One crawl's keys in Redis, and the calls that change them."""

import json
import random
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any

from crawler.errors import OpicError, UsageError
from crawler.frontier.protocol import Clock
from crawler.swarm.redis.address import Address
from crawler.swarm.redis.connection import Connection
from crawler.swarm.redis.records import CALLER, FORMAT, PARTITION, pack, unpack
from crawler.swarm.redis.scripts import partition_script, shared_script

Metadata = dict[str, Any]  # the crawl's id, its partitions, its workers and its latest run

METADATA = "charter"
_CLUSTER_PARTITIONS = 16
_AT_ONCE = 500


class SwarmClient(AbstractContextManager["SwarmClient"]):
    """A connection to one crawl. Each partition's keys share a hash tag, and only its script writes them."""

    def __init__(self, address: Address, clock: Clock | None = None) -> None:
        """`clock` replaces the server's clock in a simulation."""
        self.address = address
        self.redis = Connection(address)
        self.id = ""
        self.partitions = 1
        self.worker = 0
        self.run = 0
        self._clock = clock
        self._chance = random.Random(0)
        self._clock_offset = 0.0
        with self.redis.errors():
            seconds, microseconds = self.redis.servers()[0].time()
        self.note_time(seconds + microseconds / 1e6)

    def __exit__(self, *_: object) -> None:
        self.redis.close()

    def now(self) -> float:
        """The time by the server's clock."""
        return self._clock() if self._clock else time.time() + self._clock_offset

    def note_time(self, now: float) -> None:
        self._clock_offset = now - time.time()

    def key(self, name: str, partition: int | None = None) -> str:
        return f"opic:{{{self.address.crawl}:{'all' if partition is None else partition}}}:{name}"

    @property
    def every_key(self) -> str:
        return f"opic:{{{self.address.crawl}:*"

    def key_for(self, name: str, owner: bytes) -> str:
        """The key in the partition of a page key, a site's byte or a digest."""
        return self.key(name, self.partition_of(owner))

    def partition_of(self, key: bytes) -> int:
        return key[0] % self.partitions

    def metadata(self) -> Metadata | None:
        return self.adopt(self.document(METADATA))

    def require(self) -> Metadata:
        if not (metadata := self.metadata()):
            raise UsageError(f"there is no crawl at {self.address}")
        return metadata

    def adopt(self, metadata: Metadata | None) -> Metadata | None:
        if metadata:
            if metadata["format"] > FORMAT:
                raise OpicError(
                    f"the swarm has format {metadata['format']}, and this release reads up to {FORMAT}: "
                    "upgrade opic"
                )
            if self.address.partitions not in (None, metadata["partitions"]):
                raise UsageError(f"the swarm has {metadata['partitions']} partitions, which cannot change")
            self.id, self.partitions = metadata["id"], metadata["partitions"]
        return metadata

    def new_metadata(self) -> Metadata:
        partitions = self.address.partitions or (_CLUSTER_PARTITIONS if self.redis.is_cluster else 1)
        fixed = {"format": FORMAT, "id": secrets.token_hex(8), "partitions": partitions}
        state = {"loading": False, "founded": False, "loaded_at": 0, "numbered": 0, "run": None}
        return {**fixed, **state, "workers": {}}

    def create_partitions(self, **values: object) -> None:
        self.call_all("create", self.id, PARTITION.pack({"id": self.id, **values}))

    def document(self, name: str) -> Any:
        data = self.redis.ask("GET", self.key(name))
        return data and json.loads(data)

    def update(self, name: str, change: Callable[[Any], Any]) -> Any:
        """Change a JSON document by compare-and-swap. `change` is called again after a conflict."""
        while True:
            old = self.redis.ask("GET", self.key(name))
            new = change(old and json.loads(old))
            if self.shared("swap", name, old or b"", json.dumps(new)):
                return new

    def ask_each(self, command: str, name: str, *arguments: object) -> list[Any]:
        """Send a Redis command to one key of every partition."""
        return self.redis.ask_all(
            [(command, self.key(name, at), *arguments) for at in range(self.partitions)]
        )

    def shared(self, op: str, name: str, *arguments: object) -> Any:
        """Run an operation of shared.lua, or a small write that must work in a full Redis."""
        return self.shared_many(op, [(self.key(name), *arguments)])[0]

    def shared_many(self, op: str, calls: Sequence[Sequence[object]]) -> list[Any]:
        """`shared` for several keys, each with its arguments."""
        now = self._clock() if self._clock else ""
        return self.redis.evaluate(shared_script(), [(key, op, now, *rest) for key, *rest in calls])

    def call(self, op: str, arguments: Mapping[int, Sequence[Any]], grows: bool = False) -> dict[int, Any]:
        """Run an operation on some partitions. One that `grows` the crawl is refused by a full Redis."""
        if not arguments:
            return {}
        caller = {"id": self.id, "partitions": self.partitions, "worker": self.worker, "run": self.run}
        caller |= {"now": bool(self._clock) and self.now(), "chance": self._chance.getrandbits(31)}
        calls = [
            (self.key("state", at), op, CALLER.pack(caller | {"partition": at}), pack(values))
            for at, values in arguments.items()
        ]
        answers = self.redis.evaluate(partition_script(not grows), calls)
        return dict(zip(arguments, map(unpack, answers), strict=True))

    def call_all(self, op: str, *arguments: object) -> list[Any]:
        return list(self.call(op, dict.fromkeys(range(self.partitions), arguments)).values())

    def scatter(self, op: str, items: Iterable[tuple[bytes, Any]], grows: bool = False) -> dict[int, Any]:
        """Give each partition the list of those items whose key it owns."""
        lists = defaultdict(list)
        for key, item in items:
            lists[self.partition_of(key)].append(item)
        return self.call(op, {at: [found] for at, found in lists.items()}, grows)

    def scan(self, op: str, *arguments: object) -> Iterator[list[Any]]:
        """Run an operation that takes a cursor until every partition is done. Yield each step's results."""
        cursors = dict.fromkeys(range(self.partitions), b"0")
        while cursors:
            answers = self.call(op, {at: [cursor, *arguments] for at, cursor in cursors.items()})
            cursors = {at: cursor for at, (cursor, _) in answers.items() if cursor != b"0"}
            yield [result for _, result in answers.values()]

    def erase(self) -> None:
        """Delete the crawl. The metadata goes last, so that a half-deleted crawl is still recognised."""
        metadata = self.key(METADATA).encode()
        self.ask_each("DEL", "state")
        keys = (key for key in self.redis.keys(self.every_key) if key != metadata)
        while batch := list(islice(keys, _AT_ONCE)):
            self.redis.ask_all([("UNLINK", key) for key in batch])
        self.redis.ask("DEL", metadata)
