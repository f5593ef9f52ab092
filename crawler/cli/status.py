"""Counts by state and cause, sizes, what each limit cut off, and the rate of the latest run."""

import argparse
from datetime import timedelta
from typing import Any

from crawler.cli.analyse import summary_text
from crawler.cli.arguments import Parser
from crawler.cli.steering import settings
from crawler.cli.terminal import labelled, say, say_json, table
from crawler.formatting import plural, size
from crawler.frontier.steering import Steering
from crawler.service.backend import Target
from crawler.store.records import STATE_NAMES


def configure(parser: Parser) -> None:
    parser.add_swarm()
    parser.add_json()


def run(args: argparse.Namespace) -> None:
    show(Target(args.store, args.swarm), args.json)


def show(target: Target, as_json: bool) -> None:
    with target.open(follow_worker=False) as crawl:
        found = crawl.status()
    if as_json:
        say_json(found)
    else:
        say(_swarm_text(found) if "swarm" in found else _store_text(found))


def _counts_text(label: str, found: dict[str, Any]) -> list[tuple[str, str]]:
    width = len(f"{found['urls']:,}")
    steering = Steering(**found["steering"])
    pairs = [(label, found["store"]), *_run_text(found["run"], found["running"], steering.paused)]
    if verdict := found["verdict"]:
        pairs += [
            ("Verdict", verdict["word"]),
            *(("", line) for line in verdict["problems"] + verdict["remedies"]),
        ]
    pairs += [(f"Set: {name}", text) for name, text in settings(steering) if text != "none"]
    if found["added"]:
        pairs.append(("Added", f"{plural(found['added'], 'seed')}, not yet taken up"))
    pairs.append(("", ""))
    pairs.append(("Known URLs", f"{found['urls']:,}  on {plural(found['sites'], 'site')}"))
    for state in STATE_NAMES:
        detail = _causes(found["reasons"][state])
        if state == "fetched" and found.get("duplicates"):
            detail = f"including {plural(found['duplicates'], 'duplicate')}"
        if found[state] or state in ("queued", "fetched"):
            pairs.append((f"  {state}", f"{found[state]:>{width},}  {detail}"))
    if assets := found["assets"]:
        pairs.append(("  assets", f"{sum(assets.values()):>{width},}  {_causes(assets)}"))
    if found["dropped"]:
        pairs.append(("Links dropped", _causes(found["dropped"])))
    return pairs


def _swarm_text(found: dict[str, Any]) -> list[str]:
    swarm, pairs = found["swarm"], _counts_text("Swarm", found)
    full = "; full, so nothing new is fetched: raise its `maxmemory`" if swarm["full"] else ""
    pairs += [("", ""), ("Leases", f"{swarm['leased']:,}")]
    pairs.append(
        ("Redis", f"{size(swarm['memory_bytes'])} in {plural(swarm['partitions'], 'partition')}{full}")
    )
    cells = [
        [
            row["name"],
            row["state"],
            f"{len(row['slots']):,}",
            f"{row['pages']:,}",
            f"{row['rate']:,.1f}",
            row["host"],
            row["last_heard"] or "",
        ]
        for row in swarm["workers"]
    ]
    headings = ["worker", "state", ">slots", ">pages", ">a second", "host", "last heard"]
    return [*labelled(pairs), "", *table(headings, cells)]


def _store_text(found: dict[str, Any]) -> list[str]:
    pairs = _counts_text("Store", found)
    if worker := found["worker"]:
        pairs.insert(1, ("Worker", f"{worker['name']} of {worker['swarm']}; `opic swarm status` shows all"))
    pairs += [
        ("", ""),
        ("Bodies", f"{size(found['body_bytes'])}, stored with headers in {size(found['content_bytes'])}"),
        ("On disk", size(found["disk_bytes"])),
    ]
    if found["freshness"] is not None:
        pairs.append(
            ("Freshness", f"{found['freshness']:.0%} of the pages, by importance, are likely still current")
        )
    if found["analysis"]:
        pairs += [("", ""), *summary_text(found["analysis"])]
    return labelled(pairs) + _workers_text((found["run"] or {}).get("workers", []))


def _workers_text(workers: list[dict[str, Any]]) -> list[str]:
    cells = [
        [
            f"pid {row['pid']}",
            f"{row['state']} ({row['cause']})" if row["cause"] else row["state"],
            f"{row['requests']:,}",
            f"{row['in_flight']:,}",
        ]
        for row in workers
    ]
    return ["", *table(["worker", "state", ">requests", ">in flight"], cells)] if cells else []


def _run_text(latest: dict[str, Any] | None, running: bool, paused: bool) -> list[tuple[str, str]]:
    if latest is None:
        return [("Crawl", "running" if running else "not running")]
    ending = latest["finish_reason"]
    if running and not ending and paused:
        state = "paused until `opic resume`"
    elif running and not ending:
        state = f"running, {latest['rate']:,.1f} pages a second"
    elif running:
        state = "starting, or another command is writing to the store"
    else:
        state = f"not running; {f'ended ({ending})' if ending else 'cut short'} at {latest['updated']}"
    if paused and not running:
        state += "; the next one starts paused"
    work = f"{plural(latest['pages'], 'page')} and {size(latest['bytes'])}"
    pace = f"in {timedelta(seconds=round(latest['seconds']))}, {latest['average_rate']:,.1f} pages a second"
    return [("Crawl", state), ("Latest run", f"{latest['mode']}: {work} {pace}")]


def _causes(counts: dict[str, int]) -> str:
    return ", ".join(f"{reason} {count:,}" for reason, count in counts.items())
