"""Whether a URL may be queued: the scope, the limits, and the trap rules that count earlier URLs."""

import re

import mmh3

from crawler.store.catalog import Catalog
from crawler.web.scope import Root
from crawler.web.traps import is_dated, query_family, shape

# Rules that put a URL outside the crawl, so that it gets no cash. Limits such as max_depth do not.
BARRING_RULES = frozenset(
    {"scope", "allow", "deny", "url_length", "repeating_path", "calendar", "query_combinations"}
)
# Exclusions that other arguments or settings can undo.
REVERSIBLE = BARRING_RULES | {
    "max_depth",
    "max_site_pages",
    "type",
    "private_address",
    "robots",
    "redirect_chain",
}

_CALENDAR_WORDS = re.compile(r"(?i)calend|kalend|agenda|\bcal\b|\b(?:day|week|month|year)\b")


class StoredRoots:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def add(self, root: Root) -> bool:
        return self._catalog.execute("INSERT OR IGNORE INTO roots VALUES (?, ?, ?)", root).rowcount > 0

    def has_host(self, host: str) -> bool:
        return bool(self._catalog.value("SELECT 1 FROM roots WHERE host = ?", (host,)))

    def has_prefix(self, host: str, prefixes: list[str]) -> bool:
        query = f"SELECT 1 FROM roots WHERE host = ? AND prefix IN ({','.join('?' * len(prefixes))})"
        return bool(self._catalog.value(query, (host, *prefixes)))

    def has_domain(self, domain: str) -> bool:
        return bool(self._catalog.value("SELECT 1 FROM roots WHERE domain = ?", (domain,)))


def tally(catalog: Catalog, site_id: int, key: str, step: int = 1) -> int:
    """Count more of something on a site, and return the new count."""
    row = site_id, tally_key(key)
    count: int = (catalog.value("SELECT count FROM tallies WHERE site_id = ? AND key = ?", row) or 0) + step
    catalog.execute("REPLACE INTO tallies VALUES (?, ?, ?)", (*row, count))
    return count


def take_quota(catalog: Catalog, site_id: int, key: str, quota: int) -> bool:
    """Count one more, unless the quota is used up. Refusals are not counted, so raising it makes room."""
    return tally(catalog, site_id, key, 0) < quota and tally(catalog, site_id, key) > 0


def tally_key(key: str) -> int:
    return mmh3.hash64(key)[0] >> 16


def looks_like_calendar(path: str) -> bool:
    return is_dated(path) or (_CALENDAR_WORDS.search(path) is not None and any(map(str.isdigit, path)))


def area(path: str) -> str:
    """A coarse part of a site, which a trap cannot leave by inventing names: its first directory."""
    folders, mark, _ = path.partition("?")
    return shape(folders[: folders.find("/", 1) + 1]) + mark


def is_calendar_step(source_path: str, path: str) -> bool:
    """For a source that `looks_like_calendar`: whether the link leads on to more of the same."""
    return looks_like_calendar(path) and (shape(path) == shape(source_path) or not _has_slug(path))


def _has_slug(path: str) -> bool:
    last = path.partition("?")[0].rstrip("/").rpartition("/")[2]
    return "?" not in path and re.search(r"[^\W\d]{3}", last.partition(".")[0]) is not None


def combination_parts(path: str) -> tuple[str, list[str]] | None:
    """A query of three or more parameters, as its family and its parameters."""
    if path.count("&") < 2 or (family := query_family(path)) is None:
        return None
    return family, path.partition("?")[2].split("&")
