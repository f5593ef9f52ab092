"""Pages per CPU-second against other crawlers, on nginx with no delay."""

import gzip
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import harmonic_mean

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
    yield "tuned Scrapy, saving bodies", [sys.executable, _PEERS / "tuned_scrapy.py", seeds]
    yield "stock Scrapy, saving bodies", [sys.executable, _PEERS / "stock_scrapy.py", "crawl", seeds]
    if with_crawlee:
        yield "Crawlee", [_crawlee_python(), _PEERS / "parsel_crawlee.py", seeds]
    yield "Scrapy, only fetching a list", [sys.executable, _PEERS / "stock_scrapy.py", "list", pages]
    yield "aiohttp, only fetching a list", [sys.executable, _PEERS / "bare_aiohttp.py", pages]
    yield (
        "wget2",
        ["wget2", "--quiet", "--recursive", "--level=0", "--follow-tags=a/href", "--input-file", seeds],
    )


def _compare(title: str, ours: Nginx, theirs: Nginx, scratch: Path, with_crawlee: bool) -> Path:
    """Ours runs again and again beside each peer, so both meet the same machine. Return one of its stores."""

    def run_ours(server: Nginx) -> tuple[Path, float]:
        directory = Path(tempfile.mkdtemp(dir=scratch))
        return directory, _rate(server, crawl_command(directory, server.seeds), directory)[1]

    first, _ = run_ours(theirs)
    (first / "pages.txt").write_text("\n".join(_pages(theirs)))
    rows = []
    with ThreadPoolExecutor(1) as thread:
        for name, command in _peers(first / "seeds.txt", first / "pages.txt", with_crawlee):
            running = thread.submit(_rate, theirs, command, Path(tempfile.mkdtemp(dir=scratch)))
            rates = [run_ours(ours)[1]]
            while not running.done():
                rates.append(run_ours(ours)[1])
            (pages, peer), rate = running.result(), harmonic_mean(rates)
            rows.append([name, f"{pages:,}", f"{peer:,.0f}", f"{rate:,.0f}", f"{rate / peer:.2f}"])
    print_table([title, "pages", "pages per CPU-second", "opic beside it", "ratio"], rows)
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
    def manuals(block: int) -> dict[str, Path]:
        return {nth_address(0, block): PYTHON.directory, nth_address(1, block): POSTGRESQL.directory}

    with tempfile.TemporaryDirectory(prefix="speed-") as name:
        scratch = Path(name)
        with nginx(manuals(2)) as ours, nginx(manuals(3)) as theirs:
            _compression(_compare("The two manuals", ours, theirs, scratch, with_crawlee=True))
        with (
            nginx(Web.on_free_ports(BENCHMARK).write(scratch / "ours")) as ours,
            nginx(Web.on_free_ports(BENCHMARK).write(scratch / "theirs")) as theirs,
        ):
            _compare("100 sites × 60 pages", ours, theirs, scratch, with_crawlee=False)


if __name__ == "__main__":
    main()
