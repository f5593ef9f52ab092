"""The checks on a URL that Lua cannot make: patterns, domains and ranks."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

from crawler.frontier import orders
from crawler.frontier.config import FrontierConfig
from crawler.store.records import UNIT, SiteFlag
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.keys import page_key, site_byte
from crawler.swarm.redis.records import PageRecord
from crawler.web.outcome import Outcome
from crawler.web.scope import Patterns, domain_of, first_root, host_key, root_of
from crawler.web.seeds import Seed
from crawler.web.urls import split

Checks = dict[str, Any]

_RECENT_URLS = 60_000
_NEVER_SENT = 1 << 20
_FORECAST_SECONDS = 10.0


class UrlChecker:
    def __init__(self, config: FrontierConfig) -> None:
        rules = config.rules
        self._patterns = Patterns(rules)
        self._domain_of = lru_cache(50_000)(domain_of) if rules.scope == "domain" else None
        self._is_custom = rules.order not in orders.ORDERS
        self._rank = orders.url_ranker(config) if self._is_custom or rules.order == "location" else None
        self._sent: dict[str, int] = {}  # the depth of the shallowest page from which each link was sent
        self.link = lru_cache(_RECENT_URLS)(self._link)

    def _link(self, url: str) -> tuple[bytes, Checks]:
        """The URL's key and checks. The result is cached, so callers must not change it."""
        (site, path), checks = split(url), Checks()
        if rule := self._patterns.refusal(url, site, path):
            checks["rule"] = rule
            if rule == "allow":
                checks["rule_from_seed"] = self._patterns.refusal(url, site, path, from_seed=True) or False
        if self._domain_of:
            checks["domain"] = self._domain_of(site)
        if self._rank and not self._is_custom:
            checks["rank"] = self._rank(url, 0, UNIT)
        return page_key(url), checks

    def arrival(self, url: str, with_root: bool = False) -> list[Any]:
        """The start of most messages: key, URL and checks."""
        key, checks = self.link(url)
        if with_root:
            checks = checks | {"root": root_of(url), "first_root": first_root(url)}
        return [key, url, checks]

    def seed(self, seed: Seed) -> list[Any]:
        flags = SiteFlag.SEED | (SiteFlag.LOGIN if seed.credentials else 0)
        fallback = self.seed(Seed(seed.fallback, None, None)) if seed.fallback else False
        return [*self.arrival(seed.url, with_root=True), flags, fallback]

    def review(self, record: PageRecord) -> tuple[bytes, Checks]:
        key, checks = self.link(record.url)
        if self._rank and self._is_custom:
            checks = checks | {"rank": self._rank(record.url, record.depth, record.cash)}
        return key, checks

    def links(self, outcome: Outcome, depth: int) -> dict[str, Any]:
        """The input of Lua's `follow_links`. A link already sent from no greater depth is only a key."""
        pairs, sent = list(map(self.link, outcome.links)), self._sent
        new_links = [
            (at + 1, link, pairs[at][1] or False)
            for at, link in enumerate(outcome.links)
            if outcome.weights or sent.get(link, _NEVER_SENT) > depth
        ]
        return {
            "keys": [key for key, _ in pairs],
            "new_links": new_links,
            "barred": {},
            "weights": list(map(float, outcome.weights)) if outcome.weights else False,
        }

    def note_sent(self, found: dict[str, Any], depth: int) -> None:
        """Call when Redis has accepted the result of `links`."""
        if len(self._sent) > _RECENT_URLS:
            self.forget_sent()
        self._sent.update({link: depth for _, link, _ in found["new_links"]})

    def forget_sent(self) -> None:
        self._sent.clear()


class ScopeForecast:
    """A cached view of the scope in other partitions. It directs cash, and never excludes a URL."""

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
        commands = [("SISMEMBER", client.key_for("roots", site_byte(at)), self._root(at)) for at in unknown]
        self._inside.update(zip(unknown, map(bool, client.redis.ask_all(commands)), strict=True))

    def _root(self, site: str) -> str:
        return f"d {domain_of(site)}" if self._scope == "domain" else f"h {host_key(site)}"
