"""Parses the durations and times that users type."""

import re
from datetime import UTC, datetime

_SPAN = re.compile(r"(\d{1,12}(?:\.\d{1,20})?(?:e-\d\d)?) ?([smhdw]?)", re.ASCII)
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_EARLIEST_EPOCH = 1e9  # a smaller bare number is likelier a date such as 20260131, or a mistake


def seconds_in(text: str) -> float | None:
    found = _SPAN.fullmatch(text.strip())
    return float(found[1]) * _SECONDS[found[2]] if found else None


def moment_of(text: str, now: float) -> float | None:
    """From ISO 8601 (UTC unless it says otherwise), seconds since 1970, or a span before now."""
    text = text.strip()
    if (seconds := seconds_in(text)) is not None:
        if text[-1].isalpha():
            return now - seconds
        if seconds >= _EARLIEST_EPOCH or not seconds:
            return seconds
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
