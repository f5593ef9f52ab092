"""The log of fetches in a store's folder."""

import os
import time
from pathlib import Path

from crawler.frontier.leases import Lease
from crawler.store.log_files import CRAWL_LOG, append_to_log
from crawler.web.outcome import Outcome


class CrawlLog:
    """Lines are written ahead of each commit, so a page that a crash takes back can appear twice."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._lines: list[str] = []
        self._second = 0
        self._stamp = ""
        with (directory / CRAWL_LOG).open("a+b") as file:
            if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
                self._lines.append("\n")  # the last run died in the middle of a line

    def add(self, lease: Lease, outcome: Outcome) -> None:
        second, fraction = divmod(time.time(), 1)
        if second != self._second:
            self._second, self._stamp = int(second), time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))
        self._lines.append(
            f"{self._stamp}.{int(fraction * 1000):03}Z\t{lease.kind.name.lower()}\t{outcome.status or '-'}"
            f"\t{outcome.result.name.lower()}\t{outcome.reason or '-'}\t{outcome.size}"
            f"\t{outcome.seconds * 1000:.0f}\t{lease.url}\n"
        )

    def write(self) -> None:
        if self._lines:
            append_to_log(self._directory, "".join(self._lines).encode())
            self._lines.clear()
