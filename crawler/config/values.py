"""Parsers for typed values. Each raises ValueError, saying what it expected."""

import json
import math
import mimetypes
import re
from collections.abc import Callable, Mapping
from typing import Any

from crawler.formatting import nearest
from crawler.web import documents
from crawler.web.depth import NO_DEPTH_LIMIT
from crawler.web.scope import DEFAULT_TYPES, DOCUMENTS
from crawler.web.times import seconds_in

MOST_WORKERS = 256

_TYPE = re.compile(r"[\w.+-]+/(?:[\w.+-]+|\*)|\*/\*", re.ASCII)
_SIZE = re.compile(r"((?:\d{1,15}\.?\d*|\.\d+)(?:e\d\d?)?)\s*(?:([kmgt])(i?))?b?", re.ASCII)
_FLAGS = {"a": re.ASCII, "i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}
_LEADING_FLAGS = re.compile(r"\A(?:\(\?[aimsux]+\))+")
_TYPE_NAMES = {"*": "*/*", "all": "*/*", "text": "text/plain", "xhtml": "application/xhtml+xml"}
_TYPE_NAMES |= documents.BY_EXTENSION | {"default": ",".join(DEFAULT_TYPES), DOCUMENTS: DOCUMENTS}


def _parts(value: object) -> list[str]:
    return [str(part) for part in value] if isinstance(value, list | tuple | set) else [str(value)]


def text(value: object) -> str:
    return " ".join(_parts(value))


def choice(*options: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if (word := str(value).strip().lower()) not in options:
            raise ValueError(nearest(word, options))
        return word

    return parse


def words(value: object) -> tuple[str, ...]:
    """A list, or text with commas or spaces."""
    return tuple(text(value).replace(",", " ").split())


def mapping(value: object) -> dict[str, Any]:
    """A dict, or its JSON."""
    found = json.loads(value) if isinstance(value, str) else value
    if not isinstance(found, Mapping):
        raise ValueError("expected a dict, or a JSON object")
    return dict(found)


def slots(value: object) -> dict[str, Any]:
    """Scrapy's DOWNLOAD_SLOTS."""
    found = mapping(value)
    for slot in found.values():
        if not isinstance(slot, Mapping):
            raise ValueError('expected a table for each host, as in {"example.org": {"delay": 5}}')
        if slot.get("delay") is not None:
            number()(slot["delay"])
    return found


def parse_bool(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("expected true or false")
    return word in ("true", "yes", "on", "1")


def parse_size(value: object) -> int:
    """Bytes, from text such as 500kB or 2MiB."""
    if found := _SIZE.fullmatch(str(value).strip().lower()):
        unit = (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " ")
        if size := int(float(found[1]) * unit):
            return size
    raise ValueError("expected a size such as 500MB or 1GB")


def whole(least: int, most: int = 2**31 - 1) -> Callable[[object], int]:
    def parse(value: object) -> int:
        digits = str(value).strip().replace("_", "")
        if not digits.isdecimal() or not least <= int(digits) <= most:
            raise ValueError(f"expected a whole number from {least} to {most:,}")
        return int(digits)

    return parse


def _is_unset(value: object) -> bool:
    return str(value).strip().lower() in ("", "none")


def limit(value: object) -> int | None:
    return None if _is_unset(value) else whole(1, 2**32 - 1)(value)


def depth(value: object) -> int:
    return NO_DEPTH_LIMIT if _is_unset(value) else whole(0, NO_DEPTH_LIMIT)(value)


def number(least: float = 0.0, most: float = math.inf) -> Callable[[object], float]:
    def parse(value: object) -> float:
        try:
            found = float(str(value))
        except ValueError:
            found = math.nan
        if not least <= found <= most or math.isinf(found):
            span = f" from {least:g} to {most:g}" if most < math.inf else f" of at least {least:g}"
            raise ValueError(f"expected a number{span * (least > -math.inf)}")
        return found

    return parse


def share(value: object) -> float:
    """From 0.05 or 5%."""
    word = str(value).strip()
    try:
        return number(0, 100)(word[:-1]) / 100 if word.endswith("%") else number(0, 1)(word)
    except ValueError:
        raise ValueError("expected a share such as 0.05 or 5%") from None


def duration(value: object) -> float:
    if not (seconds := seconds_in(str(value))):
        raise ValueError("expected a time above zero, in seconds or like 30m, 12h or 7d")
    return seconds


def time_limit(value: object) -> float | None:
    return None if _is_unset(value) else duration(value)


def delay(value: object) -> float:
    try:
        return number(0, 86_400)(seconds_in(str(value)) or value)
    except ValueError:
        raise ValueError("expected seconds, or a time such as 5m, up to a day") from None


def pattern(value: object) -> str:
    """One expression as text, from one or several that may be compiled."""
    parts = sorted(value, key=str) if isinstance(value, set | frozenset) else value
    try:
        compiled = [
            part if isinstance(part, re.Pattern) else re.compile(str(part))
            for part in (parts if isinstance(parts, list | tuple) else [parts])
        ]
        joined = value if isinstance(value, str) else "|".join(map(_with_flags, compiled))
        re.compile(joined)
    except (re.error, TypeError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return joined


def _with_flags(compiled: re.Pattern[str]) -> str:
    letters = "".join(letter for letter, flag in _FLAGS.items() if compiled.flags & flag)
    end = "\n" if "x" in letters else ""  # or a comment would swallow the bracket
    return f"(?{letters}:{_LEADING_FLAGS.sub('', compiled.pattern)}{end})"


def media_types(value: object) -> str:
    kinds = []
    for word in words(text(value).lower()) or [""]:
        named = _TYPE_NAMES.get(word.lstrip("."))
        kind = named or mimetypes.types_map.get(f".{word.lstrip('.')}") or word
        if not (named or _TYPE.fullmatch(kind)):
            raise ValueError("expected media types such as text/html,application/pdf,image/*")
        kinds.append(kind)
    return ",".join(kinds)
