"""A bounded set of 32-bit hashes."""

from array import array
from bisect import bisect_left

_GENERATION = 40_000


class RecentHashes:
    """Two sorted arrays. When the young one is full, it replaces the old one.

    A hash is remembered for at least `_GENERATION` further additions, and adding it again renews it.
    """

    def __init__(self, young: bytes = b"", old: bytes = b"") -> None:
        self._young, self._old = array("I", young), array("I", old)

    def __len__(self) -> int:
        return len(self._young) + len(self._old)

    def __contains__(self, value: int) -> bool:
        for values in (self._young, self._old):
            at = bisect_left(values, value)
            if at < len(values) and values[at] == value:
                return True
        return False

    def add(self, value: int) -> None:
        young = self._young
        at = bisect_left(young, value)
        if at == len(young) or young[at] != value:
            young.insert(at, value)
            if len(young) >= _GENERATION:
                self._young, self._old = array("I"), young

    def pack(self) -> tuple[bytes, bytes]:
        return self._young.tobytes(), self._old.tobytes()
