"""The thread on which a worker talks to Redis, so that its event loop never waits for it."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from crawler.swarm.redis.connection import FullError, LockedError, UnavailableError
from crawler.swarm.worker.disposition import RemoteLease, SettleMessage
from crawler.swarm.worker.heartbeat import Heartbeat
from crawler.swarm.worker.redis_frontier import RedisFrontier
from crawler.web.seeds import Seed

T = TypeVar("T")

_HEARTBEAT_SECONDS = 0.25
_FIRST_POLL_SECONDS = 0.02  # doubled after each that brings nothing, up to the heartbeat
_RETRY_SECONDS = 0.25
_UNCLAIMED_SECONDS = 1.0


class IoThread:
    """Sends queued work and takes leases. Work stays queued until Redis accepts it, so none is lost."""

    def __init__(self, frontier: RedisFrontier, heartbeat: Heartbeat) -> None:
        # From the event loop, which calls `notify` after adding to them.
        self.seeds: deque[tuple[list[Seed], Future[None]]] = deque()
        self.jobs: deque[Callable[[], object]] = deque()
        self.messages: deque[SettleMessage] = deque()
        self.released: deque[RemoteLease] = deque()
        self.committed: deque[RemoteLease] = deque()
        # For the event loop, and called on this thread.
        self.on_update: Callable[[], None] = lambda: None
        self.on_warning: Callable[[str], None] = lambda _: None
        self.on_failure: Callable[[Exception], None] = lambda _: None
        self.budget_spent = False
        # Each call has a cost of its own for each partition, and a long one holds up the other workers.
        self.batch_size = 32 * min(frontier.client.partitions, 4)
        self._frontier = frontier
        self._heartbeat = heartbeat
        self._lock = threading.Lock()
        self._notified = threading.Event()
        self._wanted = 0
        self._ready: deque[tuple[float, RemoteLease]] = deque()
        self._held: set[RemoteLease] = set()
        self._out: set[RemoteLease] = set()  # those that are not settled yet
        self._notifications = 0
        self._idle: tuple[int, float | None] | None = None
        self._heartbeat_at = self._renew_at = self._poll_at = 0.0
        self._poll_seconds = _FIRST_POLL_SECONDS
        self._problem = ""
        self._ending: tuple[str, bool] | None = None
        self._thread = threading.Thread(target=self._run, name="swarm", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def notify(self) -> None:
        self._notifications += 1
        self._notified.set()

    def take(self, limit: int) -> list[RemoteLease]:
        """Return the leases that have arrived, and ask for more, up to the limit."""
        with self._lock:
            leases = [self._ready.popleft()[1] for _ in range(min(limit, len(self._ready)))]
            wanted, self._wanted = self._wanted, limit - len(leases)
        if self._wanted > wanted:
            self._poll_at = 0.0
            self._notified.set()
        return leases

    def next_wake(self) -> float | None:
        """By this machine's clock. While the swarm is busy it is a second away; `on_update` comes sooner."""
        idle = self._idle
        return idle[1] if idle and idle[0] == self._notifications and not self._ready else time.time() + 1

    def finish(self, ending: str, finished: bool, seconds: float) -> bool:
        """Send what is left and leave the swarm. Return whether that was done in time."""
        self._ending = ending, finished
        self.notify()
        if self._thread.is_alive():
            self._thread.join(seconds)
        return not self._thread.is_alive()

    def _run(self) -> None:
        had_outage = False
        while True:
            self._notified.clear()
            try:
                if had_outage:
                    self._frontier.recover()
                if not self._cycle():
                    return
            except UnavailableError as error:
                had_outage, self._idle, self._renew_at = (
                    had_outage or not isinstance(error, LockedError),
                    None,
                    0.0,
                )
                self._warn("unavailable", f"Waiting for the swarm: {error}")
                time.sleep(_RETRY_SECONDS)
            except Exception as error:
                self.on_failure(error)
                return
            else:
                if self._problem == "unavailable":
                    self._warn("", "The swarm answers again")
                had_outage = False
                wake = min(self._heartbeat_at, self._poll_at if self._capacity() else math.inf)
                self._notified.wait(wake - time.monotonic())

    def _cycle(self) -> bool:
        """Return whether to go on."""
        frontier, notifications, ending, now = (
            self._frontier,
            self._notifications,
            self._ending,
            time.monotonic(),
        )
        if has_beaten := now >= self._heartbeat_at:
            self._heartbeat.exchange()
            self._heartbeat_at = now + _HEARTBEAT_SECONDS
        if now >= self._renew_at:
            frontier.renew(self._held)
            self._renew_at = now + frontier.shared_config.lease_seconds / 10
        self._send()
        if ending:
            frontier.release_all([*self._out])
            frontier.close(ending[1])
            self._heartbeat.end(ending[0])
            return False
        try:
            polled = self._seed_and_lease()
        except FullError as error:
            self._warn("full", f"{error}. Until then no new request is sent, and nothing is lost")
            self._poll_at, polled = now + 1, False
        if has_beaten and not polled:
            frontier.poll()
        if has_beaten or polled:
            self._publish(notifications)
        return True

    def _send(self) -> None:
        """Snapshot `committed` first, so that no confirmation is sent before its settle."""
        frontier = self._frontier
        with self._lock:
            while self._ready and self._ready[0][0] < time.monotonic() - _UNCLAIMED_SECONDS:
                self.released.append(self._ready.popleft()[1])
        committed, messages = len(self.committed), len(self.messages)
        self._heartbeat.share_addresses(listen=False)
        if self.jobs or messages or self.released:
            self._poll_at, self._poll_seconds = 0.0, _FIRST_POLL_SECONDS
        self._drain(self.jobs, len(self.jobs), lambda jobs: [job() for job in jobs])
        for message in self._drain(self.messages, messages, frontier.settle_all):
            self._out.discard(message.lease)
            if not message.is_visit:
                self._held.discard(message.lease)
        for queue, count, send in (
            (self.released, len(self.released), frontier.release_all),
            (self.committed, committed, frontier.confirm),
        ):
            ended = self._drain(queue, count, send)
            self._held.difference_update(ended)
            self._out.difference_update(ended)
        if committed and not self._held:
            self._poll_at = 0.0

    def _seed_and_lease(self) -> bool:
        """Add seeds and take leases. Return whether the partitions' statuses were read."""
        frontier = self._frontier
        while self.seeds:
            frontier.add(self.seeds[0][0])
            self.seeds.popleft()[1].set_result(None)
            self._poll_at = 0.0
        if not (capacity := self._capacity()) or time.monotonic() < self._poll_at:
            return False
        self._poll_at = math.inf
        try:
            leases = frontier.lease(capacity)
            self._heartbeat.share_addresses(listen=bool(leases))
        finally:
            self._poll_at = min(self._poll_at, time.monotonic() + self._poll_seconds)
        now, wake = time.monotonic(), frontier.last_wake
        if self._problem == "full":
            self._warn("", "Redis has room again")
        self._held.update(leases)
        self._out.update(leases)
        with self._lock:
            self._ready.extend((now, lease) for lease in leases)
            self._wanted = max(self._wanted - len(leases), 0)
        if leases:
            self.on_update()
        self._poll_seconds = (
            _FIRST_POLL_SECONDS if leases else min(2 * self._poll_seconds, _HEARTBEAT_SECONDS)
        )
        if wake is not None and not self._at_budget():
            self._poll_at = min(self._poll_at, now + max(wake - frontier.client.now(), 0.002))
        return True

    def _capacity(self) -> int:
        steering = self._heartbeat.read()
        if steering.paused:
            return 0
        if not steering.concurrency:
            return self._wanted
        return max(min(self._wanted, self._heartbeat.share_of(steering.concurrency) - len(self._out)), 0)

    def _at_budget(self) -> bool:
        most = self._frontier.shared_config.max_pages
        return most is not None and self._frontier.total("spent") >= most

    def _publish(self, notifications: int) -> None:
        """Tell the event loop if the swarm has become idle or has spent its budget."""
        frontier, heartbeat = self._frontier, self._heartbeat
        spent = self._at_budget() and not frontier.total("out") and frontier.has_whole_pages()
        was_idle = self._idle
        if self.seeds or heartbeat.others_seeding or heartbeat.batches() or not frontier.is_idle():
            self._idle = None
        else:
            wake = frontier.last_wake
            self._idle = notifications, None if wake is None else wake - frontier.client.now() + time.time()
        has_changed = spent != self.budget_spent or (
            self._idle and not (was_idle and was_idle[0] == notifications)
        )
        self.budget_spent = spent
        if has_changed:
            self.on_update()

    def _warn(self, problem: str, message: str) -> None:
        if problem != self._problem:
            self._problem = problem
            self.on_warning(message)

    def _drain(self, queue: deque[T], count: int, send: Callable[[list[T]], object]) -> list[T]:
        """Send the first items, and only then take them off the queue."""
        items = [queue[at] for at in range(count)]
        for start in range(0, count, self.batch_size):
            send(items[start : start + self.batch_size])
        for _ in items:
            queue.popleft()
        return items
