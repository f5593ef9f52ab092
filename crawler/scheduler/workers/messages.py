"""What a crawl's owner and its local workers tell each other. A lease goes by its number."""

from dataclasses import dataclass
from typing import Any

from crawler.config.options import Options
from crawler.frontier.config import FrontierConfig
from crawler.frontier.leases import Lease
from crawler.web.change_detection import ChangeRule
from crawler.web.links import ParsedPage
from crawler.web.outcome import Outcome
from crawler.web.sitemaps import Entry

# From the owner. It also sends each new `Steering`.


@dataclass
class Setup:
    """The first message. Nothing follows it until the worker is `Ready`."""

    spider: str  # the import path of its class
    arguments: tuple[tuple[Any, ...], dict[str, Any]]
    settings: dict[str, tuple[Any, int, bool]]  # value, priority, and whether it is a table of components
    unsent_settings: list[str]  # objects, which the worker must find in the project or the spider
    options: Options
    config: FrontierConfig
    change_rule: ChangeRule
    environment: dict[str, str]
    gc_threshold: tuple[int, int, int]


@dataclass(slots=True)
class StoredCopy:
    digest: bytes
    content_type: str
    body: bytes


@dataclass(slots=True)
class Assignment:
    number: int
    lease: Lease
    is_timed: bool  # a delay waits for `Sent`
    sample_bytes: int | None  # see `Learner.sample_bytes`
    wants_reply: bool
    wants_body: bool  # beside its compressed form
    copy: StoredCopy | None  # to compare a revisited page with


@dataclass
class Dictionary:
    """What to compress bodies with from now on."""

    id: int
    words: bytes


@dataclass
class Logins:
    by_site: dict[str, bytes]


@dataclass
class LookAhead:
    host: str


@dataclass
class Stop:
    """End the downloads, and exit."""


# In both directions.


@dataclass
class SeedAddresses:
    addresses: list[str]


@dataclass
class Note:
    """An entry for the store's catalog, or the answer to `NoteWanted`."""

    key: str
    value: Any


# From a worker.


@dataclass
class Ready:
    pass


@dataclass
class Alive:
    """A heartbeat."""


@dataclass(slots=True)
class Sent:
    number: int


@dataclass
class Listed:
    number: int
    entries: list[Entry]


@dataclass(slots=True)
class Reply:
    """The rest of a page's response, for a project whose own code reads responses."""

    url: str
    status: int
    headers: dict[bytes, list[bytes]]
    body: bytes | None  # None if it is the outcome's
    flags: list[str]
    protocol: str | None
    found: ParsedPage | None


@dataclass(slots=True)
class Report:
    number: int
    outcome: Outcome | None  # None gives the lease back
    is_response: bool = False  # to a page's request, so it is the spider's to act on
    reply: Reply | None = None


@dataclass
class NoteWanted:
    key: str


@dataclass
class Log:
    logger: str
    level: int
    text: str


@dataclass
class Failed:
    """An error that ends the crawl."""

    message: str
    is_usage_error: bool


@dataclass
class Counts:
    """The last message: what the worker's middlewares have counted in Scrapy's stats."""

    values: dict[str, int]
