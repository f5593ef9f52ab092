"""Spider arguments and settings, checked before any request."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from crawler.config import ordering, values
from crawler.config.paths import DEFAULT_STORE as DEFAULT_STORE
from crawler.config.paths import store_path
from crawler.errors import UsageError
from crawler.formatting import nearest
from crawler.frontier.config import FrontierConfig
from crawler.frontier.politeness import Politeness
from crawler.frontier.recrawl.freshness import Intervals
from crawler.run.network import words
from crawler.web.robots import product_token
from crawler.web.scope import SCOPES, Rules
from crawler.web.urls import redact

Parser = Callable[[object], Any]

ARGUMENTS: dict[str, Parser] = {
    "seeds": values.text,
    "store": str,
    "scope": values.choice(*SCOPES),
    "allow": values.pattern,
    "deny": values.pattern,
    "max_pages": values.limit,
    "max_depth": values.whole(0, 65_000),
    "max_site_pages": values.limit,
    "types": values.media_types,
    "sitemaps": values.switch,
    "order": ordering.order,
    "topic": ordering.topic,
    "sweep": values.text,
    "analyse": values.switch,
    "render": values.choice("never", "auto", "always"),
    "mode": values.choice("discover", "refresh", "continuous"),
    "swarm": values.text,
    "worker": values.text,
}

# Name: (default, parser).
SETTINGS: dict[str, tuple[Any, Parser]] = {
    "OPIC_ADDRESS_DELAY": (None, values.number()),
    "OPIC_ALLOW_NETWORKS": ([], values.text),
    "OPIC_CHROMIUM": ("", values.text),
    "OPIC_CONTACT": ("", values.text),
    "OPIC_DAMPING": (FrontierConfig.damping, values.number(0, 1)),
    "OPIC_DIRECTORY_WEIGHT": (FrontierConfig.directory_weight, values.number(0, 1)),
    "OPIC_DNS_SERVERS": ([], values.text),
    "OPIC_LEASE_SECONDS": (30, values.number(2, 3600)),
    "OPIC_LONGEST_INTERVAL": (Intervals.longest, values.duration),
    "OPIC_MAX_CALENDAR_PAGES": (FrontierConfig.max_calendar_pages, values.whole(0)),
    "OPIC_MAX_COMBINATIONS": (FrontierConfig.max_combinations, values.whole(0)),
    "OPIC_MAX_LINKS": (10_000, values.whole(1)),
    "OPIC_MAX_WAIT": (600, values.number()),
    "OPIC_RENDER_WAIT": (10, values.number()),
    "OPIC_RETRY_DELAY": (Politeness.retry_delay, values.number()),
    "OPIC_REVISIT_SHARE": (FrontierConfig.revisit_share, values.number(0, 1)),
    "OPIC_SHORTEST_INTERVAL": (Intervals.shortest, values.duration),
    "OPIC_STORE_ROOT": ("", values.text),
    "OPIC_SUFFIX_WEIGHTS": (None, ordering.suffix_weights),
    "OPIC_SWEEP_RATE": (20, values.number(0.01)),
}

_SCRAPY_SETTINGS: dict[str, Parser] = {
    "CONCURRENT_REQUESTS": values.whole(0),
    "CONCURRENT_REQUESTS_PER_DOMAIN": values.whole(1),
    "DEPTH_LIMIT": values.whole(0, 65_000),
    "DNS_TIMEOUT": values.number(0.001),
    "DOWNLOAD_DELAY": values.number(),
    "DOWNLOAD_MAXSIZE": values.whole(0),
    "DOWNLOAD_TIMEOUT": values.number(0.001),
    "REDIRECT_MAX_TIMES": values.whole(0, 250),
    "RETRY_TIMES": values.whole(0, 250),
    "ROBOTSTXT_OBEY": values.choice("true", "false", "1", "0"),
}
_RULES = {rule.name for rule in fields(Rules)}


@dataclass
class Options:
    store: Path
    seeds: str = ""
    sweep: str = ""
    mode: str = "discover"
    swarm: str = ""
    worker: str = ""
    analyse: bool = False
    max_pages: int | None = None
    rules: dict[str, Any] = field(default_factory=dict)  # those given; the store remembers the others


def read_options(
    settings: BaseSettings,
    given: Mapping[str, object],
    declared: Mapping[str, object],
    default_store: str = DEFAULT_STORE,
    *,
    spider_name: str = "opic",
) -> Options:
    """In order of precedence: `given` with -a, settings given with -s, `declared` by the spider, settings."""
    _check_settings(settings)
    for name in given:
        if name not in ARGUMENTS:
            raise UsageError(f"unknown argument {name!r}: {nearest(name, ARGUMENTS)}")
    found: dict[str, Any] = {}
    for name, parser in ARGUMENTS.items():
        setting = f"OPIC_{name.upper()}"
        on_command_line = (settings.getpriority(setting) or 0) >= SETTINGS_PRIORITIES["cmdline"]
        if given.get(name) is not None:
            found[name] = _parse(name, given[name], parser)
        elif declared.get(name) is not None and not on_command_line:
            found[name] = _parse(name, declared[name], parser)
        elif settings[setting] is not None:
            found[name] = _parse(setting, settings[setting], parser)
    if settings.getint("DEPTH_LIMIT"):
        found.setdefault("max_depth", settings.getint("DEPTH_LIMIT"))
    store = store_path(settings, found.pop("store", ""), default_store, spider_name)
    rules = {name: found.pop(name) for name in _RULES & set(found)}
    return Options(store, rules=rules, **found)


def frontier_config(
    settings: BaseSettings, options: Options, stored_rules: Mapping[str, Any]
) -> FrontierConfig:
    delay, address_delay = settings.getfloat("DOWNLOAD_DELAY"), settings["OPIC_ADDRESS_DELAY"]
    slots = settings.getdict("DOWNLOAD_SLOTS")
    politeness = Politeness(
        delay=delay,
        address_delay=delay / 4 if address_delay is None else float(address_delay),
        concurrency=settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN"),
        retries=settings.getint("RETRY_TIMES") if settings.getbool("RETRY_ENABLED") else 0,
        retry_delay=settings.getfloat("OPIC_RETRY_DELAY"),
        max_redirects=settings.getint("REDIRECT_MAX_TIMES"),
        obey_robots=settings.getbool("ROBOTSTXT_OBEY"),
        agent=product_token(settings["ROBOTSTXT_USER_AGENT"] or settings["USER_AGENT"] or ""),
        site_delays={
            host.removeprefix("www."): float(slot["delay"]) for host, slot in slots.items() if "delay" in slot
        },
    )
    return FrontierConfig(
        rules=replace(Rules(**stored_rules), **options.rules),
        politeness=politeness,
        damping=settings.getfloat("OPIC_DAMPING"),
        allow_networks=tuple(words(settings, "OPIC_ALLOW_NETWORKS")),
        max_calendar_pages=settings.getint("OPIC_MAX_CALENDAR_PAGES"),
        max_combinations=settings.getint("OPIC_MAX_COMBINATIONS"),
        suffix_weights=ordering.suffix_weights(settings["OPIC_SUFFIX_WEIGHTS"]),
        mode=options.mode,
        intervals=_intervals(settings),
        revisit_share=settings.getfloat("OPIC_REVISIT_SHARE"),
        revisit_budget=options.max_pages,
        directory_weight=settings.getfloat("OPIC_DIRECTORY_WEIGHT"),
    )


def _intervals(settings: BaseSettings) -> Intervals:
    shortest, longest = (values.duration(settings[f"OPIC_{end}_INTERVAL"]) for end in ("SHORTEST", "LONGEST"))
    if shortest > longest:
        raise UsageError(
            f"OPIC_SHORTEST_INTERVAL ({shortest:g} s) exceeds OPIC_LONGEST_INTERVAL ({longest:g} s)"
        )
    return Intervals(shortest, longest)


def _check_settings(settings: BaseSettings) -> None:
    known = [*SETTINGS, *(f"OPIC_{name.upper()}" for name in ARGUMENTS)]
    for name in settings:
        if str(name).startswith("OPIC_") and name not in known:
            raise UsageError(f"unknown setting {name!r}: {nearest(str(name), known)}")
    for name, parser in (_SCRAPY_SETTINGS | {name: parser for name, (_, parser) in SETTINGS.items()}).items():
        if settings[name] is not None:
            _parse(name, settings[name], parser)
    _intervals(settings)


def _parse(name: str, value: object, parser: Parser) -> Any:
    try:
        return parser(value)
    except ValueError as error:
        raise UsageError(f"bad value {redact(str(value))!r} for {name}: {error}") from None
