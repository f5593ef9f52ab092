"""`opic crawl --workers` against one process, as whole commands. It needs an otherwise idle machine."""

import argparse
import gzip
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import measure, speed
from crawler.store.store import Store
from practice import server
from practice.web import BENCHMARK, Shape

_WEB = replace(BENCHMARK, pages=100)


class Run(NamedTuple):
    pages: int
    seconds: float
    own_cpu: float  # of the process that was started
    workers_cpu: float


def crawl(seeds: Sequence[str], workers: int, **settings: object) -> Run:
    with tempfile.TemporaryDirectory() as name:
        command = measure.crawl_command(Path(name), seeds, "--nolog", OPIC_WORKERS=workers, **settings)
        started = time.monotonic()
        with subprocess.Popen(list(map(str, command)), cwd=name, env=measure.environment()) as process:
            # Left unreaped for a moment, as only /proc tells its own CPU time from its children's.
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
            seconds, ticks = time.monotonic() - started, Path(f"/proc/{process.pid}/stat").read_text().split()
        if process.returncode:
            raise RuntimeError(f"the crawl exited with {process.returncode}")
        own, children = (sum(map(int, ticks[at : at + 2])) / os.sysconf("SC_CLK_TCK") for at in (13, 15))
        with Store(Path(name, "crawl-data")) as store:
            return Run(store.totals.count("fetched"), seconds, own, children)


def compare(title: str, seeds: Sequence[str], counts: Sequence[int], rounds: int, **settings: object) -> None:
    """The numbers of workers take turns, so that all meet the same machine."""
    runs = [[crawl(seeds, count, **settings) for count in (0, *counts)] for _ in range(rounds)]
    if len({run.pages for turn in runs for run in turn}) != 1:
        raise RuntimeError("the crawls stored different numbers of pages")
    rows = []
    for at, count in enumerate((0, *counts)):
        own = [turn[at] for turn in runs]
        share = median(run.own_cpu / (run.own_cpu + run.workers_cpu) for run in own)
        rows.append(
            [
                f"`--workers {count}`" if count else "one process",
                f"{median(run.seconds for run in own):.1f}",
                measure.ratio([(turn[0].seconds, turn[at].seconds) for turn in runs]) if count else "",
                f"{median(run.own_cpu + run.workers_cpu for run in own):.1f}",
                f"{share:.0%}" if count else "",
            ]
        )
    heading = [
        f"{title}, {runs[0][0].pages:,} pages",
        "Seconds",
        "Speed-up",
        "CPU seconds",
        "The owner's share",
    ]
    measure.print_table(heading, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="the median of so many runs (default: 3)")
    rounds, cores = parser.parse_args().rounds, len(os.sched_getaffinity(0))
    counts = sorted({2, cores} - {1})
    with tempfile.TemporaryDirectory(prefix="workers-") as name:
        authority = speed.new_authority(scratch := Path(name))
        with speed.served(speed.WORKLOADS["web"], authority, scratch, _WEB) as web:
            compare("100 sites, nginx compressing", web.seeds, counts, rounds)
            for file in [file for root in web.roots.values() for file in root.glob("*.html")]:
                Path(f"{file}.gz").write_bytes(gzip.compress(file.read_bytes(), 1))
            compare("100 sites, compressed beforehand", web.seeds, counts, rounds)
        with speed.served(speed.WORKLOADS["manuals"], authority, scratch) as web:
            compare("The two manuals", web.seeds, counts, rounds, CONCURRENT_REQUESTS_PER_DOMAIN=16)
    with server.serve(Shape(sites=200, pages=8, latency=0.2)) as slow:
        compare("Slow sites", slow.seeds, [4], 1, CONCURRENT_REQUESTS=8)


if __name__ == "__main__":
    main()
