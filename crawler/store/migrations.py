"""What a store of an earlier release needs to be used by this one.

A writer upgrades the catalog once, as it opens it. A reader may change nothing, so stored rules are
brought up to date as they are read, until a run saves them again.
"""

from dataclasses import replace

from crawler.store.catalog import Catalog
from crawler.store.records import FORMAT_VERSION
from crawler.web.depth import NO_DEPTH_LIMIT
from crawler.web.scope import Rules

_FORMER_DEFAULT_DEPTH = 25
_DEPTH_IS_MEANT = "depth_is_meant"  # a catalog entry that stores with the former default lack


def upgrade(catalog: Catalog) -> None:
    """Add the tables and indexes of later formats, in one transaction: a kill leaves the old format whole."""
    if catalog.version < FORMAT_VERSION:
        catalog.create_tables()
        catalog.set("totals", catalog.get("totals", {}) | {"summarised": False})
        catalog.commit()


def current_rules(catalog: Catalog, stored: Rules) -> Rules:
    """What the catalog's stored rules mean today."""
    return stored if catalog.get(_DEPTH_IS_MEANT) else without_former_depth(stored)


def mark_rules_current(catalog: Catalog) -> None:
    catalog.set(_DEPTH_IS_MEANT, True)


def without_former_depth(rules: Rules) -> Rules:
    """Lift the depth limit that the first release stored when it was given none."""
    return replace(rules, max_depth=NO_DEPTH_LIMIT) if rules.max_depth == _FORMER_DEFAULT_DEPTH else rules
