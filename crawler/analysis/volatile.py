"""Where two copies differ only in tokens and times. Whether that is noise, the store's evidence decides."""

import re
from collections.abc import Iterator
from zlib import crc32

from crawler.analysis.page import Content

_WEEKDAY = r"(?:[^\W\d]{2,10}+\.?, |[^\W\d]{3} )?"
_NAMED_DATE = r"(?:\d\d?\.? [^\W\d]{3,10}+\.?|[^\W\d]{3,10}+\.? \d\d?),? (?:19|20)\d\d"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?: ?[AaPp][Mm]\b|Z|[+-]\d\d:?\d\d)?"
_TIME = "|".join(
    [
        rf"[^\W\d]{{3}} [^\W\d]{{3}} \d\d? {_CLOCK}",  # as C's ctime writes it
        _WEEKDAY + _NAMED_DATE,
        rf"\d{{1,4}}[-/.年]\d\d?[-/.月]\d{{1,4}}日?(?:T{_CLOCK})?",
        _CLOCK,
        r"\d{1,6}(?:[.,]\d{1,20})? ?(?:[mµ]?s|secs?|seconds)",
    ]
)
# Every piece is of bounded length or taken whole, so a long run of digits costs no more than other text.
_PIECE = re.compile(
    rf"(?<![A-Za-z\d])(?:(?P<time>{_TIME})(?![A-Za-z\d])|(?P<word>[A-Za-z\d][A-Za-z\d_+%-]{{7,}}+))"
)
_MIXED = re.compile(r"\d[A-Za-z]++\d|[A-Za-z]\d++[A-Za-z]|\d{10}")
_PICTURE_FILE = re.compile(r"\.(?:png|jpe?g|gif|webp|avif|svg|ico)$", re.IGNORECASE)
_MOST_SLOTS = 500
_PART = 5000  # words that are searched at once; a search keeps every other thread waiting


class _RealDifferenceError(Exception):
    pass


def volatile_slots(old: Content, new: Content) -> frozenset[int] | None:
    """The places of the tokens and times that differ, as hashes. None if anything else differs."""
    sizes = [(len(one.lines), len(one.links), len(one.images), one.formatting) for one in (old, new)]
    if sizes[0] != sizes[1]:
        return None
    slots: set[int] = set()
    try:
        for before, after in zip([old.title, *old.lines], [new.title, *new.lines], strict=True):
            slots.update(_in_text(before, after))
        for before, after in zip([*old.links, *old.images], [*new.links, *new.images], strict=True):
            slots.update(_in_address(before, after))
    except _RealDifferenceError:
        return None
    return frozenset(slots) if len(slots) <= _MOST_SLOTS else None


def _in_text(old: str, new: str) -> Iterator[int]:
    if old == new:
        return
    if old.count(" ") < _PART:
        yield from _in_part(old, new)
        return
    before, after = old.split(" "), new.split(" ")
    for at in range(0, max(len(before), len(after)), _PART):
        yield from _in_part(" ".join(before[at : at + _PART]), " ".join(after[at : at + _PART]))


def _in_part(old: str, new: str) -> Iterator[int]:
    if old == new:
        return
    before, after = list(_PIECE.finditer(old)), list(_PIECE.finditer(new))
    rest = _PIECE.sub("\0", old)
    if rest != _PIECE.sub("\0", new):
        raise _RealDifferenceError
    line = crc32(rest.encode(errors="replace"))
    for at, (one, other) in enumerate(zip(before, after, strict=True)):
        if one[0] != other[0]:
            if one.lastgroup != other.lastgroup or not (one["time"] or _are_tokens(one[0], other[0])):
                raise _RealDifferenceError
            yield line + at


def _are_tokens(one: str, other: str) -> bool:
    """A random string may by chance look like a word or a number, but two in a row hardly do."""
    return bool(_MIXED.search(one[:100]) or _MIXED.search(other[:100]))


def _in_address(old: str, new: str) -> Iterator[int]:
    """A parameter is one slot in all links, as a session's id is in all of them."""
    if old == new:
        return
    (path, _, query), (new_path, _, new_query) = old.partition("?"), new.partition("?")
    yield from _in_text(path, new_path)
    before, after = query.split("&"), new_query.split("&")
    if len(before) != len(after):
        raise _RealDifferenceError
    for one, other in zip(before, after, strict=True):
        if one != other:
            (name, _, value), (new_name, _, new_value) = one.rpartition("="), other.rpartition("=")
            is_token = min(len(value), len(new_value)) >= 8 and _are_tokens(value, new_value)
            # A picture that is a file is not chosen by its query, which can only defeat caches.
            if name != new_name or not (is_token or _PICTURE_FILE.search(path[-6:])):
                raise _RealDifferenceError
            yield crc32(f"?{name.partition('=')[0]}".encode(errors="replace"))
