"""First-fit allocation in logarithmic time."""

from bisect import insort
from collections.abc import Iterable

_ZONE_BITS = 14
_LEAVES = 1 << 32


class FreeList:
    """The holes in a file. No two holes touch, and only `extend` leaves one at the end of the file.

    The file is cut into zones. A sparse binary tree over them holds the largest hole that starts under
    each node, so the first hole that fits is found by one descent and a look through one small zone.
    """

    def __init__(self, end: int, holes: Iterable[tuple[int, int]] = ()) -> None:
        self.end = end
        self.free_bytes = 0
        self.holes: dict[int, int] = {}
        self.changed: set[int] = set()
        self._start_by_end: dict[int, int] = {}
        self._zones: dict[int, list[int]] = {}
        self._largest: dict[int, int] = {}
        for start, size in holes:
            self._add(start, size)
        self.changed.clear()

    def append(self, size: int) -> int:
        self.end += size
        return self.end - size

    def extend(self, end: int) -> None:
        """Move the end of the file outwards. What that adds is a hole."""
        if end > self.end:
            start = self._start_by_end.get(self.end, self.end)
            if start < self.end:
                self._remove(start)
            self._add(start, end - start)
            self.end = end

    def allocate(self, size: int) -> int:
        largest = self._largest
        if largest.get(1, 0) < size:
            return self.append(size)
        node = 1
        while node < _LEAVES:
            node *= 2
            if largest.get(node, 0) < size:
                node += 1
        start = next(start for start in self._zones[node] if self.holes[start] >= size)
        if spare := self.holes[start] - size:
            self._add(start + size, spare)
        self._remove(start)
        return start

    def free(self, start: int, size: int) -> None:
        if start + size in self.holes:
            size += self._remove(start + size)
        if (before := self._start_by_end.get(start)) is not None:
            start, size = before, size + self._remove(before)
        if start + size == self.end:
            self.end = start
        else:
            self._add(start, size)

    def _add(self, start: int, size: int) -> None:
        self.holes[start] = size
        self._start_by_end[start + size] = start
        self.free_bytes += size
        self.changed.add(start)
        node = _LEAVES + (start >> _ZONE_BITS)
        insort(self._zones.setdefault(node, []), start)
        while node and self._largest.get(node, 0) < size:
            self._largest[node] = size
            node //= 2

    def _remove(self, start: int) -> int:
        size = self.holes.pop(start)
        if self._start_by_end[start + size] == start:
            del self._start_by_end[start + size]
        self.free_bytes -= size
        self.changed.add(start)
        node = _LEAVES + (start >> _ZONE_BITS)
        zone = self._zones[node]
        zone.remove(start)
        if not zone:
            del self._zones[node]
        best = max((self.holes[other] for other in zone), default=0)
        while node and self._largest[node] != best:
            if best:
                self._largest[node] = best
            else:
                del self._largest[node]
            best = max(best, self._largest.get(node ^ 1, 0))
            node //= 2
        return size
