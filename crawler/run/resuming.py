"""What a run takes on from its store. An unrelated crawl is refused, and any other is told."""

import logging
import shlex
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from crawler.analysis import selectors
from crawler.config.crawl_file import CrawlFile
from crawler.config.options import Options
from crawler.errors import UsageError
from crawler.frontier.admission import StoredRoots
from crawler.frontier.config import stored_rules
from crawler.store.catalog import Catalog
from crawler.store.store import Store, storage_errors
from crawler.web.scope import Rules, Scope, host_key

logger = logging.getLogger(__name__)

_SPIDERS = "spiders"  # a catalog entry: the names of all that have crawled into the store


def refuse_foreign_crawl(directory: Path, spider: str, seed_sites: Iterable[str]) -> None:
    """For the default store, where a new crawl would take on the pages and limits of an unrelated one."""
    try:
        store = Store(directory)
    except UsageError:  # it holds nothing yet
        return
    with store, storage_errors(directory):
        if not (host := store.catalog.value("SELECT host FROM roots LIMIT 1")):
            return
        if spider != "opic" and spider not in (spiders := _spiders(store.catalog)):
            what = f"the spider {spiders[0]}, not of {spider}"
        elif _are_foreign(store, seed_sites):
            what = f"{host}, and none of these seeds belongs to it"
        else:
            return
    raise UsageError(
        f"{directory} holds a crawl of {what}. Start a separate crawl with --store DIR, "
        f"or add to that one with --store {directory}"
    )


def claim(store: Store, spider: str, is_stock: bool) -> None:
    """Record that the spider crawls into the store. A stock spider shares its store with no other."""
    catalog = store.catalog
    owner, was_stock = catalog.get("spider", [spider, is_stock])
    if was_stock != is_stock or (is_stock and owner != spider):
        raise UsageError(
            f"the store {store.directory} belongs to the spider {owner}; name another for {spider}"
        )
    if owner != spider and spider != "opic":
        logger.warning(
            "%s gets only pages that %s has not fetched; `opic replay` has the rest", spider, owner
        )
    catalog.set(_SPIDERS, list(dict.fromkeys([*_spiders(catalog), spider])))
    catalog.set("spider", [spider, is_stock])


def remembered_arguments(catalog: Catalog, options: Options, file: CrawlFile) -> list[str]:
    """Those in force that this run was not given and that are not defaults, each as `name=value`."""
    defaults, chosen = asdict(Rules()), selectors.stored(catalog)
    found: dict[str, object] = {"config": file.name} if file.name and options.config is None else {}
    for name, value in asdict(stored_rules(catalog)).items():
        if name not in options.rules and value != defaults[name]:
            found[name] = str(value).lower() if isinstance(value, bool) else value
    for name in selectors.NAMES:
        if chosen.get(name) and getattr(options, name) is None:
            found[name] = chosen[name]
    return [f"{name}={shlex.quote(str(value))}" for name, value in found.items()]


def _spiders(catalog: Catalog) -> list[str]:
    return list(catalog.get(_SPIDERS) or catalog.get("spider", [])[:1])


def _are_foreign(store: Store, sites: Iterable[str]) -> bool:
    rules, roots = stored_rules(store.catalog), StoredRoots(store.catalog)
    scope, has_seeds = Scope(rules, roots), False
    for site in sites:
        has_seeds = True
        if rules.scope != "web":
            is_known = scope.has_site(site)
        else:  # which admits anything
            is_known = roots.has_host(host_key(site)) or bool(store.index.site_id(site))
        if is_known:
            return False
    return has_seeds
