"""The controls, for the commands and the page alike. Each checks its input and returns a line to show."""

import io
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from crawler.console.boards import Place, board
from crawler.errors import UsageError
from crawler.formatting import did_you_mean, plural
from crawler.frontier.steering import Steering
from crawler.web.seeds import Seed, seeds_from_stream
from crawler.web.times import seconds_in

_CLEAR = ("", "none", "off", "default")
_SIZE = re.compile(r"(.*?)\s*(?:([kKmMgG])(i?))?B?(?:/s)?")
_HOST = re.compile(r"(?:[\w.-]+|\[[0-9a-f:]+\])(?::\d+)?")
_SWITCH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "0": False}
_DAY = 86_400


def current(place: Place) -> Steering:
    with board(place) as crawl:
        return crawl.steering.read()


def pause(place: Place) -> str:
    with board(place) as crawl:
        crawl.steering.update(lambda state: replace(state, paused=True))
        if crawl.is_running():
            return "Paused; requests in flight will finish."
    return "No crawl is running; the next one will start paused."


def resume(place: Place) -> str:
    with board(place) as crawl:
        was_paused = crawl.steering.read().paused
        crawl.steering.update(lambda state: replace(state, paused=False))
        if crawl.is_running():
            return "Resumed." if was_paused else "The crawl was not paused."
    return "No crawl is running; the next one will not be paused."


def stop(place: Place) -> str:
    with board(place) as crawl:
        if not crawl.is_running():
            return "No crawl is running."
        crawl.steering.update(lambda state: replace(state, stops=state.stops + 1))
    return "Asked the crawl to stop."


def add(place: Place, urls: Sequence[str]) -> str:
    seeds = list(dict.fromkeys(seed for url in urls for seed in _seeds(url)))
    if not seeds:
        raise UsageError("give at least one URL to add")
    with board(place) as crawl:
        crawl.refuse_seeds()
        crawl.steering.add(seeds)
        return f"Added {plural(len(seeds), 'seed')}{'' if crawl.is_running() else ' for the next crawl'}."


def set_values(place: Place, texts: Mapping[str, str], site: str | None = None) -> str:
    """All of the values are set, or none."""
    values = {name: _value(name, text, site is not None) for name, text in texts.items()}
    if not values:
        raise UsageError("give a value to set, such as " + ("rate=5" if site is None else "delay=5"))
    with board(place) as crawl:
        if site is None:
            crawl.steering.update(lambda state: replace(state, **values))
            return "Set."
        host, known = crawl.host(site)
        if not _HOST.fullmatch(host):
            raise UsageError(f"{host[:200]!r} is not one site, such as example.com")
        crawl.steering.update(lambda state: _for_site(state, host, values))
    return f"Set for {host}" + ("." if known else ", which the crawl has not met so far.")


def _for_site(state: Steering, host: str, values: dict[str, Any]) -> Steering:
    delays = {**state.delays, host: values["delay"]} if "delay" in values else state.delays
    blocked = set(state.blocked)
    if "blocked" in values:
        blocked = blocked | {host} if values["blocked"] else blocked - {host}
    kept = {name: delay for name, delay in delays.items() if delay is not None}
    return replace(state, delays=kept, blocked=sorted(blocked))


def _seeds(text: str) -> list[Seed]:
    def refuse(complaint: str) -> None:
        raise UsageError(f"nothing was added: {complaint.partition('skipped ')[2]}")

    seeds = list(seeds_from_stream(io.BytesIO(text.encode(errors="replace")), "the URLs to add", refuse))
    if any(seed.credentials for seed in seeds):
        raise UsageError("nothing was added: a password is never stored, so give that URL to `opic crawl`")
    return seeds


def _within(number: float, least: float, most: float) -> float:
    if not least <= number <= most:
        raise ValueError
    return number


def _bandwidth(text: str) -> float:
    if not (found := _SIZE.fullmatch(text)):
        raise ValueError
    power = " kmg".index((found[2] or " ").lower())
    return _within(float(found[1]) * (1024 if found[3] else 1000) ** power, 1, 1e12)


def _delay(text: str) -> float:
    try:
        return _within(float(text), 0, _DAY)
    except ValueError:
        return _within(seconds_in(text) or math.nan, 0, _DAY)


# Name: how to read it, what it takes, and whether it belongs to a site.
_NAMES: dict[str, tuple[Callable[[str], Any], str, bool]] = {
    "rate": (lambda text: _within(float(text), 1e-4, 1e6), "pages a second above 0, such as 5", False),
    "bandwidth": (_bandwidth, "bytes a second, such as 500kB or 2MB", False),
    "concurrency": (lambda text: _within(int(text), 1, 4000), "a whole number from 1 to 4,000", False),
    "delay": (_delay, "seconds, or a time such as 5m, up to a day", True),
    "blocked": (lambda text: _SWITCH[text.lower()], "true or false", True),
}


def _value(name: str, text: str, for_site: bool) -> Any:
    if name not in _NAMES:
        hint = did_you_mean(name.lower(), _NAMES) or f"; choose from {', '.join(_NAMES)}"
        raise UsageError(f"there is no value {name[:50]!r} to set{hint}")
    read, expected, of_site = _NAMES[name]
    if of_site != for_site:
        raise UsageError(f"{name} needs --site SITE" if of_site else f"{name} is for all sites, not for one")
    try:
        return None if text.strip().lower() in _CLEAR else read(text.strip())
    except (ValueError, KeyError):
        hint = did_you_mean(text.lower(), ["none", *(["true", "false"] if name == "blocked" else [])])
        raise UsageError(f"{name} takes {expected}, or none, not {text[:50]!r}{hint}") from None
