"""Recognising a cookie with which a redirect switches a site's language."""

import re
from urllib.parse import unquote

from crawler.web.cookie_jar import Cookie
from crawler.web.urls import split

_TAG = re.compile(r"[a-z]{2}(?:[-_](?:[a-zA-Z]{2}|[A-Z][a-z]{3}|\d{3}))?|[A-Z]{2}")
_NOT_TAGS = ("ok", "on", "go", "id", "to", "my", "me", "in", "up")
_NAME = re.compile(r"lang|locale|lng|i18n|culture", re.IGNORECASE)
_LONGEST_CHOICE = 20  # a longer value may be random, and hold two letters between separators by chance
_SEPARATORS = re.compile(r"""[/?&=|:;,."]""")


def sets_language(cookie: Cookie) -> bool:
    return bool(_NAME.search(cookie.name)) or (
        len(cookie.value) <= _LONGEST_CHOICE and _has_tag(cookie.value)
    )


def names_language(url: str) -> bool:
    """Whether a language's tag is a whole part of the URL's path, or the value of a parameter."""
    path, _, query = split(url)[1].partition("?")
    return any(map(_has_tag, [path, *(pair.partition("=")[2] for pair in query.split("&"))]))


def _has_tag(text: str) -> bool:
    parts = _SEPARATORS.split(unquote(text))
    return any(_TAG.fullmatch(part) and part.lower() not in _NOT_TAGS for part in parts)
