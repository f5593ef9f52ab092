"""`SiteCookies`: which of the cookies from a public domain's redirects go with which requests."""

from collections.abc import Sequence

from crawler.web.cookie_jar import Cookie, CookieJar, cookies_for
from crawler.web.languages import names_language, sets_language

_MOST_COOKIES = 30
_MOST_URLS = 100


class SiteCookies:
    """A cookie goes with every request only once the site has shown that it needs it.

    Until then it is a spare, which is tried on an answer that turns the crawler away. So a link that
    switches the language, the currency or the layout changes no other page.
    """

    def __init__(self) -> None:
        self._needed = CookieJar(_MOST_COOKIES)
        self._spares = CookieJar(_MOST_COOKIES)
        self._languages = CookieJar(_MOST_COOKIES)  # spares that are tried last
        self._offers: dict[str, tuple[str, Sequence[Cookie]]] = {}  # a redirect's URL and cookies, by target
        self._sources: dict[str, str] = {}  # by a cookie's name, the URL that first set it
        self._useless_at: set[str] = set()  # targets of redirects that no spare has prevented

    def keep(self, cookies: Sequence[Cookie]) -> None:
        """Send these with every request that they apply to."""
        self._needed.keep(cookies)
        for jar in self._spares, self._languages:
            jar.discard(cookies)

    @property
    def needed(self) -> list[Cookie]:
        return list(self._needed)

    def note_source(self, url: str, cookies: Sequence[Cookie]) -> None:
        for cookie in cookies[: _MOST_COOKIES - len(self._sources)]:
            self._sources.setdefault(cookie.name, url)

    def sources(self) -> list[str]:
        """The URLs at which a new visitor gets the needed cookies."""
        names = {cookie.name for cookie in self._needed}
        return list(dict.fromkeys(url for name, url in self._sources.items() if name in names))

    def note_redirect(self, url: str, target: str, cookies: Sequence[Cookie]) -> None:
        is_switch = url != target and names_language(url)
        languages = [cookie for cookie in cookies if is_switch or sets_language(cookie)]
        others = [cookie for cookie in cookies if cookie not in languages]
        known = {cookie.name for cookie in (*self._spares, *self._languages)}
        if not known >= {cookie.name for cookie in cookies}:
            self._useless_at.clear()
        self._spares.keep(others)
        self._languages.keep(cookie for cookie in languages if cookie.name not in known)
        if url == target or not names_language(target):
            self._offers[target] = url, cookies if url == target else others
            if len(self._offers) > _MOST_URLS:
                del self._offers[next(iter(self._offers))]

    def for_request(self, url: str, is_linked: bool) -> list[Cookie]:
        """A redirect's cookies are needed if it leads to itself, or on to a URL that no page links to."""
        source, offered = self._offers.pop(url, ("", ()))
        if source == url or not is_linked:
            self.keep([cookie for cookie in offered if not sets_language(cookie)])
        return self.beside_needed(url, offered if source == url else ())

    def beside_needed(self, url: str, cookies: Sequence[Cookie]) -> list[Cookie]:
        own = cookies_for(url, cookies)
        names = {cookie.name for cookie in own}
        return [*own, *(cookie for cookie in self._needed.for_url(url) if cookie.name not in names)]

    def trials(self, url: str, target: str, sets_cookies: bool) -> list[list[Cookie]]:
        """The spares to try, in turn, on a URL that was refused or redirected to `target`."""
        if url == target or target.partition("?")[0] in self._useless_at:
            return []
        spares, languages = self._spares.for_url(url), self._languages.for_url(url)
        if sets_cookies or (target and names_language(target)):  # it chooses a language itself
            languages = []
        return [trial for trial in (spares, languages and spares + languages) if trial]

    def note_useless(self, target: str) -> None:
        if len(self._useless_at) >= _MOST_URLS:
            self._useless_at.clear()
        if target:
            self._useless_at.add(target.partition("?")[0])
