"""Changing a whole swarm while no member runs: filling it, emptying it, and forgetting a member."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from crawler.errors import OpicError, UsageError
from crawler.frontier.frontier import Frontier
from crawler.frontier.steering import SteeringFiles
from crawler.store.problems import Progress
from crawler.store.store import Store
from crawler.swarm.entries import IMPORTED
from crawler.swarm.marker import WORKER
from crawler.swarm.member.joining import STORE_ID
from crawler.swarm.partition.index import SlotIndex
from crawler.swarm.partition.outbox import Outbox
from crawler.swarm.redis import logs, registry
from crawler.swarm.redis.client import FORGOTTEN, GENERATION, METADATA, Metadata, SwarmClient
from crawler.swarm.redis.shared_steering import SharedSteering


def drop(client: SwarmClient) -> None:
    """Remove the crawl from Redis, if it is there."""
    if metadata := client.document(METADATA):
        if names := registry.live_members(metadata, registry.read_reports(client), client.now()):
            raise OpicError(f"workers are running ({', '.join(names)}): `opic stop` them first")
        client.update(METADATA, lambda metadata: metadata | {"loading": True})
        client.redis.ask("DEL", client.key(GENERATION))
        client.erase()
        client.redis.ask("DEL", client.key(METADATA))


@contextmanager
def loading(client: SwarmClient, metadata: Metadata, replace: bool) -> Iterator[None]:
    """No member may join meanwhile. Each that had joined before tells the swarm anew what its store has."""

    def claim(found: Metadata | None) -> Metadata:
        if found:
            raise UsageError(
                f"there is a crawl at {client.address}: add --replace, or ?crawl=NAME to the URL"
            )
        return metadata | {"loading": True, "generation": secrets.token_hex(8)}

    if replace:
        drop(client)
    client.adopt(client.update(METADATA, claim))
    yield
    client.update(METADATA, lambda metadata: metadata | {"loading": False})


def import_store(store: Store, client: SwarmClient, progress: Progress, replace: bool = False) -> None:
    """Load a single crawl's frontier, scope and steering. Its pages' bodies stay in its store."""
    catalog = store.catalog
    if catalog.get(WORKER):
        raise UsageError(f"{store.directory} is a worker's store: `opic merge` the workers' stores first")
    if catalog.get("spider", ["", False])[1]:
        raise UsageError(f"{store.directory} cannot join a swarm: its spider makes its own requests")
    frontier = Frontier.offline(store)
    catalog.set(STORE_ID, store_id := catalog.get(STORE_ID) or secrets.token_hex(8))
    metadata = client.new_metadata() | {"rules": asdict(frontier.config.rules), "imported": store_id}
    with loading(client, metadata, replace):
        slots = range(client.partitions)
        outbox = Outbox(store, frontier, index := SlotIndex(store, len(slots), IMPORTED), IMPORTED)
        outbox.tell_scope()
        for slot in slots:
            for _ in outbox.snapshot(slot):
                index.recounted.add(slot)
                outbox.stage(slots, slots)
                outbox.committed()
                while outbox.batches:
                    logs.send(client, store_id, "", batch := outbox.batches[0])
                    outbox.drop(batch)
                store.commit()
            progress("importing", slot + 1, len(slots))
        files, steering = SteeringFiles(store.directory), SharedSteering(client)
        steering.update(lambda _: files.read())
        for name in files.batches():
            steering.add(files.seeds(name), name)


def forget(client: SwarmClient, name: str) -> int:
    """Remove a member, and queue the pages in its store again. Return how many there were."""
    metadata, reports = client.require(), registry.read_reports(client)
    if name not in metadata["workers"]:
        raise UsageError(
            f"the swarm has no worker {name!r}; it has {', '.join(metadata['workers']) or 'none'}"
        )
    if name in registry.live_members(metadata, reports, client.now()):
        raise OpicError(
            f"the worker {name} reported less than {registry.SILENT_SECONDS:g} seconds ago: stop it first"
        )
    slots = range(client.partitions)
    visits = [row.last_visit for at in slots for row in logs.rows(client, at).values() if row.member == name]
    # By the member's own clock, so that a new one with its name loses nothing.
    client.update(FORGOTTEN, lambda found: (found or {}) | {name: max([*visits, (found or {}).get(name, 0)])})
    for slot in slots:
        logs.recount(client, slot)

    def unregister(metadata: Metadata) -> Metadata:
        metadata["workers"].pop(name, None)
        return metadata

    client.update(METADATA, unregister)
    client.small("HDEL", registry.REPORTS, name)
    client.small("HDEL", "present", name)
    return sum(map(bool, visits))
