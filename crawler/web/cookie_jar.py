"""Cookies as RFC 6265 has a browser read, keep and send them.

`http.cookiejar` drops cookies that browsers keep. aiohttp's jar strips quotes and sends one cookie of a name.
"""

import math
import re
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from crawler.web.addresses import literal_address
from crawler.web.headers import http_time
from crawler.web.scope import is_public_suffix
from crawler.web.urls import canonical, host_of, split

CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f]")  # characters that no cookie may hold
_LONGEST_COOKIE = 8192
_SECONDS = re.compile(r"-?[0-9]+")
_BLANKS = " \t"


class Cookie(NamedTuple):
    domain: str
    subdomains: bool
    path: str
    secure: bool
    expires: float  # 0 for a session cookie
    name: str
    value: str
    http_only: bool = False

    @property
    def key(self) -> tuple[str, str, str]:
        """A cookie replaces the one with the same key."""
        return self.domain, self.path, self.name

    def is_for(self, host: str) -> bool:
        return host == self.domain or (self.subdomains and host.endswith(f".{self.domain}"))

    def has_expired(self) -> bool:
        return self.expires != 0 and self.expires <= time.time()


class CookieJar:
    """Holds up to `most` cookies. Beyond that the oldest is dropped."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._cookies: dict[tuple[str, str, str], Cookie] = {}

    def __iter__(self) -> Iterator[Cookie]:
        return (cookie for cookie in self._cookies.values() if not cookie.has_expired())

    def keep(self, cookies: Iterable[Cookie]) -> None:
        for cookie in cookies:
            self._cookies[cookie.key] = cookie
            if cookie.has_expired():
                del self._cookies[cookie.key]
            elif len(self._cookies) > self._most:
                del self._cookies[next(iter(self._cookies))]

    def discard(self, cookies: Iterable[Cookie]) -> None:
        for cookie in cookies:
            self._cookies.pop(cookie.key, None)

    def for_url(self, url: str) -> list[Cookie]:
        return cookies_for(url, self)


def cookies_for(url: str, cookies: Iterable[Cookie]) -> list[Cookie]:
    """Those that go with a request for the URL, with longer paths first."""
    host, path = _host_and_path(url)
    found = [
        cookie
        for cookie in cookies
        if cookie.is_for(host)
        and (url.startswith("https:") or not cookie.secure)
        and (path == cookie.path or path.startswith(f"{cookie.path.removesuffix('/')}/"))
    ]
    return sorted(found, key=lambda cookie: -len(cookie.path))


def cookie_header(cookies: Iterable[Cookie], others: str = "") -> str:
    """The value of `Cookie`. It keeps those pairs of the header `others` that have other names."""
    pairs = [(cookie.name, cookie.value) for cookie in cookies]
    names = {name for name, _ in pairs}
    kept = (pair.strip() for pair in others.split(";") if pair.partition("=")[0].strip() not in names)
    return "; ".join(filter(None, [*(f"{name}={value}" if name else value for name, value in pairs), *kept]))


def read_set_cookies(url: str, lines: Iterable[str]) -> list[Cookie]:
    """The cookies in the `Set-Cookie` headers of an answer from the URL, less those that it may not set."""
    host, path = _host_and_path(url)
    return [cookie for line in lines if (cookie := _read(line, host, path.rpartition("/")[0] or "/"))]


def _read(line: str, host: str, folder: str) -> Cookie | None:
    pair, *attributes = line.split(";")
    name, equals, value = (part.strip(_BLANKS) for part in pair.partition("="))
    if not name or not equals or len(pair) > _LONGEST_COOKIE or CONTROL.search(pair):
        return None
    found: dict[str, str] = {}
    for attribute in attributes:  # the last valid one of each name counts
        key, _, text = (part.strip(_BLANKS) for part in attribute.partition("="))
        if _is_valid(key.lower(), text):
            found[key.lower()] = text
    domain = found.get("domain", "").removeprefix(".").lower()
    if not domain.isascii():
        return None
    if domain and (literal_address(host) or is_public_suffix(domain)):
        if domain != host:
            return None
        domain = ""
    path = found.get("path", "")
    cookie = Cookie(
        domain or host,
        bool(domain),
        path if path.startswith("/") else folder,
        "secure" in found,
        _expiry(found),
        name,
        value,
        "httponly" in found,
    )
    return cookie if cookie.is_for(host) else None


def _is_valid(attribute: str, text: str) -> bool:
    if attribute == "max-age":
        return bool(_SECONDS.fullmatch(text))
    if attribute == "expires":
        return http_time(text) is not None
    return attribute != "domain" or bool(text)


def _expiry(attributes: dict[str, str]) -> float:
    if "max-age" in attributes:
        seconds = float(attributes["max-age"])
        return time.time() + seconds if seconds > 0 else -math.inf
    if "expires" in attributes:
        return http_time(attributes["expires"]) or -math.inf
    return 0


def _host_and_path(url: str) -> tuple[str, str]:
    site, path = split(canonical(url) or url)
    return host_of(site), path.partition("?")[0]
