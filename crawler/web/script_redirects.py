"""The URLs to which a script sends the browser, read from its source without running it."""

import re
from collections.abc import Iterator
from itertools import islice

_MOST_TARGETS = 20
_LONGEST_CODE = 100_000

_STRING = r"""(?:"(?>[^"\\\n]|\\.){1,2048}+"|'(?>[^'\\\n]|\\.){1,2048}+'|`[^`$\n]{1,2048}+`)"""
_LOCATION = r"(?:(?:window|document|top|self|parent|this|globalThis)\.){0,3}location"
_NAME = r"[A-Za-z_$][\w$]{0,60}+"
# A value counts only if it is whole: the start of a computed URL is not a page.
_END = rf"(?>\s*+\+\s*+{_LOCATION}\.(?:search|hash)){{0,2}}+(?!\s*+[-+.(\[?])"
_NAVIGATION = re.compile(
    rf"(?<![\w$.])(?<!var )(?<!let )(?<!const ){_LOCATION}"
    r"(?:(?:\.href|\.pathname)?\s*+=|\.(?:replace|assign)\s*+\()\s*+"
    rf"(?:{_LOCATION}\.origin\s*+\+\s*+)?({_STRING}|{_NAME}){_END}"
)
_OPENING = re.compile(rf"(?<![\w$.])(?:window\.)?open\s*+\(\s*+({_STRING}){_END}")
_ASSIGNMENT = re.compile(rf"(?<![\w$.])({_NAME})\s*+=\s*+({_STRING}){_END}")
_STRING_OR_COMMENT = re.compile(
    r"""("(?>[^"\\\n]|\\.)*+"?|'(?>[^'\\\n]|\\.)*+'?|`[^`]*+`?)|//[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)"""
)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))")


def redirect_targets(code: str) -> Iterator[str]:
    """The fixed references that the code gives to `location`, directly or through a variable."""
    code = _STRING_OR_COMMENT.sub(lambda found: found[1] or " ", code[:_LONGEST_CODE])
    values = [found[1] for found in islice(_NAVIGATION.finditer(code), _MOST_TARGETS)]
    variables = dict(_ASSIGNMENT.findall(code)) if values else {}
    for value in values:
        if literal := value if value[0] in "\"'`" else variables.get(value):
            yield _value(literal)


def click_targets(code: str) -> list[str]:
    """As `redirect_targets`, with what the code opens in another window."""
    return [*redirect_targets(code), *map(_value, _OPENING.findall(code[:_LONGEST_CODE])[:_MOST_TARGETS])]


def _value(literal: str) -> str:
    return _ESCAPE.sub(lambda found: found[3] or chr(int(found[1] or found[2], 16)), literal[1:-1])
