"""Recognising a link that changes something on its site, by its markup or by the token in its URL."""

import re
from collections.abc import Collection, Mapping
from urllib.parse import parse_qsl, unquote

from crawler.web.fallback_tokenizer import start_tags
from crawler.web.urls import split

Attributes = Mapping[str, str | None]

_WRITING_METHODS = ("post", "put", "patch", "delete")
_CALLS_CONFIRM = re.compile(r"confirm\w{0,40}\s{0,9}\(", re.IGNORECASE)
_CONFIRM_CLASS = re.compile(r"(?<![a-z])confirm(?![a-z])|Confirm(?![a-z])")
_FORGERY_TOKEN = re.compile(
    r"[cx]srf|(?<!an)nonce|forgery|authenticity|sesskey|sectok|(?:form|security|verification).?(?:key|token|hash)",
    re.IGNORECASE,
)
# Cursors and signed downloads have these names too.
_BARE_TOKENS = ("token", "_token")
_ONLY_READS = re.compile(
    r"\.(?!php|aspx?|jsp|cgi|pl|do|action|s?html?)\w{2,5}(?:\?|$)|download|attachment", re.IGNORECASE
)
_SHORTEST_TOKEN = 6
_TOKEN_TAG = re.compile(r"<(?:meta|input)\s[^<>]*+>", re.IGNORECASE)


def is_forgery_token(name: str) -> bool:
    """Whether a field, parameter or cookie of this name guards against forged requests."""
    return bool(_FORGERY_TOKEN.search(name))


def declared_tokens(page: str) -> set[str]:
    """The tokens that a page gives its forms and scripts, to send with whatever changes something."""
    found = set()
    for tag, attributes, _ in start_tags("".join(_TOKEN_TAG.findall(page))):
        name, value = attributes.get("name", ""), attributes.get("content" if tag == "meta" else "value", "")
        is_token = name.lower() in _BARE_TOKENS or (is_forgery_token(name) and not name.endswith("param"))
        if is_token and len(value) >= _SHORTEST_TOKEN:
            found.add(value)
    return found


def has_other_method(attributes: Attributes) -> bool:
    """Whether a script sends the link as a POST, a DELETE or the like."""
    return any(
        (name.endswith("method") and (value or "").strip().lower() in _WRITING_METHODS)
        or (name.rpartition("-")[2] in _WRITING_METHODS and name.removeprefix("data-").startswith("hx-"))
        or (name == "onclick" and ".submit(" in (value or ""))
        for name, value in attributes.items()
    )


def asks_to_confirm(attributes: Attributes) -> bool:
    return any(
        ("confirm" in name and value != "false")
        or ("click" in name and _CALLS_CONFIRM.search(value or ""))
        or (name == "class" and _CONFIRM_CLASS.search(value or ""))
        for name, value in attributes.items()
    )


def carries_token(
    link: str, attributes: Attributes, page_url: str, declared: Collection[str], lasting: Collection[str]
) -> bool:
    """Whether the link has a token that permits an action. A `lasting` value only says who the user is."""
    path = split(link)[1]
    parameters = _parameters(link)
    values = {*parameters.values(), *map(unquote, path.partition("?")[0].split("/"))}
    if any(map(is_forgery_token, parameters)) or any(
        one in declared and one not in lasting for one in values
    ):
        return True
    is_paging = not {"next", "prev"}.isdisjoint((attributes.get("rel") or "").lower().split())
    if is_paging or "download" in attributes or _ONLY_READS.search(path):
        return False
    own = _parameters(page_url)
    return any(
        name.lower() in _BARE_TOKENS and value not in lasting and value != own.get(name)
        for name, value in parameters.items()
    )


def _parameters(url: str) -> dict[str, str]:
    """Those whose values are long enough for a token."""
    pairs = parse_qsl(url.partition("?")[2].replace(";", "&"))
    return {name: value for name, value in pairs if len(value) >= _SHORTEST_TOKEN}
