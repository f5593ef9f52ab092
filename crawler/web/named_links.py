"""Whether `allow` names a link that a signed-in crawl avoids, and so lets it in.

Matching is not enough: `allow=/wiki/` must not make a crawl follow `/wiki/7/delete`.
"""

import codecs
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

from crawler.web.urls import split

_PATTERN_PIECE = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|.", re.DOTALL)
_LAST_NAME = re.compile(r"(?<=/)[^/]*[a-zA-Z][^a-zA-Z]*$")


def is_named(allow: str, url: str, referrer: Callable[[], str]) -> bool:
    """Whether an alternative of the pattern matches the link, but neither its neighbours nor its referrer."""
    matching = (one for one in _alternatives(allow) if one.search(url))
    return any(not one.search(_neighbour(url)) and not one.search(referrer()) for one in matching)


def _neighbour(url: str) -> str:
    """The URL with other letters in the part that says what it does."""
    from crawler.web.sign_out import is_sign_out_url  # its patterns take a while to compile

    site, rest = split(url)
    path, mark, query = rest.partition("?")
    if not query or is_sign_out_url(site + path):
        path = _LAST_NAME.sub(lambda name: codecs.encode(name[0], "rot13"), path)
    return site + path + mark + codecs.encode(query, "rot13")


@lru_cache(4)
def _alternatives(pattern: str) -> list[re.Pattern[str]]:
    whole, sources, depth = re.compile(pattern), [""], 0
    for piece in _PATTERN_PIECE.findall(pattern):
        depth += (piece == "(") - (piece == ")")
        if piece == "|" and not depth:
            sources.append("")
        else:
            sources[-1] += piece
    with suppress(re.error):  # one alternative refers to another's group
        return [re.compile(source, whole.flags) for source in sources]
    return [whole]
