"""The CSS selectors `content` and `remove`, which a store remembers for the analysis of its pages."""

import re
from collections.abc import Mapping
from typing import Any

from crawler.store.catalog import Catalog
from crawler.web.scope import for_site
from crawler.web.urls import split

NAMES = ("content", "remove")
_ENTRY = "selectors"  # apart from `rules`, whose keys earlier releases must know


def parse(value: object) -> str:
    """A list of selectors, or text with commas, as one selector list. Empty text means none."""
    text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value).strip()
    if text:
        from cssselect import SelectorError
        from lxml import etree
        from lxml.cssselect import CSSSelector

        try:
            selector = CSSSelector(text, translator="html")
            selector(etree.Element("html"))
        except (SelectorError, etree.XPathError, RecursionError, ValueError) as error:
            raise ValueError(f"expected CSS selectors such as 'main, .post' ({error})") from None
        if re.search(r"[\w-]:[\w*]", re.sub(r"'[^']*'|\"[^\"]*\"", "", selector.path)):
            raise ValueError("expected CSS selectors without a namespace")  # it would fail on a page
    return text


def stored(catalog: Catalog) -> dict[str, Any]:
    """Those that have ever been given, by name. Under "sites" are those that differ, by host key."""
    return dict(catalog.get(_ENTRY, {}))


def of_url(selectors: Mapping[str, Any], url: str) -> tuple[str, str]:
    """The `content` and `remove` for a page, from what `stored` returned."""
    own = {**selectors, **(for_site(selectors.get("sites", {}), split(url)[0]) or {})}
    return own.get("content", ""), own.get("remove", "")


def remember(catalog: Catalog, given: Mapping[str, object]) -> None:
    """Save the selectors among `given`. One that is missing or None stays as it is."""
    if new := _given(given):
        catalog.set(_ENTRY, stored(catalog) | new)


def remember_sites(catalog: Catalog, sites: Mapping[str, Mapping[str, object]]) -> None:
    """Replace the selectors that differ by site with those among `sites`."""
    new = {host.removeprefix("www."): own for host, given in sites.items() if (own := _given(given))}
    if new != stored(catalog).get("sites", {}):
        catalog.set(_ENTRY, stored(catalog) | {"sites": new})


def _given(given: Mapping[str, object]) -> dict[str, object]:
    return {name: given[name] for name in NAMES if given.get(name) is not None}
