"""What a crawl's owner and its local workers tell each other. A lease goes by its number."""

from typing import Any

from msgspec import Struct

from crawler.analysis.content_changes import ContentRule
from crawler.config.crawl_file import CrawlFile
from crawler.config.options import Options
from crawler.frontier.leases import Lease
from crawler.frontier.steering import Steering
from crawler.web.links import ParsedPage
from crawler.web.outcome import Outcome
from crawler.web.scope import Rules
from crawler.web.sitemaps import SitemapEntry


class _Message(Struct, tag=True, array_like=True):
    """Each subclass must be named in `Message`."""


# From the owner.


class Setup(_Message):
    """The first message. Nothing follows it until the worker is `Ready`."""

    spider: str  # the import path of its class
    arguments: bytes  # from `wire.pack_value`, as is each setting's value
    settings: dict[str, tuple[bytes, int, bool]]  # value, priority, and whether it is a table of components
    unsent_settings: list[str]  # objects, which the worker must find in the project or the spider
    options: Options
    crawl_file: CrawlFile
    rules: Rules
    change_rule: ContentRule
    environment: dict[str, str]
    gc_threshold: tuple[int, int, int]


class StoredCopy(Struct, array_like=True):
    digest: bytes
    content_type: str
    body: bytes


class Assignment(_Message):
    number: int
    lease: Lease
    is_timed: bool  # a delay waits for `Sent`
    sample_bytes: int | None  # see `Learner.sample_bytes`
    wants_response: bool
    wants_body: bool  # beside its compressed form
    copy: StoredCopy | None  # to compare a revisited page with


class Steer(_Message):
    steering: Steering


class Dictionary(_Message):
    """What to compress bodies with from now on."""

    id: int
    words: bytes


class Logins(_Message):
    by_site: dict[str, bytes]


class LookAhead(_Message):
    host: str


class Stop(_Message):
    """End the downloads, and exit."""


# In both directions.


class SeedAddresses(_Message):
    addresses: list[str]


class Note(_Message):
    """An entry for the store's catalog, or the answer to `NoteWanted`."""

    key: str
    value: Any


# From a worker.


class Ready(_Message):
    pass


class Alive(_Message):
    """A heartbeat."""


class Sent(_Message):
    number: int


class Listed(_Message):
    number: int
    entries: list[SitemapEntry]


class ResponseParts(Struct, array_like=True):
    """The rest of a page's response, for a project whose own code reads responses."""

    url: str
    status: int
    headers: dict[bytes, list[bytes]]
    body: bytes | None  # None if it is the outcome's
    flags: list[Any]
    protocol: str | None
    found: ParsedPage | None


class Report(_Message):
    number: int
    outcome: Outcome | None  # None gives the lease back
    is_response: bool = False  # to a page's request, so it is the spider's to act on
    parts: ResponseParts | None = None


class NoteWanted(_Message):
    key: str


class Log(_Message):
    logger: str
    level: int
    text: str


class Failed(_Message):
    """An error that ends the crawl."""

    message: str
    is_usage_error: bool


class Counts(_Message):
    """The last message: what the worker's middlewares have counted in Scrapy's stats."""

    values: dict[str, int]


Message = (
    (Setup | Assignment | Steer | Dictionary | Logins | LookAhead | Stop)
    | (SeedAddresses | Note)
    | (Ready | Alive | Sent | Listed | Report | NoteWanted | Log | Failed | Counts)
)
