"""Who the workers are, which of them are alive, and which run they are in."""

import json
import os
import socket
from dataclasses import replace
from typing import Any

from crawler.errors import OpicError, UsageError
from crawler.frontier import orders
from crawler.swarm.redis.client import CHARTER, Charter, Queen
from crawler.swarm.redis.shared_config import Agreement

Beats = dict[str, dict[str, Any]]  # each worker's latest report of itself, by name

BEATS = "beats"
SILENT_SECONDS = 6.0  # after which a worker is taken for dead, though its leases last longer
_STRAGGLER_SECONDS = 60.0


def beats_in(fields: dict[bytes, bytes]) -> Beats:
    return {name.decode(): json.loads(beat) for name, beat in sorted(fields.items())}


def read_beats(queen: Queen) -> Beats:
    return beats_in(queen.redis.ask("HGETALL", queen.key(BEATS)))


def beat(queen: Queen, name: str, **values: object) -> None:
    report = {"at": queen.now(), "host": socket.gethostname(), "pid": os.getpid(), "run": queen.run}
    report |= {"pages": 0, "bytes": 0, "rate": 0.0, "in_flight": 0, "seeding": False, "ending": None}
    queen.shared("HSET", BEATS, name, json.dumps(report | values))


def living(charter: Charter, beats: Beats, now: float) -> list[str]:
    def lives(name: str, joined: float) -> bool:
        last = beats.get(name)
        if last is None or last["at"] < joined:
            return now - joined < SILENT_SECONDS
        return now - last["at"] < SILENT_SECONDS and not last["ending"]

    return [name for name, worker in sorted(charter["workers"].items()) if lives(name, worker["joined"])]


def join(queen: Queen, name: str, disk: str, wanted: Agreement) -> tuple[Agreement, bool]:
    """Return the run's agreement, and whether this worker began the run. It makes the crawl if need be.

    A run is what `max_pages` counts. A worker begins one when it is alone and has been in the last one.
    So workers that are started together share a run, even if the first is done before the last is up.
    """
    began = False

    def enrol(charter: Charter | None) -> Charter:
        nonlocal began
        charter, beats, now = queen.adopt(charter) or queen.new_charter(), read_beats(queen), queen.now()
        if charter["loading"]:
            raise OpicError("the swarm is being loaded; if that was cut short, load it again with --replace")
        known = charter["workers"].get(name)
        if known and known["disk"] != disk:
            advice = f"choose another name or, if that store is lost, run `opic swarm forget {name}`"
            raise UsageError(f"the swarm's worker {name} has another store: {advice}")
        if began := _begins_run(charter, beats, name, wanted, now):
            number = charter["run"]["number"] + 1 if charter["run"] else 1
            charter["run"] = {"number": number, "started": now, "agreement": wanted.to_dict(), "members": []}
        if not known:
            charter["numbered"] += 1
            known = {"number": charter["numbered"], "disk": disk}
        charter["workers"][name] = known | {"joined": now}
        charter["run"]["members"] = sorted({*charter["run"]["members"], name})
        return charter

    charter = queen.update(CHARTER, enrol)
    queen.adopt(charter)
    queen.worker, queen.run = charter["workers"][name]["number"], charter["run"]["number"]
    if not charter["founded"]:
        queen.create_partitions()
        queen.update(CHARTER, lambda charter: charter | {"founded": True})
    agreement = Agreement.from_dict(charter["run"]["agreement"])
    order = orders.signature(agreement.config) or False
    queen.call_all("begin", queen.run, agreement.for_lua(), agreement.config.admission, order)
    return agreement, began


def forget(queen: Queen, name: str) -> int:
    """Queue the pages whose copy a worker had again, and strike it off. Return how many there were."""
    charter = queen.require()
    if name not in charter["workers"]:
        raise UsageError(
            f"the swarm has no worker {name!r}; it has {', '.join(charter['workers']) or 'none'}"
        )
    if name in living(charter, read_beats(queen), queen.now()):
        raise OpicError(f"the worker {name} reported less than {SILENT_SECONDS:g} seconds ago: stop it first")
    queen.worker, lost = charter["workers"][name]["number"], 0
    cursors = dict.fromkeys(range(queen.partitions), b"0")
    while cursors:
        answers = queen.call("forget", {at: [queen.worker, cursor] for at, cursor in cursors.items()})
        lost += sum(count for _, count in answers.values())
        cursors = {at: cursor for at, (cursor, _) in answers.items() if cursor != b"0"}
    queen.call_all("leave")

    def strike_off(charter: Charter) -> Charter:
        charter["workers"].pop(name, None)
        return charter

    queen.update(CHARTER, strike_off)
    queen.shared("HDEL", BEATS, name)
    return lost


def _begins_run(charter: Charter, beats: Beats, name: str, wanted: Agreement, now: float) -> bool:
    if not (run := charter["run"]):
        return True
    others = [other for other in living(charter, beats, now) if other != name]
    if others and wanted.max_pages is None:  # a helper need not repeat the budget
        budget = run["agreement"]["max_pages"]
        wanted = replace(wanted, max_pages=budget, config=replace(wanted.config, revisit_budget=budget))
    # A stranger with other rules has more likely mistaken the address than meant to change the crawl.
    binding = others or name not in charter["workers"]
    if binding and (conflicts := wanted.conflicts(run["agreement"], lasting_only=not others)):
        raise UsageError(
            f"this worker conflicts with the swarm: {'; '.join(conflicts)}. To change the crawl, stop every "
            "worker and start one of them again; for another crawl, add ?crawl=NAME to the URL"
        )
    last_heard = max([run["started"], *(beat["at"] for beat in beats.values())])
    is_over = name in run["members"] or now - last_heard > _STRAGGLER_SECONDS
    return not others and bool(is_over or wanted.conflicts(run["agreement"]))
