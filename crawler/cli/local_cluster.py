"""`opic crawl --workers N --swarm URL`: several workers of a swarm, which leave one merged store."""

import os
import secrets
import shlex
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from crawler.cli.supervisor import Supervisor
from crawler.cli.terminal import note, progress_bar
from crawler.errors import UsageError
from crawler.formatting import plural, size, summary_rows
from crawler.frontier.steering import SteeringFiles
from crawler.service import families
from crawler.service.dead_ends import dead_end_lines
from crawler.service.lookup import opened
from crawler.service.verdict import verdict_on
from crawler.store.lock import WriterLock
from crawler.store.store import Store, storage_errors
from crawler.swarm.admin.importing import import_store
from crawler.swarm.admin.merge import merge_local_workers
from crawler.swarm.marker import WORKER, WORKER_STORES, remove_marker, write_marker
from crawler.swarm.redis import queries
from crawler.swarm.redis.address import PASSWORD_VARIABLE, Address
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.connection import UnavailableError
from crawler.swarm.worker.frontier import host_name, retry_while_unavailable

_TICK_SECONDS = 0.1
_LOG_SECONDS = 10.0


@dataclass
class LocalCluster:
    store: Path
    size: int
    words: list[str]  # of `opic crawl`, for each worker
    swarm: str
    name: str | None
    quiet: bool

    def run(self) -> int:
        """Crawl, merge the workers' stores, and return the exit status."""
        started = time.time()
        with storage_errors(self.store), ExitStack() as stack:
            self.store.mkdir(parents=True, exist_ok=True)
            stack.callback((lock := WriterLock(self.store)).release)
            with progress_bar() as progress:
                merge_local_workers(self.store, progress, lock)  # left by a run that was killed
            disk = self._disk_id(lock)
            try:
                with Supervisor() as supervisor:
                    status = self._crawl(supervisor, disk)
            finally:
                remove_marker(self.store)
                with progress_bar() as progress:
                    merge_local_workers(self.store, progress, lock)
        return status or self._conclude(started)

    def _disk_id(self, lock: WriterLock) -> str:
        """The id under which the swarm knows this store, shared by its temporary worker stores."""
        with Store(self.store, create=True, lock=lock) as store:
            if store.catalog.get(WORKER):
                raise UsageError(f"{self.store} is the store of one worker: name another")
            store.catalog.set("crew", disk := store.catalog.get("crew") or secrets.token_hex(8))
        return str(disk)

    def _crawl(self, supervisor: Supervisor, disk: str) -> int:
        address = Address.parse(self.swarm)
        with retry_while_unavailable(lambda: SwarmClient(address)) as client:
            for risk in client.redis.risks():
                note(risk)
            with opened(self.store) as store, progress_bar() as progress:
                if not client.metadata() and store.pages.count:
                    import_store(store, client, progress)
            (self.store / WORKER_STORES).mkdir()
            write_marker(self.store, address.url)
            password = {PASSWORD_VARIABLE: address.connection["password"] or ""}
            for number in range(1, self.size + 1):
                name = f"{self.name or f'{host_name()}-{disk[:4]}'}-{number}"
                own = [
                    f"-aswarm={address}",
                    f"-aworker={name}",
                    f"-s_OPIC_DISK={disk}",
                    "-sLOGSTATS_INTERVAL=0",
                ]
                store_flag = f"--store={self.store / WORKER_STORES / str(number)}"
                command = [sys.executable, "-P", "-m", "crawler.cli", "crawl", *self.words, *own, store_flag]
                supervisor.start_worker(command, os.environ | password)
            self._watch(supervisor, client)
        return supervisor.status()

    def _watch(self, supervisor: Supervisor, client: SwarmClient) -> None:
        with _forwarding_signals(supervisor), self._display(client) as show:
            while supervisor.is_running():
                with suppress(UnavailableError):
                    show()
                time.sleep(_TICK_SECONDS)

    @contextmanager
    def _display(self, client: SwarmClient) -> Iterator[Callable[[], None]]:
        from rich.console import Console

        live, began = sys.stderr.isatty() and not self.quiet, time.monotonic()
        last, gap = (began, 0), 1 if live else _LOG_SECONDS

        def show() -> None:
            nonlocal last
            if self.quiet or (now := time.monotonic()) < last[0] + gap or not client.metadata():
                return
            states, totals = queries.partitions(client), queries.totals(client)
            pages = sum(state.spent - state.out for state in states)
            (spinner.update if live else note)(
                f"{pages:,} pages, {max(pages - last[1], 0) / (now - last[0]):,.1f}/s, "
                f"{size(sum(state.bytes for state in states))} | {totals.count('queued'):,} queued, "
                f"{totals.count('failed'):,} failed | {timedelta(seconds=int(now - began))}"
            )
            last = now, pages

        spinner = Console(stderr=True).status(f"Starting {plural(self.size, 'worker')}")
        with spinner if live else ExitStack():
            yield show

    def _conclude(self, started: float) -> int:
        """Show the summary, and return the exit status."""
        with opened(self.store) as store:
            totals, run, set_aside = store.totals, store.catalog.get("run", {}), families.summary_lines(store)
        flag, seconds = f"--store {shlex.quote(str(self.store))}", time.time() - started
        verdict = verdict_on({"mode": "discover"} | run, totals, SteeringFiles(self.store).read(), f" {flag}")
        duplicates = plural(totals.duplicates, "duplicate")
        fetched = f"{totals.count('fetched'):,} ({duplicates}), {size(totals.body_bytes)}"
        rows = [
            ("fetched", fetched),
            *((s, f"{totals.count(s):,}") for s in ("failed", "excluded", "queued")),
        ]
        for line in (
            f"{verdict.word}: {plural(self.size, 'worker')} requested {plural(run.get('pages', 0), 'page')} "
            f"in {timedelta(seconds=round(seconds))}. The merged store holds:",
            *summary_rows(rows),
            *verdict.lines(),
            *dead_end_lines(totals),
            *set_aside,
            "Next:",
            f"  opic {'top --by value' if run.get('mode', 'discover') == 'discover' else 'changes'} {flag}",
            f"  opic export -o pages.jsonl {flag}",
        ):
            if not self.quiet:
                note(line)
        return verdict.exit_status


@contextmanager
def _forwarding_signals(supervisor: Supervisor) -> Iterator[None]:
    numbers = signal.SIGINT, signal.SIGTERM
    old = [signal.signal(number, lambda *_: supervisor.interrupt()) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, old, strict=True):
            signal.signal(number, handler)
