"""Routes: the fragments `#/…` and `#!…`, under which a page's scripts show other pages.

A route's URL is the canonical URL of its document, followed by the route.
"""

import can_ada

from crawler.web.urls import canonical

ROUTE = "route"  # the rule that keeps routes out of a crawl that renders nothing
BLANK_END = " (blank) -->"  # ends the document of a page to which rendering added nothing

_STARTS = ("/", "!")


def route_in(reference: str) -> str:
    """A reference's route in canonical form, with its `#`, or "". An anchor within the route is dropped."""
    fragment = reference.partition("#")[2]
    if not fragment.startswith(_STARTS):
        return ""
    path, mark, query = fragment.partition("#")[0].strip().partition("?")
    path = can_ada.parse(f"http://a/#{path.encode(errors='ignore').decode()}").hash[1:]
    query = (canonical(f"http://a/?{query}") or "").partition("?")[2]
    return f"#{path}{mark if query else ''}{query}" if query or path.strip("!/") else ""


def page_url(reference: str, base: str | None = None, encoding: str = "utf-8") -> str | None:
    """`canonical`, with any route."""
    url = canonical(reference, base, encoding)
    return url and url + route_in(reference)


def is_route(url: str) -> bool:
    return "#" in url and url.partition("#")[2].startswith(_STARTS)


def document_of(url: str) -> str:
    """What is requested for a page's URL."""
    return url.partition("#")[0]


def without_query(url: str) -> str:
    """A URL or a path up to its query or its route."""
    return document_of(url).partition("?")[0]


def names_anchor(reference: str, name: str | None) -> bool:
    """Whether a link within a page names this anchor, by itself or after a route."""
    return bool(name) and reference.startswith("#") and reference.endswith((f"#{name}", f"={name}"))
