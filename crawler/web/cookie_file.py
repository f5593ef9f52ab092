"""Reads a cookies.txt file, as browsers' extensions, curl and wget write it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_LINE = re.compile(
    r"(?:#HttpOnly_)?(?P<domain>[^\s#]\S*)\s+(?P<subdomains>TRUE|FALSE)\s+(?P<path>/[^\t;]*?|)\s*"
    r"(?P<secure>TRUE|FALSE)\s+(?:(?P<expires>-?\d{1,20})(?:\.\d+)?\s+)?(?P<name>[^\s=;]+)(?:\s+(?P<value>.*))?",
    re.IGNORECASE,
)
_LONGEST_LINE = 20_000


class SavedCookie(NamedTuple):
    domain: str
    subdomains: bool
    path: str
    secure: bool
    expires: int  # 0 for a session cookie
    name: str
    value: str

    def is_for(self, host: str) -> bool:
        return host == self.domain or (self.subdomains and host.endswith(f".{self.domain}"))


def read_cookies(text: str) -> Iterator[SavedCookie]:
    """Raise ValueError at a line that is no cookie. The message leaves the line out, as it may be secret."""
    if re.match(r"\s*(?:\{|\[\s*[{\]])", text):
        raise ValueError("it is JSON; export the cookies in the Netscape format, as cookies.txt")
    for number, line in enumerate(text.splitlines(), 1):
        line = line.strip()
        if not line or (line.startswith("#") and not line.lower().startswith("#httponly_")):
            continue
        if len(line) > _LONGEST_LINE or not (found := _LINE.fullmatch(re.sub(r"\s{2,}", "\t", line))):
            raise ValueError(
                f"line {number} is not a cookie: expected a domain, TRUE or FALSE, a path, TRUE or FALSE, "
                "an expiry time, a name and a value, separated by tabs"
            )
        domain = found["domain"].lower()
        if domain.count(":") == 1 or "]:" in domain:  # wget adds the port
            domain = domain.rpartition(":")[0]
        yield SavedCookie(
            domain.strip(".[]"),
            found["subdomains"].upper() == "TRUE" or domain.startswith("."),
            found["path"].strip() or "/",
            found["secure"].upper() == "TRUE",
            max(int(found["expires"] or 0), 0),
            found["name"],
            found["value"] or "",
        )
