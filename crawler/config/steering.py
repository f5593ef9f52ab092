"""The values that `opic set` and the console take."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from crawler.config import values
from crawler.errors import UsageError
from crawler.formatting import did_you_mean

_CLEAR = ("", "none", "off", "default")
_LONGEST_PATTERN = 2000


class _Control(NamedTuple):
    parse: Callable[[str], Any]
    expected: str
    of_site: bool = False


def _bandwidth(text: str) -> float:
    return values.number(1, 1e12)(values.parse_size(text.removesuffix("/s")))


def _family(text: str) -> str:
    if not text.startswith("/") or len(text) > _LONGEST_PATTERN or not text.isprintable():
        raise ValueError
    return text


_CONTROLS = {
    "rate": _Control(values.number(1e-4, 1e6), "pages a second above 0, such as 5"),
    "bandwidth": _Control(_bandwidth, "bytes a second, such as 500kB or 2MB"),
    "concurrency": _Control(values.whole(1, 4000), "a whole number from 1 to 4,000"),
    "delay": _Control(values.delay, "seconds, or a time such as 5m, up to a day", of_site=True),
    "blocked": _Control(values.parse_bool, "true or false", of_site=True),
    "family": _Control(_family, "a pattern as `opic explain` shows it, such as /tag/*", of_site=True),
    "fetch": _Control(values.choice("always", "never"), "always or never", of_site=True),
}


def parse_steering(texts: Mapping[str, str], for_site: bool) -> dict[str, Any]:
    """The typed values, with None for one that is to be cleared."""
    found = {name: _parse(name, text, for_site) for name, text in texts.items()}
    if ("family" in found or "fetch" in found) and not (found.get("family") and "fetch" in found):
        raise UsageError("family and fetch go together, as in family='/tag/*' fetch=never")
    return found


def _parse(name: str, text: str, for_site: bool) -> Any:
    if name not in _CONTROLS:
        hint = did_you_mean(name.lower(), _CONTROLS) or f"; choose from {', '.join(_CONTROLS)}"
        raise UsageError(f"there is no value {name[:50]!r} to set{hint}")
    parse, expected, of_site = _CONTROLS[name]
    if of_site != for_site:
        raise UsageError(f"{name} needs --site SITE" if of_site else f"{name} is for all sites, not for one")
    try:
        return None if text.strip().lower() in _CLEAR else parse(text.strip())
    except ValueError:
        hint = did_you_mean(text.lower(), ["none", *(["true", "false"] if name == "blocked" else [])])
        raise UsageError(f"{name} takes {expected}, or none, not {text[:50]!r}{hint}") from None
