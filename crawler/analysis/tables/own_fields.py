"""Columns that the user defines with CSS selectors."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, Self

from crawler.analysis import selectors
from crawler.analysis.tables.units import OWN, Cell, Unit
from crawler.store.catalog import Catalog

if TYPE_CHECKING:
    from crawler.analysis.page.tree import Element

CATALOG_ENTRY = "record_fields"
RESERVED = ("url", "table", "change")
_NAME = re.compile(r"\w[\w .-]{0,99}")
# Scrapy's ways to name the text or an attribute are understood too.
_ENDING = re.compile(r"(?:@([\w:.-]+)|::attr\(\s*([\w:.-]+)\s*\)|::text)\s*\Z")
_URL_ATTRIBUTES = ("href", "src", "data-src", "action", "poster")


class OwnFields(NamedTuple):
    """`fields` gives each column a selector, perhaps with `@attribute`. `each` matches a page's records."""

    fields: dict[str, str]
    each: str = ""

    @classmethod
    def checked(cls, fields: Mapping[str, object], each: object = "") -> Self:
        """Raises ValueError, which names the field."""
        for name, selector in fields.items():
            if not _NAME.fullmatch(name) or name in RESERVED:
                why = "the export has a column of that name" if name in RESERVED else "use letters and digits"
                raise ValueError(f"{name!r} cannot name a field: {why}")
            try:
                if not isinstance(selector, str) or not selector.strip():
                    raise ValueError("expected a CSS selector such as '.price' or 'a@href'")
                selectors.parse(_split(selector)[0])
            except ValueError as error:
                raise ValueError(f"the field {name}: {error}") from None
        if each and not fields:
            raise ValueError("`each` needs at least one field")
        return cls({name: str(selector) for name, selector in fields.items()}, selectors.parse(each or ""))

    def read(self, root: "Element", resolve: Callable[[str], str]) -> Iterator[Unit]:
        """A unit for each record, with a cell for each selector that matches."""
        from crawler.analysis.page import tree

        for scope in tree.select(root, self.each) if self.each else [root]:
            cells = []
            for name, selector in self.fields.items():
                css, attribute = _split(selector)
                found = tree.select(scope, css) if css else [scope]
                values = [
                    one.get(attribute, "").strip() if attribute else tree.shown_text(one)
                    for one in found[:20]
                ]
                if found := [
                    value
                    for one, value in zip(found, values, strict=False)
                    if not attribute or attribute in one.attrib
                ]:
                    value = next(filter(None, found), "")
                    cells.append(Cell(name, (attribute in _URL_ATTRIBUTES and resolve(value)) or value))
            yield Unit(OWN, self.each, cells)


@lru_cache(256)
def _split(selector: str) -> tuple[str, str]:
    """The CSS, and the attribute if one is named."""
    ending = _ENDING.search(selector)
    return (
        (selector[: ending.start()].strip(), (ending[1] or ending[2] or "").lower())
        if ending
        else (selector.strip(), "")
    )


def stored(catalog: Catalog) -> dict[str, OwnFields]:
    """Those of the crawl file, by host key."""
    return {host: OwnFields(*own) for host, own in catalog.get(CATALOG_ENTRY, {}).items()}


def remember(catalog: Catalog, sites: Mapping[str, OwnFields | None]) -> None:
    new = {host.removeprefix("www."): own for host, own in sites.items() if own and own.fields}
    if new != stored(catalog):
        catalog.set(CATALOG_ENTRY, new)
