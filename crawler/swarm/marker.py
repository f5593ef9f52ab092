"""How a store says that it belongs to a swarm. Nothing here loads Redis's client."""

import json
from pathlib import Path
from typing import NamedTuple

from crawler.store.files import replace_file
from crawler.store.lock import is_locked

WORKER = "worker"  # the catalog's entry that makes a store a worker's
CREW = "unmerged-workers"  # the directory, in a store, of the stores that `opic crawl --workers` fills for it
_NOTICE = "swarm.json"


class Notice(NamedTuple):
    url: str
    private: bool  # its Redis ends with the run, so the steering stays in the store


def post_notice(directory: Path, notice: Notice) -> None:
    replace_file(directory / CREW / _NOTICE, json.dumps(notice).encode())


def remove_notice(directory: Path) -> None:
    (directory / CREW / _NOTICE).unlink(missing_ok=True)


def read_notice(directory: Path) -> Notice | None:
    """The swarm that is crawling for this store right now."""
    try:
        notice = Notice(*json.loads((directory / CREW / _NOTICE).read_bytes()))
    except (OSError, ValueError):
        return None
    return notice if is_locked(directory) else None
