"""What a swarm costs beside one process, how well it keeps the order, and how it scales."""

import argparse
import random
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

import numpy as np

from benchmarks import measure, ordering
from benchmarks.graphs import Graph, name_of, node_of, outcome_of, page_of
from benchmarks.simulated_swarm import SimulatedMember, finish, share_slots
from crawler.frontier.config import FrontierConfig
from crawler.frontier.leases import Lease
from crawler.frontier.politeness import Politeness
from crawler.service import controls
from crawler.service.backend import Target
from crawler.swarm.admin.loading import loading
from crawler.swarm.redis import registry
from crawler.swarm.redis.address import Address
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.shared_config import SharedConfig
from crawler.web.depth import NO_DEPTH_LIMIT
from crawler.web.outcome import Outcome
from crawler.web.scope import Rules
from crawler.web.seeds import Seed
from practice import redis_server
from practice.log import Logged
from practice.loopback import free_port, nth_address
from practice.nginx import nginx
from practice.web import BENCHMARK, Web

_PARTS = ["costs", "ordering", "members"]
_SHAPE = replace(BENCHMARK, sites=40, crossing=0.1)
_GRAPH_SITES = 200
_PAGES_A_TURN = 50


class Crawl(NamedTuple):
    urls: list[str]
    cpu: float  # of all the commands, and of Redis
    wall: float
    redis_cpu: float
    redis_bytes: int  # that the crawl's keys take at the end
    redis_peak: int  # the most that Redis used beyond what it began with, its buffers included


def crawl(
    web: Logged, command: list[object], work: Path, members: int, is_paused_at_first: bool = False
) -> Crawl:
    """With no members, a single crawl. Their stores are left in `work`, as w0, w1 and so on."""
    web.clear_log()
    if not members:
        cost = measure.run(command, work)
        return Crawl(web.requested, cost.cpu, cost.wall, 0, 0, 0)
    with (
        redis_server.Server(appendonly="yes") as redis,
        SwarmClient(Address.parse(redis.url)) as client,
        ThreadPoolExecutor(members) as pool,
    ):
        if is_paused_at_first:
            with loading(client, client.new_metadata(), replace=False):
                pass
            controls.pause(Target(work, redis.url))
        before, began = redis.client.info(), time.monotonic()
        flags = [[f"--swarm={redis.url}", f"-aworker=w{n}", f"--store=w{n}"] for n in range(members)]
        runs = [pool.submit(measure.run, [*command, *own], work) for own in flags]
        if is_paused_at_first:
            while len(registry.read_reports(client)) < members and not any(run.done() for run in runs):
                time.sleep(0.1)
            controls.resume(Target(work, redis.url))
        cpu, wall = sum(run.result().cpu for run in runs), time.monotonic() - began
        after = redis.client.info()
        redis_cpu, size = _cpu(after) - _cpu(before), _size_of_keys(client)
    if len(set(urls := web.requested)) != len(urls):
        raise RuntimeError("a page was fetched twice")
    peak = after["used_memory_peak"] - before["used_memory"]
    return Crawl(urls, cpu + redis_cpu, wall, redis_cpu, size, peak)


def _cpu(info: dict[str, float]) -> float:
    return sum(info[f"used_cpu_{kind}"] for kind in ("sys", "user", "sys_children", "user_children"))


def _size_of_keys(client: SwarmClient) -> int:
    keys = client.redis.keys(client.every_key)
    return sum(client.redis.ask_all([("MEMORY USAGE", key, "SAMPLES", 0) for key in keys]))


def costs(pages_a_site: int, rounds: int) -> list[object]:
    """One process and two members take turns, so both meet the same machine."""
    web, found = Web.on_free_ports(replace(_SHAPE, pages=pages_a_site)), []
    pages = len(web.urls)
    with tempfile.TemporaryDirectory() as directory, nginx(web.write(Path(directory))) as served:
        for _ in range(rounds):
            with tempfile.TemporaryDirectory() as name:
                command = measure.crawl_command(work := Path(name), web.seeds)
                one, two = (crawl(served, command, work, members) for members in (0, 2))
                merge = measure.run([measure.SCRIPTS / "opic", "merge", "w0", "w1", "--store=all"], work)
            if not len(one.urls) == len(two.urls) == pages:
                raise RuntimeError(f"the crawls fetched {len(one.urls)} and {len(two.urls)} of {pages} pages")
            ratios = two.cpu / one.cpu, one.wall / two.wall, merge.cpu / two.cpu
            amounts = 1000 * one.cpu, 1000 * two.redis_cpu, two.redis_bytes, two.redis_peak
            found.append([*ratios, *(amount / pages for amount in amounts)])
    forms = "{:.2f}×", "{:.2f}×", "{:.2f}", "{:.2f} ms", "{:.3f} ms", "{:.0f} B", "{:.0f} B"
    return [f"{pages:,}", rounds, *map(str.format, forms, map(median, zip(*found, strict=True)))]


def print_costs(sizes: Sequence[int], rounds: int) -> None:
    heading = ["Pages", "rounds", "two members' CPU", "their speed", "the merge's share of CPU"]
    heading += ["one process's CPU a page", "Redis's CPU a page", "Redis's memory a page", "at its peak"]
    measure.print_table(heading, [costs(size, rounds if size == min(sizes) else 1) for size in sizes])


def uneven_sites(graph: Graph) -> list[int]:
    """Each page's site. Sites are runs of consecutive pages, and their sizes follow Zipf's law."""
    sizes = np.random.default_rng(0).permutation(1 / np.arange(1, _GRAPH_SITES + 1))
    ends = np.cumsum(sizes) / sizes.sum() * graph.size
    return [int(site) for site in np.searchsorted(ends[:-1], np.arange(graph.size), side="right")]


@contextmanager
def _served(graph: Graph) -> Iterator[tuple[Logged, list[str]]]:
    """The graph's pages, with each one's URL."""
    hosts = [f"{nth_address(n)}:{free_port(nth_address(n))}" for n in range(_GRAPH_SITES)]
    urls = [f"http://{hosts[site]}/{name_of(node)}" for node, site in enumerate(uneven_sites(graph))]
    with tempfile.TemporaryDirectory() as directory:
        for node in range(graph.size):
            Path(directory, name_of(node)).write_bytes(page_of(node, [urls[to] for to in graph.links(node)]))
        with nginx(dict.fromkeys(hosts, Path(directory))) as served:
            yield served, urls


def _pagerank_held(graph: Graph, served: Logged, seeds: list[str], members: int) -> float:
    # Every link stays on this machine, and each site is served here.
    more = f"-amax_pages={graph.budget}", f"-amax_depth={NO_DEPTH_LIMIT}", "-ascope=web"
    settings = {"CONCURRENT_REQUESTS_PER_DOMAIN": 16, "OPIC_ALLOW_NETWORKS": "127.0.0.0/8"}
    with tempfile.TemporaryDirectory() as name:
        command = measure.crawl_command(work := Path(name), seeds, *more, CONCURRENT_REQUESTS=16, **settings)
        urls = crawl(served, command, work, members, is_paused_at_first=True).urls
    if len(urls) != graph.budget:
        raise RuntimeError(f"the crawl fetched {len(urls)} pages, not {graph.budget}")
    return float(graph.pagerank[list(map(node_of, urls))].sum())


def print_order_kept(name: str, sets: int) -> None:
    if (graph := ordering.load(name)) is None:
        print(f"Skipped {name}: set OPIC_TEST_DATA.")
        return
    with _served(graph) as (served, urls):
        held = [
            [_pagerank_held(graph, served, [urls[seed] for seed in seeds], count) for count in (0, 4, 16)]
            for seeds in islice(graph.seed_sets(random.Random(0)), sets)
        ]
    single, *swarms = map(mean, zip(*held, strict=True))
    row = [name, sets, f"{single:.1%}", *(f"{share / single:.1%}" for share in swarms)]
    measure.print_table(
        ["Graph", "seed sets", "one process holds", "4 members keep", "16 members keep"], [row]
    )


def simulate(count: int, pages: int) -> list[object]:
    """A growing crawl: of a page's 50 links, with paths of 40 characters, 5 are new and 5 cross sites."""
    chance = random.Random(0)
    known = {site: [f"{site}/"] for site in (f"https://www.site-{n}.test" for n in range(2000))}
    sites = list(known)

    def answer(lease: Lease) -> Outcome:
        own = known[lease.site]
        own += (f"{lease.site}/articles/{chance.randbytes(13).hex()}.htm" for _ in range(5))
        others = (chance.choice(known[chance.choice(sites)]) for _ in range(5))
        return outcome_of(chance.getrandbits(32), [*{*own[-5:], *chance.choices(own, k=40), *others}])

    config = FrontierConfig(Rules(scope="web"), Politeness(delay=0, obey_robots=False))
    with redis_server.Server() as redis, tempfile.TemporaryDirectory() as directory:
        shared = SharedConfig(config, pages, lease_seconds=600)
        members = [SimulatedMember(Path(directory, f"m{n}"), redis.url, shared) for n in range(count)]
        share_slots(members)
        members[0].frontier.add([Seed(urls[0], None, None) for urls in known.values()])
        before, began = redis.client.info(), time.process_time()
        finish(members, answer, _PAGES_A_TURN)
        cpu, redis_cpu = time.process_time() - began, _cpu(redis.client.info()) - _cpu(before)
        with SwarmClient(Address.parse(redis.url)) as client:
            size = _size_of_keys(client)
    if len({url for member in members for url in member.fetched}) != pages:
        raise RuntimeError("the members did not fetch exactly their budget")
    urls, busiest = sum(map(len, known.values())), max(len(member.fetched) for member in members)
    times = (f"{1000 * seconds / pages:.2f} ms" for seconds in (cpu, redis_cpu))
    return [
        count,
        f"{pages:,}",
        f"{urls:,}",
        *times,
        f"{size / urls:.0f} B",
        f"{busiest * count / pages:.2f}×",
    ]


def print_simulation(pages: int) -> None:
    heading = ["Members", "pages", "URLs", "their CPU a page", "Redis's CPU a page", "Redis's memory a URL"]
    measure.print_table([*heading, "the busiest's part"], [simulate(count, pages) for count in (1, 8, 64)])


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--pages", nargs="+", type=int, default=[200, 2000], help="on each of 40 sites")
    parser.add_argument("--rounds", type=int, default=5, help="at the smallest size")
    parser.add_argument("--sets", type=int, default=2, help="sets of seeds for cnr-2000")
    parser.add_argument("--simulated-pages", type=int, default=40_000)
    args = parser.parse_args(words)
    if "costs" in args.parts:
        print_costs(args.pages, args.rounds)
    if "ordering" in args.parts:
        print_order_kept("cnr-2000", args.sets)
    if "members" in args.parts:
        print_simulation(args.simulated_pages)


if __name__ == "__main__":
    main()
