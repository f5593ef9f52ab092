"""The registry of members: joining a run, and what each reports of itself."""

import json
import os
import socket
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from crawler.errors import OpicError, UsageError
from crawler.swarm.redis.client import GENERATION, METADATA, Metadata, SwarmClient
from crawler.swarm.redis.shared_config import SharedConfig

Reports = dict[str, dict[str, Any]]  # each member's latest, by name

REPORTS = "beats"
SILENT_SECONDS = 6.0  # after which a member counts as dead, though its lease lasts longer
_STRAGGLER_SECONDS = 60.0


@dataclass(frozen=True)
class Membership:
    name: str
    disk: str  # the id of the member's store
    run: int
    started: float  # the run, by Redis's clock
    shared: SharedConfig
    began_run: bool


def read_reports(client: SwarmClient) -> Reports:
    found = client.redis.ask("HGETALL", client.key(REPORTS))
    return {name.decode(): json.loads(report) for name, report in sorted(found.items())}


def report(client: SwarmClient, name: str, run: int, values: Mapping[str, object]) -> None:
    found = {"at": client.now(), "host": socket.gethostname(), "pid": os.getpid(), "run": run}
    found |= {"pages": 0, "bytes": 0, "rate": 0.0, "in_flight": 0, "ending": None}
    client.small("HSET", REPORTS, name, json.dumps({**found, **values}))


def live_members(metadata: Metadata, reports: Reports, now: float) -> list[str]:
    def lives(name: str, joined: float) -> bool:
        last = reports.get(name)
        if last is None or last["at"] < joined:
            return now - joined < SILENT_SECONDS
        return now - last["at"] < SILENT_SECONDS and not last["ending"]

    return [name for name, member in sorted(metadata["workers"].items()) if lives(name, member["joined"])]


def join(client: SwarmClient, name: str, disk: str, wanted: SharedConfig, crawl_id: str = "") -> Membership:
    """Register a member. If there is no crawl, one is made, with `crawl_id` if that is given.

    A run is what `max_pages` counts. A member begins one when it is alone and has been in the last one.
    So members that are started together share a run, even if the first is done before the last is up.
    """
    began = False

    def enrol(metadata: Metadata | None) -> Metadata:
        nonlocal began
        metadata, reports, now = (
            client.adopt(metadata) or client.new_metadata(crawl_id),
            read_reports(client),
            client.now(),
        )
        if metadata["loading"]:
            raise OpicError("the swarm is being loaded; if that was cut short, load it again with --replace")
        known = metadata["workers"].get(name)
        if known and known["disk"] != disk:
            advice = f"choose another name or, if that store is lost, run `opic swarm forget {name}`"
            raise UsageError(f"the swarm's worker {name} has another store: {advice}")
        if began := _begins_run(metadata, reports, name, wanted, now):
            number = metadata["run"]["number"] + 1 if metadata["run"] else 1
            metadata["run"] = {"number": number, "started": now, "agreement": wanted.to_dict(), "members": []}
        metadata["workers"][name] = {"disk": disk, "joined": now}
        metadata["run"]["members"] = sorted({*metadata["run"]["members"], name})
        return metadata

    metadata = client.update(METADATA, enrol)
    client.adopt(metadata)
    client.small("SET", GENERATION, client.generation)
    run = metadata["run"]
    return Membership(
        name, disk, run["number"], run["started"], SharedConfig.from_dict(run["agreement"]), began
    )


def _begins_run(metadata: Metadata, reports: Reports, name: str, wanted: SharedConfig, now: float) -> bool:
    if not (run := metadata["run"]):
        return True
    others = [other for other in live_members(metadata, reports, now) if other != name]
    if others and wanted.max_pages is None:  # a joining member need not repeat the budget
        budget = run["agreement"]["max_pages"]
        wanted = replace(wanted, max_pages=budget, config=replace(wanted.config, revisit_budget=budget))
    # An unknown member with other rules has more likely mistaken the address than meant to change the crawl.
    binding = others or name not in metadata["workers"]
    if binding and (conflicts := wanted.conflicts(run["agreement"], lasting_only=not others)):
        raise UsageError(
            f"this worker conflicts with the swarm: {'; '.join(conflicts)}. To change the crawl, stop every "
            "worker and start one of them again; for another crawl, add ?crawl=NAME to the URL"
        )
    last_heard = max([run["started"], *(one["at"] for one in reports.values())])
    is_over = name in run["members"] or now - last_heard > _STRAGGLER_SECONDS
    return not others and bool(is_over or wanted.conflicts(run["agreement"]))
