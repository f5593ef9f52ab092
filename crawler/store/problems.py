"""Progress and problem reports of long jobs on a store."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from crawler.errors import StoreDamagedError

Progress = Callable[[str, int, int], None]  # step, done, total

_MOST_LISTED = 100


class Problems:
    def __init__(self) -> None:
        self.count = 0
        self._listed: list[str] = []

    def add(self, text: str) -> None:
        self.count += 1
        if self.count <= _MOST_LISTED:
            self._listed.append(text)

    @contextmanager
    def noting(self, prefix: str = "") -> Iterator[None]:
        try:
            yield
        except StoreDamagedError as error:
            self.add(prefix + error.what)

    def lines(self) -> list[str]:
        rest = self.count - len(self._listed)
        return [*self._listed, f"and {rest:,} more"] if rest else self._listed
