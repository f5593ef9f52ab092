"""A run's progress over time, in bounded space."""

from collections.abc import Sequence
from dataclasses import dataclass, field

_MOST_SAMPLES = 240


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
