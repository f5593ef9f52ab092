"""The markers that tie a store to a swarm. This module does not import the Redis client."""

import json
from pathlib import Path

from crawler.store.files import replace_file
from crawler.store.lock import is_locked

WORKER = "worker"  # the catalog's entry that makes a store a worker's
WORKER_STORES = "unmerged-workers"  # the subdirectory for the stores of `opic crawl --workers --swarm`
_MARKER = "swarm.json"


def write_marker(directory: Path, url: str) -> None:
    replace_file(directory / WORKER_STORES / _MARKER, json.dumps([url]).encode())


def remove_marker(directory: Path) -> None:
    (directory / WORKER_STORES / _MARKER).unlink(missing_ok=True)


def read_marker(directory: Path) -> str | None:
    """The URL of the swarm that is crawling for this store right now."""
    try:
        url: str = json.loads((directory / WORKER_STORES / _MARKER).read_bytes())[0]
    except (OSError, ValueError):
        return None
    return url if is_locked(directory) else None
