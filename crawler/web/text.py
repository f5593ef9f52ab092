"""Escaping of text from the web for display, and hashes for finding pages of one template."""

import re

import mmh3

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_DATE_WORDS = re.compile(
    rb"\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\b", re.I
)
# For calendars with opaque URLs. An empty day has little text, so long pages are spared the search.
_LONGEST_EMPTY_DAY = 6000
_CAPITAL_DATE_WORDS = re.compile(
    rb"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun)"
    rb"(?:r?uary|ch|il|e|y|ust|t?ember|ober|(?:s|nes|rs|ur)?day)?\b"
)
_NOISE = b"0123456789 \t\r\n"


def printable(text: str) -> str:
    """Escape control characters, which a terminal would obey or which would break a log's lines."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def template_hash(text: str, dated: bool) -> int:
    """A hash that ignores numbers and month and day names; with `dated`, names in any case too."""
    data = text.encode(errors="replace")
    if dated or len(data) <= _LONGEST_EMPTY_DAY:
        data = (_DATE_WORDS if dated else _CAPITAL_DATE_WORDS).sub(b"", data)
    return source_template_hash(data)


def source_template_hash(data: bytes) -> int:
    """A hash that ignores digits and whitespace."""
    return mmh3.hash(data.translate(None, _NOISE))
