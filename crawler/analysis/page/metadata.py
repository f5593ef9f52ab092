"""What a page says of itself in meta tags, JSON-LD and microdata."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any

from lxml import etree
from lxml.cssselect import CSSSelector

from crawler.analysis.page import structured
from crawler.analysis.page.structured import types_of
from crawler.analysis.page.tree import Element, text_of
from crawler.web.urls import MAX_URL_LENGTH, canonical

ARTICLES = {"og:article", "article", "newsarticle", "blogposting", "reportagenewsarticle"}
THREADS = {"discussionforumposting", "qapage"}

_MAX_VALUE = 1000  # characters
_MAX_NODES = 200
_WORKS = re.compile(r"article|posting|question|report|recipe|howto")
_PUBLISHED = "article:published_time og:published_time og:article:published_time citation_publication_date"
_PUBLISHED += " citation_date dcterms.issued dc.date.issued dcterms.created dc.date pubdate publishdate"
_PUBLISHED += " publish_date publish-date parsely-pub-date sailthru.date date"
_MODIFIED = "article:modified_time og:updated_time dcterms.modified dc.date.modified last-modified lastmod"
_AUTHOR = "author article:author citation_author dc.creator dcterms.creator parsely-author sailthru.author"
_MICROFORMATS = {
    "datePublished": ("published", "dt-published"),
    "dateModified": ("updated", "dt-updated"),
    "author": ("author", "p-author"),
}
_CLASSED = etree.XPath(
    "//@class[contains(., 'published') or contains(., 'updated') or contains(., 'author')]"
)
_NAME = CSSSelector(".fn, .p-name")
_NUMERIC_DATE = re.compile(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)(?!\d)")


class Declared:
    """A page's statements about itself. Nothing is guessed from its text."""

    def __init__(self, root: Element) -> None:
        self._root, self.json_ld = root, structured.json_ld(root)
        self.meta: dict[str, str] = {}
        for element in root.iter("meta"):
            name = element.get("name") or element.get("property") or element.get("http-equiv") or ""
            if content := " ".join(element.get("content", "").lstrip()[:_MAX_VALUE].split()):
                self.meta.setdefault(name.lower(), content)
        self._nodes = list(structured.subjects(self.json_ld))
        # The work itself speaks before the page that carries it; reviews, videos and the like do not speak.
        self._works = [node for node in self._nodes if any(map(_WORKS.search, types_of(node)))]
        self._works += [node for node in self._nodes if any(name.endswith("page") for name in types_of(node))]
        self._properties: dict[str, Element] = {}
        self.types = {name for node in self._nodes for name in types_of(node)}
        self.types.add("og:" + self.meta.get("og:type", "").lower())
        for value in root.xpath("//*/@itemtype"):
            self.types.add(value.rpartition("/")[2].strip().lower())
        for value in root.xpath("//*/@itemprop"):
            for name in value.split():
                self._properties.setdefault(name, value.getparent())

    def published(self) -> str | None:
        return _first_date([*self._said("datePublished", _PUBLISHED), *self._said("dateCreated", "")])

    def modified(self) -> str | None:
        return _first_date(self._said("dateModified", _MODIFIED))

    def author(self) -> str | None:
        for value in self._said("author", _AUTHOR):
            names = [self._name(person) for person in (value[:50] if isinstance(value, list) else [value])]
            if found := ", ".join(dict.fromkeys(filter(None, names))):
                return found[:_MAX_VALUE]
        return None

    def canonical(self, base: str, codec: str) -> str | None:
        links = (
            link for link in self._root.iter("link") if "canonical" in link.get("rel", "").lower().split()
        )
        for reference in [*(link.get("href", "").strip() for link in links), self.meta.get("og:url")]:
            if reference and len(reference) <= MAX_URL_LENGTH and (url := canonical(reference, base, codec)):
                return url
        return None

    def body(self) -> str:
        """The article's text, which a page built by scripts may give here alone."""
        return next((text for node in self._works if isinstance(text := node.get("articleBody"), str)), "")

    def _said(self, key: str, meta_names: str) -> Iterator[Any]:
        yield from (node[key] for node in self._works if key in node)
        yield from (self.meta[name] for name in meta_names.split() if name in self.meta)
        if (element := self._properties.get(key)) is not None:
            named = element.find(".//*[@itemprop='name']")
            element = element if named is None else named
            yield element.get("content") or element.get("datetime") or text_of(element)
        yield from self._microformat(key)

    def _microformat(self, key: str) -> Iterator[str]:
        """The value, if the page gives only one: a list of posts has one for each."""
        values = set()
        for element in (one for name in _MICROFORMATS.get(key, ()) for one in self._classed.get(name, ())):
            if key != "author":
                values.add(element.get("datetime") or element.get("title") or text_of(element))
            elif names := _NAME(element) or [element] * ("p-author" in element.get("class")):
                values.add(text_of(names[0]))
        yield from values if len(values) == 1 else ()

    @cached_property
    def _classed(self) -> dict[str, list[Element]]:
        found: dict[str, list[Element]] = {}
        for classes in _CLASSED(self._root)[:_MAX_NODES]:
            for name in classes.split():
                found.setdefault(name, []).append(classes.getparent())
        return found

    def _name(self, person: Any) -> str:
        if isinstance(person, dict):
            same = (node for node in self._nodes if "@id" in person and node.get("@id") == person["@id"])
            person = next((node["name"] for node in (person, *same) if "name" in node), None)
        if not isinstance(person, str) or len(person) > 200 or "://" in person:
            return ""
        return re.sub(r"^[Bb]y:? ", "", " ".join(person.split()))


def _first_date(values: Iterable[Any]) -> str | None:
    moments = (_date(value.strip()[:100]) for value in values if isinstance(value, str))
    # Year 1 and the start of Unix time are what programs write for no date.
    return next((m.isoformat() for m in moments if m and m.year > 1000 and str(m)[:10] != "1970-01-01"), None)


def _date(text: str) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(text)
    with suppress(ValueError):
        if not text.isdigit():
            return datetime.fromisoformat(text.replace(" UTC", "Z")).replace(microsecond=0)
    with suppress(ValueError):
        if found := _NUMERIC_DATE.match(text):
            return date(*map(int, found.groups()))
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(text)
    words = " ".join(text.replace(",", " ").replace(".", " ").split()[:3])
    for layout in ("%B %d %Y", "%b %d %Y", "%d %B %Y", "%d %b %Y"):
        with suppress(ValueError):
            return datetime.strptime(words, layout).date()
    return None
