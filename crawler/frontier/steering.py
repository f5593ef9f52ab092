"""Steering: pauses, limits, blocks and added seeds, kept in files that need no writer's lock."""

import fcntl
import json
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Protocol, Self

from crawler.errors import StoreDamagedError
from crawler.store.files import checked, checksummed, replace_file
from crawler.web.seeds import Seed

_STATE = "steering"
_ADDED = "added-*.urls"


@dataclass(frozen=True)
class Steering:
    """None means no limit beyond the crawl's own settings. Sites are named by their host key."""

    paused: bool = False
    rate: float | None = None  # pages a second
    bandwidth: float | None = None  # bytes a second
    concurrency: int | None = None
    delays: dict[str, float] = field(default_factory=dict)
    blocked: list[str] = field(default_factory=list)
    families: dict[str, dict[str, str]] = field(default_factory=dict)  # "always" or "never", by pattern
    accepted: dict[str, float] = field(default_factory=dict)  # when `opic accept` last named each site
    stops: int = 0  # a crawl ends when this grows, so a request to stop never outlives its run

    @classmethod
    def of(cls, values: Mapping[str, Any] | None) -> Self:
        """From what is stored, which may have fields of earlier releases."""
        return cls(**{one.name: values[one.name] for one in fields(cls) if values and one.name in values})


class SteeringSource(Protocol):
    """Where a crawl reads its steering from. No method may wait for another process."""

    def read(self) -> Steering: ...
    def batches(self) -> list[str]: ...
    def seeds(self, batch: str) -> list[Seed]: ...
    def remove(self, name: str) -> None: ...


class SteeringFiles:
    """Each file is replaced whole, so readers take no lock. Each batch of added seeds has its own."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def read(self) -> Steering:
        try:
            return Steering.of(self._load(_STATE))
        except FileNotFoundError:
            return Steering()

    def update(self, change: Callable[[Steering], Steering]) -> Steering:
        with (self._directory / f"{_STATE}.lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            state = change(self.read())
            self._save(_STATE, asdict(state))
        return state

    def add(self, seeds: Sequence[Seed]) -> None:
        name = _ADDED.replace("*", f"{time.time_ns()}-{secrets.token_hex(4)}")
        self._save(name, [(seed.url, seed.fallback) for seed in seeds])

    def batches(self) -> list[str]:
        """The names of the batches that wait, oldest first."""
        return sorted(path.name for path in self._directory.glob(_ADDED))

    def seeds(self, batch: str) -> list[Seed]:
        try:
            return [Seed(url, fallback, None) for url, fallback in self._load(batch)]
        except FileNotFoundError:  # the crawl has just taken it
            return []

    def waiting(self) -> list[Seed]:
        return [seed for batch in self.batches() for seed in self.seeds(batch)]

    def remove(self, name: str) -> None:
        (self._directory / name).unlink(missing_ok=True)

    def copy_to(self, directory: Path) -> None:
        for name in (_STATE, *self.batches()):
            with suppress(FileNotFoundError):
                SteeringFiles(directory)._save(name, self._load(name))

    def verify(self) -> list[str]:
        return [f"bad checksum in {name}" for name in self._damaged()]

    def repair(self) -> list[str]:
        done = []
        for name in self._damaged():
            self.remove(name)
            again = "pause and `opic set`" if name == _STATE else "`opic add` its URLs"
            done.append(f"removed the damaged file {name}: {again} again")
        return done

    def _damaged(self) -> list[str]:
        names = []
        for name in (_STATE, *self.batches()):
            try:
                self._load(name)
            except FileNotFoundError:
                pass
            except StoreDamagedError:
                names.append(name)
        return names

    def _load(self, name: str) -> Any:
        try:
            return json.loads(checked((self._directory / name).read_bytes(), name))
        except ValueError:  # four zero bytes are the checksum of nothing
            raise StoreDamagedError(f"bad checksum in {name}") from None

    def _save(self, name: str, value: object) -> None:
        replace_file(self._directory / name, checksummed(json.dumps(value).encode()))
