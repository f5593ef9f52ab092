"""Crawler trap rules that need only the URL."""

import re
from collections import Counter

from crawler.web.urls import MAX_URL_LENGTH

EARLIEST_YEAR = 1900
YEARS_AHEAD = 2
MAX_PARAMETERS = 20

_MONTH = r"(?:0[1-9]|1[0-2])"
_DAY = r"(?:0[1-9]|[12]\d|3[01])"
_LOOSE_MONTH = r"(?:0?[1-9]|1[0-2])"
_LOOSE_DAY = r"(?:0?[1-9]|[12]\d|3[01])"
_YEAR = r"([12]\d{3})"
_END = r"(?=[/?&;]|\.[a-z]|$)"

_FOUR_DIGITS = re.compile(r"[12]\d\d\d")
_DIGITS = re.compile(r"\d+")
_VALUE = re.compile(r"=[^&]*")
_DATE = re.compile(
    rf"(?<![a-z\d])(?:{_YEAR}(?:[-/_]|%2f){_MONTH}(?![\da-z])|{_YEAR}[-/]{_LOOSE_MONTH}{_END}"
    rf"|{_YEAR}-{_LOOSE_MONTH}-{_LOOSE_DAY}(?!\d)|{_LOOSE_DAY}[-.]{_LOOSE_DAY}[-.]{_YEAR}(?!\d))"
)
_DATE_PARAMETER = re.compile(
    rf"[?&;](?:(?:[a-z_-]*[_-]|cal|start|end|event)?(?:date|day|week|month|year)|yr|ym)"
    rf"={_YEAR}(?:-?{_MONTH}(?:-?{_DAY})?)?(?![\da-su-z])"
)
_YEAR_AND_MONTH = re.compile(rf"[?&;]y={_YEAR}[&;]m={_LOOSE_MONTH}(?!\d)")
_MONTH_PARAMETER = re.compile(r"[?&;](?:month|mon|mo|week|day)=")
_NAMED_DATE = re.compile(r"[?&;](?:date|month|year)=")
_CALENDAR_WORD = re.compile(r"(?<![a-z])(?:cal|[ck]alend[a-z]*|agenda|events?|schedule|bookings?)(?![a-z])")
_FULL_DATE = re.compile(rf"[/=]{_YEAR}-{_MONTH}-{_DAY}/?(?:[?&]|$)")
_BARE_DATE = re.compile(rf"[/=]{_YEAR}([-/]){_LOOSE_MONTH}(?:\2{_LOOSE_DAY})?(?:/|\.[a-z]+)?(?:[?&]|$)")
_MONTH_PAGE = re.compile(rf"^/(2[01]\d\d)/{_MONTH}(?:/{_DAY})?/?(?:\?|$)")


def trap_rule(site: str, path: str, year: int) -> str | None:
    """The name of the rule that refuses this URL, if one does. `year` is the current year."""
    if len(site) + len(path) > MAX_URL_LENGTH:
        return "url_length"
    folders, _, query = path.partition("?")
    if folders.count("/") > 3 and _repeats(folders):
        return "repeating_path"
    if query and _explodes(query):
        return "query_combinations"
    for digits in _FOUR_DIGITS.findall(path):
        if not EARLIEST_YEAR <= int(digits) <= year + YEARS_AHEAD:
            years = _calendar_years(path.lower())
            return "calendar" if any(not EARLIEST_YEAR <= y <= year + YEARS_AHEAD for y in years) else None
    return None


def is_dated(path: str) -> bool:
    """Whether the path or its query holds something like a calendar's date."""
    path = path.lower()
    if "?" in path and (
        _NAMED_DATE.search(path) or _DATE_PARAMETER.search(path) or _YEAR_AND_MONTH.search(path)
    ):
        return True
    return any(1800 <= int(date[date.lastindex or 0]) < 2200 for date in _DATE.finditer(path))


def shape(path: str) -> str:
    """The path with numbers and query values blanked, which the pages of one template share."""
    folders, mark, query = path.partition("?")
    return _DIGITS.sub("0", folders + mark + _VALUE.sub("", query))


def query_family(path: str) -> str | None:
    """The path without its query, if the query combines two or more parameters."""
    folders, _, query = path.partition("?")
    return folders if "&" in query.strip("&") else None


def _repeats(folders: str) -> bool:
    """Whether a relative link seems to have been resolved against its own result again and again."""
    segments = folders[1:].split("/")
    if len(segments) - len(set(segments)) < 3:
        return False
    # Ids split into folders (/0/0/0/0/7) repeat for a good reason, but not for long.
    return any(
        count >= (10 if segment.isdigit() else 4) for segment, count in Counter(segments).items()
    ) or any(
        segments[-size:] == segments[-2 * size : -size] == segments[-3 * size : -2 * size]
        or segments[-size - 1 : -1]
        == segments[-2 * size - 1 : -size - 1]
        == segments[-3 * size - 1 : -2 * size - 1]
        for size in range(2, min(8, len(segments) // 3) + 1)
        if not "".join(segments[-size - 1 : -1]).isdigit()
    )


def _explodes(query: str) -> bool:
    # A URL passed as a parameter to itself gains one more layer of escaping each time.
    if "%25252525" in query or "amp;amp;amp;" in query or query.count("?") > 3:
        return True
    if query.count("&") < 2:
        return False
    pairs = [pair for pair in query.split("&") if pair]
    if len(pairs) > MAX_PARAMETERS:
        return True
    if len(pairs) - len(set(pairs)) >= 2 and max(Counter(pairs).values()) >= 3:
        return True
    return len(pairs) > 8 and max(Counter(pair.partition("=")[0] for pair in pairs).values()) > 8


def _calendar_years(path: str) -> list[int]:
    """The years in the path that are surely years: /product/2750/11 has none, /calendar/2750/11 has one."""
    found = [*_FULL_DATE.findall(path), *_YEAR_AND_MONTH.findall(path), *_MONTH_PAGE.findall(path)]
    in_calendar = _CALENDAR_WORD.search(path)
    if in_calendar:
        found += [
            date[1]
            for date in _BARE_DATE.finditer(path)
            # /events/2750/3 is as likely the third page of event 2750.
            if in_calendar[0].startswith(("cal", "kal")) or 2000 <= int(date[1]) < 2100
        ]
    for date in _DATE_PARAMETER.finditer(path):
        # A year alone may be a filter in a catalogue of old books.
        if in_calendar or date.end() > date.end(1) or int(date[1]) > 2000 or _MONTH_PARAMETER.search(path):
            found.append(date[1])
    return [int(year) for year in found]
