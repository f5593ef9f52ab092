"""The sites by SiteRank, or by their pages' summed importance until `opic rank` has run."""

import argparse
import time
from typing import Any

from crawler.cli.arguments import Parser, count
from crawler.cli.lookup import opened
from crawler.cli.terminal import say, say_json, table
from crawler.console.boards import Place, swarm_board
from crawler.export.rows import Row, iso_time
from crawler.frontier.politeness import Politeness
from crawler.frontier.steering import Steering, SteeringFiles
from crawler.store.importance import importances
from crawler.store.records import STATE_NAMES, Site
from crawler.store.store import Store
from crawler.web.addresses import unpack_address
from crawler.web.scope import host_key

_SHOWN = 50
_MOST_FROM_SWARM = 10_000
_COUNTS = ("fetched", "queued", "failed", "excluded")


def configure(parser: Parser) -> None:
    parser.add_argument("number", nargs="?", type=count, metavar="N", help="the same as -n N")
    parser.add_argument("-n", type=count, metavar="N", help=f"how many (default: {_SHOWN}; with --json, all)")
    parser.add_swarm()
    parser.add_json()


def run(args: argparse.Namespace) -> None:
    limit = next((n for n in (args.number, args.n) if n is not None), None if args.json else _SHOWN)
    if notice := (place := Place(args.store, args.swarm)).notice(of_workers=False):
        with swarm_board(place, notice) as swarm:
            rows = swarm.sites(_MOST_FROM_SWARM if limit is None else limit) if limit != 0 else []
        known = len(rows)
    else:
        with opened(args.store) as store:
            rows, known = best_sites(store, limit), store.sites.count
    if args.json:
        say_json(rows)
        return
    by, style = ("siterank", ".6f") if rows and rows[0]["siterank"] else ("importance", ",.2f")
    cells = [
        [
            format(row[by] or 0, style),
            row["site"],
            row["address"] or "-",
            *(f"{row[state]:,}" for state in _COUNTS),
            "-" if row["delay"] is None else f"{row['delay']:.4g} s",
            condition(row),
        ]
        for row in rows
    ]
    say(table([f">{by}", "site", "address", *(f">{state}" for state in _COUNTS), ">delay", ""], cells))
    if len(rows) < known:
        say([f"... and {known - len(rows):,} more; -n shows them"])


def site_row(store: Store, site: Site, steering: Steering) -> Row:
    run_delay = store.catalog.get("run", {}).get("delay")
    return site_facts(store.index.site_name(site.id), site, store.labels[site.reason], run_delay, steering)


def site_facts(name: str, site: Site, reason: str, run_delay: float | None, steering: Steering) -> Row:
    delay = Politeness(delay=run_delay or 0.0, steered_delays=steering.delays).site_delay(site, name)
    waits = site.ready_at > time.time() + (delay if run_delay is not None else max(delay, 1.0))
    return {
        "site": name,
        "site_id": site.id,
        "address": unpack_address(site.address),
        "siterank": site.siterank or None,
        **{state: getattr(site, state) for state in STATE_NAMES},
        "delay": delay if delay or run_delay is not None else None,
        "crawl_delay": site.crawl_delay or None,
        "latency": round(site.latency, 4) or None,
        "paused_until": iso_time(site.ready_at) if waits else None,
        "blocked": host_key(name) in steering.blocked,
        "set_aside": iso_time(site.suspended_at),
        "reason": reason or None,
    }


def condition(row: Row) -> str:
    """What holds a site up, if anything does."""
    cause = f" ({row['reason']})" if row["reason"] else ""
    if row["blocked"]:
        return "blocked by `opic set`"
    if row["set_aside"]:
        return f"set aside at {row['set_aside']}{cause}"
    if row["paused_until"]:
        return f"paused until {row['paused_until']}{cause}"
    return f"failing{cause}" if cause else ""


def best_sites(store: Store, limit: int | None) -> list[Row]:
    import numpy as np

    last = store.sites.count
    summed: Any = np.zeros(last + 1)
    ranks: Any = np.zeros(last + 1)
    for _, block in store.pages.scan():
        np.add.at(summed, np.minimum(block["site_id"], last), importances(store, block))
    for first, block in store.sites.scan():
        ranks[first : first + len(block)] = block["siterank"]
    order = (np.lexsort((-summed[1:], -ranks[1:])) + 1)[:limit].tolist()
    steering = SteeringFiles(store.directory).read()
    return [site_row(store, store.sites[at], steering) | {"importance": summed.item(at)} for at in order]
