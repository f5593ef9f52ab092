"""How memory, disk, recovery and CPU grow with a crawl. Usage: python -m benchmarks.scale [URLS ...]"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks import scale_commands, scale_queries
from benchmarks.measure import ROOT, print_table
from benchmarks.scale_crawl import START
from crawler.store.store import CONTENT

Figures = dict[str, Any]

SITES = 100_000
_KILL_AFTER_SECONDS = 1.3  # of further crawling, so that the kill comes at no chosen point of a commit
_PAUSE_SECONDS = 60  # simulated, between runs
_ON_THE_LOOP = ("stage", "lease", "record", "next_wake")


def _child(*words: object) -> "subprocess.Popen[str]":
    command = [sys.executable, "-m", "benchmarks.scale_crawl", *map(str, words)]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)


def _report(child: "subprocess.Popen[str]") -> Figures:
    assert child.stdout
    if not (line := child.stdout.readline()):
        raise RuntimeError("the simulated crawl failed")
    figures: Figures = json.loads(line)
    return figures


def grow(store: Path, urls: int, sites: int, now: float) -> Figures:
    """Crawl on to this many URLs, kill the crawl, and resume it."""
    with _child("grow", store, urls, sites, now) as child:
        try:
            figures = _report(child)
            time.sleep(_KILL_AFTER_SECONDS)
        finally:
            child.kill()
    killed = time.perf_counter()
    with _child("resume", store, figures["now"] + _PAUSE_SECONDS) as child:
        resumed = _report(child)
        figures |= {"resume": time.perf_counter() - killed, "reopen": resumed["seconds"]}
    if child.returncode or not resumed["crashed"]:
        raise RuntimeError("the store was not recovered from a crash")
    return figures | {"urls": urls, "now": figures["now"] + 2 * _PAUSE_SECONDS}


def print_growth(runs: list[Figures]) -> None:
    def row(label: str, target: str, value: Callable[[Figures], float], digits: int = 0) -> list[str]:
        values = list(map(value, runs))
        ratio = f"{values[-1] / values[0]:.2f}" if values[0] else ""
        return [label, *(f"{number:,.{digits}f}" for number in values), ratio, target]

    def longest(call: str) -> list[str]:
        cells = [
            f"{run['longest'][call] * 1e3:.0f}; {run['waits'][call]}; {run['longest_cpu'][call] * 1e3:.0f}"
            for run in runs
        ]
        return [f"longest `{call}`: ms; times that it slept; most ms of CPU", *cells, "", "100"]

    def cpu(run: Figures) -> float:
        return float(sum(run["cpu"].values()) * 1e3)

    def disk(run: Figures) -> float:
        return float((sum(run["disk"].values()) - run["disk"][CONTENT]) / run["queued"])

    rows = [
        row("pages fetched", "", lambda run: run["pages"]),
        row("peak resident memory, MB", "400", lambda run: run["memory"] / 1e6),
        row("disk without bodies and headers, bytes per queued URL", "256", disk),
        row("kill -9 to first lease, s", "ratio 10", lambda run: run["resume"], 2),
        row("the same without Python's start-up, s", "ratio 10", lambda run: run["reopen"], 2),
        row("CPU per page, ms", "ratio 1.5", cpu, 2),
        row(
            "the same without other requests, ms",
            "ratio 1.5",
            lambda run: cpu(run) - run["other_cpu"] * 1e3,
            2,
        ),
        row(
            "other requests per page",
            "",
            lambda run: run["stretch"].get("others", 0) / run["stretch"]["pages"],
            2,
        ),
        *map(longest, _ON_THE_LOOP),
    ]
    print_table(["", *(f"{run['urls']:,} URLs" for run in runs), "ratio", "at most"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("urls", type=int, nargs="*", default=[1_000_000, 10_000_000])
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new directory to leave the stores in")
    args = parser.parse_args()
    sizes = sorted(set(args.urls))
    if sizes[0] < 10_000:
        parser.error("a size must be at least 10000")
    sites, runs = min(SITES, sizes[0] // 10), list[Figures]()
    with tempfile.TemporaryDirectory() as name:
        store, small, copy = (Path(args.keep or name, part).absolute() for part in ("store", "small", "copy"))
        for urls in sizes:
            runs.append(grow(store, urls, sites, runs[-1]["now"] if runs else START))
            if urls == sizes[0]:
                shutil.copytree(store, copy)
        print(f"The frontier and store on {sites:,} sites. Others are look-ups, robots.txt and sitemaps.\n")
        print_growth(runs)
        scale_queries.print_queries([copy, store])
        grow(small, sizes[0] // 10, sites // 10, START)
        scale_commands.print_commands([small, copy])
    scale_commands.print_seeds([sizes[0] // 10, sizes[0]])
    # Apart, as a child's peak memory starts at its parent's, which must not hold Scrapy.
    subprocess.run([sys.executable, "-m", "benchmarks.scale_parts"], cwd=ROOT, check=True)


if __name__ == "__main__":
    main()
