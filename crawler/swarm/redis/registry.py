"""The registry of workers: their heartbeats, joining a run, and forgetting a worker."""

import json
import os
import socket
from dataclasses import replace
from typing import Any

from crawler.errors import OpicError, UsageError
from crawler.frontier import orders
from crawler.swarm.redis.client import METADATA, Metadata, SwarmClient
from crawler.swarm.redis.records import FORMAT
from crawler.swarm.redis.shared_config import SharedConfig

Beats = dict[str, dict[str, Any]]  # each worker's latest report of itself, by name

BEATS = "beats"
SILENT_SECONDS = 6.0  # after which a worker counts as dead, though its leases last longer
_STRAGGLER_SECONDS = 60.0


def parse_heartbeats(fields: dict[bytes, bytes]) -> Beats:
    return {name.decode(): json.loads(beat) for name, beat in sorted(fields.items())}


def read_heartbeats(client: SwarmClient) -> Beats:
    return parse_heartbeats(client.redis.ask("HGETALL", client.key(BEATS)))


def beat(client: SwarmClient, name: str, **values: object) -> None:
    report = {"at": client.now(), "host": socket.gethostname(), "pid": os.getpid(), "run": client.run}
    report |= {"pages": 0, "bytes": 0, "rate": 0.0, "in_flight": 0, "seeding": False, "ending": None}
    client.shared("HSET", BEATS, name, json.dumps(report | values))


def live_workers(metadata: Metadata, beats: Beats, now: float) -> list[str]:
    def lives(name: str, joined: float) -> bool:
        last = beats.get(name)
        if last is None or last["at"] < joined:
            return now - joined < SILENT_SECONDS
        return now - last["at"] < SILENT_SECONDS and not last["ending"]

    return [name for name, worker in sorted(metadata["workers"].items()) if lives(name, worker["joined"])]


def join(client: SwarmClient, name: str, disk: str, wanted: SharedConfig) -> tuple[SharedConfig, bool]:
    """Register a worker, creating the crawl if needed. Return the run's config, and whether the run is new.

    A run is what `max_pages` counts. A worker begins one when it is alone and has been in the last one.
    So workers that are started together share a run, even if the first is done before the last is up.
    """
    began = False

    def enrol(metadata: Metadata | None) -> Metadata:
        nonlocal began
        metadata, beats, now = (
            client.adopt(metadata) or client.new_metadata(),
            read_heartbeats(client),
            client.now(),
        )
        if metadata["loading"]:
            raise OpicError("the swarm is being loaded; if that was cut short, load it again with --replace")
        known = metadata["workers"].get(name)
        if known and known["disk"] != disk:
            advice = f"choose another name or, if that store is lost, run `opic swarm forget {name}`"
            raise UsageError(f"the swarm's worker {name} has another store: {advice}")
        if began := _begins_run(metadata, beats, name, wanted, now):
            number = metadata["run"]["number"] + 1 if metadata["run"] else 1
            metadata["run"] = {"number": number, "started": now, "agreement": wanted.to_dict(), "members": []}
        if not known:
            metadata["numbered"] += 1
            known = {"number": metadata["numbered"], "disk": disk}
        metadata["format"] = FORMAT  # so that an older worker is refused from now on
        metadata["workers"][name] = known | {"joined": now}
        metadata["run"]["members"] = sorted({*metadata["run"]["members"], name})
        return metadata

    metadata = client.update(METADATA, enrol)
    client.adopt(metadata)
    client.worker, client.run = metadata["workers"][name]["number"], metadata["run"]["number"]
    if not metadata["founded"]:
        client.create_partitions()
        client.update(METADATA, lambda metadata: metadata | {"founded": True})
    shared = SharedConfig.from_dict(metadata["run"]["agreement"])
    order = orders.signature(shared.config) or False
    client.call_all("begin", client.run, shared.for_lua(), shared.config.admission, order)
    return shared, began


def forget(client: SwarmClient, name: str) -> int:
    """Remove a worker, and queue the pages in its store again. Return how many there were."""
    metadata = client.require()
    if name not in metadata["workers"]:
        names = ", ".join(metadata["workers"]) or "none"
        raise UsageError(f"the swarm has no worker {name!r}; it has {names}")
    if name in live_workers(metadata, read_heartbeats(client), client.now()):
        raise OpicError(f"the worker {name} reported less than {SILENT_SECONDS:g} seconds ago: stop it first")
    client.worker = metadata["workers"][name]["number"]
    lost: int = sum(map(sum, client.scan("forget", client.worker)))
    client.call_all("leave")

    def unregister(metadata: Metadata) -> Metadata:
        metadata["workers"].pop(name, None)
        return metadata

    client.update(METADATA, unregister)
    client.shared("HDEL", BEATS, name)
    return lost


def _begins_run(metadata: Metadata, beats: Beats, name: str, wanted: SharedConfig, now: float) -> bool:
    if not (run := metadata["run"]):
        return True
    others = [other for other in live_workers(metadata, beats, now) if other != name]
    if others and wanted.max_pages is None:  # a joining worker need not repeat the budget
        budget = run["agreement"]["max_pages"]
        wanted = replace(wanted, max_pages=budget, config=replace(wanted.config, revisit_budget=budget))
    # An unknown worker with other rules has more likely mistaken the address than meant to change the crawl.
    binding = others or name not in metadata["workers"]
    if binding and (conflicts := wanted.conflicts(run["agreement"], lasting_only=not others)):
        raise UsageError(
            f"this worker conflicts with the swarm: {'; '.join(conflicts)}. To change the crawl, stop every "
            "worker and start one of them again; for another crawl, add ?crawl=NAME to the URL"
        )
    last_heard = max([run["started"], *(beat["at"] for beat in beats.values())])
    is_over = name in run["members"] or now - last_heard > _STRAGGLER_SECONDS
    return not others and bool(is_over or wanted.conflicts(run["agreement"]))
