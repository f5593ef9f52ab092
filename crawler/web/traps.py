"""Crawler trap rules that need only the URL."""

import re
from collections import Counter

from crawler.web.urls import MAX_URL_LENGTH

_DIGITS = re.compile(r"\d+")
_VALUE = re.compile(r"=[^&]*")


def trap_rule(site: str, path: str) -> str | None:
    """The name of the rule that refuses this URL, if one does."""
    if len(site) + len(path) > MAX_URL_LENGTH:
        return "url_length"
    folders, _, query = path.partition("?")
    if folders.count("/") > 3 and _repeats(folders):
        return "repeating_path"
    return "repeating_query" if query and _nests(query) else None


def shape(path: str) -> str:
    """The path with numbers and query values blanked, which the pages of one template share."""
    folders, mark, query = path.partition("?")
    return _DIGITS.sub("0", folders + mark + _VALUE.sub("", query))


def _repeats(folders: str) -> bool:
    """Whether a relative link seems to have been resolved against its own result again and again."""
    segments = folders[1:].split("/")
    if len(segments) - len(set(segments)) < 3:
        return False
    # Ids split into folders (/0/0/0/0/7) repeat for a good reason, but not for long.
    return any(
        count >= (10 if segment.isdigit() else 4) for segment, count in Counter(segments).items()
    ) or any(
        segments[-size:] == segments[-2 * size : -size] == segments[-3 * size : -2 * size]
        or segments[-size - 1 : -1]
        == segments[-2 * size - 1 : -size - 1]
        == segments[-3 * size - 1 : -2 * size - 1]
        for size in range(2, min(8, len(segments) // 3) + 1)
        if not "".join(segments[-size - 1 : -1]).isdigit()
    )


def _nests(query: str) -> bool:
    """Whether a query seems to have been appended to, or wrapped in, itself again and again."""
    # A URL passed as a parameter to itself gains one more layer of escaping each time.
    if "%25252525" in query or "amp;amp;amp;" in query or query.count("?") > 3:
        return True
    if query.count("&") < 2:
        return False
    pairs = [pair for pair in query.split("&") if pair]
    return len(pairs) - len(set(pairs)) >= 2 and max(Counter(pairs).values()) >= 3
