"""`Credentials`: one private site's headers and cookies, where they may go, and the masking of them."""

from collections.abc import Iterable
from email.message import Message
from http.cookiejar import CookieJar, DefaultCookiePolicy
from types import SimpleNamespace
from typing import Any, cast
from urllib.request import Request

from crawler.config.sites import SiteOptions
from crawler.web.addresses import literal_address
from crawler.web.cookie_file import SavedCookie
from crawler.web.headers import without_cookies
from crawler.web.masking import is_secret_cookie, mask, spellings
from crawler.web.urls import split

_PAST_COOKIES = 20  # that are still masked after the site has replaced them
_MOST_COOKIES = 300


class Credentials:
    """They live in memory alone."""

    def __init__(self, host: str, options: SiteOptions) -> None:
        self.host = host
        self.options = options
        self._jar = CookieJar(DefaultCookiePolicy(strict_ns_domain=DefaultCookiePolicy.DomainStrictNonDomain))
        self._secrets = list(options.secrets)
        self._cookie_secrets: list[str] = []
        self._spelt = spellings(self._secrets)
        login_site = split(options.login.url)[0] if options.login else ""
        self._https_only = options.scheme == "https" or (
            login_site.startswith("https:") and not options.scheme
        )
        self._plain_sites = {login_site, f"{options.scheme}://{host}"}
        self.reset_cookies()

    def may_go_to(self, site: str, is_seed: bool = False) -> bool:
        """Plain http is used only where the user has written it: in a seed, the table or the login's URL."""
        if site.startswith("https:"):
            return True
        if is_seed and not self._https_only:
            self._plain_sites.add(site)
        return site in self._plain_sites

    def reset_cookies(self) -> None:
        """Go back to the cookies of the crawl file."""
        self._jar.clear()
        self.keep_cookies(f"https://{self.host}/", map(_as_header, self.options.cookies))

    def cookie_header(self, url: str) -> str:
        self._jar.add_cookie_header(request := Request(url))
        return request.get_header("Cookie", "")

    def keep_cookies(self, url: str, lines: Iterable[str]) -> None:
        """Act on the values of `Set-Cookie`."""
        headers = Message()
        for line in lines:
            headers["Set-Cookie"] = line
        self._jar.extract_cookies(cast(Any, SimpleNamespace(info=lambda: headers)), Request(url))
        for cookie in list(self._jar)[_MOST_COOKIES:]:
            self._jar.clear(cookie.domain, cookie.path, cookie.name)

    def note_cookies(self, lines: Iterable[str]) -> None:
        """Mask the secrets among these values of `Set-Cookie` from now on."""
        pairs = [line.partition(";")[0].partition("=")[::2] for line in lines]
        pairs += [(cookie.name, cookie.value or "") for cookie in self._jar]
        now = dict.fromkeys(value.strip(' "') for name, value in pairs if is_secret_cookie(name, value))
        if not now.keys() <= set(self._cookie_secrets):
            past = [value for value in self._cookie_secrets if value not in now]
            self._cookie_secrets = [*past[-_PAST_COOKIES:], *now]
            self._spelt = spellings(self._secrets + self._cookie_secrets)

    def add_secret(self, value: str) -> None:
        if value not in self._secrets:
            self._secrets.append(value)
            self._spelt = spellings(self._secrets + self._cookie_secrets)

    def mask_head(self, head: bytes) -> bytes:
        return self.mask(without_cookies(head))

    def mask(self, data: bytes) -> bytes:
        return mask(data, self._spelt)


def _as_header(cookie: SavedCookie) -> str:
    """With the domain and path that it had, so that the site can replace it."""
    has_domain = cookie.subdomains and "." in cookie.domain and not literal_address(cookie.domain)
    attributes = f"; Domain={cookie.domain}" * has_domain + "; Secure" * cookie.secure
    return f"{cookie.name}={cookie.value}; Path={cookie.path}{attributes}"
