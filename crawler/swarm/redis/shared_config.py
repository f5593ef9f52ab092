"""The configuration that every member of a run must share."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

from crawler.frontier.config import FrontierConfig
from crawler.frontier.politeness import Politeness

_ONE_RUN_ONLY = ("max_pages", "mode", "revisit_budget", "versions", "changes")

# Where a user sets each value, if not under its own name as a spider argument.
_SETTINGS = {
    "delay": "DOWNLOAD_DELAY",
    "concurrency": "CONCURRENT_REQUESTS_PER_DOMAIN",
    "retries": "RETRY_TIMES",
    "max_redirects": "REDIRECT_MAX_TIMES",
    "obey_robots": "ROBOTSTXT_OBEY",
    "agent": "USER_AGENT",
    "site_delays": "DOWNLOAD_SLOTS",
    "shortest": "OPIC_SHORTEST_INTERVAL",
    "longest": "OPIC_LONGEST_INTERVAL",
    "revisit_budget": "max_pages",
    **{
        name: f"OPIC_{name.upper()}"
        for name in (
            *("address_delay", "retry_delay", "damping", "allow_networks", "max_calendar_pages"),
            *("max_combinations", "suffix_weights", "directory_weight", "revisit_share", "lease_seconds"),
            "max_barren_pages",
        )
    },
}


@dataclass(frozen=True)
class SharedConfig:
    config: FrontierConfig
    max_pages: int | None = None
    lease_seconds: float = 30.0
    spider: str = "opic"

    def to_dict(self) -> dict[str, Any]:
        values: dict[str, Any] = json.loads(json.dumps(asdict(self)))
        shared = {one.name for one in fields(Politeness)}  # AutoThrottle is each member's own
        politeness = values["config"]["politeness"]
        values["config"]["politeness"] = {name: politeness[name] for name in shared} | {"steered_delays": {}}
        return values

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        return cls(**{**values, "config": FrontierConfig.from_dict(values["config"])})

    def conflicts(self, swarm: Mapping[str, Any], lasting_only: bool = False) -> list[str]:
        """The differences from the swarm's configuration, under the names that users set."""
        theirs = dict(_flat(self.from_dict(swarm).to_dict()))
        found = {
            _SETTINGS.get(name, name): (value, theirs[name])
            for name, value in _flat(self.to_dict())
            if value != theirs[name] and not (lasting_only and name in _ONE_RUN_ONLY)
        }
        return [f"{name} is {here!r} here and {there!r} there" for name, (here, there) in found.items()]


def _flat(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if name in ("config", "rules", "politeness", "intervals"):
            yield from _flat(value)
        else:
            yield name, value
