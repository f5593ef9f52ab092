"""The markers that tie a store to a swarm. This module does not import the Redis client."""

import json
from pathlib import Path
from typing import NamedTuple

from crawler.store.files import replace_file
from crawler.store.lock import is_locked

WORKER = "worker"  # the catalog's entry that makes a store a worker's
WORKER_STORES = "unmerged-workers"  # the subdirectory for the stores of `opic crawl --workers`
_MARKER = "swarm.json"


class SwarmMarker(NamedTuple):
    url: str
    private: bool  # its Redis ends with the run, so the steering stays in the store


def write_marker(directory: Path, marker: SwarmMarker) -> None:
    replace_file(directory / WORKER_STORES / _MARKER, json.dumps(marker).encode())


def remove_marker(directory: Path) -> None:
    (directory / WORKER_STORES / _MARKER).unlink(missing_ok=True)


def read_marker(directory: Path) -> SwarmMarker | None:
    """The swarm that is crawling for this store right now."""
    try:
        marker = SwarmMarker(*json.loads((directory / WORKER_STORES / _MARKER).read_bytes()))
    except (OSError, ValueError):
        return None
    return marker if is_locked(directory) else None
