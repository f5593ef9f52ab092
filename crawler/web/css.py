"""The URLs in CSS and in a `srcset`, as they are written."""

import re
from typing import Any

import tinycss2

MAX_CSS_BYTES = 4 << 20

_MAY_HOLD_URL = re.compile(r"url\(|src\(|image(?:-set)?\(|@import|\\", re.IGNORECASE).search
_TAKES_URL_STRINGS = frozenset(("url", "src", "image", "image-set", "-webkit-image-set"))
# The URLs before the block of these rules are names or tests, and nothing loads them.
_LOADS_NOTHING = frozenset(("namespace", "document", "-moz-document", "supports"))
# A URL runs to the next space, so it may hold commas. Unless it ends in one, its descriptors follow.
_CANDIDATE = re.compile(r"[\s,]*+(\S++)(?:(?<=,)|(?>[^,(]++|\([^)]*+\)?)*+)", re.ASCII)


def css_references(css: str) -> list[str]:
    """What a style sheet or a `style` attribute imports or shows, in order."""
    if not _MAY_HOLD_URL(css):
        return []
    found = []
    # Tokens to look at, the next one last, each with whether a string in its place is a URL.
    stack = _tokens(tinycss2.parse_component_value_list(css, skip_comments=True), False)
    rule = ""  # the at-rule whose prelude this is
    while stack:
        token, string_is_url = stack.pop()
        if token.type == "at-keyword":
            rule = token.lower_value
        elif token.type == "{} block" or token == ";":
            rule = ""
        elif rule in _LOADS_NOTHING:
            continue
        elif token.type == "url" or (token.type == "string" and (string_is_url or rule == "import")):
            found.append(token.value)
            rule = "supports" if rule == "import" else rule  # only conditions follow an import's URL
        if token.type == "function":
            stack += _tokens(token.arguments, token.lower_name in _TAKES_URL_STRINGS)
        elif token.type.endswith("block"):
            stack += _tokens(token.content, False)
    return found


def srcset_references(srcset: str) -> list[str]:
    """The URL of each image candidate, split as the HTML standard does."""
    return [url.rstrip(",") for url in _CANDIDATE.findall(srcset.rstrip(", \t\n\r\f\v"))]


def _tokens(tokens: list[Any], strings_are_urls: bool) -> list[tuple[Any, bool]]:
    return [(token, strings_are_urls) for token in reversed(tokens)]
