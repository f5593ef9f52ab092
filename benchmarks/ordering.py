"""The share of a graph's PageRank that each order holds after fetching a tenth of its pages."""

import argparse
import lzma
import os
import random
import tempfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks import measure
from benchmarks.graphs import Graph, name_of, node_of, page_of
from crawler.web.depth import NO_DEPTH_LIMIT
from crawler.web.links import parse_page
from practice.log import UNASKED
from practice.manuals import POSTGRESQL, PYTHON
from practice.nginx import nginx
from practice.web import BENCHMARK, Web

ORDERS = ["bfs", "dfs", "opic", "oracle"]
GRAPHS = ["cnr-2000", "hollins", "manuals", "practice"]

Curves = dict[str, NDArray[Any]]  # by order: the PageRank held, for each seed set after each fetch


def load(name: str, real_paths: bool = True) -> Graph | None:
    if name == "practice":
        return Graph.of(Web(BENCHMARK, [f"{site}.test" for site in range(BENCHMARK.sites)]).links)
    if name == "manuals":
        files = [file for manual in (PYTHON, POSTGRESQL) for file in sorted(manual.directory.rglob("*.html"))]
        pages = {f"http://manuals.test{file}": file for file in files}
        links = {url: parse_page(file.read_bytes(), url, "text/html").links for url, file in pages.items()}
        return Graph.of(links) if links else None
    if not (data := os.environ.get("OPIC_TEST_DATA")):
        return None
    graph = Graph.read(Path(data, "webgraph", f"{name}.tsv.xz"))
    if real_paths and name == "hollins":
        with lzma.open(Path(data, "webgraph", "hollins-urls.txt.xz"), "rt") as lines:
            graph.use_paths(line.strip() for line in lines)
    return graph


def real_crawls(graph: Graph, seed_sets: Sequence[Sequence[int]]) -> float:
    """The mean share that `opic crawl` holds with 16 requests at a time, by the server's log."""
    shares = []
    with tempfile.TemporaryDirectory() as directory:
        (root := Path(directory, "site")).mkdir()
        for node in range(graph.size):
            (root / name_of(node)).write_bytes(page_of(node, map(name_of, graph.links(node))))
        with nginx({"127.0.0.1": root}) as server:
            for number, seeds in enumerate(seed_sets):
                (work := Path(directory, str(number))).mkdir()
                server.clear_log()
                urls = [server.seeds[0] + name_of(seed) for seed in seeds]
                limits = f"-amax_pages={graph.budget}", f"-amax_depth={NO_DEPTH_LIMIT}"
                settings = {"CONCURRENT_REQUESTS": 16, "CONCURRENT_REQUESTS_PER_DOMAIN": 16}
                measure.run(measure.crawl_command(work, urls, *limits, **settings), work)
                nodes = [node_of(hit.path) for hit in server.log if hit.path not in UNASKED]
                if len(set(nodes)) != graph.budget:
                    raise RuntimeError(f"the crawl fetched {len(set(nodes))} pages, not {graph.budget}")
                shares.append(graph.pagerank[nodes].sum())
    return float(np.mean(shares))


def draw(results: dict[str, Curves], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.5 * len(results), 3.6), layout="constrained")
    for axes, (name, curves) in zip(
        figure.subplots(1, len(results), squeeze=False)[0], results.items(), strict=True
    ):
        for order, held in reversed(curves.items()):
            fetched = np.linspace(0, 10, held.shape[1] + 1)[1:]
            axes.plot(fetched, 100 * held.mean(axis=0), "--" if order == "oracle" else "-", label=order)
        axes.set(title=name, xlabel="pages fetched (%)", ylabel="PageRank held (%)", xlim=(0, 10), ylim=0)
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(path, dpi=110)


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=GRAPHS)
    parser.add_argument("--sets", type=int, default=6, help="sets of seeds for each graph")
    parser.add_argument("--random-seed", type=int, default=0)
    parser.add_argument("--picture", type=Path, default=measure.ROOT / "docs" / "ordering.png")
    args = parser.parse_args(words)
    results: dict[str, Curves] = {}
    rows, notes = [], []
    for name in args.graphs:
        if (graph := load(name)) is None:
            notes.append(f"Skipped {name}: set OPIC_TEST_DATA, and install the Debian manuals.")
            continue
        seed_sets = list(islice(graph.seed_sets(random.Random(args.random_seed)), args.sets))
        results[name] = curves = {
            order: graph.pagerank[[graph.crawl(seeds, order) for seeds in seed_sets]].cumsum(axis=1)
            for order in ORDERS
        }
        held = {order: curves[order][:, -1].mean() for order in ORDERS}
        ratios = curves["opic"][:, -1] / curves["bfs"][:, -1]
        cells = [f"{share:.1%} ({share / held['bfs']:.2f}x)" for share in held.values()]
        rows.append([name, f"{graph.size:,}", *cells, f"{ratios.min():.2f}-{ratios.max():.2f}x"])
        if name == "hollins" and (plain := load(name, real_paths=False)):
            # The served pages have made-up names, so they are compared with a simulation that has the same.
            simulated = np.mean([plain.pagerank[plain.crawl(seeds, "opic")].sum() for seeds in seed_sets])
            real = real_crawls(plain, seed_sets)
            kept = f"{real / simulated:.1%} of the {simulated:.1%} simulated with the same made-up names"
            notes.append(f"Real crawls of hollins, 16 requests at a time, hold {real:.1%}: {kept}.")
    print(f"PageRank held after 10% of the pages, and its ratio to bfs: mean of {args.sets} seed sets.\n")
    measure.print_table(["graph", "pages", *ORDERS, "opic, worst and best set"], rows)
    print("\n".join(notes))
    if drawn := {name: results[name] for name in GRAPHS[:2] if name in results}:
        draw(drawn, args.picture)


if __name__ == "__main__":
    main()
