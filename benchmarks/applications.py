"""How soon each crawler reaches the articles of real web applications, counted in the server's log."""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Iterable, Sequence
from math import ceil
from pathlib import Path
from typing import NamedTuple

from benchmarks import measure
from practice.applications import APPLICATIONS
from practice.applications.application import Application, Served
from practice.applications.articles import COUNT
from practice.log import Hit

CRAWLERS = ["opic", "bfs", "wget2"]
MOST = ceil(0.95 * COUNT)
TOP = 20

_WGET_SERVER_ERROR = 8  # its exit status if any page was missing


class Crawl(NamedTuple):
    found: list[int]  # the distinct articles after each fetch
    ended: bool  # by itself, within the cap
    top: int | None  # the distinct articles among its best pages by value

    def fetches_to(self, articles: int) -> int | None:
        return self.found.index(articles) + 1 if articles in self.found else None


def articles_found(application: Application, log: Iterable[Hit]) -> list[int]:
    """The distinct articles after each fetch. Every request but that for robots.txt is a fetch."""
    titles: set[str] = set()
    found = []
    for hit in sorted(log):
        if hit.status == 200 and (title := application.article(hit.path)):
            titles.add(title)
        if hit.path != "/robots.txt":
            found.append(len(titles))
    return found


def crawl(application: Application, crawler: str, cap: int) -> Crawl:
    with application.serve() as served, tempfile.TemporaryDirectory() as directory:
        work = Path(directory)
        ended = _run_to_cap(_command(crawler, served.seed, work), work, served, cap)
        found = articles_found(application, served.log)
        top = _articles_on_top(application, work) if crawler == "opic" else None
        return Crawl(found[:cap], ended and len(found) <= cap, top)


def _command(crawler: str, seed: str, work: Path) -> list[object]:
    if crawler == "wget2":
        return ["wget2", "--quiet", "--recursive", "--level=0", "--follow-tags=a/href", seed]
    return measure.crawl_command(work, [seed], *(["-aorder=bfs"] if crawler == "bfs" else []))


def _run_to_cap(command: Sequence[object], work: Path, served: Served, cap: int) -> bool:
    """Whether the crawler ended by itself. It is stopped from outside, so that it knows of no budget."""
    words, output = [str(word) for word in command], work / "output"
    with output.open("wb") as file:
        process = subprocess.Popen(words, cwd=work, env=measure.environment(), stdout=file, stderr=file)
    try:
        while process.poll() is None:
            if len(served.requested) > cap:
                return False
            time.sleep(0.5)
    finally:
        process.terminate()
        process.wait()
    if process.returncode not in ((0, _WGET_SERVER_ERROR) if words[0] == "wget2" else (0,)):
        raise RuntimeError(f"{' '.join(words)} failed:\n{output.read_text(errors='replace')[-3000:]}")
    return True


def _articles_on_top(application: Application, work: Path) -> int:
    command = [str(measure.SCRIPTS / "opic"), "top", str(TOP), "--by=value", "--json"]
    pages = json.loads(subprocess.check_output(command, cwd=work, env=measure.environment()))
    return len({application.article(page["url"]) for page in pages} - {None})


def _cells(result: Crawl, cap: int) -> list[str]:
    reached = [result.fetches_to(MOST), result.fetches_to(COUNT)]
    return [
        *(f"{fetches:,}" if fetches else "not reached" for fetches in reached),
        str(max(result.found, default=0)),
        f"{len(result.found):,}" if result.ended else f"over {cap:,}",
        "" if result.top is None else str(result.top),
    ]


def draw(results: dict[str, dict[str, Crawl]], cap: int, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3.2 * len(results), 3.2), layout="constrained")
    panels = figure.subplots(1, len(results), squeeze=False, sharey=True)[0]
    for axes, (name, crawls) in zip(panels, results.items(), strict=True):
        for crawler, result in crawls.items():
            rank = CRAWLERS.index(crawler)
            style = {"color": f"C{rank}", "zorder": 9 - rank}
            axes.plot([0, *result.found], label="breadth-first" if crawler == "bfs" else crawler, **style)
            if result.ended:
                axes.plot(len(result.found), max(result.found, default=0), "o", **style)
        axes.set(title=name, xlabel="fetches", xlim=(0, cap), ylim=(0, COUNT * 1.05))
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("articles")
    panels[0].legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--applications", nargs="+", choices=APPLICATIONS, default=list(APPLICATIONS))
    parser.add_argument("--crawlers", nargs="+", choices=CRAWLERS, default=CRAWLERS)
    parser.add_argument("--cap", type=int, default=1500, help="fetches after which a crawler is stopped")
    parser.add_argument("--directory", type=Path, help="where to keep the built applications between runs")
    parser.add_argument("--picture", type=Path, default=measure.ROOT / "docs" / "applications.png")
    args = parser.parse_args(words)
    results: dict[str, dict[str, Crawl]] = {}
    notes = []
    with tempfile.TemporaryDirectory() as temporary:
        for name in args.applications:
            application = APPLICATIONS[name]((args.directory or Path(temporary)) / name)
            if application.installed():
                results[name] = {crawler: crawl(application, crawler, args.cap) for crawler in args.crawlers}
            else:
                notes.append(f"Skipped {name}: install {application.packages} and the PostgreSQL manual.")
    print(f"Fetches to reach {COUNT} articles. Each crawler is stopped after {args.cap:,}.\n")
    measure.print_table(
        [
            "application",
            "crawler",
            "to 95%",
            "to all",
            "articles",
            "to its end",
            f"articles in the top {TOP}",
        ],
        (
            [name, crawler, *_cells(result, args.cap)]
            for name, crawls in results.items()
            for crawler, result in crawls.items()
        ),
    )
    print("\n".join(notes))
    if results:
        draw(results, args.cap, args.picture)


if __name__ == "__main__":
    main()
