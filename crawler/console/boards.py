"""Where a crawl is watched and steered: in its store, or in the swarm that the store belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from crawler.cli.lookup import find_page, opened
from crawler.errors import OpicError, UsageError
from crawler.frontier.steering import SteeringFiles
from crawler.store.lock import is_locked
from crawler.store.store import CATALOG, storage_errors
from crawler.swarm.marker import WORKER, SwarmMarker, read_marker
from crawler.web.scope import host_key, site_names
from crawler.web.urls import split

if TYPE_CHECKING:
    from crawler.console.swarm_board import SwarmBoard


class Place(NamedTuple):
    store: Path
    swarm: str | None = None  # a URL that the user gave, which outranks the store

    def notice(self, of_workers: bool = True) -> SwarmMarker | None:
        """The swarm to ask, if any. Without `of_workers`, a worker's store stands for itself."""
        if self.swarm is not None:
            return SwarmMarker(self.swarm, private=False)
        if (notice := read_marker(self.store)) or not of_workers:
            return notice
        with suppress(OpicError), opened(self.store) as store:  # one that cannot be read can still be steered
            if worker := store.catalog.get(WORKER):
                return SwarmMarker(worker["swarm"], private=False)
        return None


class StoreBoard:
    def __init__(self, directory: Path) -> None:
        if not (directory / CATALOG).exists():
            raise UsageError(f"there is no store at {directory.absolute()}; name one with --store")
        self.steering = SteeringFiles(directory)
        self._directory = directory

    def is_running(self) -> bool:
        return is_locked(self._directory)

    def refuse_seeds(self) -> None:
        with opened(self._directory) as store:
            spider, plain = store.catalog.get("spider", ["", False])
        if plain:
            raise UsageError(f"URLs cannot be added: the spider {spider} makes its own requests")

    def host(self, site: str) -> tuple[str, bool]:
        """The host key that the user means, and whether the crawl has met it."""
        with opened(self._directory) as store:
            host = host_key(split(find_page(store, site)[0])[0])
            return host, any(map(store.index.site_id, site_names(host)))

    def view(self, name: str, *arguments: str) -> dict[str, Any]:
        from crawler.console import views

        found: dict[str, Any] = getattr(views, name)(self._directory, *arguments)
        return found


@contextmanager
def swarm_board(place: Place, notice: SwarmMarker) -> Iterator["SwarmBoard"]:
    from crawler.console.swarm_board import SwarmBoard
    from crawler.swarm.redis.address import Address
    from crawler.swarm.redis.client import SwarmClient

    with SwarmClient(Address.parse(notice.url)) as client, storage_errors(place.store):
        yield SwarmBoard(client, SteeringFiles(place.store) if notice.private else None)


@contextmanager
def board(place: Place) -> Iterator["StoreBoard | SwarmBoard"]:
    if notice := place.notice():
        with swarm_board(place, notice) as found:
            yield found
    else:
        with storage_errors(place.store):
            yield StoreBoard(place.store)


def view(place: Place, name: str, *arguments: str) -> dict[str, Any]:
    """`status`, `rankings` or `explanation`, for the page."""
    with board(place) as found:
        return found.view(name, *arguments)
