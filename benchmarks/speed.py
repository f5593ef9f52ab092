"""Pages per CPU-second against other crawlers, on nginx with no delay."""

import gzip
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.measure import ROOT, crawl_command, print_table, run
from crawler.store.store import Store
from practice.loopback import nth_address
from practice.manuals import POSTGRESQL, PYTHON
from practice.nginx import Nginx, nginx
from practice.web import BENCHMARK, Web

_PEERS = ROOT / "benchmarks" / "peers"
_CRAWLEE = "crawlee[parsel]==1.11.0"
_WGET_SERVER_ERROR = 8  # a 404 somewhere


def _crawlee_python() -> Path:
    """Crawlee has an environment of its own, so that its dependencies never meet ours."""
    home = Path(sys.prefix, "peers", "crawlee")
    if not (home / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", _CRAWLEE], check=True)
        (home / "ready").touch()
    return home / "bin/python"


def _pages(server: Nginx) -> list[str]:
    """Every peer is credited alike: with the distinct HTML pages that nginx sent it."""
    return list(
        {hit.url: None for hit in server.log if hit.status == 200 and hit.path.endswith(("/", ".html"))}
    )


def _rate(server: Nginx, command: list[object], directory: Path) -> tuple[int, float]:
    server.clear_log()
    cost = run(command, directory, (0, _WGET_SERVER_ERROR) if command[0] == "wget2" else (0,))
    pages = len(_pages(server))
    return pages, pages / cost.cpu


def _peers(seeds: Path, pages: Path, with_crawlee: bool) -> Iterator[tuple[str, list[object]]]:
    yield "stock Scrapy, saving bodies", [sys.executable, _PEERS / "stock_scrapy.py", "crawl", seeds]
    if with_crawlee:
        yield "Crawlee", [_crawlee_python(), _PEERS / "parsel_crawlee.py", seeds]
    yield "Scrapy, only fetching a list", [sys.executable, _PEERS / "stock_scrapy.py", "list", pages]
    yield "aiohttp, only fetching a list", [sys.executable, _PEERS / "bare_aiohttp.py", pages]
    yield (
        "wget2",
        ["wget2", "--quiet", "--recursive", "--level=0", "--follow-tags=a/href", "--input-file", seeds],
    )


def _compare(title: str, server: Nginx, scratch: Path, with_crawlee: bool) -> Path:
    """Ours runs before, among and after the peers, and its median counts. Return one of its stores."""
    ours: list[tuple[int, float]] = []

    def run_ours() -> Path:
        directory = Path(tempfile.mkdtemp(dir=scratch))
        ours.append(_rate(server, crawl_command(directory, server.seeds), directory))
        return directory

    first = run_ours()
    (first / "pages.txt").write_text("\n".join(_pages(server)))
    theirs = {}
    for name, command in _peers(first / "seeds.txt", first / "pages.txt", with_crawlee):
        theirs[name] = _rate(server, command, Path(tempfile.mkdtemp(dir=scratch)))
        if len(theirs) == 1:
            run_ours()
    run_ours()
    rate = median(rate for _, rate in ours)
    print_table(
        [title, "pages", "pages per CPU-second", "opic ÷ it"],
        [
            ["opic, storing durably", f"{ours[0][0]:,}", f"{rate:,.0f}", ""],
            *(
                [name, f"{pages:,}", f"{peer:,.0f}", f"{rate / peer:.2f}"]
                for name, (pages, peer) in theirs.items()
            ),
        ],
    )
    return first / "crawl-data"


def _compression(directory: Path) -> None:
    with Store(directory) as store:
        pages = (store.pages[doc_id] for doc_id in range(1, store.pages.count + 1))
        originals = [page for page in pages if page.body_at and not page.points_to]
        gzipped = sum(len(gzip.compress(store.contents.body(page), 6)) for page in originals)
        dictionaries = store.catalog.value("SELECT total(length(data)) FROM dictionaries")
        stored = store.content_file.file_size() + dictionaries
    print(f"Bodies, headers and dictionaries take {stored / gzipped:.3f} of per-page gzip-6 of the bodies.\n")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="speed-") as name:
        scratch = Path(name)
        with nginx({nth_address(0, 2): PYTHON.directory, nth_address(1, 2): POSTGRESQL.directory}) as server:
            _compression(_compare("The two manuals", server, scratch, with_crawlee=True))
        with nginx(Web.on_free_ports(BENCHMARK).write(scratch / "web")) as server:
            _compare("100 sites × 60 pages", server, scratch, with_crawlee=False)


if __name__ == "__main__":
    main()
