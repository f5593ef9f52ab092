"""The checks that keep a web page in the user's browser from calling a server on this machine."""

import re
from collections.abc import Mapping

_LOOPBACK = re.compile(r"(?:127(?:\.\d{1,3}){3}|localhost|\[::1\])(?::\d+)?")


def is_loopback_host(host: str) -> bool:
    return bool(_LOOPBACK.fullmatch(host))


def has_own_origin(headers: Mapping[str, str]) -> bool:
    """Whether the request comes from no page at all, or from one of this server."""
    is_own = headers.get("Origin") in (None, f"http://{headers.get('Host')}")
    return is_own and headers.get("Sec-Fetch-Site") in (None, "none", "same-origin")
