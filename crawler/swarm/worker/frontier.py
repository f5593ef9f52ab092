"""A worker's `Frontier`. It queues its work for the I/O thread, so no call waits for Redis."""

import logging
import secrets
import socket
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from crawler.errors import OpicError, UsageError
from crawler.frontier.protocol import Kind, Lease
from crawler.frontier.steering import Steering
from crawler.store import changes
from crawler.store.records import Page
from crawler.store.store import Store
from crawler.swarm.marker import WORKER
from crawler.swarm.redis import registry
from crawler.swarm.redis.address import NAME, Address
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.connection import BusyError, UnavailableError
from crawler.swarm.redis.shared_config import SharedConfig
from crawler.swarm.worker.disposition import RemoteLease
from crawler.swarm.worker.heartbeat import Heartbeat
from crawler.swarm.worker.io_thread import IoThread
from crawler.swarm.worker.local_store import LocalStore
from crawler.swarm.worker.redis_frontier import RedisFrontier
from crawler.swarm.worker.wall_runs import WallRuns
from crawler.web.outcome import Outcome
from crawler.web.seeds import Seed
from crawler.web.sitemaps import Entry

logger = logging.getLogger(__name__)

T = TypeVar("T")

FIRST_WAIT_SECONDS = 5.0
_LEAVING_SECONDS = 3.0


def retry_while_unavailable(action: Callable[[], T], seconds: float = FIRST_WAIT_SECONDS) -> T:
    """Retry for `seconds` while Redis is unreachable, and without limit while it loads its data."""
    began, has_warned = time.monotonic(), False
    while True:
        try:
            return action()
        except UnavailableError as error:
            waited = time.monotonic() - began
            if waited > seconds and not isinstance(error, BusyError):
                raise
            if waited > FIRST_WAIT_SECONDS and not has_warned:
                logger.warning("Waiting for the swarm: %s", error)
                has_warned = True
            time.sleep(0.25)


def has_joined(directory: Path, address: Address) -> bool:
    """Whether the store's worker has joined this swarm before, which shows that the address is right."""
    with suppress(OpicError), Store(directory) as store:
        return bool(store.catalog.get(WORKER, {}).get("swarm") == address.url)
    return False


def identity(store: Store, address: Address, name: str, disk: str) -> dict[str, Any]:
    """The name and ids of a store's worker. `disk` tells the swarm that a name still has the same store."""
    known = store.catalog.get(WORKER)
    if not known and store.pages.count:
        raise UsageError(
            f"{store.directory} holds a crawl of its own: load it with `opic swarm import`, "
            "and give the worker a new store"
        )
    if known and name not in ("", known["name"]):
        raise UsageError(f"the store {store.directory} belongs to the worker {known['name']}, not {name}")
    name = name or (known["name"] if known else f"{host_name()}-{secrets.token_hex(2)}")
    if not NAME.fullmatch(name):
        raise UsageError(f"bad value {name[:80]!r} for worker: expected up to 64 letters, digits and . _ -")
    store_id = secrets.token_hex(8)
    return {"id": store_id, "disk": disk or store_id, "name": name, **(known or {}), "swarm": address.url}


def host_name() -> str:
    found = NAME.match(socket.gethostname().partition(".")[0][:40])
    return found[0] if found else "worker"


class WorkerFrontier:
    """Implements `Frontier`. Leases arrive after they are asked for, and `io_thread.on_update` says when."""

    only_assets = False  # Redis keeps the budget
    has_doubts = False

    def __init__(
        self,
        store: Store,
        client: SwarmClient,
        who: dict[str, Any],
        wanted: SharedConfig,
        report: Callable[[], Any],
    ) -> None:
        if who.get("swarm_id", client.id) != client.id:
            raise UsageError(
                f"{store.directory} was a worker's store in a crawl that is not at {client.address}: "
                "`opic swarm restore` that crawl, or give this worker a new store"
            )
        join = partial(registry.join, client, who["name"], who["disk"], wanted)
        self.shared_config, self.began_run = retry_while_unavailable(join)
        store.catalog.set(WORKER, who | {"swarm_id": client.id, "agreement": self.shared_config.to_dict()})
        changes.set_last(store.catalog, client.require()["run"]["started"])
        self._client = client
        self._shared = RedisFrontier(client, self.shared_config)
        self.trouble = self._shared.trouble
        self._local = LocalStore(store)
        self._walls = WallRuns(self.shared_config.config.politeness.delay)
        self._store = store
        self._unsaved: list[RemoteLease] = []
        self._staged: list[RemoteLease] = []
        self._leases: set[Lease] = set()
        self.heartbeat = Heartbeat(self._shared, who["name"], report)
        self.io_thread = IoThread(self._shared, self.heartbeat)
        store.before_commit.append(self._stage)

    def add(self, seeds: Sequence[Seed]) -> None:
        self.add_soon(seeds)

    def add_soon(self, seeds: Sequence[Seed]) -> Future[None]:
        """Queue seeds. The future is done when Redis has them."""
        taken: Future[None] = Future()
        taken.set_running_or_notify_cancel()
        self._local.seeds(seeds, self._client.now())
        self.io_thread.seeds.append((list(seeds), taken))
        self.io_thread.notify()
        return taken

    def add_listed(self, lease: Lease, entries: Sequence[Entry]) -> None:
        self._local.listed(lease, entries, self._client.now())
        self._later(partial(self._shared.add_listed, lease, entries))

    def lease(self, limit: int) -> list[Lease]:
        leases: list[Lease] = [*self.io_thread.take(limit)]
        self._leases.update(leases)
        return leases

    def now(self) -> float:
        return self._client.now()

    def judge(self, lease: Lease, outcome: Outcome) -> Outcome:
        return self._walls.judge(lease, outcome)

    def leased_page(self, lease: Lease) -> Page | None:
        return self._local.page(lease.url) if lease.kind is Kind.PAGE and lease in self._leases else None

    def settle(self, lease: Lease, outcome: Outcome) -> Page | None:
        if not (remote := self._end(lease)):
            return None
        now = self._client.now()
        self._shared.disposition.change_rule = self._store.change_rule
        message = self._shared.disposition.decide(remote, outcome, now)
        if page := self._local.record(message, now):
            self._unsaved.append(remote)
        message.outcome = replace(message.outcome, body=b"")  # it may wait long for Redis
        self.io_thread.messages.append(message)
        self.io_thread.notify()
        return page

    def release(self, lease: Lease) -> None:
        if remote := self._end(lease):
            self.io_thread.released.append(remote)
            self.io_thread.notify()

    def committed(self) -> None:
        """Call after each commit of the store."""
        if self._staged:
            self.io_thread.committed.extend(self._staged)
            self._staged = []
            self.io_thread.notify()

    def next_wake(self) -> float | None:
        return self.io_thread.next_wake()

    def upcoming(self, seconds: float) -> list[str]:
        return self.heartbeat.upcoming

    def steer(self, steering: Steering) -> None:
        self._later(partial(self._shared.steer, steering))

    def close(self, finished: bool = True) -> None:
        self._store.commit()
        self.committed()

    def leave(self, ending: str, finished: bool) -> bool:
        """Leave the swarm. Return whether Redis was reached; if not, this worker's leases will expire."""
        return self.io_thread.finish(ending, finished, _LEAVING_SECONDS)

    def _end(self, lease: Lease) -> RemoteLease | None:
        if lease not in self._leases:
            return None
        self._leases.remove(lease)
        assert isinstance(lease, RemoteLease)
        return lease

    def _later(self, job: Callable[[], object]) -> None:
        self.io_thread.jobs.append(job)
        self.io_thread.notify()

    def _stage(self) -> None:
        while self._shared.learner.set_aside:
            self._local.record(self._shared.learner.set_aside.popleft(), self._client.now())
        """Move the settled leases into the commit that is starting."""
        self._staged += self._unsaved
        self._unsaved = []
