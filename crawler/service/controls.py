"""Pause, resume, stop, add and set. Each checks its input and returns a line to show."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from crawler.config.steering import parse_steering
from crawler.errors import OpicError, UsageError
from crawler.export.rows import Row
from crawler.formatting import pages_a_second, plural, size
from crawler.frontier.learning.policy import steered_pattern
from crawler.frontier.steering import Steering
from crawler.service.backend import Backend, Target
from crawler.service.listing import PageFilter, every_page
from crawler.service.store_backend import StoreBackend
from crawler.service.verdict import WALLS
from crawler.web.families import family_of
from crawler.web.scope import host_key, site_names
from crawler.web.seeds import Seed
from crawler.web.seeds.lines import complaint, line_seeds
from crawler.web.urls import split

_SEEDS_NAMED = 20
_FAILING_SITES = 1000
_MOST_EXAMINED = 20_000  # queued pages
_SPACE_IN_HOST = re.compile(r"(?i)https?://[\w.-]*+\s++(?!https?://|#|$)")
_HOST = re.compile(r"(?:[\w.-]+|\[[0-9a-f:]+\])(?::\d+)?")
_LIMITS: dict[str, Callable[[Any], str]] = {
    "rate": lambda value: (
        f"Limited the rate to {pages_a_second(value)}." if value else "Lifted the rate limit."
    ),
    "bandwidth": lambda value: (
        f"Limited the bandwidth to {size(value)} a second." if value else "Lifted the bandwidth limit."
    ),
    "concurrency": lambda value: f"Set the concurrency to {value:,}." if value else "Reset the concurrency.",
}
_FAMILY_MESSAGES = {
    "always": "Lifted {}: its URLs are fetched{}, whatever they bring.",
    "never": "Set aside {}: no new URL of it is fetched{}.",
    None: "Left {} to the crawl's judgement.",
}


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
    seeds = _seeds(urls, "added")
    with target.open() as crawl:
        crawl.check_accepts_seeds()
        remarks = [_remark_on(crawl, seed) for seed in seeds[:_SEEDS_NAMED]]
        crawl.steering.add(seeds)
        when = "" if crawl.is_running() else " for the next crawl"
    named = " ".join(seed.url + remark for seed, remark in zip(seeds, remarks, strict=False))
    more = f" and {len(seeds) - _SEEDS_NAMED:,} more" if len(seeds) > _SEEDS_NAMED else ""
    return f"Added {plural(len(seeds), 'seed')}{when}: {named}{more}"


def withdraw(target: Target, urls: Sequence[str]) -> str:
    """Take back added seeds that no crawl has taken up."""
    unwanted = {url for seed in _seeds(urls, "removed") for url in seed.urls}
    with target.open() as crawl:
        files = crawl.steering
        batches = {batch: files.seeds(batch) for batch in files.batches()}
        waiting = {seed.url for seeds in batches.values() for seed in seeds} & unwanted
        if crawl.is_running() or not waiting:
            raise OpicError(
                "only a seed that waits for the next crawl can be removed; for one that a crawl has"
                " taken up, use `opic set --site SITE blocked=true` or `opic delete`"
            )
        for batch, seeds in batches.items():
            if len(kept := [seed for seed in seeds if seed.url not in waiting]) < len(seeds):
                if kept:
                    files.add(kept)
                files.remove(batch)
    return f"Removed {plural(len(waiting), 'seed')}: {' '.join(sorted(waiting)[:_SEEDS_NAMED])}"


def set_values(target: Target, texts: Mapping[str, str], site: str | None = None) -> str:
    """All of the values are set, or none."""
    values = parse_steering(texts, for_site=site is not None)
    if not values:
        raise UsageError("give a value to set, such as " + ("rate=5" if site is None else "delay=5"))
    with target.open() as crawl:
        if site is None:
            crawl.steering.update(lambda state: replace(state, **values))
            return " ".join(_LIMITS[name](value) for name, value in values.items())
        host, known = crawl.find_host(site)
        if not _HOST.fullmatch(host):
            raise UsageError(f"{host[:200]!r} is not one site, such as example.com")
        remarks = [] if known else ["The crawl has not met it so far."]
        if warning := _warning(crawl, host, values):
            remarks.append(warning)
        if known and values.get("fetch") and not _has_family(crawl, host, values["family"]):
            remarks.append("The site has shown no family with exactly that pattern so far.")
        crawl.steering.update(lambda state: _for_site(state, host, values))
        return " ".join([*_done_for_site(host, values, crawl.is_running()), *remarks])


def accept(target: Target, site: str) -> str:
    """Let the replies through for which a site is held. A running crawl takes this up too."""
    with target.open() as crawl:
        host, known = crawl.find_host(site)
        if not known:
            raise OpicError(f"the site {site[:200]} is not in the store; `opic sites` lists them")
        if not (walls := crawl.walls(host)):
            raise OpicError(f"{host} is not held, so there is nothing to accept")
        crawl.steering.update(lambda state: replace(state, accepted=state.accepted | {host: time.time()}))
    what = " and ".join(dict.fromkeys(WALLS[reason] for reason in walls))
    return f"Accepted that {host} {what}. Its pages take their new state when they are next requested."


def warning_before(target: Target, texts: Mapping[str, str], site: str) -> str | None:
    """What to say before values are set for a site, if they would end the crawl."""
    with target.open() as crawl:
        return _warning(crawl, crawl.find_host(site)[0], parse_steering(texts, for_site=True))


def _warning(crawl: Backend, host: str, values: dict[str, Any]) -> str | None:
    if not (values.get("blocked") or values.get("fetch") == "never") or not crawl.is_running():
        return None
    status = crawl.dashboard()
    if not status["running"] or (status["run"] or {}).get("mode") != "discover":
        return None
    if values.get("blocked"):
        return _block_warning(crawl, host, status)
    return _family_warning(crawl, _for_site(crawl.steering.read(), host, values), status)


def _family_warning(crawl: Backend, after: Steering, status: Row) -> str | None:
    def is_kept_out(row: Row) -> bool:
        site, path = split(row["url"])
        chosen = after.families.get(host := host_key(site), {})
        return host in after.blocked or chosen.get(steered_pattern(chosen, family_of(path)) or "") == "never"

    queued, total = every_page(crawl, PageFilter(state="queued")), status["counts"]["queued"]
    if not total or not all(map(is_kept_out, islice(queued, _MOST_EXAMINED))):
        return None
    will = "will" if total <= _MOST_EXAMINED else "may"
    return f"It is the last family with work, so the crawl {will} end without {plural(total, 'queued page')}."


def _block_warning(crawl: Backend, host: str, status: Row) -> str | None:
    def rows(hosts: Iterable[str]) -> list[Row]:
        return [row for one in hosts for name in site_names(one) if (row := crawl.site(name))]

    if not any(row["queued"] for row in rows([host])):
        return None
    idle = [row for row in crawl.site_table().page("failing", 0, _FAILING_SITES)["sites"] if row["set_aside"]]
    held = {row["site"]: row["queued"] for row in idle + rows([host, *status["steering"]["blocked"]])}
    if sum(held.values()) < (total := status["counts"]["queued"]):
        return None
    return f"It is the only site with work, so the crawl will end with {plural(total, 'page')} still queued."


def _has_family(crawl: Backend, host: str, pattern: str) -> bool:
    return any(pattern in crawl.site_model(name).stats for name in site_names(host))


def _done_for_site(host: str, values: dict[str, Any], is_running: bool) -> Iterator[str]:
    if "blocked" in values:
        yield f"{'Blocked' if values['blocked'] else 'Unblocked'} {host}."
    if (delay := values.get("delay")) is not None:
        yield f"Set the delay of {host} to {delay:g} s."
    elif "delay" in values:
        yield f"Cleared the delay of {host}."
    if "fetch" in values:
        when = "" if is_running else " at the next crawl"
        yield _FAMILY_MESSAGES[values["fetch"]].format(f"{host}{values['family']}", when)


def _for_site(state: Steering, host: str, values: dict[str, Any]) -> Steering:
    if "delay" in values:
        state = replace(state, delays=_with(state.delays, host, values["delay"]))
    if "blocked" in values:
        others = set(state.blocked) - {host}
        state = replace(state, blocked=sorted(others | {host} if values["blocked"] else others))
    if "fetch" in values:
        chosen = _with(state.families.get(host, {}), values["family"], values["fetch"])
        state = replace(state, families=_with(state.families, host, chosen or None))
    return state


def _with(entries: dict[str, Any], key: str, value: object) -> dict[str, Any]:
    """A copy with one entry changed, or without it if the value is None."""
    return {name: kept for name, kept in (entries | {key: value}).items() if kept is not None}


def _seeds(texts: Sequence[str], verb: str) -> list[Seed]:
    """Each text holds URLs and nothing else. After one without a path, the next needs its scheme."""
    seeds = []
    for line in (line for text in texts for line in text.splitlines() if line.strip()):
        if not (found := line_seeds(line)) or _SPACE_IN_HOST.search(line):
            raise UsageError(f"nothing was {verb}: {complaint(line).removeprefix('skipped ')}")
        seeds += found
    if not seeds:
        raise UsageError("give at least one URL")
    if any(seed.credentials for seed in seeds):
        raise UsageError(f"nothing was {verb}: a password is never stored, so give that URL to `opic crawl`")
    return list(dict.fromkeys(seeds))


def _remark_on(crawl: Backend, seed: Seed) -> str:
    """Says so if adding a seed brings no request."""
    with suppress(OpicError):  # seeds can be added to a store that cannot be read
        state = crawl.explain(seed.url).state
        if state in ("fetched", "gone"):
            return f" ({state} already; a refresh requests it again)"
        if state == "failed" and not isinstance(crawl, StoreBackend):
            return " (failed already; `opic retry` on its worker's store queues it again)"
    return ""
