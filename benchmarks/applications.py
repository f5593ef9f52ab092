"""How soon each crawler reaches the articles of real web applications, counted in the server's log."""

import argparse
import json
import re
import subprocess
import tempfile
import time
from collections.abc import Iterable, Sequence
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import measure
from practice.applications import APPLICATIONS
from practice.applications.application import Application, Served
from practice.log import Hit

CRAWLERS = ["opic", "bfs", "wget2"]


class Crawl(NamedTuple):
    found: list[int]  # the distinct articles after each fetch
    ended: bool  # by itself, within the cap
    export: Sequence[str] = ()  # the cells that say how good its export is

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
        export = _judge_export(application, work) if crawler == "opic" else ()
        return Crawl(found[:cap], ended and len(found) <= cap, export)


def forecast(application: Application, budget: int) -> str:
    """What a crawl that ends on a budget expects of its queue, and how many new articles that holds."""
    with application.serve() as served, tempfile.TemporaryDirectory() as directory:
        command = measure.crawl_command(work := Path(directory), [served.seed], f"-amax_pages={budget}")
        said = re.search(r"About ([\d,]+) of the ([\d,]+) queued", _output(command, work).stderr)
        reached = {application.article(hit.path) for hit in served.log if hit.status == 200}
        queued = {application.article(row["url"]) for row in _export(work, "--status=queued", "--fields=url")}
        return f"{said[1]} of {said[2]}; {len(queued - reached - {None})}" if said else "none"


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
    # wget2 has an exit status for each kind of error that it met, and sometimes crashes. What it got counts.
    if process.returncode and words[0] != "wget2":
        raise RuntimeError(f"{' '.join(words)} failed:\n{output.read_text(errors='replace')[-3000:]}")
    if process.returncode < 0:
        print(f"{words[0]} crashed after {len(served.requested):,} fetches.", flush=True)
    return True


def _output(command: Sequence[object], work: Path) -> "subprocess.CompletedProcess[str]":
    words = list(map(str, command))
    return subprocess.run(
        words, cwd=work, env=measure.environment(), check=True, capture_output=True, text=True
    )


def _export(work: Path, *flags: str) -> list[dict[str, str]]:
    return list(
        map(json.loads, _output([measure.SCRIPTS / "opic", "export", *flags], work).stdout.splitlines())
    )


def _judge_export(application: Application, work: Path) -> list[str]:
    rows = _export(work, "--by=value", "--fields=url,kind")
    top = {application.article(row["url"]) for row in rows[: application.count]} - {None}
    lists = [row["kind"] for row in rows if application.is_listing(row["url"])]
    distinct = [application.article(row["url"]) for row in _export(work, "--distinct", "--fields=url")]
    return [
        f"{len(top) / application.count:.0%}",
        f"{lists.count('list')} of {len(lists)}",
        f"{len(set(distinct) - {None})} in {len(distinct)}",
    ]


def _cells(result: Crawl, count: int, cap: int) -> list[str]:
    reached = [result.fetches_to(ceil(0.95 * count)), result.fetches_to(count)]
    return [
        *(f"{fetches:,}" if fetches else "not reached" for fetches in reached),
        f"{max(result.found, default=0)} of {count}",
        f"{len(result.found):,}" if result.ended else f"over {cap:,}",
    ]


def draw(results: dict[str, dict[str, Crawl]], cap: int, path: Path) -> None:
    from matplotlib.figure import Figure

    columns = min(len(results), 4)
    rows = ceil(len(results) / columns)
    figure = Figure(figsize=(3.2 * columns, 3 * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(len(results))]
    for axes, (name, crawls) in zip(panels, results.items(), strict=True):
        for crawler, result in crawls.items():
            rank = CRAWLERS.index(crawler)
            style: dict[str, Any] = {"color": f"C{rank}", "zorder": 9 - rank}
            axes.plot([0, *result.found], label="breadth-first" if crawler == "bfs" else crawler, **style)
            if result.ended:
                axes.plot(len(result.found), max(result.found, default=0), "o", **style)
        axes.set(title=name, xlabel="fetches", xlim=(0, cap), ylim=(0, APPLICATIONS[name].count * 1.05))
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
    notes, judged = [], []
    with tempfile.TemporaryDirectory() as temporary:
        for name in args.applications:
            application = APPLICATIONS[name]((args.directory or Path(temporary)) / name)
            if application.installed():
                results[name] = {crawler: crawl(application, crawler, args.cap) for crawler in args.crawlers}
                if own := results[name].get("opic"):
                    budgets = len(own.found) // 2, application.count // 2
                    judged.append([name, *own.export, *(forecast(application, budget) for budget in budgets)])
            else:
                notes.append(f"Skipped {name}: install {application.packages} and the PostgreSQL manual.")
    print(f"Fetches to reach the articles. Each crawler is stopped after {args.cap:,}.\n")
    measure.print_table(
        ["application", "crawler", "to 95%", "to all", "articles", "to its end"],
        (
            [name, crawler, *_cells(result, APPLICATIONS[name].count, args.cap)]
            for name, crawls in results.items()
            for crawler, result in crawls.items()
        ),
    )
    print("opic's export of N articles. A forecast is followed by the new articles that were in its queue.\n")
    exports = ["articles in the top N by value", "listings of kind list", "articles in --distinct"]
    forecasts = ["forecast at half of the crawl", "after N/2 fetches"]
    measure.print_table(["application", *exports, *forecasts], judged)
    print("\n".join(notes))
    if results:
        draw(results, args.cap, args.picture)


if __name__ == "__main__":
    main()
