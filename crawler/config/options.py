"""`Options`: the one typed model of a crawl's arguments and settings.

Each field declares its type, its parser and its default. To add an option, add a field.
"""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, get_type_hints

from crawler.analysis import selectors
from crawler.config import ordering
from crawler.config.sites import SiteOptions
from crawler.config.values import (
    MOST_WORKERS,
    choice,
    depth,
    duration,
    limit,
    media_types,
    number,
    parse_bool,
    pattern,
    share,
    slots,
    text,
    time_limit,
    whole,
    words,
)
from crawler.errors import UsageError
from crawler.formatting import nearest
from crawler.frontier.config import FrontierConfig, Intervals
from crawler.frontier.politeness import AutoThrottle, Politeness
from crawler.store.versions import MOST_VERSIONS
from crawler.web.depth import NO_DEPTH_LIMIT
from crawler.web.robots import product_token
from crawler.web.scope import SCOPES, Rules
from crawler.web.urls import redact

Parser = Callable[[object], Any]


@dataclass
class _Arguments:
    """Spider arguments. Each is also the setting `OPIC_<NAME>`. The store remembers `Rules` and selectors.

    After the parser come the placeholder and the meaning that `opic crawl --help` shows.
    """

    config: Annotated[
        str | None, str, "FILE", "a crawl file in TOML; '' for none (default: that of the store's last run)"
    ] = None
    seeds: Annotated[str, text, "SEEDS", "a file of URLs, or URLs"] = ""
    store: Annotated[str, str] = ""
    scope: Annotated[str, choice(*SCOPES), "SCOPE", "where links may lead: prefix, host, domain or web"] = (
        Rules.scope
    )
    allow: Annotated[str, pattern, "REGEX", "fetch only URLs that match"] = Rules.allow
    deny: Annotated[str, pattern, "REGEX", "fetch no URL that matches"] = Rules.deny
    max_pages: Annotated[int | None, limit, "N", "page requests in this run"] = None
    max_time: Annotated[float | None, time_limit, "TIME", "how long this run lasts, such as 10m"] = None
    max_depth: Annotated[int, depth, "N", "links from a seed"] = Rules.max_depth
    max_site_pages: Annotated[int | None, limit, "N", "pages for each site, over all runs"] = (
        Rules.max_site_pages
    )
    types: Annotated[str, media_types, "TYPES", "media types to keep"] = Rules.types
    sitemaps: Annotated[bool, parse_bool, "[BOOL]", "read sitemaps"] = Rules.sitemaps
    assets: Annotated[
        bool, parse_bool, "[BOOL]", "also fetch the styles, scripts, images and fonts that pages need"
    ] = Rules.assets
    order: Annotated[str, ordering.order, "ORDER", "opic, bfs, dfs, location or a class"] = Rules.order
    topic: Annotated[str, ordering.topic, "WORDS", "words that steer the crawl"] = Rules.topic
    sweep: Annotated[str, text, "RANGES", "address ranges to try for web servers"] = ""
    analyse: Annotated[bool, parse_bool, "[BOOL]", "analyse pages while crawling"] = False
    content: Annotated[
        str | None, selectors.parse, "CSS", "a page's main regions (default: found automatically)"
    ] = None
    remove: Annotated[
        str | None, selectors.parse, "CSS", "parts of a page to leave out (default: found automatically)"
    ] = None
    render: Annotated[
        str, choice("never", "auto", "always"), "WHEN", "render pages in Chromium: never, auto or always"
    ] = Rules.render
    versions: Annotated[int, whole(0, MOST_VERSIONS), "N", "earlier copies kept of each page"] = (
        Rules.versions
    )
    changes: Annotated[
        str,
        choice("content", "all"),
        "RULE",
        "what counts as a change: content, or all visible text and links",
    ] = Rules.changes
    mode: Annotated[
        str, choice("discover", "refresh", "continuous"), "MODE", "discover, refresh or continuous"
    ] = "discover"
    swarm: Annotated[str, text, "URL", "the Redis URL of a swarm to join"] = ""
    worker: Annotated[str, text, "NAME", "this worker's name in the swarm"] = ""


@dataclass
class _OwnSettings:
    """The crawler's settings, each named `OPIC_<NAME>`."""

    address_delay: Annotated[float | None, number()] = None
    allow_networks: Annotated[tuple[str, ...], words] = ()
    chromium: Annotated[str, text] = ""
    contact: Annotated[str, text] = ""
    damping: Annotated[float, number(0, 1)] = FrontierConfig.damping
    detect_walls: Annotated[bool, parse_bool] = True
    directory_weight: Annotated[float, number(0, 1)] = FrontierConfig.directory_weight
    dns_servers: Annotated[tuple[str, ...], words] = ()
    fail_above: Annotated[float | None, share] = None
    lease_seconds: Annotated[float, number(2, 3600)] = 30.0
    longest_interval: Annotated[float, duration] = Intervals.longest
    max_barren_pages: Annotated[int, whole(1)] = FrontierConfig.max_barren_pages
    max_calendar_pages: Annotated[int, whole(0)] = FrontierConfig.max_calendar_pages
    max_combinations: Annotated[int, whole(0)] = FrontierConfig.max_combinations
    max_links: Annotated[int, whole(1)] = 10_000
    max_wait: Annotated[float, number()] = 600
    render_rounds: Annotated[int, whole(0)] = 100
    render_wait: Annotated[float, number()] = 10
    retry_delay: Annotated[float, number()] = Politeness.retry_delay
    revisit_share: Annotated[float, number(0, 1)] = FrontierConfig.revisit_share
    shortest_interval: Annotated[float, duration] = Intervals.shortest
    store_root: Annotated[str, text] = ""
    suffix_weights: Annotated[dict[str, float] | None, ordering.suffix_weights] = None
    sweep_rate: Annotated[float, number(0.01)] = 20
    workers: Annotated[int, whole(0, MOST_WORKERS)] = 0


@dataclass
class _ScrapySettings:
    """Scrapy's settings that the crawler acts on itself. Their defaults are Scrapy's or the add-on's."""

    autothrottle_enabled: Annotated[bool, parse_bool] = False
    autothrottle_max_delay: Annotated[float, number()] = AutoThrottle.max_delay
    autothrottle_start_delay: Annotated[float, number()] = AutoThrottle.start_delay
    autothrottle_target_concurrency: Annotated[float, number()] = AutoThrottle.target_concurrency
    concurrent_requests: Annotated[int, whole(0)] = 0
    concurrent_requests_per_domain: Annotated[int, whole(1)] = 1
    depth_limit: Annotated[int, whole(0, 65_000)] = 0
    dns_timeout: Annotated[float, number(0.001)] = 10
    download_delay: Annotated[float, number()] = 0.0
    download_maxsize: Annotated[int, whole(0)] = 0
    download_slots: Annotated[dict[str, Any], slots] = field(default_factory=dict)
    download_timeout: Annotated[float, number(0.001)] = 60
    redirect_max_times: Annotated[int, whole(0, 250)] = 0
    retry_enabled: Annotated[bool, parse_bool] = False
    retry_times: Annotated[int, whole(0, 250)] = 0
    robotstxt_obey: Annotated[bool, parse_bool] = False
    robotstxt_user_agent: Annotated[str, str] = ""
    user_agent: Annotated[str, str] = ""


def _metadata(model: type) -> dict[str, tuple[Any, ...]]:
    return {name: hint.__metadata__ for name, hint in get_type_hints(model, include_extras=True).items()}


ARGUMENTS: dict[str, Parser] = {name: parser for name, (parser, *_) in _metadata(_Arguments).items()}
USAGE = {name: usage for name, (_, *usage) in _metadata(_Arguments).items() if usage}
# Every setting that is read, with its field and parser.
SETTINGS = {
    f"{prefix}{name.upper()}": (name, parser)
    for prefix, model in (("", _ScrapySettings), ("OPIC_", _OwnSettings), ("OPIC_", _Arguments))
    for name, (parser, *_) in _metadata(model).items()
}
OWN_DEFAULTS = {f"OPIC_{one.name.upper()}": one.default for one in fields(_OwnSettings)}


@dataclass
class Options(_Arguments, _OwnSettings, _ScrapySettings):
    """Every argument and setting of one run, checked."""

    rules: dict[str, Any] = field(default_factory=dict)  # the fields of `Rules` that this run was given
    is_default_store: bool = False  # nothing has named it
    sites: dict[str, SiteOptions] = field(default_factory=dict)  # of the crawl file, by host or host:port

    def frontier_config(self, stored_rules: Rules) -> FrontierConfig:
        delay = self.download_delay
        delays = [(host, site.delay) for host, site in self.sites.items()]
        delays += [(host, slot.get("delay")) for host, slot in self.download_slots.items()]
        politeness = Politeness(
            delay=delay,
            address_delay=delay / 4 if self.address_delay is None else self.address_delay,
            concurrency=self.concurrent_requests_per_domain,
            retries=self.retry_times if self.retry_enabled else 0,
            retry_delay=self.retry_delay,
            max_redirects=self.redirect_max_times,
            obey_robots=self.robotstxt_obey,
            agent=product_token(self.robotstxt_user_agent or self.user_agent),
            site_delays={
                host.removeprefix("www."): float(delay) for host, delay in delays if delay is not None
            },
        )
        if self.autothrottle_enabled and self.autothrottle_target_concurrency:
            politeness = AutoThrottle(
                **vars(politeness),
                start_delay=self.autothrottle_start_delay,
                max_delay=self.autothrottle_max_delay,
                target_concurrency=self.autothrottle_target_concurrency,
            )
        return FrontierConfig(
            rules=replace(stored_rules, **self.rules),
            politeness=politeness,
            damping=self.damping,
            allow_networks=self.allow_networks,
            max_barren_pages=self.max_barren_pages,
            max_calendar_pages=self.max_calendar_pages,
            max_combinations=self.max_combinations,
            suffix_weights=ordering.suffix_weights(self.suffix_weights),
            directory_weight=self.directory_weight,
            mode=self.mode,
            intervals=Intervals(self.shortest_interval, self.longest_interval),
            revisit_share=self.revisit_share,
            revisit_budget=self.max_pages,
        )

    def restrict_to_requests(self, keeps_seeds: bool) -> None:
        """Drop what a crawl file says about a whole crawl, for a run that fetches single pages."""
        self.mode, self.workers, self.analyse = "discover", 0, False
        self.max_pages = self.max_time = None
        self.sweep = self.swarm = self.worker = ""
        self.seeds = self.seeds if keeps_seeds else ""

    def restrict_to_stock_spider(self) -> None:
        """Refuse what makes no sense for a spider that makes its own requests, and lift the scope."""
        given = [name for name in self.rules if name not in ("max_depth", "max_site_pages")]
        given += [
            name
            for name in ("config", "seeds", "sweep", "swarm", "workers", *selectors.NAMES)
            if getattr(self, name)
        ]
        if self.mode != "discover":
            given.append("mode")
        if given:
            raise UsageError(
                f"OPIC_{given[0].upper()} needs an OpicSpider: a plain spider makes its own requests"
            )
        unlimited = {"scope": "web", "sitemaps": False, "max_depth": NO_DEPTH_LIMIT, "max_site_pages": None}
        self.rules = unlimited | self.rules


def read_options(
    settings: Mapping[str, Any],
    given: Mapping[str, object],
    declared: Mapping[str, object],
    above_spider: Container[str],
) -> Options:
    """In order of precedence: `given` with -a, settings `above_spider`, `declared` by it, other settings."""
    own = [name for name in SETTINGS if name.startswith("OPIC_")]
    for name in map(str, settings):
        if name.startswith("OPIC_") and name not in own:
            raise UsageError(f"unknown setting {name!r}: {nearest(name, own)}")
    for name in given:
        if name not in ARGUMENTS:
            raise UsageError(f"unknown argument {name!r}: {nearest(name, ARGUMENTS)}")
    found: dict[str, Any] = {}
    for setting, (name, parser) in SETTINGS.items():
        if given.get(name) is not None:
            found[name] = _parse(name, given[name], parser)
        elif declared.get(name) is not None and setting not in above_spider:
            found[name] = _parse(name, declared[name], parser)
        elif settings.get(setting) is not None:
            found[name] = _parse(setting, settings[setting], parser)
    if found.get("depth_limit"):
        found.setdefault("max_depth", found["depth_limit"])
    options = Options(
        **found, rules={one.name: found[one.name] for one in fields(Rules) if one.name in found}
    )
    if (shortest := options.shortest_interval) > (longest := options.longest_interval):
        raise UsageError(
            f"OPIC_SHORTEST_INTERVAL ({shortest:g} s) exceeds OPIC_LONGEST_INTERVAL ({longest:g} s)"
        )
    return options


def _parse(name: str, value: object, parser: Parser) -> Any:
    try:
        return parser(value)
    except ValueError as error:
        raise UsageError(f"bad value {redact(str(value))!r} for {name}: {error}") from None
