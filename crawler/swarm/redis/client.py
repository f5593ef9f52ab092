"""One crawl's keys in Redis."""

import json
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any

from crawler.errors import OpicError, UsageError
from crawler.swarm.entries import FORMAT
from crawler.swarm.redis.address import Address
from crawler.swarm.redis.connection import Connection, script
from crawler.swarm.slots import SHARED

Metadata = dict[str, Any]  # the crawl's id, its partitions, its members and its latest run

METADATA = "charter"
GENERATION = "generation"  # new whenever the crawl's keys are made or restored
FORGOTTEN = "forgotten"
HISTORY = "history"
PARTITIONS = 64
_AT_ONCE = 500


class SwarmClient(AbstractContextManager["SwarmClient"]):
    """A connection to one crawl. Each slot's keys share a hash tag, as do those for all slots."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.redis = Connection(address)
        self.generation = ""
        self.partitions = PARTITIONS
        with self.redis.errors():
            seconds, microseconds = self.redis.servers()[0].time()
        self._clock_offset: float = seconds + microseconds / 1e6 - time.time()

    def __exit__(self, *_: object) -> None:
        self.redis.close()

    def now(self) -> float:
        """The time by the server's clock."""
        return time.time() + self._clock_offset

    def key(self, name: str, slot: int = SHARED) -> str:
        return f"opic:{{{self.address.crawl}:{'all' if slot == SHARED else slot}}}:{name}"

    @property
    def every_key(self) -> str:
        return f"opic:{{{self.address.crawl}:*"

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
            self.generation, self.partitions = metadata.get("generation", ""), metadata["partitions"]
        return metadata

    def new_metadata(self, crawl_id: str = "") -> Metadata:
        ids = {"id": crawl_id or secrets.token_hex(8), "generation": secrets.token_hex(8)}
        partitions = self.address.partitions or PARTITIONS
        return {
            "format": FORMAT,
            **ids,
            "partitions": partitions,
            "loading": False,
            "run": None,
            "workers": {},
        }

    def document(self, name: str) -> Any:
        data = self.redis.ask("GET", self.key(name))
        return data and json.loads(data)

    def update(self, name: str, change: Callable[[Any], Any]) -> Any:
        """Change a JSON document by compare-and-swap. `change` is called again after a conflict."""
        while True:
            old = self.redis.ask("GET", self.key(name))
            new = change(old and json.loads(old))
            if self.small("swap", name, old or b"", json.dumps(new)):
                return new

    def ask_each(self, command: str, name: str, *arguments: object) -> list[Any]:
        """Send a Redis command to one key of every slot."""
        return self.redis.ask_all(
            [(command, self.key(name, at), *arguments) for at in range(self.partitions)]
        )

    def scan(self, name: str, slot: int) -> Iterator[tuple[bytes, bytes]]:
        """The fields and values of one of a slot's hashes."""
        cursor = None
        while cursor != 0:
            cursor, found = self.redis.ask("HSCAN", self.key(name, slot), cursor or 0, "COUNT", 1000)
            yield from found.items()

    def small(self, command: str, name: str, *arguments: object, slot: int = SHARED) -> Any:
        """A small write, which works in a full Redis too."""
        return self.redis.evaluate(script("small"), [(self.key(name, slot), command, *arguments)])[0]

    def memory(self) -> tuple[int, bool]:
        """The bytes that Redis uses for all its crawls (0 if it will not say), and whether one is full."""
        infos = self.redis.infos("memory")
        return sum(info["used_memory"] for info in infos), any(
            0 < one["maxmemory"] < one["used_memory"] for one in infos
        )

    def erase(self, is_kept: Callable[[bytes], object] = lambda _: False) -> None:
        """Delete the crawl's keys but its metadata, by which a half-deleted crawl is still recognised."""
        metadata, start = self.key(METADATA).encode(), len(self.every_key) - 1
        keys = (
            key for key in self.redis.keys(self.every_key) if key != metadata and not is_kept(key[start:])
        )
        while batch := list(islice(keys, _AT_ONCE)):
            self.redis.ask_all([("UNLINK", key) for key in batch])
