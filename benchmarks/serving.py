"""Serving: `opic get`, a stored page over HTTP, and fifty clients for five minutes with one `kill -9`."""

import os
import random
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby, pairwise
from pathlib import Path

import httpx
import psutil

from benchmarks.measure import SCRIPTS, environment, print_table, run
from practice import server
from practice.loopback import free_port
from practice.web import Shape

CLIENTS = 50
DELAY = 0.25
JOB_PAGES = 20
SHAPE = Shape(sites=20, pages=2000, links=50, page_bytes=20_000)

Waits = list[tuple[str, float]]  # for each answer: its route and status, and the seconds that it took


class Server:
    def __init__(self, directory: Path) -> None:
        self._directory, self._port, self._token = directory, free_port("127.0.0.1"), secrets.token_hex(16)
        self.start()

    def client(self) -> httpx.Client:
        headers = {"Authorization": f"Bearer {self._token}"}
        return httpx.Client(
            base_url=f"http://127.0.0.1:{self._port}", headers=headers, trust_env=False, timeout=90
        )

    def start(self) -> None:
        flags = f"--port {self._port} -s OPIC_ALLOW_NETWORKS=127.0.0.0/8 -s DOWNLOAD_DELAY={DELAY}".split()
        self.process = subprocess.Popen(
            [SCRIPTS / "opic", "serve", *flags],
            cwd=self._directory,
            env=environment() | {"OPIC_TOKEN": self._token},
            stdout=subprocess.DEVNULL,
        )
        with self.client() as client:
            while self.process.poll() is None:
                with suppress(httpx.TransportError):
                    client.get("/openapi.json")
                    return
                time.sleep(0.1)
        raise RuntimeError("the server did not start")

    def megabytes(self) -> tuple[float, float]:
        """Of the server and of its crawl, without analysis workers and the short-lived indexing process."""
        main = psutil.Process(self.process.pid)
        crawl = 0
        for child in main.children():
            with suppress(psutil.Error):
                crawl += child.memory_info().rss * any("api_child" in word for word in child.cmdline())
        return main.memory_info().rss / 1e6, crawl / 1e6


def single_pages(served: Server, url: str, directory: Path) -> None:
    gets = [run([SCRIPTS / "opic", "get", url], directory).wall for _ in range(10)][1:]
    times = []
    with served.client() as client:
        client.post("/v2/scrape", json={"url": url}).raise_for_status()
        for _ in range(500):
            start = time.perf_counter()
            answer = client.post("/v2/scrape", json={"url": url})
            times.append(1000 * (time.perf_counter() - start))
            assert answer.json()["data"]["metadata"]["cacheState"] == "hit"
    rows = [["`opic get`", f"{statistics.median(gets):.2f} s", f"{max(gets):.2f} s"]]
    rows += [["a stored page", f"{statistics.median(times):.1f} ms", f"{max(times):.1f} ms"]]
    print_table(["", "Median", "Slowest"], rows)


def use(served: Server, urls: list[str], number: int, until: float) -> tuple[Counter[str], Waits]:
    """One client. It reads pages, searches, and runs one job after another to its end."""
    chance, counts, job = random.Random(number), Counter[str](), None
    waits: Waits = []
    with served.client() as client:
        while time.monotonic() < until or (job and time.monotonic() < until + 120):
            try:
                if not job:
                    plan = {"url": chance.choice(urls), "limit": JOB_PAGES, "crawlEntireDomain": True}
                    job = client.post("/v2/crawl", json=plan).raise_for_status().json()["id"]
                    counts["jobs accepted"] += 1
                status = client.get(f"/v2/crawl/{job}?limit=1").json()
                if status.get("status") != "scraping":
                    counts["jobs completed"] += status.get("completed") == JOB_PAGES
                    job = None
                if chance.random() < 0.02:
                    answer = client.post("/v2/search", json={"query": f"page {number}"})
                else:
                    answer = client.post("/v2/scrape", json={"url": chance.choice(urls)})
                waits.append((f"{answer.url.path}: {answer.status_code}", answer.elapsed.total_seconds()))
            except httpx.TransportError:
                counts["requests that met no server"] += 1
            time.sleep(chance.uniform(0, 2))
    return counts, waits


def print_answers(waits: Waits) -> None:
    rows = []
    for kind, group in groupby(sorted(waits), lambda wait: wait[0]):
        times = [seconds for _, seconds in group]
        rows.append([kind, f"{len(times):,}", f"{statistics.median(times):.2f} s", f"{times[-1]:.1f} s"])
    print_table(["Route and status", "Answers", "Median", "Slowest"], rows)


def soak(served: Server, web: server.ServedWeb, seconds: float) -> None:
    urls = [web.url(site, page) for site in range(SHAPE.sites) for page in range(SHAPE.pages)]
    web.clear_log()
    memory, until = [], time.monotonic() + seconds
    with ThreadPoolExecutor(CLIENTS) as threads:
        clients = [threads.submit(use, served, urls, number, until) for number in range(CLIENTS)]
        for tenth in range(1, 11):
            time.sleep(max(until - seconds * (1 - tenth / 10) - time.monotonic(), 0))
            memory.append(served.megabytes())
            if tenth == 3:
                os.kill(served.process.pid, 9)
                served.process.wait()
                served.start()
        counts = sum((client.result()[0] for client in clients), Counter[str]())
    print_answers([wait for client in clients for wait in client.result()[1]])
    arrivals = defaultdict(list)
    for hit in web.log:
        arrivals[hit.host].append(hit.time)
    gaps = [later - one for times in arrivals.values() for one, later in pairwise(times)]
    rows: list[tuple[str, object]] = [*sorted(counts.items()), ("requests to sites", len(web.log))]
    rows += [(f"shortest gap at a site, with a delay of {DELAY} s", f"{min(gaps):.3f} s")]
    for name, sizes in zip(("server", "crawl"), zip(*memory, strict=True), strict=True):
        rows += [(f"the {name}'s MB after each tenth", ", ".join(f"{size:.0f}" for size in sizes))]
    print_table(["Killed after the third tenth", ""], rows)


def main(seconds: str = "300") -> None:
    with tempfile.TemporaryDirectory() as scratch, server.serve(SHAPE) as web:
        served = Server(Path(scratch))
        try:
            single_pages(served, web.url(0, 0), Path(scratch))
            soak(served, web, float(seconds))
        finally:
            served.process.terminate()
            served.process.wait()
        run([SCRIPTS / "opic", "verify"], Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
