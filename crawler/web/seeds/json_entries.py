"""Finds the URLs in a seeds file that is JSON, or JSON Lines."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import chain

from crawler.errors import UsageError

# Not `[::1]`, which is a host, nor the `[title](url)` of Markdown.
_START = re.compile(r"""\s*(?:\[\s*)*(?:\[\s*(?:["'“‘\]]|$|https?://[^\]]*\]\s*$)|\{\s*(?:["'“‘}]|$))""")
_LARGEST = 64 << 20  # characters; a document is read whole

Lines = Iterator[tuple[int, str]]


def is_json(line: str) -> bool:
    return _START.match(line[:10_000]) is not None


def json_entries(lines: Lines, name: str, is_url_key: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
    """Each entry's place and text. An entry that is no string is given as JSON, for the caller to refuse."""
    for place, value in _documents(lines, name):
        for number, entry in enumerate(_entries(value, is_url_key), 1):
            yield f"{place}entry {number}", entry if isinstance(entry, str) else json.dumps(entry)


def _documents(lines: Lines, name: str) -> Iterator[tuple[str, object]]:
    number, line = first = next(lines)
    try:
        try:
            json.loads(line)
        except ValueError:
            yield "", json.loads(_whole(chain([first], lines), name))
            return
        for number, line in chain([first], lines):
            yield f"line {number}, ", json.loads(line)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{name} looks like JSON, but cannot be read from line {number} on ({error}): "
            "write one URL on each line"
        ) from None


def _whole(lines: Lines, name: str) -> str:
    texts, size = [], 0
    for _, line in lines:
        texts.append(line)
        if (size := size + len(line)) > _LARGEST:
            raise UsageError(f"{name} is too large to read as JSON: write one URL on each line")
    return "\n".join(texts)


def _entries(value: object, is_url_key: Callable[[str], bool], depth: int = 0) -> Iterator[object]:
    if isinstance(value, dict):
        keys = [key for key in value if key.lower() == "url"] or list(filter(is_url_key, value))
        if len(keys) == 1 and depth < 4:
            yield from _entries(value[keys[0]], is_url_key, depth + 1)
            return
    if isinstance(value, list) and depth < 4:
        for entry in value:
            yield from _entries(entry, is_url_key, depth + 1)
    else:
        yield value
