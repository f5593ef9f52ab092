"""The upper level of the frontier: which site may go now."""

import heapq
import math
from collections.abc import Hashable

from crawler.frontier.priority_ranges import EVERYTHING, Band
from crawler.store.catalog import Catalog

_READY = 0
_BUSY = -1
_ASIDE = 1 << 50  # added to the lane of a site that is set aside
_GATE_RECHECK = 0.02
_MOST_GATES = 50_000


class SiteQueue:
    """Every site with work has one row, in one lane, ordered within it by the place of its best page.

    Lane 0 holds the sites that may be ready. A positive lane is the millisecond that a site waits for.
    Lane -1 holds sites that are blocked or at their concurrency limit and, with their place negated, sites
    whose pages are all leased. Any lower lane is a gate: something that sites share, such as an address,
    with a delay of its own. A gate lets its sites out one at a time, the best first, so a lease costs the
    same however many sites there are, on however few addresses.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._opens_at: dict[int, float] = {}
        self._sweep_above = _MOST_GATES
        self._alarms: list[tuple[float, int]] = []
        self._alarm_at: dict[int, float] = {}  # heap entries that differ from this are void
        self.wake_all()

    def wake_all(self) -> None:
        """Lanes are only a short cut: each site's record is checked again when it comes up."""
        self._catalog.execute("UPDATE site_queue SET lane = 0, place = abs(place) WHERE lane < 0 OR lane > 0")

    def offer(self, places: dict[int, int]) -> None:
        self._catalog.many(
            "INSERT INTO site_queue VALUES (?, 0, ?)"
            " ON CONFLICT DO UPDATE SET lane = lane * (place >= 0), place = excluded.place"
            " WHERE excluded.place > place",
            places.items(),
        )

    def schedule(self, site_id: int, place: int, ready_at: float, now: float, aside: bool = False) -> None:
        lane = math.ceil(ready_at * 1000) if ready_at > now else _READY
        if lane and lane / 1000 < ready_at:  # rounding must not wake a site just before its time
            lane += 1
        if lane and aside:
            lane += _ASIDE
        self._catalog.execute("REPLACE INTO site_queue VALUES (?, ?, ?)", (site_id, lane, place))

    def hold(self, site_id: int) -> None:
        self._move(site_id, _BUSY)

    def hold_until_offer(self, site_id: int) -> None:
        """Keep the row of a site whose pages are all leased, so that a crash cannot strand them."""
        query = "UPDATE site_queue SET lane = ?, place = -abs(place) WHERE site_id = ?"
        self._catalog.execute(query, (_BUSY, site_id))

    def remove(self, site_id: int) -> None:
        self._catalog.execute("DELETE FROM site_queue WHERE site_id = ?", (site_id,))

    def wake(self, now: float) -> None:
        self._catalog.execute(
            "UPDATE site_queue SET lane = 0 WHERE lane BETWEEN 1 AND ?", (now * 1000 + 1e-3,)
        )
        while self._alarms and self._alarms[0][0] <= now:
            at, lane = heapq.heappop(self._alarms)
            if self._alarm_at.get(lane) != at:
                continue
            del self._alarm_at[lane]
            if self._opens_at.get(lane, 0.0) > now:
                self._set_alarm(lane, self._opens_at[lane])
            elif site_id := self.best(lane):
                self._move(site_id, _READY)
                self._set_alarm(lane, now + _GATE_RECHECK)  # in case it does not close the gate again

    def wake_aside(self, now: float) -> None:
        query = "UPDATE site_queue SET lane = 0 WHERE lane BETWEEN ? AND ?"
        self._catalog.execute(query, (_ASIDE, _ASIDE + int(now * 1000 + 1e-3)))

    def next_aside_wake(self) -> float | None:
        lane = self._catalog.value("SELECT min(lane) FROM site_queue WHERE lane >= ?", (_ASIDE,))
        return None if lane is None else (lane - _ASIDE) / 1000

    def best(self, lane: int = _READY, band: Band = EVERYTHING) -> int | None:
        query = (
            "SELECT site_id FROM site_queue WHERE lane = ? AND place BETWEEN ? AND ?"
            " ORDER BY place DESC LIMIT 1"
        )
        site_id: int | None = self._catalog.value(query, (lane, *band))
        return site_id

    def stopped_at(self, gate: Hashable, site_id: int, now: float) -> bool:
        """If the gate is closed, make the site wait behind it."""
        lane = _lane_of(gate)
        if self._opens_at.get(lane, 0.0) <= now:
            return False
        self._move(site_id, lane)
        self._set_alarm(lane, self._opens_at[lane])
        return True

    def close_gate(self, gate: Hashable, until: float, now: float) -> None:
        if len(self._opens_at) > self._sweep_above:
            self._opens_at = {lane: at for lane, at in self._opens_at.items() if at > now}
            self._sweep_above = len(self._opens_at) + _MOST_GATES
        lane = _lane_of(gate)
        self._opens_at[lane] = max(until, self._opens_at.get(lane, 0.0))
        if lane in self._alarm_at:
            self._set_alarm(lane, self._opens_at[lane])

    def reopen_gate(self, gate: Hashable, closed_until: float) -> None:
        """Undo `close_gate`, unless another site has closed it since."""
        lane = _lane_of(gate)
        if self._opens_at.get(lane) == closed_until:
            del self._opens_at[lane]
            if lane in self._alarm_at:
                self._set_alarm(lane, 0.0)

    def move_gate(self, gate: Hashable, until: float) -> None:
        """Make a gate that has been closed open at another time, sooner or later."""
        lane = _lane_of(gate)
        if lane in self._opens_at:
            self._opens_at[lane] = until
        if lane in self._alarm_at:
            self._set_alarm(lane, until)

    def next_wake(self) -> float | None:
        self._drop_void_alarms()
        lane = self._catalog.value("SELECT min(lane) FROM site_queue WHERE lane BETWEEN 0 AND ?", (_ASIDE,))
        times = [alarm[0] for alarm in self._alarms[:1]] + ([] if lane is None else [lane / 1000])
        return min(times, default=None)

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


def _lane_of(gate: Hashable) -> int:
    return -2 - (hash(gate) & 0xFFFFFFFFFFFF)
