"""What the page shows, read from the store. These block, and open the store afresh each time."""

import time
from collections import Counter
from pathlib import Path
from typing import Any

from crawler.cli.explain import explain, pairs_of
from crawler.cli.lookup import disk_bytes, opened
from crawler.cli.set import steering_row
from crawler.cli.sites import best_sites, condition
from crawler.cli.top import title
from crawler.frontier.steering import Steering, SteeringFiles
from crawler.store.importance import best_pages, importance
from crawler.store.lock import is_locked
from crawler.store.records import STATE_NAMES
from crawler.store.totals import Totals
from crawler.web.text import printable

PAGES = 15
SITES = 50
_LONGEST_TITLE = 200
_COMMIT_SECONDS = 1.0
_STALE_SECONDS = 10.0  # a crawl that fetches nothing commits nothing, so its last rate lingers


def state_of(running: bool, steering: Steering, run: dict[str, Any] | None) -> str:
    if running:
        return "paused" if steering.paused else "running"
    ending = run["finish_reason"] if run else None
    return {"finished": "finished", "max_pages": "finished", None: "cut short"}.get(ending, "stopped")


def causes(totals: Totals) -> list[dict[str, Any]]:
    return [
        {"state": name, "cause": printable(cause), "count": count}
        for name in ("failed", "gone", "queued", "excluded")
        for cause, count in Counter(totals.reasons(name)).most_common()
        if cause
    ]


def status(directory: Path) -> dict[str, Any]:
    """Costs the same however large the store is."""
    files, locked, now = SteeringFiles(directory), is_locked(directory), time.time()
    with opened(directory) as store:
        totals, run = store.totals, store.catalog.get("run")
        spider = store.catalog.get("spider", [None])[0]
        steering, added = files.read(), len(files.waiting())
    running = bool(locked and run and not run["finish_reason"])
    state = state_of(running, steering, run)
    history = []
    if run:
        # The counts are those of the last commit, and stand still if another is overdue.
        seconds = max(run["updated"], now - _COMMIT_SECONDS if running else 0) - run["started"]
        history = [*run.pop("history", []), (seconds, run["pages"], run["bytes"], totals.count("queued"))]
        moving = state == "running" and now - run["updated"] < _STALE_SECONDS
        run |= {"seconds": seconds, "rate": run["rate"] if moving else 0.0}
    return {
        "store": printable(str(directory.absolute())),
        "spider": spider,
        "state": state,
        "running": running,
        "run": run,
        "history": history,
        "steering": steering_row(steering),
        "added": added,
        "sites": totals.sites,
        "counts": {name: totals.count(name) for name in STATE_NAMES},
        "causes": causes(totals),
        "disk_bytes": disk_bytes(directory),
        "swarm": None,
    }


def rankings(directory: Path) -> dict[str, Any]:
    """Reads every page's record."""
    with opened(directory) as store:
        pages = [
            {
                "url": printable(store.index.url(page)),
                "title": printable((title(store, page) or "")[:_LONGEST_TITLE]),
                "importance": importance(store, page),
            }
            for page in best_pages(store, PAGES)
        ]
        sites = [row | {"condition": printable(condition(row))} for row in best_sites(store, SITES)]
    return {"pages": pages, "sites": sites}


def explanation(directory: Path, url: str) -> dict[str, Any]:
    with opened(directory) as store:
        return {"lines": [(label, printable(text)) for label, text in pairs_of(explain(store, url))]}
