"""Reading a response's status line and headers."""

import re
from datetime import UTC
from email.utils import parsedate_to_datetime

LONGEST_PAUSE = 24 * 3600.0

_SET_COOKIE = re.compile(rb"\r\nset-cookie2?[ \t]*:[^\r]*", re.IGNORECASE)


def parse_head(head: bytes) -> tuple[str, list[tuple[str, str]]]:
    """The status line and the headers, decoded as Latin-1 so that no byte is lost."""
    status_line, *lines = head.decode("latin-1").split("\r\n")
    pairs = (line.partition(":") for line in lines if line)
    return status_line, [(name, value.strip(" \t")) for name, _, value in pairs]


def header_value(head: bytes, name: str) -> str:
    """The last value of the header with this lower-case name."""
    if (start := head.lower().rfind(b"\r\n%b:" % name.encode())) < 0:
        return ""
    return head[start + len(name) + 3 :].partition(b"\r\n")[0].strip(b" \t").decode("latin-1")


def header_values(head: bytes, name: str) -> list[str]:
    return [value for key, value in parse_head(head)[1] if key.lower() == name]


def without_cookies(head: bytes) -> bytes:
    return _SET_COOKIE.sub(b"", head)


def http_time(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError, IndexError):
        return None


def retry_after(head: bytes, now: float) -> float | None:
    """Seconds to wait. A date is measured against the server's own clock, which may differ from ours."""
    text = header_value(head, "retry-after")
    if text.isascii() and text.replace(".", "", 1).isdigit():
        return min(float(text), LONGEST_PAUSE)
    if (moment := http_time(text)) is None:
        return None
    return min(max(moment - (http_time(header_value(head, "date")) or now), 0.0), LONGEST_PAUSE)
