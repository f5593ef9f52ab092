"""The outcome of one fetch: what the store writes and what the frontier acts on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from crawler.web.change_detection import Difference
from crawler.web.content import ContentHashes
from crawler.web.headers import header_value
from crawler.web.passages import Passages, is_prose, read_passages
from crawler.web.urls import MAX_URL_LENGTH

# The reasons of a fetched page that leads nowhere.
NOFOLLOW = "nofollow"
NEEDS_JAVASCRIPT = "needs_javascript"
# The reasons of a fetched page that may have more to show.
GROWING_LIST = "growing_list"  # it seems to have one, and was not rendered
LIST_LIMIT = "list_limit"  # its list was still growing when the browser left it
LIST_REFUSED = "list_refused"  # the request for more was not sent, as it might have acted
# The rules under which a signed-in crawl avoids a link.
SIGN_OUT = "sign_out"
ACTION = "action"  # it asks for confirmation, or carries a token that permits an action
NOT_GET = "not_get"  # a script sends it with another method; a plain link to the same URL lets it in
SECRET = "secret"  # it would take one of the site's secrets to another host
AVOIDING_RULES = (SIGN_OUT, ACTION, NOT_GET, SECRET)
SIGN_IN_FAILED = "sign_in_failed"  # why a private site is left alone
# The reasons of a failed fetch that brought a wall, such as a sign-in form, in place of the page.
WALL_SIGN_IN = "wall_sign_in"
WALL_CHALLENGE = "wall_challenge"
WALL_MAINTENANCE = "wall_maintenance"
WALL_CONSENT = "wall_consent"
WALL_SAME_PAGE = "wall_same_page"
WALL_GONE = "wall_gone"
WALL_REDIRECT = "wall_redirect"
OTHER_KIND = "other_kind"
WALL_REASONS = (
    WALL_SIGN_IN,
    WALL_CHALLENGE,
    WALL_MAINTENANCE,
    WALL_CONSENT,
    WALL_SAME_PAGE,
    WALL_GONE,
    WALL_REDIRECT,
    OTHER_KIND,
)
EMPTY_BODY = "empty_body"
UNCONFIRMED = "unconfirmed"  # the reply may be a wall, and waits for evidence
IGNORED = "ignored"  # by a downloader middleware
STOPPED = "download_stopped"  # by a signal's receiver; Scrapy flags such a response with the same word
DROPPED = "dropped_by_middleware"
WORKER_DIED = "worker_died"
OWN_FAULTS = (DROPPED, WORKER_DIED)  # which say nothing about the site


class Result(Enum):
    FETCHED = auto()
    UNCHANGED = auto()  # 304
    REDIRECTED = auto()
    UNWANTED = auto()  # a media type that the crawl does not keep
    FAILED = auto()  # permanently
    RETRY = auto()  # the page failed, perhaps only this once
    THROTTLED = auto()  # the site asked us to wait
    UNREACHABLE = auto()  # the site failed, not the page
    REFUSED = auto()  # by robots.txt or the address guard; nothing was sent
    HELD = auto()  # the reply is only evidence about its site, and is not stored


@dataclass(slots=True)
class PackedBody:
    """A body's digest and compressed form, made ahead of the store or taken from another store."""

    digest: bytes
    length: int
    dictionary: int  # the id that its compression dictionary has in the store that it is written to
    data: bytes


@dataclass(slots=True, eq=False)
class Outcome:
    """What one fetch brought: a body and its links, a redirect, or a failure."""

    result: Result
    reason: str = ""
    status: int = 0
    head: bytes = b""
    body: bytes = b""
    media_type: str = ""
    address: str | None = None
    latency: float = 0.0  # until the headers
    seconds: float = 0.0  # until the last byte
    retry_after: float | None = None
    location: str = ""
    has_cookies: bool = False
    links: Sequence[str] = ()
    # The links' shares of the cash, if they are not equal. One below 1 also scales a link's starting cash.
    weights: Sequence[float] | None = None
    avoided: dict[str, str] | None = None  # if signed in: the URLs that are not followed, with their rules
    assets: Sequence[str] = ()  # the URLs that it needs to be shown, with `assets` on
    items: int = 0  # that a site spider extracted
    noindex: bool = False
    canonical: str = ""  # the URL that its rel=canonical names
    rendered: bool = False
    cached: bool = False  # Scrapy's HTTP cache answered, and nothing was sent
    is_sitemap: bool = False  # a seed that turned out to be a sitemap or a feed
    dropped: dict[str, int] = field(default_factory=dict)  # links left out, by limit
    sign: str | None = None  # the wall that it looks like by itself, or ""; None if walls are not looked for
    title: int = 0  # a hash of it
    parsed: Any = None  # what the spider needs to go on with it later, if it is held
    # Worked out ahead: see `run.preparing`.
    packed: PackedBody | None = None  # with it, a worker leaves `body` empty where nothing would read it
    content: ContentHashes | None = None
    passages: Passages | None = None
    differences: dict[bytes, Difference] | None = None  # from the copy with a digest
    changed: bool = False  # set when the page is stored: whether it differs from the previous copy
    # For a stock spider's request, in place of `links`: the doc ids of the requests that it led to.
    targets: Sequence[int] | None = None
    again: bool = False  # a stock spider's middleware retries the request

    @property
    def size(self) -> int:
        return self.packed.length if self.packed else len(self.body)

    @property
    def reached_site(self) -> bool:
        return self.result not in (Result.REFUSED, Result.UNREACHABLE)

    @property
    def is_transient(self) -> bool:
        """Whether the failure is retryable."""
        return self.result in (Result.RETRY, Result.THROTTLED, Result.UNREACHABLE)

    def read_passages(self, url: str) -> Passages | None:
        """None if it has no body that can be the home of a passage."""
        if not self.body or self.noindex or not is_prose(self.media_type):
            return None
        return read_passages(url, self.body, self.media_type, header_value(self.head, "content-type"))

    def instead(self, result: Result, reason: str) -> "Outcome":
        """An outcome of the same fetch that has no body."""
        other = Outcome(result, reason, self.status, self.head, address=self.address, cached=self.cached)
        other.latency, other.seconds = self.latency, self.seconds
        return other

    def short_links(self) -> tuple[Sequence[str], Sequence[float] | None]:
        """The links that are not too long to record, and their weights."""
        links, weights = self.links, self.weights
        if max(map(len, links), default=0) <= MAX_URL_LENGTH:
            return links, weights
        kept = [at for at, link in enumerate(links) if len(link) <= MAX_URL_LENGTH]
        return [links[at] for at in kept], weights and [weights[at] for at in kept]
