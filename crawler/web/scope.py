"""The scope rules. Each has a name, which is recorded as the reason when it refuses a URL."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

from crawler.web import documents
from crawler.web.addresses import literal_address
from crawler.web.depth import NO_DEPTH_LIMIT
from crawler.web.routes import ROUTE, document_of, is_route, without_query
from crawler.web.traps import trap_rule
from crawler.web.urls import host_of, split

if TYPE_CHECKING:
    from tldextract import ExtractResult

T = TypeVar("T")

SCOPES = ("prefix", "host", "domain", "web")
_FILE = re.compile(
    r"\.(?:s?html?|xhtml|php|aspx?|jsp|txt|pdf|xml|md|csv|rtf|epub|od[tsp]|(?:doc|xls|ppt)x?)$", re.IGNORECASE
)
DOCUMENTS = "documents"  # in `types`, it stands for every type of document that is read
DEFAULT_TYPES = ("text/html", "application/xhtml+xml", "text/plain", DOCUMENTS)


@dataclass(frozen=True)
class Rules:
    """The arguments that a store remembers from one run to the next."""

    scope: str = "host"
    allow: str = ""
    deny: str = ""
    max_depth: int = NO_DEPTH_LIMIT
    max_site_pages: int | None = None
    types: str = ",".join(DEFAULT_TYPES)
    sitemaps: bool = True
    order: str = "opic"
    topic: str = ""
    render: str = "never"
    assets: bool = False
    versions: int = 5
    changes: str = "content"


def type_filter(types: str) -> Callable[[str], bool]:
    """Whether a media type is among the `types` of the rules."""
    kinds = {documents.ALIASES.get(kind, kind) for kind in types.split(",")}
    if DOCUMENTS in kinds:
        kinds |= documents.TYPES
    return lru_cache(256)(lambda kind: not kinds.isdisjoint((kind, f"{kind.partition('/')[0]}/*", "*/*")))


class Root(NamedTuple):
    """What one seed adds to the scope."""

    host: str
    prefix: str
    domain: str


class Roots(Protocol):
    def has_host(self, host: str) -> bool: ...
    def has_prefix(self, host: str, prefixes: list[str]) -> bool: ...
    def has_domain(self, domain: str) -> bool: ...


def host_key(site: str) -> str:
    """The site without its scheme and `www.`. The port stays, since another port is another host."""
    return site.partition("://")[2].removeprefix("www.")


def for_site(by_host: Mapping[str, T], site: str) -> T | None:
    """The site's entry in a table by host key. An entry without a port stands for the other ports too."""
    key = host_key(site)
    return by_host.get(key if key in by_host else without_port(key))


def without_port(host: str) -> str:
    return host if host.endswith("]") else host.rpartition(":")[0] or host


def site_names(host: str) -> list[str]:
    """The sites that share a host key."""
    return [f"{scheme}://{www}{host}" for scheme in ("https", "http") for www in ("", "www.")]


@cache
def _split_name() -> "Callable[[str], ExtractResult]":
    from tldextract import TLDExtract

    return TLDExtract(suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True)


def domain_of(site: str) -> str:
    host = host_of(site)
    if "." not in host or literal_address(host):
        return host
    return _split_name()(host).top_domain_under_public_suffix or ".".join(host.split(".")[-2:])


def is_public_suffix(domain: str) -> bool:
    """Whether anyone may register a name under it, as under `com` or `co.uk`."""
    return not _split_name()(domain).domain


def root_of(url: str) -> Root:
    site, path = split(document_of(url))
    directory = path.partition("?")[0].rpartition("/")[0]
    return Root(host_key(site), f"{directory}/", domain_of(site))


def folder_root(url: str) -> Root:
    """The root of the URL itself and of whatever lies below it: `/docs/` for `/docs`."""
    site, path = split(document_of(url))
    return Root(host_key(site), f"{path.partition('?')[0].removesuffix('/')}/", domain_of(site))


def first_root(url: str) -> Root:
    """A seed's root until it has answered. `/docs` may be a folder, so it does not yet admit all of `/`."""
    return root_of(url) if _FILE.search(without_query(split(url)[1])) else folder_root(url)


def _directories(path: str) -> list[str]:
    path = without_query(path) + "/"  # /docs belongs to the prefix /docs/
    return [path[: at + 1] for at, character in enumerate(path) if character == "/"][:100]


class Patterns:
    """The rules that follow from a URL alone."""

    def __init__(self, rules: Rules) -> None:
        self._allow = re.compile(rules.allow).search if rules.allow else None
        self._deny = re.compile(rules.deny).search if rules.deny else None
        self._renders = rules.render != "never"

    def route_refusal(self, url: str) -> str | None:
        """It holds even for a seed, since without a browser a route shows only its document."""
        return ROUTE if not self._renders and is_route(url) else None

    def refusal(self, url: str, site: str, path: str, from_seed: bool = False) -> str | None:
        """The name of the rule that refuses the URL, if any. `allow` exempts a seed's redirect target."""
        if self._deny and self._deny(url):
            return "deny"
        if self._allow and not from_seed and not self._allow(url):
            return "allow"
        return trap_rule(site, path) or self.route_refusal(url)


class Scope:
    def __init__(self, rules: Rules, roots: Roots) -> None:
        self._kind = rules.scope
        self.patterns = Patterns(rules)
        self._roots = roots
        self.has_site = lru_cache(50_000)(self._has_site)

    def roots_changed(self) -> None:
        self.has_site.cache_clear()

    def refusal(self, url: str, site: str, path: str, *, from_seed: bool = False) -> str | None:
        """The name of the first rule that refuses the URL, if any."""
        if not self.has_site(site):
            return "scope"
        if self._kind == "prefix" and not self._roots.has_prefix(host_key(site), _directories(path)):
            return "scope"
        return self.patterns.refusal(url, site, path, from_seed)

    def _has_site(self, site: str) -> bool:
        if self._kind == "domain":
            return self._roots.has_domain(domain_of(site))
        return self._kind == "web" or self._roots.has_host(host_key(site))
