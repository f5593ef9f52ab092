"""`Secrets`: the values of one private site that are masked in what is stored, and put back in requests."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from urllib.parse import quote, quote_plus, unquote

from crawler.config.sites import SiteOptions
from crawler.web.actions import is_forgery_token
from crawler.web.cookie_jar import Cookie
from crawler.web.masking import MASK, is_secret_cookie, is_secret_cookie_name, is_secret_name, mask, spellings

_PAST_COOKIES = 20  # that are still masked after the site has replaced them
_MOST_REMEMBERED = 1000  # places, and public values
_MOST_OCCURRENCES = 1000  # that are looked at, of one secret in one answer
_PLACE = re.compile(r"""(?<=[/?&;])[^/?&;\s"'<>]{1,80}/?\Z|[/?&]\Z""")
_BEFORE_PLACE = 300
_URL_SPELLINGS: tuple[Callable[[str], str], ...] = (partial(quote, safe=""), str, quote, quote_plus, unquote)


class MissingSecretError(Exception):
    """A URL needs a cookie that the site has not set in this run."""


class Secrets:
    """A stored URL has MASK where the site wrote a secret. The text just before that is the secret's place.

    `places` says which secret stands at each place, such as `sid=`, and in which spelling. It holds no
    values, so it can be stored. Only the site can add a place, so no link can ask for a secret elsewhere.
    """

    def __init__(self, options: SiteOptions) -> None:
        self.places: dict[str, list[str | int]] = {}
        self._saved = {cookie.value for cookie in options.cookies}
        self._saved_secrets = {one.value: one for one in options.cookies if one.value in options.secrets}
        self._given: dict[str, str] = {}  # by name
        self._cookies: dict[str, Cookie] = {}  # by value
        self._public: set[str] = set()
        self._spelt: list[bytes] = []
        for value in options.secrets:
            if value not in self._saved:
                self.add(next((name for name, text in options.headers.items() if value in text), ""), value)
        self._respell()

    @property
    def lasting(self) -> set[str]:
        """The values that say who the user is, unlike a token that permits an action."""
        cookies = (
            value for value, cookie in self._all_cookies().items() if not is_forgery_token(cookie.name)
        )
        return {*self._given.values(), *cookies}

    def add(self, source: str, value: str) -> None:
        """Mask a value that the user has given, in the header or field `source`."""
        if value not in self._given.values():
            earlier = sum(name.rpartition(" ")[0] == source for name in self._given)
            self._given[f"{source} {earlier}"] = value
            self._respell()

    def note_cookies(self, cookies: Iterable[Cookie]) -> None:
        """Mask the secrets among the site's current cookies from now on."""
        now = {one.value.strip('"'): one for one in cookies if is_secret_cookie(one.name, one.value)}
        if not now.keys() <= self._cookies.keys():
            past = [pair for pair in self._cookies.items() if pair[0] not in now]
            self._cookies = dict(past[-_PAST_COOKIES:]) | now
            self._respell()

    def note_stored_url(self, url: str) -> None:
        """A value that stands in a stored URL, such as a seed, can no longer be kept secret."""
        for value in self._names():
            if any(spell(value) in url for spell in _URL_SPELLINGS):
                self._publish(value)

    def note_answer(self, urls: Iterable[str], body: bytes) -> None:
        """Learn where an answer holds secrets: in the URLs that it is known to name, or in any others."""
        named = "\n".join(urls).encode(errors="replace")
        for value, name in self._names().items():
            places = list(self._places_of(value, named))
            if any(self._is_identifier(value, place) for place, _ in places):
                self._publish(value)
                continue
            for place, spelling in [*self._places_of(value, body), *places]:
                if place in self.places or len(self.places) < _MOST_REMEMBERED:
                    self.places[place] = [name, spelling]

    def mask(self, data: bytes) -> bytes:
        return mask(data, self._spelt)

    def mask_text(self, text: str) -> str:
        return self.mask(text.encode(errors="replace")).decode(errors="replace")

    def unmask_url(self, url: str, cookies: Mapping[str, str]) -> str:
        """The URL as the site would write it now, when its cookies have these values."""

        def secret(found: re.Match[str]) -> str:
            if not (entry := self.places.get(_place_after(url[: found.start()]))):
                return MASK
            name, spelling = str(entry[0]), int(entry[1])
            value = cookies.get(name[:-1]) if name.endswith("=") else self._given.get(name)
            if value is None:
                raise MissingSecretError
            return _URL_SPELLINGS[spelling](value.strip('"'))

        return re.sub(MASK, secret, url)

    def _all_cookies(self) -> dict[str, Cookie]:
        return self._saved_secrets | self._cookies

    def _names(self) -> dict[str, str]:
        """The name of each value that is masked. A cookie's ends in `=`."""
        names = {value: f"{cookie.name}=" for value, cookie in self._all_cookies().items()}
        names |= {value: name for name, value in self._given.items()}
        return {value: name for value, name in names.items() if value not in self._public}

    def _places_of(self, value: str, data: bytes) -> Iterator[tuple[str, int]]:
        written = [spell(value).encode(errors="replace") for spell in _URL_SPELLINGS]
        for spelt in dict.fromkeys(written).keys() & self._spelt:
            for found in islice(re.finditer(re.escape(spelt), data), _MOST_OCCURRENCES):
                before = self.mask(data[max(found.start() - _BEFORE_PLACE, 0) : found.start()])
                if place := _place_after(before.decode("latin-1")):
                    yield place, written.index(spelt)

    def _is_identifier(self, value: str, place: str) -> bool:
        """Whether a cookie that only looked secret names something, such as a workspace, in a URL."""
        cookie = self._all_cookies().get(value)
        if not cookie or value in self._given.values():
            return False
        if is_secret_cookie_name(cookie.name) or is_secret_name(place):
            return False
        return place.endswith("/") or not (cookie.http_only or value in self._saved)

    def _publish(self, value: str) -> None:
        if len(self._public) >= _MOST_REMEMBERED:
            self._public &= {*self._all_cookies(), *self._given.values()}
        self._public.add(value)
        self._respell()

    def _respell(self) -> None:
        self._spelt = spellings(self._names())


def _place_after(text: str) -> str:
    found = _PLACE.search(text[-_BEFORE_PLACE:])
    return found[0] if found else ""
