"""Makes a running crawl follow `opic pause`, `stop`, `add` and `set`."""

import asyncio
import logging
import math
import time
from collections.abc import Callable

from crawler.errors import StoreDamagedError
from crawler.formatting import pages_a_second
from crawler.frontier.leases import Kind
from crawler.frontier.steering import Steering
from crawler.run.session import Session

logger = logging.getLogger(__name__)

_SEEDS_AT_ONCE = 250
_FIRST_GUESS_BYTES = 20_000
_BURST_SECONDS = 0.1


class Throttle:
    """A token bucket. It is given the running total, not each cost, so that an estimate can be corrected."""

    def __init__(self, rate: float, used: float, now: float) -> None:
        self.rate = rate
        self._used = used
        self._at = now
        self._balance = 0.0

    def room(self, used: float, each: float, now: float) -> int:
        """How many requests that cost `each` may start now. The last of them may run into debt."""
        earned = max(now - self._at, 0.0) * self.rate
        self._balance = min(self._balance + earned - (used - self._used), self.rate * _BURST_SECONDS)
        self._used, self._at = used, now
        return 0 if self._balance < 0 else 1 + math.floor(self._balance / each)

    @property
    def wait(self) -> float:
        return max(-self._balance, 0.0) / self.rate


class Controller:
    """Polls the steering, applies it to the frontier, and enforces its rate limits."""

    def __init__(self, session: Session, say: Callable[[str], None]) -> None:
        self.limited = False  # whether `room` need be asked at all
        self.stop_asked = False
        self._session = session
        self._say = say
        self._files = session.steering_source
        self._share = session.share
        self._pages: Throttle | None = None
        self._bytes: Throttle | None = None
        self._taken: set[str] = set()  # batches of added seeds, given to the frontier
        self._staged: set[str] = set()  # those of them that a commit includes
        self._warnings: set[str] = set()
        session.store.before_commit.append(lambda: self._staged.update(self._taken))

    def start(self) -> None:
        self._follow(self._session.steering, Steering())

    async def poll(self) -> bool:
        """Return whether the steering has changed."""
        # Listed first and taken last, so that no seed slips past a pause or a block that came before it.
        batches = self._files.batches()
        await self._session.ready()
        changed = self._read_state()
        await self._take(batches)
        await self._session.ready()
        self.forget_committed()
        return changed

    def _read_state(self) -> bool:
        session = self._session
        try:
            state, old = self._files.read(), session.steering
        except StoreDamagedError as error:
            self._warn_once(f"{error.what}: the crawl keeps its steering as it was")
            return False
        if state == old and session.share == self._share:
            return False
        self.stop_asked |= state.stops > old.stops
        self._follow(state, old)
        return True

    async def _take(self, batches: list[str]) -> None:
        session = self._session
        for batch in batches:
            if batch in self._taken or session.stock_spider:
                continue
            try:
                seeds = self._files.seeds(batch)
            except StoreDamagedError as error:
                self._warn_once(f"{error.what}: its URLs are not added")
                continue
            for start in range(0, len(seeds), _SEEDS_AT_ONCE):
                await session.add_seeds(some := seeds[start : start + _SEEDS_AT_ONCE])
                session.write(session.frontier.try_again, some)
                await asyncio.sleep(0)
            self._taken.add(batch)

    def forget_committed(self) -> None:
        """Remove the batches of seeds that are now durable. No commit may be under way."""
        while self._staged and not self._session.error:
            batch = self._staged.pop()
            self._files.remove(batch)
            self._taken.discard(batch)

    def room(self, most: int) -> tuple[int, float | None]:
        """How many leases may begin now and, if none, when to ask again."""
        if self._session.steering.paused:
            return 0, None
        now, (pages, size, each) = time.monotonic(), self._used()
        wait = 0.0
        for throttle, used, cost in ((self._pages, pages, 1.0), (self._bytes, size, each)):
            if throttle:
                most = min(most, throttle.room(used, cost, now))
                wait = max(wait, throttle.wait)
        return most, time.time() + wait

    def _used(self) -> tuple[int, float, float]:
        """Pages with assets, and bytes, so far, and their mean size, at which those in flight are counted."""
        session, run = self._session, self._session.stats
        done, out = run.pages + run.assets, sum(fetch.lease.kind is Kind.PAGE for fetch in session.fetches)
        each = (run.bytes + _FIRST_GUESS_BYTES) / (done + 1)
        return done + out, run.bytes + each * len(session.fetches), each

    def _follow(self, state: Steering, old: Steering) -> None:
        session, now, (pages, size, _) = self._session, time.monotonic(), self._used()
        session.steering = state
        old_share, self._share = self._share, session.share
        if state.rate != old.rate or self._share != old_share:
            self._pages = Throttle(state.rate * self._share, pages, now) if state.rate else None
        if state.bandwidth != old.bandwidth or self._share != old_share:
            self._bytes = Throttle(state.bandwidth * self._share, size, now) if state.bandwidth else None
        self.limited = bool(state.paused or self._pages or self._bytes)
        session.write(session.frontier.steer, state)
        if state.paused != old.paused:
            resume = f"opic resume{session.store_flag}"
            self._say(f"The crawl is paused, and waits for `{resume}`" if state.paused else "Resumed")
        if limits(state) != limits(old):
            self._say(f"Steering by `opic set`: {limits(state) or 'none'}")

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            logger.warning("%s; see `opic verify`", message)


def limits(state: Steering) -> str:
    parts = [
        state.rate and pages_a_second(state.rate),
        state.bandwidth and f"{state.bandwidth:,.0f} bytes a second",
        state.concurrency and f"concurrency {state.concurrency:,}",
        state.delays and f"sites with their own delay: {len(state.delays):,}",
        state.blocked and f"blocked sites: {len(state.blocked):,}",
        state.families and f"families lifted or set aside: {sum(map(len, state.families.values())):,}",
    ]
    return ", ".join(str(part) for part in parts if part)
