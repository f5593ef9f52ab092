"""URL families: the groups of a site's URLs that one template probably serves."""

import re
from functools import lru_cache
from typing import NamedTuple

_DEEPEST = 6  # deeper paths share one family
_MOST_PARAMETERS = 12
_NUMBER = re.compile(r"(?<![a-z])(?=[a-f]*\d)[\da-f]{7,}|\d+")
_EXTENSION = re.compile(r"\.[a-z]{2,5}$")
_DATE = re.compile(
    r"(?<![a-z\d])[12]\d{3}(?:[-/_]|%2f)(?:0?[1-9]|1[0-2])(?![a-z\d])"
    r"|(?<![a-z\d])\d\d?[-.]\d\d?[-.][12]\d{3}(?!\d)"
    r"|(?<![a-z])(?:cal|[ck]alend[a-z]*|agenda|date|day|week|month|year|ym?)[/=_-]\d"
)


class Family(NamedTuple):
    """The patterns that a URL matches. Each is text such as `/*.php?action=edit&title=*`."""

    pattern: str  # the path's depth and extension, and the names of the parameters
    # For each path segment and parameter: `pattern` with that one value filled in, or "" for a slug.
    variants: tuple[str, ...]
    folders: int  # how many of those are for folders
    # For each parameter: a pattern for every URL of this path shape that has it.
    parameters: tuple[str, ...]
    pairs: tuple[tuple[str, str], ...]  # the parameters' names and values, in the same order


@lru_cache(2048)
def family_of(path: str) -> Family:
    folders, _, query = path.partition("?")
    segments = folders.lower()[1:].split("/")
    if len(segments) > _DEEPEST:
        segments[_DEEPEST - 1 : -1] = []
    extension = _EXTENSION.search(segments[-1])
    blanks = ["/*"] * (len(segments) - 1) + [
        f"/*{extension[0]}" if extension else "/*" if segments[-1] else "/"
    ]
    values = [(value := _value(segment)) and f"/{value}" for segment in segments]
    shape, pairs = "".join(blanks), tuple(sorted(parameters_of(query))[:_MOST_PARAMETERS])
    names = [_NUMBER.sub("N", name[:40]) if not name.isalpha() else name[:40] for name, _ in pairs]
    for at, (name, (_, value)) in enumerate(zip(names, pairs, strict=True)):
        if not at or name != names[at - 1]:  # a name that repeats counts once
            start = f"{'&' if at else '?'}{name}="
            blanks.append(f"{start}*")
            shared = value if len(value) <= 2 else _value(value.lower())
            values.append(start + shared if shared or not value else "")
    variants = (
        value and "".join([*blanks[:at], value, *blanks[at + 1 :]]) for at, value in enumerate(values)
    )
    return Family(
        "".join(blanks),
        tuple(variants),
        len(segments) - 1,
        tuple(f"{shape}?...{name}=*" for name in names),
        pairs,
    )


def parameters_of(query: str) -> list[tuple[str, str]]:
    pairs = (pair.partition("=") for pair in query.replace(";", "&").split("&") if pair)
    return [(name, value) for name, _, value in pairs]


@lru_cache(2048)
def is_dated(path: str) -> bool:
    """Whether the path or its query holds something like a calendar's date."""
    return _DATE.search(path.lower()) is not None


def _value(text: str) -> str:
    """The part of a value that many URLs may share: a namespace, or a short word without its numbers."""
    namespace, colon, _ = text.replace("%3a", ":").partition(":")
    if colon:
        return f"{namespace[:40]}:*"
    return "" if len(text) > 48 or text.count("-") > 2 or "*" in text else _NUMBER.sub("N", text)
