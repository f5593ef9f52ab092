"""`Credentials`: one private site's headers and cookies, and where they may go."""

from collections.abc import Sequence

from crawler.config.sites import SiteOptions
from crawler.private.secrets import Secrets
from crawler.web.cookie_jar import Cookie, CookieJar, cookie_header
from crawler.web.headers import without_cookies
from crawler.web.urls import split

_MOST_COOKIES = 300


class Credentials:
    """One site's headers and cookies. Never written to disk."""

    def __init__(self, host: str, options: SiteOptions) -> None:
        self.host = host
        self.options = options
        self.secrets = Secrets(options)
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
        """Go back to the cookies of the crawl file. The site may have extended them, so none expires."""
        self._jar = CookieJar(_MOST_COOKIES)
        self._jar.keep(cookie._replace(expires=0) for cookie in self.options.cookies)

    def cookie_header(self, url: str, others: str = "") -> str:
        return cookie_header(self._jar.for_url(url), others)

    def keep_cookies(self, cookies: Sequence[Cookie]) -> None:
        self._jar.keep(cookies)

    def note_cookies(self, cookies: Sequence[Cookie]) -> None:
        """Mask the secrets among these cookies from now on, whether or not they are kept."""
        self.secrets.note_cookies([*cookies, *self._jar])

    def unmask_url(self, url: str) -> str:
        return self.secrets.unmask_url(url, {cookie.name: cookie.value for cookie in self._jar})

    def mask_head(self, head: bytes) -> bytes:
        return self.secrets.mask(without_cookies(head))
