"""Filling a swarm from a store or a checkpoint, while no worker may join."""

from collections.abc import Iterator
from contextlib import contextmanager

from crawler.errors import OpicError, UsageError
from crawler.swarm.redis import registry
from crawler.swarm.redis.client import CHARTER, Charter, Queen


def drop(queen: Queen) -> None:
    """Remove the crawl from Redis, if it is there."""
    if charter := queen.document(CHARTER):
        if names := registry.living(charter, registry.read_beats(queen), queen.now()):
            raise OpicError(f"workers are running ({', '.join(names)}): `opic stop` them first")
        queen.partitions = charter["partitions"]
        queen.update(CHARTER, lambda charter: charter | {"loading": True})
        queen.erase()


@contextmanager
def loading(queen: Queen, charter: Charter, replace: bool) -> Iterator[None]:
    def claim(found: Charter | None) -> Charter:
        if found:
            raise UsageError(f"there is a crawl at {queen.address}: add --replace, or ?crawl=NAME to the URL")
        return charter | {"loading": True, "founded": True, "loaded_at": queen.now()}

    if replace:
        drop(queen)
    queen.adopt(queen.update(CHARTER, claim))
    yield
    queen.update(CHARTER, lambda charter: charter | {"loading": False})
