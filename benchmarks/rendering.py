"""Rendering: pages a second beside Crawlee's Playwright crawler, and each mode's cost on a static site."""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchmarks.measure import SCRIPTS, crawl_command, print_table, run
from crawler.render.chromium import find
from practice.environments import programs_of
from practice.loopback import nth_address
from practice.manuals import PYTHON
from practice.nginx import nginx
from practice.scripted_sites import docsify

_CRAWLEE = "crawlee[playwright]==1.11.0"
_PEER = Path(__file__).with_name("peers") / "playwright_crawlee.py"
_AT_ONCE = 4


def beside_crawlee(chapters: int, rounds: int) -> None:
    """Both crawl to the end, and a page counts only if its text was saved."""
    files, pages = docsify(chapters, sections=0)
    python = programs_of("crawlee-playwright", [_CRAWLEE]) / "python"
    results: dict[str, list[tuple[int, float]]] = {"opic, `render=auto`": [], "Crawlee": []}
    with tempfile.TemporaryDirectory() as name:
        (root := Path(name, "site")).mkdir()
        for path, text in files.items():
            (root / (path[1:] or "index.html")).write_text(text)

        def whole(documents: Iterable[str]) -> int:
            saved = "\n".join(documents)
            return sum(text in saved for text in pages.values())

        with nginx({nth_address(0): root}, "utf-8") as server:
            ours, theirs = results.values()
            for _ in range(rounds):
                work = Path(tempfile.mkdtemp(dir=name))
                command = crawl_command(
                    work, server.seeds, "-arender=auto", CONCURRENT_REQUESTS_PER_DOMAIN=_AT_ONCE
                )
                seconds = run(command, work).wall
                ours.append((whole(row["text"] for row in _rows(work, "--text")), seconds))
                command = [python, _PEER, server.seeds[0], find(""), 10 * len(pages), _AT_ONCE, "#main p"]
                seconds = run(command, work).wall
                theirs.append((whole(file.read_text() for file in work.glob("*.html")), seconds))
    rates = {
        name: statistics.median(count / seconds for count, seconds in runs) for name, runs in results.items()
    }
    print_table(
        [f"Docsify, {len(pages)} pages", "Saved whole", "Pages a second", "Against Crawlee"],
        (
            [name, min(count for count, _ in results[name]), f"{rate:.2f}", f"{rate / rates['Crawlee']:.2f}×"]
            for name, rate in rates.items()
        ),
    )


def modes(pages: int) -> None:
    """On the Python manual, whose pages all have scripts."""
    rows = []
    with nginx({nth_address(0): PYTHON.directory}) as server:
        for mode in ("never", "auto", "always"):
            with tempfile.TemporaryDirectory() as name:
                directory = Path(name)
                arguments = f"-arender={mode}", f"-amax_pages={pages}"
                settings = {
                    "CONCURRENT_REQUESTS_PER_DOMAIN": _AT_ONCE,
                    "LOG_LEVEL": "INFO",
                    "LOG_FILE": "log",
                }
                cost = run(crawl_command(directory, server.seeds, *arguments, **settings), directory)
                stats = (directory / "log").read_text().partition("'opic/renderings': ")[2]
                stored = [row["rendered"] for row in _rows(directory)]
                rows.append(
                    [mode, len(stored), stats.partition(",")[0] or 0, sum(stored), f"{cost.wall:.1f}"]
                )
    print_table(["render", "Pages", "Run in the browser", "Stored as rendered", "Seconds"], rows)


def _rows(directory: Path, *flags: str) -> list[dict[str, Any]]:
    export = subprocess.check_output(
        [SCRIPTS / "opic", "export", *flags], cwd=directory, stderr=subprocess.DEVNULL
    )
    return list(map(json.loads, export.splitlines()))


def main(pages: int = 200, rounds: int = 3) -> None:
    beside_crawlee(pages // 2, rounds)
    modes(pages)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
