"""Recognising secrets by their names, and masking them wherever a site or a log repeats them."""

import html
import json
import logging
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, quote_plus, unquote

MASK = "REDACTED"  # which can stand in a URL, a header, HTML or JSON

_SECRET_NAME = re.compile(
    r"pass(?!age|port)|pwd|secret|token|key(?!word)|auth(?!or(?!iz))|cred|cookie|sess|sid\b|jwt|remember|otp"
    r"|(?<![a-z])(?:pw|pin|pat)(?![a-z])",
    re.IGNORECASE,
)
_PUBLIC_NAME = re.compile(r"(?:ur[li]|host|port|dir|file|path|user|name|email|lang)$", re.IGNORECASE)
_PLACE_OR_DATE = re.compile(r"/|%2F|https?[:%]|\d{4}-\d\d-\d\d", re.IGNORECASE)
_RANDOM = re.compile(r"(?=[a-zA-Z]{0,64}\d)[a-zA-Z\d]{16}")
_SHORTEST = 6
_SHORTEST_WORD = 12


def is_secret_name(name: str) -> bool:
    """Whether a header, field, cookie or variable of this name holds a secret."""
    return bool(_SECRET_NAME.search(name)) and not _PUBLIC_NAME.search(name)


def is_secret_cookie_name(name: str) -> bool:
    return is_secret_name(name.lower().replace("cookie", ""))


def is_secret_cookie(name: str, value: str) -> bool:
    """Other cookies hold preferences and page names, which must stay in the pages."""
    is_named, is_random = is_secret_cookie_name(name), bool(_RANDOM.search(value))
    return (is_named and is_random) if _PLACE_OR_DATE.match(value) else (is_named or is_random)


def spellings(secrets: Iterable[str]) -> list[bytes]:
    """The secrets as a page or a URL may write them, longest first.

    One that could be an ordinary word or number has none: masking it would damage pages, and give it away.
    """
    found: set[str] = set()
    for secret in secrets:
        if len(secret) >= (_SHORTEST_WORD if secret.isalpha() or secret.isdigit() else _SHORTEST):
            escaped, as_json = html.escape(secret), json.dumps(secret)[1:-1]
            raw = secret.encode(errors="surrogateescape")
            found |= {secret, unquote(secret), quote(raw), quote(raw, safe=""), quote_plus(raw)}
            found |= {escaped.replace("&#x27;", mark) for mark in ("&#x27;", "&#39;", "&#039;", "'")}
            found |= {html.escape(secret, quote=False), as_json, as_json.replace("/", "\\/")}
    texts = (text.encode(errors="surrogateescape") for text in found if len(text) >= _SHORTEST)
    return sorted(texts, key=lambda text: (-len(text), text))


def mask(data: bytes, spelt: Iterable[bytes]) -> bytes:
    for secret in spelt:
        data = data.replace(secret, MASK.encode())
    return data


def mask_in_logs(secrets: Iterable[str]) -> None:
    """Mask the secrets in every log message from now on, whichever library writes it."""
    if not (spelt := spellings(secrets)):
        return
    make = logging.getLogRecordFactory()

    def make_masked(*arguments: Any, **named: Any) -> logging.LogRecord:
        record = make(*arguments, **named)
        try:
            text = record.getMessage().encode(errors="backslashreplace")
        except Exception:  # a handler reports the faulty call
            return record
        if (masked := mask(text, spelt)) != text:
            record.msg, record.args = masked.decode(errors="replace"), ()
        return record

    logging.setLogRecordFactory(make_masked)
