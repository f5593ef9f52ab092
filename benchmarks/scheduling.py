"""Whether the scheduler keeps a crawl busy: among many sites, beside a slow one, and while committing."""

import json
import tempfile
import time
from pathlib import Path
from typing import Self

from scrapy import signals
from scrapy.crawler import Crawler

from benchmarks.measure import crawl_command, print_table, run
from crawler.run.session import Session
from practice.server import serve
from practice.web import Shape

_PROBE = json.dumps({"benchmarks.scheduling.Probe": 500})


class Probe:
    """An extension that times the part of each commit that runs on the event loop."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._stalls: list[float] = []
        crawler.signals.connect(self._opened, signals.spider_opened)
        crawler.signals.connect(self._closed, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def _opened(self) -> None:
        self._started = time.monotonic(), time.process_time()
        store = Session.of(self._crawler).store
        stage = store.stage

        def timed() -> None:
            started = time.monotonic()
            stage()
            self._stalls.append(time.monotonic() - started)

        store.stage = timed  # type: ignore[method-assign]

    def _closed(self) -> None:
        wall, cpu = time.monotonic() - self._started[0], time.process_time() - self._started[1]
        Path("probe.json").write_text(json.dumps({"wall": wall, "cpu": cpu, "stalls": self._stalls}))


def _many_sites(scratch: Path) -> None:
    pages, rows = 8000, []
    with serve(Shape(sites=2000, pages=60, links=10, latency=0.1)) as web:
        for delay in (1, 0):
            directory = Path(tempfile.mkdtemp(dir=scratch))
            budget = f"-amax_pages={pages}"
            run(
                crawl_command(directory, web.seeds, budget, DOWNLOAD_DELAY=delay, EXTENSIONS=_PROBE),
                directory,
            )
            probe = json.loads((directory / "probe.json").read_text())
            busy, stall = probe["cpu"] / probe["wall"], max(probe["stalls"])
            rows.append(
                [f"delay {delay} s", f"{pages / probe['wall']:,.0f}", f"{busy:.0%}", f"{stall * 1000:.0f} ms"]
            )
    print_table(["2,000 sites, 100 ms latency", "pages a second", "CPU busy", "longest commit stall"], rows)


def _slow_site(scratch: Path) -> None:
    rates = []
    with (
        serve(Shape(sites=49, pages=20, latency=0.02)) as web,
        serve(Shape(sites=1, pages=100, latency=10)) as slow,
    ):
        # Both webs start at the same address, and a neighbour's slowness is meant to be shared.
        for seeds in (web.seeds, web.seeds + slow.seeds):
            directory = Path(tempfile.mkdtemp(dir=scratch))
            web.clear_log()
            command = crawl_command(
                directory, seeds, DOWNLOAD_DELAY=1, OPIC_ADDRESS_DELAY=0, CLOSESPIDER_TIMEOUT=40
            )
            run(command, directory)
            times = [hit.time for hit in web.log]
            rates.append(len(times) / (max(times) - min(times)))
    print_table(
        ["49 sites, delay 1 s", "requests a second", "ratio"],
        [
            ["alone", f"{rates[0]:.1f}", ""],
            ["beside a site that takes 10 s", f"{rates[1]:.1f}", f"{rates[1] / rates[0]:.3f}"],
        ],
    )


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="scheduling-") as name:
        _many_sites(Path(name))
        _slow_site(Path(name))


if __name__ == "__main__":
    main()
