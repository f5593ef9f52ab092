"""Pause, resume, stop, add and set. Each checks its input and returns a line to show."""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from crawler.config.steering import parse_steering
from crawler.errors import UsageError
from crawler.formatting import plural
from crawler.frontier.steering import Steering
from crawler.service.backend import Target
from crawler.web.seeds import Seed, seeds_from_stream

_SEEDS_NAMED = 20
_HOST = re.compile(r"(?:[\w.-]+|\[[0-9a-f:]+\])(?::\d+)?")


def current(target: Target) -> Steering:
    with target.open() as crawl:
        return crawl.steering.read()


def pause(target: Target) -> str:
    with target.open() as crawl:
        crawl.steering.update(lambda state: replace(state, paused=True))
        if crawl.is_running():
            return "Paused; requests in flight will finish."
    return "No crawl is running; the next one will start paused."


def resume(target: Target) -> str:
    with target.open() as crawl:
        was_paused = crawl.steering.read().paused
        crawl.steering.update(lambda state: replace(state, paused=False))
        if crawl.is_running():
            return "Resumed." if was_paused else "The crawl was not paused."
    return "No crawl is running; the next one will not be paused."


def stop(target: Target) -> str:
    with target.open() as crawl:
        if not crawl.is_running():
            return "No crawl is running."
        crawl.steering.update(lambda state: replace(state, stops=state.stops + 1))
    return "Asked the crawl to stop."


def add(target: Target, urls: Sequence[str]) -> str:
    seeds = list(dict.fromkeys(seed for url in urls for seed in _seeds(url)))
    if not seeds:
        raise UsageError("give at least one URL to add")
    with target.open() as crawl:
        crawl.check_accepts_seeds()
        crawl.steering.add(seeds)
        when = "" if crawl.is_running() else " for the next crawl"
    named = " ".join(seed.url for seed in seeds[:_SEEDS_NAMED])
    more = f" and {len(seeds) - _SEEDS_NAMED:,} more" if len(seeds) > _SEEDS_NAMED else ""
    return f"Added {plural(len(seeds), 'seed')}{when}: {named}{more}"


def set_values(target: Target, texts: Mapping[str, str], site: str | None = None) -> str:
    """All of the values are set, or none."""
    values = parse_steering(texts, for_site=site is not None)
    if not values:
        raise UsageError("give a value to set, such as " + ("rate=5" if site is None else "delay=5"))
    with target.open() as crawl:
        if site is None:
            crawl.steering.update(lambda state: replace(state, **values))
            return "Set."
        host, known = crawl.find_host(site)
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
