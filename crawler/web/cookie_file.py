"""Reads a cookies.txt file, as browsers' extensions, curl and wget write it."""

import re
from collections.abc import Iterator

from crawler.web.cookie_jar import CONTROL, Cookie

_START = r"(?P<http_only>#HttpOnly_)?(?P<domain>[^\s#]\S*)"
_EXPIRES = r"(?P<expires>-?\d{1,20})(?:\.\d+)?"
_WITH_TABS = re.compile(
    rf"{_START}\t(?P<subdomains>TRUE|FALSE)\t(?P<path>[^\t]*)\t(?P<secure>TRUE|FALSE)\t(?:{_EXPIRES})?"
    r"\t(?P<name>[^\t;]*)(?:\t(?P<value>[^\t]*))?",
    re.IGNORECASE,
)
# Copying the lines out of a terminal or a web page turns their tabs into spaces.
_WITH_SPACES = re.compile(
    rf"{_START}\s+(?P<subdomains>TRUE|FALSE)\s+(?P<path>/[^\t]*?|)\s*(?P<secure>TRUE|FALSE)\s+"
    rf"(?:{_EXPIRES}\s+)?(?P<name>[^\s=;]+)(?:\s+(?P<value>[^\t]*))?",
    re.IGNORECASE,
)
_LONGEST_LINE = 20_000


def read_cookies(text: str) -> Iterator[Cookie]:
    """Raise ValueError at a line that is no cookie. The message leaves the line out, as it may be secret."""
    if re.match(r"\s*(?:\{|\[\s*[{\]])", text):
        raise ValueError("it is JSON; export the cookies in the Netscape format, as cookies.txt")
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        line = line.strip()
        if not line or (line.startswith("#") and not line.lower().startswith("#httponly_")):
            continue
        if len(line) > _LONGEST_LINE or CONTROL.search(line) or not (found := _fields(line)):
            raise ValueError(
                f"line {number} is not a cookie: expected a domain, TRUE or FALSE, a path, TRUE or FALSE, "
                "an expiry time, a name and a value, separated by tabs"
            )
        domain = found["domain"].lower()
        if domain.count(":") == 1 or "]:" in domain:  # wget adds the port
            domain = domain.rpartition(":")[0]
        yield Cookie(
            domain.strip(".[]"),
            found["subdomains"].upper() == "TRUE" or domain.startswith("."),
            found["path"].strip() or "/",
            found["secure"].upper() == "TRUE",
            max(int(found["expires"] or 0), 0),
            found["name"],
            found["value"] or "",
            bool(found["http_only"]),
        )


def _fields(line: str) -> re.Match[str] | None:
    with_tabs = _WITH_TABS.fullmatch("\t".join(field.strip() for field in line.split("\t")))
    return with_tabs or _WITH_SPACES.fullmatch(re.sub(r"\s{2,}", "\t", line))
