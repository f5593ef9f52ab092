"""The language that a page declares, and the cookies and URLs that name one."""

import re
from urllib.parse import parse_qsl, unquote

from crawler.web.cookie_jar import Cookie
from crawler.web.urls import split

HEAD_BYTES = 4096  # of a page, within which its `<html>` tag is looked for

_DECLARED = re.compile(rb"""<html\s[^<>]*?(?<![\w-])lang\s*+=\s*+["']?([a-z]{2,3})(?![a-z])""", re.IGNORECASE)
_ONE_LANGUAGE = re.compile(r"\s*+([a-z]{2,3})(?:[-_][\w-]*+)?\s*+", re.IGNORECASE)
_TAG = re.compile(r"[a-z]{2}(?:[-_](?:[a-zA-Z]{2}|[A-Z][a-z]{3}|\d{3}))?|[A-Z]{2}")
_NOT_TAGS = ("ok", "on", "go", "id", "to", "my", "me", "in", "up")
_NAME = re.compile(r"lang|locale|lng|i18n|culture", re.IGNORECASE)
_LONGEST_CHOICE = 20  # a longer value may be random, and hold two letters between separators by chance
_SEPARATORS = re.compile(r"""[/?&=|:;,."]""")


def declared_language(body: bytes, content_language: str) -> str:
    """The language in `<html lang>` or else in the header, without its region. Empty if there is none."""
    if found := _DECLARED.search(body, 0, HEAD_BYTES):
        return found[1].decode().lower()
    return named[1].lower() if (named := _ONE_LANGUAGE.fullmatch(content_language)) else ""


def language_pattern(url: str, language: str) -> str | None:
    """The URL with `*` for the language's tag, less its other parameters. None if it lacks the tag."""
    site, rest = split(url)
    path, _, query = rest.partition("?")
    tag = rf"(?i:{language}(?:[-_](?:[a-z]{{2}}|han[st]|\d{{3}}))?)"
    folders, count = re.subn(rf"(?<=[/.]){tag}(?![^/.])", "*", path)
    names = [name for name, value in parse_qsl(query) if re.fullmatch(tag, value)]
    return f"{site}{folders}?{names}" if count or names else None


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
