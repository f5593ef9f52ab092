"""Which `<link>` elements and `Link` headers (RFC 8288) lead to other pages."""

import re
from collections.abc import Iterator, Mapping

_FOLLOWED = frozenset(("canonical", "next", "prev", "previous", "first", "last"))
_PAGE_TYPES = ("", "text/html", "application/xhtml+xml")
_LINK = re.compile(r"""<([^<>]*+)>((?>[^,"<]++|"(?>[^"\\]|\\.)*+"?)*+)""")
_PARAMETER = re.compile(r""";\s*+([^\s;=]++)\s*+(?:=\s*+(?:"((?>[^"\\]|\\.)*+)"?|([^;]*+)))?""")


def leads_to_page(relations: list[str], attributes: Mapping[str, str | None]) -> bool:
    """Whether the link names the canonical URL, another page of a series, or a translation."""
    if not _FOLLOWED.isdisjoint(relations):
        return True
    if "alternate" not in relations or "stylesheet" in relations or not attributes.get("hreflang"):
        return False
    return (attributes.get("type") or "").partition(";")[0].strip().lower() in _PAGE_TYPES


def header_links(value: str) -> Iterator[dict[str, str]]:
    """Each link of a `Link` header, as the attributes of the equivalent element."""
    for reference, parameters in _LINK.findall(value):
        found = _PARAMETER.findall(parameters)[::-1]  # the first of a repeated name counts
        attributes = {name.lower(): quoted or bare.strip() for name, quoted, bare in found}
        if "anchor" not in attributes:  # with one, the link belongs to another resource
            yield attributes | {"href": reference}
