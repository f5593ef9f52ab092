"""How much of a page is worth reading, from 0 to 1: the text that is at home on it, and that text's share.

Each function takes the `most` that the page's record allows.
"""

import re
from collections.abc import Container
from urllib.parse import unquote

from crawler.analysis.homes import Standing
from crawler.store.passages import FULL_BYTES
from crawler.web.prose import Prose, ProseBlock

PASSWORD = -1  # stands for a password field among the marks of a site's template
LEAST = 0.001  # so that pages without prose keep the order of their importance

_FULL_SHARE = 0.6
_SENTENCE_BYTES = 50
_ENTRY_BYTES = 150
_FRAGMENT_WEIGHT = 0.3  # of a heading, a label or a short table row
_QUOTED_WEIGHT = 0.2  # of an excerpt whose page is not stored
_SERVICE_WEIGHT = 0.05
_SERVICE_NAME = re.compile(
    r"(?:(?:licen[cs]es?|licensing|copyrights?|copying|legal|notices?|privacy|cookies?|policy|terms|of|use|and"
    r"|service|conditions|tos|disclaimers?|imprint|impressum|datenschutz|mentions|l[eé]gales"
    r"|(?:log|sign) ?(?:in|on|out|up)|register|search|site ?map) ?){1,4}"
)


def of_markup(url: str, most: float, standing: Standing, prose: Prose, template: Container[int]) -> float:
    """It is 1 for enough prose outside the site's template, unless links or others' text outweigh it."""
    text = links = 0.0
    for block in prose.blocks:
        if block.mark in template:
            continue
        if _is_navigation(block):
            links += block.size
        else:
            text += block.size * (1 if block.size >= _SENTENCE_BYTES else _FRAGMENT_WEIGHT)
    is_login = prose.asks_password and PASSWORD not in template
    return max(of_text(url, most, standing, text, links) * (_SERVICE_WEIGHT if is_login else 1), LEAST)


def of_text(url: str, most: float, standing: Standing, size: float, links: float = 0) -> float:
    """The worth of so many bytes of prose, beside so many of links."""
    own = size * _own_share(standing)
    share = min(own / (size + links) / _FULL_SHARE, 1) if own else 0
    return of_file(url, min(own / FULL_BYTES, most) * share**2)


def of_file(url: str, most: float) -> float:
    return max(most * (_SERVICE_WEIGHT if _has_service_name(url) else 1), LEAST)


def _own_share(standing: Standing) -> float:
    own = standing.own + _QUOTED_WEIGHT * standing.own_quoted
    return own / standing.passages if standing.passages else 1


def _is_navigation(block: ProseBlock) -> bool:
    """Whether it is mostly links, or a link with a short description, as in a table of contents."""
    return 2 * block.linked > block.size or (block.opens_with_link and block.size < _ENTRY_BYTES)


def _has_service_name(url: str) -> bool:
    """Whether the last part of the path is wholly a name such as `license.html` or `privacy-policy`."""
    name = unquote(url.partition("?")[0].split("/", 3)[3].rstrip("/").rpartition("/")[2]).lower()
    return bool(_SERVICE_NAME.fullmatch(re.sub("[-_]", " ", name.rpartition(":")[2].partition(".")[0])))
