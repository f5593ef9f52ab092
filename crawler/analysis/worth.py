"""How much of a page is worth reading, from 0 to 1, judged by its own prose and by its name."""

import re
from collections.abc import Container
from html import unescape
from urllib.parse import unquote, urljoin

from crawler.web.prose import Prose, ProseBlock

PASSWORD = -1  # stands for a password field among the marks of a site's template
LEAST = 0.001  # so that pages without prose keep the order of their importance

_FULL_BYTES = 1000  # about 200 words
_FULL_SHARE = 0.6
_SENTENCE_BYTES = 50
_ENTRY_BYTES = 150
_FRAGMENT_WEIGHT = 0.3  # of a heading, a label or a short table row
_SERVICE_WEIGHT = 0.05
_SERVICE_NAME = re.compile(
    r"(?:(?:licen[cs]es?|licensing|copyrights?|copying|legal|notices?|privacy|cookies?|policy|terms|of|use|and"
    r"|service|conditions|tos|disclaimers?|imprint|impressum|datenschutz|mentions|l[eé]gales"
    r"|(?:log|sign) ?(?:in|on|out|up)|register|search|site ?map) ?){1,4}"
)


def worth(url: str, prose: Prose, template: Container[int]) -> float:
    """It reaches 1 with enough prose outside the site's template, unless links or excerpts outweigh it."""
    own = other = 0.0
    in_excerpt = False
    for block in prose.blocks:
        if block.mark in template:
            in_excerpt &= not block.is_heading
            continue
        if block.is_heading:
            in_excerpt = _introduces_another_page(url, block)
        if in_excerpt or _is_navigation(block):
            other += block.size
        else:
            own += block.size * (1 if block.size >= _SENTENCE_BYTES else _FRAGMENT_WEIGHT)
    share = min(own / (own + other) / _FULL_SHARE, 1) if own else 0
    is_login = prose.asks_password and PASSWORD not in template
    return max(amount(url, own) * share**2 * (_SERVICE_WEIGHT if is_login else 1), LEAST)


def amount(url: str, size: float) -> float:
    """The worth of so many bytes of prose at this URL."""
    return min(size / _FULL_BYTES, 1) * (_SERVICE_WEIGHT if _has_service_name(url) else 1)


def _is_navigation(block: ProseBlock) -> bool:
    """Whether it is mostly links, or a link with a short description, as in a table of contents."""
    return 2 * block.linked > block.size or (block.opens_with_link and block.size < _ENTRY_BYTES)


def _introduces_another_page(url: str, heading: ProseBlock) -> bool:
    """Whether the heading links elsewhere, as those of a blog's front page and of search results do."""
    if not heading.leads_to:
        return False
    try:
        target = urljoin(url.lower(), unescape(heading.leads_to))
    except ValueError:
        return False
    # The same page may be named with more parameters, or with fewer.
    shorter, longer = sorted(
        (unquote(one.partition("//")[2]).rstrip("/") for one in (url.lower(), target)), key=len
    )
    return longer != shorter and not longer.startswith((f"{shorter}&", f"{shorter}/?", f"{shorter}?"))


def _has_service_name(url: str) -> bool:
    """Whether the last part of the path is wholly a name such as `license.html` or `privacy-policy`."""
    name = unquote(url.partition("?")[0].split("/", 3)[3].rstrip("/").rpartition("/")[2]).lower()
    return bool(_SERVICE_NAME.fullmatch(re.sub("[-_]", " ", name.rpartition(":")[2].partition(".")[0])))
