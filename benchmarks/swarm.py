"""How a swarm scales, how well it keeps the order, and what it costs Redis."""

import argparse
import random
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

from benchmarks import measure, ordering
from benchmarks.graphs import NO_DEPTH_LIMIT, Graph, name_of, node_of, page_of
from crawler.frontier.config import FrontierConfig
from crawler.frontier.politeness import Politeness
from crawler.service import controls
from crawler.service.backend import Target
from crawler.swarm.admin.loading import loading
from crawler.swarm.redis import queries, registry
from crawler.swarm.redis.address import Address
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.shared_config import SharedConfig
from crawler.swarm.worker.redis_frontier import RedisFrontier
from crawler.web.outcome import Outcome, Result
from crawler.web.scope import Rules
from crawler.web.seeds import Seed
from practice import redis_server
from practice.log import Logged
from practice.loopback import free_port, nth_address
from practice.manuals import POSTGRESQL, PYTHON
from practice.nginx import nginx
from practice.web import BENCHMARK, Web

_PARTS = ["merge", "cpu", "ordering", "memory"]
_ROUNDS = 5
_GRAPH_SITES = 32


class Crawl(NamedTuple):
    urls: list[str]
    rate: float  # from the first request in the server's log to the last
    redis_cpu: float  # seconds a page


def crawl(
    web: Logged, seeds: Sequence[str], workers: int, *more: str, partitions: int = 1, **settings: object
) -> Crawl:
    """With no workers, a single crawl. A swarm is paused until all are up, so start-up does not count."""
    web.clear_log()
    with tempfile.TemporaryDirectory() as directory, redis_server.Server(appendonly="yes") as redis:
        url, work = f"{redis.url}?partitions={partitions}", Path(directory)
        command = measure.crawl_command(work, seeds, *more, **settings)
        if workers:
            with SwarmClient(Address.parse(url)) as client, ThreadPoolExecutor(workers) as pool:
                with loading(client, client.new_metadata(), replace=False):
                    client.create_partitions()
                controls.pause(Target(work, url))
                flags = [[f"--swarm={url}", f"-aworker=w{n}", f"--store=w{n}"] for n in range(workers)]
                runs = [pool.submit(measure.run, [*command, *own], work) for own in flags]
                while len(registry.read_heartbeats(client)) < workers and not any(run.done() for run in runs):
                    time.sleep(0.1)
                controls.resume(Target(work, url))
                for run in runs:
                    run.result()
        else:
            measure.run(command, work)
        used = redis.client.info("cpu")
    urls, times = web.requested, [hit.time for hit in web.log]
    if len(set(urls)) != len(urls):
        raise RuntimeError("a page was fetched twice")
    cpu = sum(used[f"used_cpu_{kind}"] for kind in ("sys", "user", "sys_children", "user_children"))
    return Crawl(urls, len(urls) / (max(times) - min(times)), cpu / len(urls))


def merging() -> None:
    web = Web.on_free_ports(replace(BENCHMARK, pages=100))
    with (
        tempfile.TemporaryDirectory() as name,
        nginx(web.write(Path(name, "web"))),
        redis_server.Server() as redis,
    ):
        command, work = measure.crawl_command(Path(name), web.seeds, f"--swarm={redis.url}"), Path(name)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda store: measure.run([*command, f"--store={store}"], work), "ab"))
        merge = [measure.SCRIPTS / "opic", "merge", "a", "b", "--store"]
        seconds = median(measure.run([*merge, f"out{n}"], work).wall for n in range(_ROUNDS))
    pages = len(web.urls)
    row = [f"{pages:,}", f"{seconds:.1f}", f"{1000 * seconds / pages:.2f} ms"]
    measure.print_table(["Pages merged from two workers", "seconds", "a page"], [row])


def cpu_bound() -> None:
    web = Web.on_free_ports(BENCHMARK)
    with tempfile.TemporaryDirectory() as directory, nginx(web.write(Path(directory))) as served:
        _compare("100 sites × 60 pages", served, web.seeds, [(0, 1), (1, 1), (2, 1), (1, 16), (2, 16)])
    with nginx({nth_address(n): manual.directory for n, manual in enumerate([PYTHON, POSTGRESQL])}) as served:
        _compare("the two manuals", served, served.seeds, [(0, 1), (1, 1), (2, 1)], per_site=32)


def _compare(
    name: str, web: Logged, seeds: list[str], cases: list[tuple[int, int]], per_site: int = 1
) -> None:
    """Each case is a number of workers and of partitions. They take turns, so all meet the same machine."""
    rounds = [
        [
            crawl(web, seeds, n, partitions=parts, CONCURRENT_REQUESTS_PER_DOMAIN=per_site)
            for n, parts in cases
        ]
        for _ in range(_ROUNDS)
    ]
    rows = []
    for at, (workers, partitions) in enumerate(cases):
        one, crawls = cases.index((1, partitions)), [found[at] for found in rounds]
        ratio = median(found[at].rate / found[one].rate for found in rounds)
        cells = [partitions, f"{median(found.rate for found in crawls):,.0f}", f"{ratio:.2f}"]
        cpu = f"{1000 * median(found.redis_cpu for found in crawls):.2f} ms"
        rows.append([workers, *cells, cpu] if workers else ["a single crawl", "", *cells[1:], ""])
    heading = [f"Workers, {name}", "partitions", "pages a second", "÷ one worker", "Redis's CPU a page"]
    measure.print_table(heading, rows)


@contextmanager
def _served(graph: Graph) -> Iterator[tuple[Logged, list[str]]]:
    """The graph's pages, in runs of consecutive numbers on several sites, with each one's URL."""
    hosts = [f"{nth_address(n)}:{free_port(nth_address(n))}" for n in range(_GRAPH_SITES)]
    urls = [f"http://{hosts[node * len(hosts) // graph.size]}/{name_of(node)}" for node in range(graph.size)]
    with tempfile.TemporaryDirectory() as directory:
        for node in range(graph.size):
            Path(directory, name_of(node)).write_bytes(page_of(node, [urls[to] for to in graph.links(node)]))
        with nginx(dict.fromkeys(hosts, Path(directory))) as served:
            yield served, urls


def order_kept(sets: dict[str, int]) -> None:
    rows = []
    for name, count in sets.items():
        if (graph := ordering.load(name)) is None:
            print(f"Skipped {name}: set OPIC_TEST_DATA.")
            continue
        # Every link stays on this machine, and each site is served here.
        more = f"-amax_pages={graph.budget}", f"-amax_depth={NO_DEPTH_LIMIT}", "-ascope=web"
        settings = {"CONCURRENT_REQUESTS_PER_DOMAIN": 16, "OPIC_ALLOW_NETWORKS": "127.0.0.0/8"}
        shares: list[list[float]] = [[], [], []]
        with _served(graph) as (served, urls):
            for seeds in islice(graph.seed_sets(random.Random(0)), count):
                for held, (workers, parts, each) in zip(
                    shares, [(0, 1, 16), (4, 1, 4), (4, 16, 4)], strict=True
                ):
                    given = [urls[seed] for seed in seeds]
                    found = crawl(
                        served, given, workers, *more, partitions=parts, CONCURRENT_REQUESTS=each, **settings
                    )
                    if len(found.urls) != graph.budget:
                        raise RuntimeError(f"the crawl fetched {len(found.urls)} pages, not {graph.budget}")
                    held.append(graph.pagerank[list(map(node_of, found.urls))].sum())
        single = mean(shares[0])
        rows.append([name, count, f"{single:.1%}", *(f"{mean(held) / single:.1%}" for held in shares[1:])])
    measure.print_table(
        ["Graph", "seed sets", "a single crawl", "four workers keep", "with 16 partitions"], rows
    )


def memory(sites: int = 2000, pages: int = 20_000) -> None:
    """The real frontier, fed pages of 50 links with paths of 40 characters: first half new, then none."""
    chance, rows = random.Random(0), []
    with redis_server.Server() as redis, SwarmClient(Address.parse(redis.url)) as client:
        config = FrontierConfig(Rules(scope="web"), Politeness(delay=0, obey_robots=False))
        frontier = RedisFrontier(client, registry.join(client, "w", "disk", SharedConfig(config))[0])
        known = [f"https://www.site-{n}.test/" for n in range(sites)]
        frontier.add([Seed(url, None, None) for url in known])
        head = b'HTTP/1.1 200 OK\r\nETag: "5f2b3c4d-4e20"\r\nLast-Modified: Fri, 25 Dec 2026 08:00:00 GMT\r\n'
        for new in (25, 0):
            before, done = redis.client.info(), 0
            while done < pages:
                leases = frontier.lease(32)
                messages = []
                for lease in leases:
                    links = [f"{lease.site}/articles/{chance.randbytes(13).hex()}.htm" for _ in range(new)]
                    known += links
                    links += chance.sample(known, 50 - new)
                    outcome = Outcome(Result.FETCHED, status=200, head=head, body=lease.url.encode())
                    outcome.links = list(dict.fromkeys(links))
                    messages.append(frontier.disposition.decide(lease, outcome, client.now()))
                frontier.settle_all(messages)
                frontier.confirm(leases)
                done += len(leases)
            after = redis.client.info()
            cpu = sum(after[name] - before[name] for name in ("used_cpu_user", "used_cpu_sys"))
            rows.append((new, (after["used_memory"] - before["used_memory"]) / done, cpu / done))
        urls = queries.totals(client).pages
    (new, growing, new_cpu), (_, fetched, known_cpu) = rows
    cells = [f"{urls:,}", f"{(growing - fetched) / new:.0f} B", f"{fetched:.0f} B"]
    cells += [f"{1000 * new_cpu:.2f} ms", f"{1000 * known_cpu:.2f} ms"]
    heading = ["URLs", "a queued URL", "more once fetched", "CPU a page, 25 links new", "none new"]
    measure.print_table(heading, [cells])


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--large-sets", type=int, default=2, help="sets of seeds for cnr-2000")
    args = parser.parse_args(words)
    sets = {"hollins": 6} | ({"cnr-2000": args.large_sets} if args.large_sets else {})
    runners: list[Callable[[], None]] = [merging, cpu_bound, lambda: order_kept(sets), memory]
    parts = dict(zip(_PARTS, runners, strict=True))
    for name in args.parts:
        parts[name]()


if __name__ == "__main__":
    main()
