"""The part of a run's record that says how its pages ended."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any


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

    def add(self, other: "Tally") -> None:
        for name in ("pages", "failed", "revisits", "failed_revisits", "unread_sitemaps"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.causes = dict(Counter(self.causes) + Counter(other.causes))
        self.held_sites |= other.held_sites
        self.walls |= other.walls


def total_tally(runs: Iterable[Mapping[str, Any]]) -> Tally:
    total = Tally()
    for run in runs:
        total.add(Tally(**run.get("tally", {})))
    return total
