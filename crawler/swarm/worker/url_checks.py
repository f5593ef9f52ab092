"""What a partition needs to know of a URL and cannot work out in Lua."""

import time
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

from crawler.frontier import admission, orders
from crawler.frontier.config import FrontierConfig
from crawler.store.records import UNIT, SiteFlag
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.keys import page_key, site_byte
from crawler.swarm.redis.records import PageRecord
from crawler.web.outcome import Outcome
from crawler.web.scope import Patterns, domain_of, host_key, root_of
from crawler.web.seeds import Seed
from crawler.web.urls import split

Facts = dict[str, Any]

_RECENT_URLS = 60_000
_UNTOLD = 1 << 20
_FORECAST_SECONDS = 10.0


def tally_name(text: str) -> str:
    """As text, since Lua would round so long a number when it joins it to the site's name."""
    return str(admission.tally_key(text))


class UrlChecker:
    def __init__(self, config: FrontierConfig, now: float) -> None:
        rules = config.rules
        self._patterns = Patterns(rules, time.gmtime(now).tm_year)
        self._domain_of = lru_cache(50_000)(domain_of) if rules.scope == "domain" else None
        self._is_custom = rules.order not in orders.ORDERS
        self._rank = orders.url_ranker(config) if self._is_custom or rules.order == "location" else None
        self._told: dict[str, int] = {}  # the depth of the nearest page that gave each link
        self.link = lru_cache(_RECENT_URLS)(self._link)

    def _link(self, url: str) -> tuple[bytes, Facts]:
        """The facts are shared between calls, and must not be changed."""
        (site, path), facts = split(url), Facts()
        if rule := self._patterns.refusal(url, site, path):
            facts["rule"] = rule
            if rule == "allow":
                facts["rule_from_seed"] = self._patterns.refusal(url, site, path, from_seed=True) or False
        if parts := admission.combination_parts(path):
            facts["family"] = tally_name(parts[0])
            facts["parameters"] = [tally_name(f"{parts[0]}?{parameter}") for parameter in parts[1]]
        if self._domain_of:
            facts["domain"] = self._domain_of(site)
        if self._rank and not self._is_custom:
            facts["rank"] = self._rank(url, 0, UNIT)
        return page_key(url), facts

    def arrival(self, url: str, with_root: bool = False) -> list[Any]:
        """The start of most messages: key, URL and facts."""
        key, facts = self.link(url)
        return [key, url, facts | {"root": root_of(url)} if with_root else facts]

    def seed(self, seed: Seed) -> list[Any]:
        flags = SiteFlag.SEED | (SiteFlag.LOGIN if seed.credentials else 0)
        fallback = self.seed(Seed(seed.fallback, None, None)) if seed.fallback else False
        return [*self.arrival(seed.url, with_root=True), flags, fallback]

    def review(self, entry: PageRecord) -> tuple[bytes, Facts]:
        key, facts = self.link(entry.url)
        if self._rank and self._is_custom:
            facts = facts | {"rank": self._rank(entry.url, entry.depth, entry.cash)}
        return key, facts

    def links(self, url: str, outcome: Outcome, depth: int, first_visit: bool) -> dict[str, Any]:
        """All that `follow_links` needs. A link that Redis has heard of, from no deeper, is only a key."""
        path, pairs, told = split(url)[1], list(map(self.link, outcome.links)), self._told
        in_calendar, news = admission.looks_like_calendar(path), []
        for at, link in enumerate(outcome.links):
            if outcome.weights or told.get(link, _UNTOLD) > depth:
                facts = pairs[at][1]
                if in_calendar and admission.is_calendar_step(path, split(link)[1]):
                    facts = facts | {"step": True}
                news.append((at + 1, link, facts or False))
        may_be_stale = first_visit and outcome.template_hash is not None
        return {
            "keys": [key for key, _ in pairs],
            "news": news,
            "barred": {},
            "weights": list(map(float, outcome.weights)) if outcome.weights else False,
            "skeleton": may_be_stale and tally_name(f"text {outcome.template_hash}"),
            "area": may_be_stale and tally_name(f"area {admission.area(path)}"),
        }

    def note_told(self, found: dict[str, Any], depth: int) -> None:
        """Redis has taken what `links` gave."""
        if len(self._told) > _RECENT_URLS:
            self.forget_told()
        self._told.update({link: depth for _, link, _ in found["news"]})

    def forget_told(self) -> None:
        self._told.clear()


class ScopeForecast:
    """Which sites of other partitions lie outside the scope. It steers cash, and never keeps a URL out."""

    def __init__(self, client: SwarmClient, scope: str) -> None:
        self._client = client
        self._scope = scope
        self._inside: dict[str, bool] = {}
        self._expires = 0.0

    def forget(self) -> None:
        self._expires = 0.0

    def outside(self, urls: Collection[str]) -> set[str]:
        if self._scope == "web":
            return set()
        sites = {url: split(url)[0] for url in urls}
        self._look_up(set(sites.values()))
        return {url for url, site in sites.items() if not self._inside[site]}

    def _look_up(self, sites: Iterable[str]) -> None:
        client = self._client
        if client.now() >= self._expires:
            self._inside, self._expires = {}, client.now() + _FORECAST_SECONDS
        unknown = [site for site in sites if site not in self._inside]
        commands = [
            ("SISMEMBER", client.key("roots", client.partition_of(site_byte(site))), self._root(site))
            for site in unknown
        ]
        self._inside.update(zip(unknown, map(bool, client.redis.ask_all(commands)), strict=True))

    def _root(self, site: str) -> str:
        return f"d {domain_of(site)}" if self._scope == "domain" else f"h {host_key(site)}"
