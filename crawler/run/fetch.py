"""`Fetch`, the state that travels with a leased request, and the errors that can end it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from crawler.frontier.leases import Lease
from crawler.web.outcome import Result

META_KEY = "_opic"


class Private(Protocol):
    """A private site's answer."""

    @property
    def body(self) -> bytes:
        """With its secrets, for the browser alone."""

    async def read_rendered(self, html: str, loaded: Iterable[str]) -> None:
        """Take the page as the browser left it, and the URLs that it loaded, with their secrets."""

    def mask(self, text: str) -> str: ...

    def avoided(self, urls: Iterable[str]) -> dict[str, str]:
        """Those of the answer's masked URLs that must not be requested, with their rules."""


@dataclass(slots=True, eq=False)
class Fetch:
    lease: Lease
    max_size: int
    trusted: bool = False  # a seed's site, which may be on a private address
    wants_type: Callable[[str], bool] | None = None
    may_cut: bool = False  # keep the start of a body that is too large
    sniffs: bool = False  # read the start of a body of an unwanted type, which may be a sitemap
    error: Exception | None = None  # to raise in place of sending it
    unleased: bool = False  # the project's own download, whose `lease` no frontier knows
    on_written: Callable[[], None] | None = None  # called as the request goes onto its connection
    reads_errors: bool = False  # read the body whatever the status, as a login form may come with a 403
    # Filled in by the download.
    hide_secrets: Callable[[bytes], bytes] | None = None  # with credentials: takes the secrets out of `head`
    private: Private | None = None  # set if it carries a private site's cookies, and so no others
    unmasked_url: str = ""  # to send, if the request's URL has a masked secret
    sent: bool = False  # it reached a handler
    answer: Response | Exception | None = None  # before any middleware saw it; kept for stock spiders only
    status: int = 0
    head: bytes = b""
    address: str | None = None
    latency: float = 0.0
    seconds: float = 0.0
    memory: int = 0
    rendered: bool = False
    unreached: str = ""  # the reason of a rendered page that has more to show
    loaded: dict[str, None] | None = None  # the URLs that the page asked for in the browser


def fetch_of(request: Request) -> Fetch | None:
    fetch: Fetch | None = request.meta.get(META_KEY)
    return fetch


class FetchError(Exception):
    def __init__(self, result: Result, reason: str) -> None:
        super().__init__(reason)
        self.result = result
        self.reason = reason


class RefusedError(FetchError, IgnoreRequest):
    """Nothing was sent."""

    def __init__(self, reason: str) -> None:
        super().__init__(Result.REFUSED, reason)


class AbortedError(IgnoreRequest):
    """The crawl is stopping or the lease has lapsed, and the page stays queued."""
