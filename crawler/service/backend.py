"""The one interface to a crawl, and the choice between its two implementations."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from crawler.errors import OpicError, UsageError
from crawler.export.rows import Row
from crawler.frontier.learning.site_model import SiteModel
from crawler.frontier.steering import SteeringFiles
from crawler.service.explain import Explanation
from crawler.service.listing import Listing, PageFilter
from crawler.service.lookup import opened
from crawler.service.sites import SiteTable
from crawler.service.store_backend import StoreBackend
from crawler.store.problems import Progress
from crawler.store.store import Store, storage_errors
from crawler.swarm.marker import WORKER

if TYPE_CHECKING:
    from crawler.swarm.redis.shared_steering import SharedSteering


class Backend(Protocol):
    """A crawl, in a store or in a swarm. Every method blocks."""

    @property
    def steering(self) -> "SteeringFiles | SharedSteering": ...

    def is_running(self) -> bool: ...

    def check_accepts_seeds(self) -> None:
        """Raise UsageError if seeds cannot be added."""

    def find_host(self, site: str) -> tuple[str, bool]:
        """The host key for a site as the user typed it, and whether the crawl knows it."""

    def walls(self, host: str) -> list[str]:
        """The reasons for which a host is held, if it is."""

    def status(self) -> Row:
        """The document of `opic status --json`."""

    def dashboard(self) -> Row:
        """The document of `GET /api/status`. Its cost does not grow with the crawl."""

    def top(self, count: int, by: str, progress: Progress) -> tuple[list[Row], int]:
        """The best pages and the number fetched.

        `by` is `importance`, `value`, `pagerank`, `discounted_pagerank`, or `quick_value`, which reads
        a bounded number of pages, and in a swarm falls back on importance.
        """

    def sites(self, count: int | None) -> tuple[list[Row], int]:
        """The best sites, and the number of sites that can be listed."""

    def site_table(self) -> SiteTable: ...

    def site(self, name: str) -> Row | None:
        """The row of a site, by its exact name."""

    def site_model(self, name: str) -> SiteModel: ...

    def explain(self, text: str) -> Explanation: ...

    def known_url(self, text: str) -> str:
        """The URL that the user means. Raise OpicError if the crawl has not met it."""

    def list_pages(self, wanted: PageFilter, cursor: str, limit: int) -> Listing:
        """A part of a list. The first has an empty cursor."""

    def count_pages(self, wanted: PageFilter) -> int | None:
        """A list's length, if that is quick to find."""


class Target(NamedTuple):
    """The crawl that the user named with --store and --swarm."""

    store: Path
    swarm: str | None = None  # takes precedence over the store

    def find_swarm(self, follow_worker: bool = True) -> str | None:
        """The URL of the swarm that runs this crawl. With `follow_worker`, a worker's store names it."""
        if self.swarm is not None:
            return self.swarm
        if not follow_worker:
            return None
        with suppress(OpicError), opened(self.store) as store:  # an unreadable store can still be steered
            if worker := store.catalog.get(WORKER):
                return str(worker["swarm"])
        return None

    @contextmanager
    def open(self, follow_worker: bool = True) -> Iterator[Backend]:
        if (url := self.find_swarm(follow_worker)) is not None:
            from crawler.service.swarm_backend import SwarmBackend  # Redis's client is slow to import
            from crawler.swarm.redis.address import Address
            from crawler.swarm.redis.client import SwarmClient

            with SwarmClient(Address.parse(url)) as client:
                yield SwarmBackend(client, self.store)
        else:
            with storage_errors(self.store), ExitStack() as resources:
                yield StoreBackend(self.store, resources)

    def open_store(self) -> AbstractContextManager[Store]:
        """For the pages' content, which is never in Redis. A worker's store has what that worker fetched."""
        if self.swarm is not None:
            raise UsageError(
                "a swarm keeps its pages' content in the workers' stores: "
                "name one with --store, or join them with `opic merge`"
            )
        return opened(self.store)
