"""The CSS selectors `content` and `remove`, which a store remembers for the analysis of its pages."""

import re
from collections.abc import Mapping

from crawler.store.catalog import Catalog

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


def stored(catalog: Catalog) -> dict[str, str]:
    """Those that have ever been given, by name."""
    return dict(catalog.get(_ENTRY, {}))


def remember(catalog: Catalog, given: Mapping[str, object]) -> None:
    """Save the selectors among `given`. One that is missing or None stays as it is."""
    if new := {name: given[name] for name in NAMES if given.get(name) is not None}:
        catalog.set(_ENTRY, stored(catalog) | new)
