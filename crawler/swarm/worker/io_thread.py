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

_PULSE_SECONDS = 0.25
_FIRST_POLL_SECONDS = 0.02  # doubled after each that brings nothing, up to the heartbeat
_RETRY_SECONDS = 0.25
_UNCLAIMED_SECONDS = 1.0


class IoThread:
    """Work waits in queues, and leaves them only once Redis has taken it, so an outage loses none."""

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
        self._nudged = threading.Event()
        self._wanted = 0
        self._ready: deque[tuple[float, RemoteLease]] = deque()
        self._held: set[RemoteLease] = set()
        self._out: set[RemoteLease] = set()  # those of them that have no message yet
        self._nudges = 0
        self._rest: tuple[int, float | None] | None = None
        self._pulse_at = self._renew_at = self._poll_at = 0.0
        self._poll_seconds = _FIRST_POLL_SECONDS
        self._trouble = ""
        self._ending: tuple[str, bool] | None = None
        self._thread = threading.Thread(target=self._run, name="swarm", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def notify(self) -> None:
        self._nudges += 1
        self._nudged.set()

    def take(self, limit: int) -> list[RemoteLease]:
        """The leases that have come. More are sought, up to the limit."""
        with self._lock:
            loans = [self._ready.popleft()[1] for _ in range(min(limit, len(self._ready)))]
            wanted, self._wanted = self._wanted, limit - len(loans)
        if self._wanted > wanted:
            self._poll_at = 0.0
            self._nudged.set()
        return loans

    def next_wake(self) -> float | None:
        """By this machine's clock. While the swarm is at work it is soon, and `on_update` says when."""
        rest = self._rest
        return rest[1] if rest and rest[0] == self._nudges and not self._ready else time.time() + 1

    def finish(self, ending: str, finished: bool, seconds: float) -> bool:
        """Send what is left and leave the swarm. Return whether that was done in time."""
        self._ending = ending, finished
        self.notify()
        if self._thread.is_alive():
            self._thread.join(seconds)
        return not self._thread.is_alive()

    def _run(self) -> None:
        was_away = False
        while True:
            self._nudged.clear()
            try:
                if was_away:
                    self._frontier.recover()
                if not self._cycle():
                    return
            except UnavailableError as error:
                was_away, self._rest, self._renew_at = (
                    was_away or not isinstance(error, LockedError),
                    None,
                    0.0,
                )
                self._say("away", f"Waiting for the swarm: {error}")
                time.sleep(_RETRY_SECONDS)
            except Exception as error:
                self.on_failure(error)
                return
            else:
                if self._trouble == "away":
                    self._say("", "The swarm answers again")
                was_away = False
                wake = min(self._pulse_at, self._poll_at if self._room() else math.inf)
                self._nudged.wait(wake - time.monotonic())

    def _cycle(self) -> bool:
        """Return whether to go on."""
        frontier, nudges, ending, now = self._frontier, self._nudges, self._ending, time.monotonic()
        if pulsed := now >= self._pulse_at:
            self._heartbeat.take()
            self._pulse_at = now + _PULSE_SECONDS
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
            looked = self._grow()
        except FullError as error:
            self._say("full", f"{error}. Until then no new request is sent, and nothing is lost")
            self._poll_at, looked = now + 1, False
        if pulsed and not looked:
            frontier.look()
        if pulsed or looked:
            self._publish(nudges)
        return True

    def _send(self) -> None:
        """Each count is taken before those of the queues that must go ahead of it."""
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
            self._out.discard(message.loan)
            if not message.is_visit:
                self._held.discard(message.loan)
        for queue, count, send in (
            (self.released, len(self.released), frontier.release_all),
            (self.committed, committed, frontier.confirm),
        ):
            ended = self._drain(queue, count, send)
            self._held.difference_update(ended)
            self._out.difference_update(ended)
        if committed and not self._held:
            self._poll_at = 0.0

    def _grow(self) -> bool:
        """Add seeds and take leases. Return whether it has seen how the swarm stands."""
        frontier = self._frontier
        while self.seeds:
            frontier.add(self.seeds[0][0])
            self.seeds.popleft()[1].set_result(None)
            self._poll_at = 0.0
        if not (room := self._room()) or time.monotonic() < self._poll_at:
            return False
        self._poll_at = math.inf
        try:
            loans = frontier.borrow(room)
            self._heartbeat.share_addresses(listen=bool(loans))
        finally:
            self._poll_at = min(self._poll_at, time.monotonic() + self._poll_seconds)
        now, wake = time.monotonic(), frontier.last_wake
        if self._trouble == "full":
            self._say("", "Redis has room again")
        self._held.update(loans)
        self._out.update(loans)
        with self._lock:
            self._ready.extend((now, loan) for loan in loans)
            self._wanted = max(self._wanted - len(loans), 0)
        if loans:
            self.on_update()
        self._poll_seconds = _FIRST_POLL_SECONDS if loans else min(2 * self._poll_seconds, _PULSE_SECONDS)
        if wake is not None and not self._at_budget():
            self._poll_at = min(self._poll_at, now + max(wake - frontier.client.now(), 0.002))
        return True

    def _room(self) -> int:
        steering = self._heartbeat.read()
        if steering.paused:
            return 0
        most = (
            self._heartbeat.share_of(steering.concurrency) - len(self._out)
            if steering.concurrency
            else math.inf
        )
        return int(max(min(self._wanted, most), 0))

    def _at_budget(self) -> bool:
        most = self._frontier.shared_config.max_pages
        return most is not None and self._frontier.total("spent") >= most

    def _publish(self, nudges: int) -> None:
        frontier, heartbeat = self._frontier, self._heartbeat
        spent, was_resting = self._at_budget() and not frontier.total("out"), self._rest
        if self.seeds or heartbeat.others_seeding or heartbeat.batches() or not frontier.is_idle():
            self._rest = None
        else:
            wake = frontier.last_wake
            self._rest = nudges, None if wake is None else wake - frontier.client.now() + time.time()
        is_news = spent != self.budget_spent or (
            self._rest and not (was_resting and was_resting[0] == nudges)
        )
        self.budget_spent = spent
        if is_news:
            self.on_update()

    def _say(self, trouble: str, message: str) -> None:
        if trouble != self._trouble:
            self._trouble = trouble
            self.on_warning(message)

    def _drain(self, queue: deque[T], count: int, send: Callable[[list[T]], object]) -> list[T]:
        """Send the first items, and only then take them off the queue."""
        items = [queue[at] for at in range(count)]
        for start in range(0, count, self.batch_size):
            send(items[start : start + self.batch_size])
        for _ in items:
            queue.popleft()
        return items
