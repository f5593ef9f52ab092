"""The Lua that runs in Redis, with the constants that it shares with Python."""

import re
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import NamedTuple

from crawler.frontier import (
    admission,
    assets,
    cash,
    orders,
    politeness,
    priority_ranges,
    requeueing,
    robots_cache,
    seed_answers,
    sitemap_queue,
    trouble,
)
from crawler.frontier.disposition import COOKIE_TRIES
from crawler.frontier.learning import scoring
from crawler.frontier.protocol import Kind
from crawler.frontier.recrawl import revisit_ranks
from crawler.store import records as store_records
from crawler.store.records import PageFlag, SiteFlag, State
from crawler.swarm.redis import keys, records
from crawler.web.addresses import NO_ADDRESS

# In this order, since a Lua local must be defined before its use.
_PARTS = (
    "base sites pages transit cash admission assets learning discovery"
    " leases settling upkeep leasing bulk main"
)
_SELF_CONTAINED = ("settling", "leasing")  # their locals are freed, as a script may have only 200
_STEPS = 400  # of upkeep in one call, so that no call holds up Redis


class Script(NamedTuple):
    text: str
    sha: str


@cache
def partition_script(even_if_full: bool) -> Script:
    """The script of all partition operations. A full Redis refuses it at the start, or lets it finish."""
    literals = {name: _literal(value) for name, value in _constants().items()}
    tables = {name: literals.pop(name) for name, text in [*literals.items()] if text.startswith("{")}
    # Lua allows a script only 200 locals, so the simple constants are written in where they are used.
    body = re.sub(
        r"\b[A-Z_]{3,}\b(?!')",
        lambda name: literals.get(name[0], name[0]),
        "".join(map(_read, _PARTS.split())),
    )
    return _script("".join(f"local {name} = {text}\n" for name, text in tables.items()) + body, even_if_full)


@cache
def shared_script() -> Script:
    return _script(_read("shared"), even_if_full=True)


def _script(body: str, even_if_full: bool) -> Script:
    text = f"#!lua{' flags=allow-oom' if even_if_full else ''}\n{body}"
    return Script(text, sha1(text.encode(), usedforsecurity=False).hexdigest())


def _read(name: str) -> str:
    text = files("crawler.swarm.redis").joinpath("lua").joinpath(f"{name}.lua").read_text(encoding="utf-8")
    return f"do\n{text}end\n" if name in _SELF_CONTAINED else text


def _constants() -> dict[str, object]:
    by_name: list[tuple[object, str]] = [
        (State, "QUEUED FETCHED REDIRECTED FAILED GONE EXCLUDED"),
        (PageFlag, "IN_QUEUE SEED BARRED REVISIT HINTED"),
        (SiteFlag, "ANSWERED RESOLVED SITEMAP_TURN PROBE"),
        (records, "ASSET ONLY_ASSET HTML_ROLE VISITED POINTS LEASED PAGE_FORMAT SURVEY_FORMAT"),
        (records, "CALLER PARTITION SITE VISIT LEASE STATUS"),
        (cash, "SEED_CASH MOST_RELAY_LINKS LONGEST_FORWARDING"),
        (politeness, "SUSPENSION_SECONDS LATENCY_FACTOR LONGEST_ADAPTIVE_DELAY SITE_FAILURE"),
        (robots_cache, "ROBOTS_SECONDS"),
        (seed_answers, "GIVEN"),
        (sitemap_queue, "MAX_SITEMAP_LEVEL MAX_SITEMAPS SITEMAP_RETRY_SECONDS"),
        (trouble, "CLOCK_SLACK"),
        (requeueing, "MOST_SUSPECTS"),
        (admission, "BARRING_RULES LISTED_RULES REVERSIBLE PAGE_RULES MOST_ASSET_HOPS"),
        (assets, "ASSET_BACKLOG LONGEST_ASSET_WAIT"),
        (scoring, "CREDITED_REFERRERS"),
        (revisit_ranks, "FALSE_HINTS STEPS_AN_OCTAVE"),
        (store_records, "UNIT TICKS STATE_NAMES"),
        (keys, "KEY_SIZE NO_KEY"),
        (orders, "PRECISION_BITS"),
    ]
    return {
        **{name: getattr(owner, name) for owner, names in by_name for name in names.split()},
        **{f"{kind.name}_LEASE": kind.value for kind in Kind},
        "NO_ADDRESS": NO_ADDRESS,
        "COOKIE_TRIES": COOKIE_TRIES,
        "STEPS": _STEPS,
        "FOUND_RANK": priority_ranges.FOUND,
        "REVISIT_RANK": priority_ranges.REVISIT,
        "ASSET_RANK": priority_ranges.ASSET,
        "STORED_ASSET": PageFlag.ASSET,
        "HINTED_RANK": revisit_ranks.MIDDLE + revisit_ranks.HINTED,
        "DISCOUNT_UNIT": 1 << store_records.DISCOUNT_SHIFT,
        "TRUE_HINT_TALLY": str(admission.tally_key("hint 1")),
        "FALSE_HINT_TALLY": str(admission.tally_key("hint 0")),
    }


def _literal(value: object) -> str:
    match value:
        case bool():
            return str(value).lower()
        case int() | float():
            return str(value + 0)
        case str():
            return _literal(value.encode())
        case bytes():
            return "'" + "".join(f"\\{byte:03}" for byte in value) + "'"
        case records.Layout():
            names, defaults = _literal([*value.defaults]), _literal([*value.defaults.values()])
            return f"{{names = {names}, defaults = {defaults}}}"
        case frozenset():
            return "{" + ", ".join(f"[{_literal(member)}] = true" for member in sorted(value)) + "}"
        case list() | tuple():
            return "{" + ", ".join(map(_literal, value)) + "}"
    raise TypeError(value)
