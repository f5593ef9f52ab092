"""The upper level of the frontier: which site may go now."""

import heapq
import math
from collections.abc import Hashable

from crawler.frontier.priority_ranges import EVERYTHING, KeyRange
from crawler.store.catalog import Catalog

_READY = 0
_BUSY = -1
_SUSPENDED = 1 << 50  # added to the lane of a site that is set suspended
_RECHECK_SECONDS = 0.02
_MOST_DELAYS = 50_000


class SiteQueue:
    """The sites that have work, ordered by when they may be asked and then by their best page.

    Each has one row, with the sort key of its best page (the column `place`) and a lane:

    - 0: ready, as far as the queue knows;
    - positive: waiting until that millisecond;
    - -1: blocked or at its concurrency limit; with a negated key, all its pages are leased;
    - below -1: waiting for a shared delay, that of a host or an IP address. Such sites are released one
      at a time, the best first, so a lease costs the same however many sites share an address.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._delay_ends: dict[int, float] = {}
        self._sweep_above = _MOST_DELAYS
        self._alarms: list[tuple[float, int]] = []
        self._alarm_at: dict[int, float] = {}  # heap entries that differ from this are void
        self._closed: set[int] = set()
        self._first_lane = math.inf  # no site waits for an earlier millisecond
        self.reset()

    def reset(self) -> None:
        """Make every site ready. That is safe, as its record is checked again before each lease."""
        self._catalog.execute("UPDATE site_queue SET lane = 0, place = abs(place) WHERE lane < 0 OR lane > 0")
        self._delay_ends.clear()
        self._alarm_at.clear()

    def offer(self, keys: dict[int, int]) -> None:
        self._catalog.many(
            "INSERT INTO site_queue VALUES (?, 0, ?)"
            " ON CONFLICT (site_id) DO UPDATE SET lane = lane * (place >= 0), place = excluded.place"
            " WHERE excluded.place > place",
            keys.items(),
        )

    def schedule(
        self, site_id: int, place: int, ready_at: float, now: float, suspended: bool = False
    ) -> None:
        lane = math.ceil(ready_at * 1000) if ready_at > now else _READY
        if lane and lane / 1000 < ready_at:  # rounding must not wake a site just before its time
            lane += 1
        if lane and suspended:
            lane += _SUSPENDED
        elif lane:
            self._first_lane = min(self._first_lane, lane)
        self._catalog.execute("REPLACE INTO site_queue VALUES (?, ?, ?)", (site_id, lane, place))

    def delay(self, site_id: int, until: float) -> None:
        """Make a site wait with the place that it has, until a time or else until it is scheduled."""
        if until == math.inf:
            self.hold(site_id)
        else:
            self._move(site_id, lane := math.floor(until * 1000) + 1)
            self._first_lane = min(self._first_lane, lane)

    def hold(self, site_id: int) -> None:
        self._move(site_id, _BUSY)

    def hold_until_offer(self, site_id: int) -> None:
        """Keep the row of a site whose pages are all leased, so that a crash cannot strand them."""
        query = "UPDATE site_queue SET lane = ?, place = -abs(place) WHERE site_id = ?"
        self._catalog.execute(query, (_BUSY, site_id))

    def remove(self, site_id: int) -> None:
        self._catalog.execute("DELETE FROM site_queue WHERE site_id = ?", (site_id,))

    def wake(self, now: float) -> None:
        if self._first_lane <= (lane := now * 1000 + 1e-3):
            self._catalog.execute("UPDATE site_queue SET lane = 0 WHERE lane BETWEEN 1 AND ?", (lane,))
            self._first_lane = (
                self._catalog.value("SELECT min(lane) FROM site_queue WHERE lane > 0") or math.inf
            )
        while self._alarms and self._alarms[0][0] <= now:
            at, lane = heapq.heappop(self._alarms)
            if self._alarm_at.get(lane) != at:
                continue
            del self._alarm_at[lane]
            if self._delay_ends.get(lane, 0.0) > now:
                self._set_alarm(lane, self._delay_ends[lane])
            elif site_id := self.best(lane):
                self._move(site_id, _READY)
                self._set_alarm(
                    lane, now + _RECHECK_SECONDS
                )  # in case it sends nothing, and so starts no delay

    def wake_suspended(self, now: float) -> None:
        query = "UPDATE site_queue SET lane = 0 WHERE lane BETWEEN ? AND ?"
        self._catalog.execute(query, (_SUSPENDED, _SUSPENDED + int(now * 1000 + 1e-3)))

    def next_suspended_wake(self) -> float | None:
        lane = self._catalog.value("SELECT min(lane) FROM site_queue WHERE lane >= ?", (_SUSPENDED,))
        return None if lane is None else (lane - _SUSPENDED) / 1000

    def best(self, lane: int = _READY, key_range: KeyRange = EVERYTHING) -> int | None:
        query = (
            "SELECT site_id FROM site_queue WHERE lane = ? AND place BETWEEN ? AND ?"
            " ORDER BY place DESC LIMIT 1"
        )
        site_id: int | None = self._catalog.value(query, (lane, *key_range))
        return site_id

    def waits_for(self, shared: Hashable, site_id: int, now: float) -> bool:
        """Whether the shared delay is still running. If so, the site is made to wait for it."""
        lane = _lane_of(shared)
        if lane in self._closed:
            self._move(site_id, lane)
            return True
        if self._delay_ends.get(lane, 0.0) <= now:
            return False
        self._move(site_id, lane)
        self._set_alarm(lane, self._delay_ends[lane])
        return True

    def start_delay(self, shared: Hashable, until: float, now: float) -> None:
        if len(self._delay_ends) > self._sweep_above:
            self._delay_ends = {lane: at for lane, at in self._delay_ends.items() if at > now}
            self._sweep_above = len(self._delay_ends) + _MOST_DELAYS
        lane = _lane_of(shared)
        self._delay_ends[lane] = max(until, self._delay_ends.get(lane, 0.0))
        if lane in self._alarm_at:
            self._set_alarm(lane, self._delay_ends[lane])

    def close_lane(self, shared: Hashable) -> None:
        """Make the sites that share a delay wait for `open_lane`, as well as for its end."""
        self._closed.add(_lane_of(shared))

    def open_lane(self, shared: Hashable) -> None:
        self._closed.discard(lane := _lane_of(shared))
        self._set_alarm(lane, self._delay_ends.get(lane, 0.0))

    def cancel_delay(self, shared: Hashable, closed_until: float) -> None:
        """Undo `start_delay`, unless another site has restarted the delay since."""
        lane = _lane_of(shared)
        if self._delay_ends.get(lane) == closed_until:
            del self._delay_ends[lane]
            if lane in self._alarm_at:
                self._set_alarm(lane, 0.0)

    def move_delay(self, shared: Hashable, until: float) -> None:
        """Make a running shared delay end at another time."""
        lane = _lane_of(shared)
        if lane in self._delay_ends:
            self._delay_ends[lane] = until
        if lane in self._alarm_at:
            self._set_alarm(lane, until)

    def next_wake(self) -> float | None:
        self._drop_void_alarms()
        lane = self._catalog.value(
            "SELECT min(lane) FROM site_queue WHERE lane BETWEEN 0 AND ?", (_SUSPENDED,)
        )
        times = [alarm[0] for alarm in self._alarms[:1]] + ([] if lane is None else [lane / 1000])
        return min(times, default=None)

    def next_wake_for(self, key_range: KeyRange) -> float | None:
        """`next_wake` for the sites whose best key lies in the range. It reads every site's row."""
        self._drop_void_alarms()
        query = "SELECT DISTINCT lane FROM site_queue WHERE place BETWEEN ? AND ? AND lane < ?"
        lanes = [lane for (lane,) in self._catalog.execute(query, (*key_range, _SUSPENDED))]
        times = [lane / 1000 if lane >= _READY else self._alarm_at.get(lane) for lane in lanes]
        return min((at for at in times if at is not None), default=None)

    def waiting_between(self, start: float, end: float, limit: int) -> list[int]:
        query = "SELECT site_id FROM site_queue WHERE lane BETWEEN ? AND ? LIMIT ?"
        return [row[0] for row in self._catalog.execute(query, (start * 1000, end * 1000, limit))]

    def _move(self, site_id: int, lane: int) -> None:
        self._catalog.execute("UPDATE site_queue SET lane = ? WHERE site_id = ?", (lane, site_id))

    def _set_alarm(self, lane: int, at: float) -> None:
        if self._alarm_at.get(lane) != at:
            self._alarm_at[lane] = at
            heapq.heappush(self._alarms, (at, lane))

    def _drop_void_alarms(self) -> None:
        while self._alarms:
            at, lane = self._alarms[0]
            if self._alarm_at.get(lane) == at:
                if self.best(lane):
                    return
                del self._alarm_at[lane]
            heapq.heappop(self._alarms)


def _lane_of(shared: Hashable) -> int:
    return -2 - (hash(shared) & 0xFFFFFFFFFFFF)
