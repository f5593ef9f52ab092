"""The parts of a run's record: how its pages ended, and its progress over time."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

_MOST_SAMPLES = 240


@dataclass
class Tally:
    """How a run's pages ended. A page counts once, at its last try. In a swarm, tallies add up."""

    pages: int = 0
    failed: int = 0
    revisits: int = 0  # of pages that had a copy; at the end of a refresh, all that were due
    failed_revisits: int = 0  # those of them that are not refreshed
    causes: dict[str, int] = field(default_factory=dict)
    held_sites: dict[str, str] = field(default_factory=dict)  # sites with work that cannot be asked, and why
    walls: dict[str, str] = field(default_factory=dict)  # sites that `opic accept` applies to, and why
    unread_sitemaps: int = 0
    cut_sitemaps: int = 0
    failed_seeds: int = 0
    first_failed_seeds: dict[str, str] = field(default_factory=dict)  # URLs, and why

    def add(self, other: "Tally") -> None:
        for name, count in vars(other).items():
            if isinstance(count, int):
                setattr(self, name, getattr(self, name) + count)
        self.causes = dict(Counter(self.causes) + Counter(other.causes))
        self.held_sites |= other.held_sites
        self.walls |= other.walls
        self.first_failed_seeds |= other.first_failed_seeds


def total_tally(runs: Iterable[Mapping[str, Any]]) -> Tally:
    total = Tally()
    for run in runs:
        total.add(Tally(**run.get("tally", {})))
    return total


@dataclass
class History:
    """Samples over the whole run. When it is full, every other sample is dropped."""

    samples: list[Sequence[float]] = field(default_factory=list)  # seconds into the run, pages, bytes, queued
    step: float = 1.0

    def add(self, seconds: float, pages: int, size: int, queued: int) -> bool:
        """Return whether a sample was due."""
        if self.samples and seconds < self.samples[-1][0] + self.step:
            return False
        if len(self.samples) == _MOST_SAMPLES:
            del self.samples[1::2]
            self.step *= 2
        self.samples.append((round(seconds, 2), pages, size, queued))
        return True
