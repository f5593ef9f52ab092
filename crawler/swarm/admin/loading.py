"""Filling a swarm from a store or a checkpoint, while no worker may join."""

from collections.abc import Iterator
from contextlib import contextmanager

from crawler.errors import OpicError, UsageError
from crawler.swarm.redis import registry
from crawler.swarm.redis.client import METADATA, Metadata, SwarmClient


def drop(client: SwarmClient) -> None:
    """Remove the crawl from Redis, if it is there."""
    if metadata := client.document(METADATA):
        if names := registry.live_workers(metadata, registry.read_heartbeats(client), client.now()):
            raise OpicError(f"workers are running ({', '.join(names)}): `opic stop` them first")
        client.partitions = metadata["partitions"]
        client.update(METADATA, lambda metadata: metadata | {"loading": True})
        client.erase()


@contextmanager
def loading(client: SwarmClient, metadata: Metadata, replace: bool) -> Iterator[None]:
    def claim(found: Metadata | None) -> Metadata:
        if found:
            raise UsageError(
                f"there is a crawl at {client.address}: add --replace, or ?crawl=NAME to the URL"
            )
        return metadata | {"loading": True, "founded": True, "loaded_at": client.now()}

    if replace:
        drop(client)
    client.adopt(client.update(METADATA, claim))
    yield
    client.update(METADATA, lambda metadata: metadata | {"loading": False})
