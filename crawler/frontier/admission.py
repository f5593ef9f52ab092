"""The kinds of rule that keep a URL out, the stored scope, and counts for each site."""

from collections.abc import Callable

import mmh3

from crawler.store.catalog import Catalog
from crawler.store.records import Page, PageFlag
from crawler.store.store import Store
from crawler.web import named_links
from crawler.web.outcome import IGNORED
from crawler.web.routes import ROUTE
from crawler.web.scope import Root, domain_of

STEERED = "steered"  # the rule of a family that `opic set` has set aside
# In a swarm: the URL lies in another member's slot; another member has visited it.
OTHER_WORKER, VISITED_BY_OTHER = "other_worker", "visited_by_other"
# The rules under which `learning` sets a URL aside.
YIELD_RULES = frozenset({"calendar", "query_combinations", "barren", "duplicate_parameter", STEERED})
# A site's pages under these are listed, so that a new robots.txt or a family's revival can let them in.
LISTED_RULES = YIELD_RULES | {"robots"}
# Rules that put a URL outside the crawl, so that it gets no cash. Limits such as max_depth do not.
BARRING_RULES = YIELD_RULES | {
    "scope",
    "allow",
    "deny",
    "url_length",
    "repeating_path",
    "repeating_query",
    ROUTE,
}
# Exclusions that other arguments or settings can undo.
REVERSIBLE = BARRING_RULES | {
    "max_depth",
    "max_site_pages",
    "type",
    "private_address",
    "robots",
    "redirect_chain",
    "assets",
    IGNORED,
}
# Refusals that the crawl's arguments did not ask for. A refresh counts a page that they keep stale.
IMPOSED_RULES = frozenset({"robots", "private_address", IGNORED})
# Rules that are about pages, and do not hold for a URL that a page needs as an asset.
PAGE_RULES = YIELD_RULES | {"scope", "allow", "max_depth", "max_site_pages", "type", OTHER_WORKER}
MOST_ASSET_HOPS = 12  # imports and redirects in a row, between a page and an asset


class StoredRoots:
    def __init__(self, catalog: Catalog) -> None:
        self.on_add: Callable[[Root], None] | None = None
        self._catalog = catalog

    def add(self, root: Root) -> bool:
        is_new = self._catalog.execute("INSERT OR IGNORE INTO roots VALUES (?, ?, ?)", root).rowcount > 0
        if is_new and self.on_add:
            self.on_add(root)
        return is_new

    def load_suffix_list(self) -> None:
        """Its first use takes a fifth of a second, so a resumed crawl does that before any request is out."""
        # An address needs no list.
        if host := self._catalog.value("SELECT host FROM roots WHERE host GLOB '*.*[a-z]*' LIMIT 1"):
            domain_of(f"http://{host}")

    def has_host(self, host: str) -> bool:
        return bool(self._catalog.value("SELECT 1 FROM roots WHERE host = ?", (host,)))

    def has_prefix(self, host: str, prefixes: list[str]) -> bool:
        query = f"SELECT 1 FROM roots WHERE host = ? AND prefix IN ({','.join('?' * len(prefixes))})"
        return bool(self._catalog.value(query, (host, *prefixes)))

    def has_domain(self, domain: str) -> bool:
        return bool(self._catalog.value("SELECT 1 FROM roots WHERE domain = ?", (domain,)))


def is_named(store: Store, allow: str, page: Page, url: str) -> bool:
    """Whether the user has asked for this very URL, as a seed or in `allow`."""
    if page.flags & PageFlag.SEED:
        return True
    return bool(allow) and named_links.is_named(
        allow, url, lambda: store.index.url(store.pages[page.referrer]) if page.referrer else ""
    )


def tally(catalog: Catalog, site_id: int, key: str, step: int = 1) -> int:
    """Count more of something on a site, and return the new count."""
    row = site_id, mmh3.hash64(key)[0] >> 16
    count: int = (catalog.value("SELECT count FROM tallies WHERE site_id = ? AND key = ?", row) or 0) + step
    catalog.execute("REPLACE INTO tallies VALUES (?, ?, ?)", (*row, count))
    return count
