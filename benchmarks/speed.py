"""Pages per CPU-second against other crawlers, on nginx with no delay.

`python -m benchmarks.speed manuals --peers tuned wget2` runs one workload against two peers.
"""

import argparse
import gzip
import os
import ssl
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import certifi
import trustme

from benchmarks.measure import ROOT, crawl_command, print_table, ratio, run
from crawler.store.store import Store
from practice.environments import programs_of
from practice.loopback import nth_address
from practice.manuals import POSTGRESQL, PYTHON
from practice.nginx import MANY_REQUESTS, Nginx, nginx
from practice.web import BENCHMARK, Shape, Web

_PEERS = ROOT / "benchmarks" / "peers"
_CRAWLEE = "crawlee[parsel]==1.11.0"
_WGET_SERVER_ERROR = 8  # a 404 somewhere
_WGET_TRIES = 3


class Workload(NamedTuple):
    title: str
    is_broad: bool
    secure: bool = True  # TLS and gzip
    peers: tuple[str, ...] = ("tuned", "wget2")
    keeps_connections: bool = True
    http2: bool = False


WORKLOADS = {
    "manuals": Workload("The two manuals", False, peers=("tuned", "stock", "list", "aiohttp", "wget2")),
    "manuals-new": Workload(
        "The two manuals, a new connection for each page", False, keeps_connections=False
    ),
    "manuals-h2": Workload("The two manuals, with HTTP/2 on offer", False, peers=("tuned",), http2=True),
    "web": Workload("100 sites × 60 pages", True),
    "web-new": Workload(
        "100 sites × 60 pages, a new connection for each page", True, keeps_connections=False
    ),
    "plain": Workload("The two manuals, no TLS or gzip", False, False, ("tuned", "crawlee", "wget2")),
}
PEERS = {
    "tuned": "tuned Scrapy, saving bodies",
    "stock": "stock Scrapy, saving bodies",
    "crawlee": "Crawlee",
    "list": "Scrapy, only fetching a list",
    "aiohttp": "aiohttp, only fetching a list",
    "wget2": "wget2",
}


def _peer_command(name: str, seeds: Path, pages: Path) -> list[object]:
    if name == "wget2":
        flags = ["--quiet", "--recursive", "--level=0", "--follow-tags=a/href", "--compression=gzip"]
        flags.append("--max-threads=1")  # its least CPU; with five threads 1.99.1 crashes on these sites
        trust = ["--no-ocsp", "--ca-certificate", os.environ["SSL_CERT_FILE"]]
        return ["wget2", *flags, *trust, "--input-file", seeds]
    scripts: dict[str, list[object]] = {
        "tuned": [_PEERS / "tuned_scrapy.py", seeds],
        "stock": [_PEERS / "stock_scrapy.py", "crawl", seeds],
        "crawlee": [_PEERS / "parsel_crawlee.py", seeds],
        "list": [_PEERS / "stock_scrapy.py", "list", pages],
        "aiohttp": [_PEERS / "bare_aiohttp.py", pages],
    }
    return [
        programs_of("crawlee", [_CRAWLEE]) / "python" if name == "crawlee" else sys.executable,
        *scripts[name],
    ]


def new_authority(scratch: Path) -> trustme.CA:
    """Every command trusts it beside the system's authorities, so that loading those is in its cost."""
    authority, system = trustme.CA(), ssl.get_default_verify_paths().cafile or certifi.where()
    (bundle := scratch / "authorities.pem").write_bytes(
        Path(system).read_bytes() + authority.cert_pem.bytes()
    )
    os.environ["SSL_CERT_FILE"] = str(bundle)
    return authority


@contextmanager
def served(
    workload: Workload, authority: trustme.CA, scratch: Path, web: Shape = BENCHMARK
) -> Iterator[Nginx]:
    directory = Path(tempfile.mkdtemp(dir=scratch))
    if workload.is_broad:
        sites = Web.on_free_ports(web, "https" if workload.secure else "http").write(directory)
    else:
        sites = {nth_address(0, 2): PYTHON.directory, nth_address(1, 2): POSTGRESQL.directory}
    # A certificate for each site would cost its clients the same, so one names them all.
    certificate = authority.issue_cert(*(host.partition(":")[0] for host in sites))
    certificate.private_key_and_cert_chain_pem.write_to_path(directory / "server.pem")
    key = directory / "server.pem" if workload.secure else None
    with nginx(
        sites, "utf-8", key, workload.http2, MANY_REQUESTS if workload.keeps_connections else 1
    ) as server:
        yield server


def _pages(server: Nginx) -> list[str]:
    """Every peer is credited alike: with the distinct HTML pages that nginx sent it."""
    scheme = server.seeds[0].partition(":")[0]
    hits = (hit for hit in server.log if hit.status == 200 and hit.path.endswith(("/", ".html")))
    return list({f"{scheme}://{hit.host}{hit.path}": None for hit in hits})


def _rate(server: Nginx, command: list[object], directory: Path) -> tuple[int, float]:
    server.clear_log()
    cost = run(command, directory, (0, _WGET_SERVER_ERROR) if command[0] == "wget2" else (0,))
    pages = len(_pages(server))
    return pages, pages / cost.cpu


def _peer_rate(server: Nginx, command: list[object], scratch: Path) -> tuple[int, float] | None:
    """None if wget2 crashes at every try, as 1.99.1 does now and then."""
    for _ in range(_WGET_TRIES):
        with tempfile.TemporaryDirectory(dir=scratch) as directory:
            try:
                return _rate(server, command, Path(directory))
            except RuntimeError as error:
                if command[0] != "wget2":
                    raise
                print(error, file=sys.stderr)
    return None


def _compare(title: str, server: Nginx, scratch: Path, peers: Sequence[str], rounds: int) -> Path:
    """Each round runs ours and then every peer, one at a time. Return one of our stores."""
    runs: dict[str, list[tuple[int, float, float]]] = {name: [] for name in ("opic", *peers)}
    for _ in range(rounds):
        own = Path(tempfile.mkdtemp(dir=scratch))
        pages, ours = _rate(server, crawl_command(own, server.seeds), own)
        runs["opic"].append((pages, ours, ours))
        (own / "pages.txt").write_text("\n".join(_pages(server)))
        for name in peers:
            if found := _peer_rate(
                server, _peer_command(name, own / "seeds.txt", own / "pages.txt"), scratch
            ):
                runs[name].append((*found, ours))
    heading = [title, "rounds", "pages", "pages per CPU-second", "opic's ratio to it"]
    print_table(heading, [_row(name, found) for name, found in runs.items()])
    return own / "crawl-data"


def _row(name: str, rounds: list[tuple[int, float, float]]) -> list[object]:
    """Each round has its pages, its rate, and opic's rate in that round."""
    if not rounds:
        return [PEERS[name], 0, "", "", ""]
    pages, rates, _ = zip(*rounds, strict=True)
    against = ratio([(ours, rate) for _, rate, ours in rounds]) if name in PEERS else ""
    return [PEERS.get(name, name), len(rounds), f"{pages[0]:,}", f"{median(rates):,.0f}", against]


def _compression(directory: Path) -> None:
    with Store(directory) as store:
        pages = (store.pages[doc_id] for doc_id in range(1, store.pages.count + 1))
        originals = [page for page in pages if page.body_at and not page.points_to]
        gzipped = sum(len(gzip.compress(store.contents.body(page), 6)) for page in originals)
        dictionaries = store.catalog.value("SELECT total(length(data)) FROM dictionaries")
        stored = store.content_file.file_size() + dictionaries
    print(f"Bodies, headers and dictionaries take {stored / gzipped:.3f} of per-page gzip-6 of the bodies.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"{', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--peers", nargs="*", choices=PEERS, help="default: those of each workload")
    parser.add_argument("--rounds", type=int, default=3, help="the median of so many runs (default: 3)")
    args = parser.parse_args()
    if args.rounds < 1 or not WORKLOADS.keys() >= set(args.workloads):
        parser.error(f"give at least one round, and workloads among {', '.join(WORKLOADS)}")
    with tempfile.TemporaryDirectory(prefix="speed-") as directory:
        authority = new_authority(scratch := Path(directory))
        for name in args.workloads or WORKLOADS:
            workload = WORKLOADS[name]
            peers = workload.peers if args.peers is None else args.peers
            with served(workload, authority, scratch) as server:
                store = _compare(workload.title, server, scratch, peers, args.rounds)
            if name == "manuals":
                _compression(store)


if __name__ == "__main__":
    main()
