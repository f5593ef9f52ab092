"""`SiteReply`, a private site's answer, and `Client`, through which the site is asked."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from crawler.web.avoided_links import PageLinks, read_links
from crawler.web.links import is_html, media_type


@dataclass(repr=False)
class SiteReply:
    url: str
    status: int
    location: str = ""  # canonical; only for a redirect
    content_type: str = ""
    body: bytes = b""
    sets_cookie: bool = False
    lasting: Collection[str] = ()  # see `Secrets.lasting`

    @cached_property
    def is_html(self) -> bool:
        return bool(self.body) and is_html(media_type(self.content_type, self.body))

    @cached_property
    def links(self) -> PageLinks:
        if not self.is_html:
            return PageLinks({}, set())
        return read_links(self.body, self.content_type, self.url, self.lasting)


class Client(Protocol):
    """Sends the requests that no lease covers, each after the site's delay, and follows no redirect."""

    async def get(self, url: str, anonymous: bool = False) -> SiteReply: ...
    async def post(self, url: str, body: bytes, headers: Mapping[str, str]) -> SiteReply: ...


class SignInError(Exception):
    """The site does not accept the credentials, or they cannot be sent."""


class SiteUnavailableError(Exception):
    """A request of the `Client` failed in a way that may pass. The argument is the reason."""
