"""A page's JSON-LD, microdata and Open Graph, read as leniently as search engines read them."""

import json
import re
from collections.abc import Iterator
from html import unescape
from itertools import islice
from math import isfinite
from typing import Any

from lxml import etree

from crawler.analysis.page import Data
from crawler.analysis.page.tree import Element, text_of
from crawler.web.urls import MAX_URL_LENGTH, canonical

Node = dict[str, Any]

_MOST_NODES = 200
_MOST_PROPERTIES = 5000  # of microdata, in a page
_DEEPEST = 30
_LONGEST_TEXT = 10_000  # of a microdata property
_LONGEST_REPAIRED = 100_000  # characters of broken JSON
_WRAPPING = re.compile(
    r"\A\s*(?:<!--|(?://|/\*)?\s*<!\[CDATA\[(?:\s*\*/)?)|(?:-->|(?://|/\*)?\s{0,9}\]\]>(?:\s*\*/)?)\s*\Z"
)
_NOT_TEXT = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff]")
_ITEMS = etree.XPath("//@itemscope/parent::*[not(@itemprop) or not(ancestor::*[@itemscope])]")
_URL_ATTRIBUTES = dict.fromkeys(("a", "area", "link"), "href") | {"object": "data"}
_URL_ATTRIBUTES |= dict.fromkeys(("img", "audio", "video", "source", "embed", "iframe", "track"), "src")
_OPEN_GRAPH = re.compile(r"(?:og|product|article|book|profile|music|video):.")


def read(root: Element, nodes: list[Node], base: str, codec: str) -> Data:
    """`nodes` is the page's `json_ld`."""
    items = _Microdata(root, base, codec)
    open_graph: Node = {}
    for meta in islice(root.iter("meta"), _MOST_PROPERTIES):
        name = (meta.get("property") or meta.get("name") or "").strip().lower()
        if _OPEN_GRAPH.match(name) and (content := meta.get("content", "").strip()):
            _add(open_graph, name, content)
    return Data(
        json_ld=nodes,
        microdata=[items.item(element) for element in _ITEMS(root)[:_MOST_NODES]],
        open_graph=open_graph,
    )


def json_ld(root: Element) -> list[Node]:
    return list(islice(_json_ld(root), _MOST_NODES))


def subjects(nodes: list[Node]) -> Iterator[Node]:
    """The nodes, and those that they name as their main entity."""
    waiting: list[Any] = list(nodes)
    for node in islice(waiting, _MOST_NODES):
        if isinstance(node, dict):
            waiting += listed(node.get("mainEntity"))
            yield node


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def types_of(node: Node) -> list[str]:
    """In lower case, and without the vocabulary's address."""
    return [
        re.split("[/:#]", name)[-1].lower() for name in listed(node.get("@type")) if isinstance(name, str)
    ]


def _json_ld(root: Element) -> Iterator[Node]:
    for script in root.iter("script"):
        if script.get("type", "").partition(";")[0].strip().lower() == "application/ld+json":
            waiting = [_parsed(_WRAPPING.sub("", (script.text or "").strip()))]
            for node in waiting:
                if isinstance(node, list):
                    waiting += node
                elif isinstance(node, dict):
                    waiting.append(node.pop("@graph", None))
                    if node.keys() - {"@context"}:
                        yield node


def _parsed(source: str) -> Any:
    try:
        try:
            return _cleaned(json.loads(source, strict=False))
        except ValueError:
            import json_repair

            source = unescape(source) if '"' not in source else source
            return _cleaned(json_repair.loads(source)) if len(source) < _LONGEST_REPAIRED else None
    except (ValueError, RecursionError):
        return None


def _cleaned(value: Any, depth: int = 0) -> Any:
    """JSON can hold entities, control characters, halves of characters and NaN, none of which are data."""
    if isinstance(value, str):
        # `unescape` would also take the `&copy` of a URL's `&copy=1`.
        return _NOT_TEXT.sub(" ", re.sub(r"&#?\w{1,8};", lambda found: unescape(found[0]), value))
    if depth > _DEEPEST or (isinstance(value, float) and not isfinite(value)):
        return None
    if isinstance(value, list):
        return [_cleaned(item, depth + 1) for item in value]
    if isinstance(value, dict):
        return {_cleaned(name): _cleaned(item, depth + 1) for name, item in value.items()}
    return value


def _add(node: Node, name: str, value: Any) -> None:
    if name not in node:
        node[name] = value
    elif isinstance(node[name], list):
        node[name].append(value)
    else:
        node[name] = [node[name], value]


class _Microdata:
    def __init__(self, root: Element, base: str, codec: str) -> None:
        self._root, self._base, self._codec = root, base, codec
        self._room = _MOST_PROPERTIES
        self._by_id: dict[str, Element] | None = None

    def item(self, element: Element, depth: int = 0) -> Node:
        node: Node = {}
        for name in element.get("itemtype", "").split():
            _add(node, "@type", re.sub(r"^https?://(?:www\.)?schema\.org/", "", name))
        waiting = [*reversed(self._referenced(element)), *reversed(element)]
        while waiting and self._room > 0 and depth < _DEEPEST:
            inner = waiting.pop()
            if names := inner.get("itemprop", "").split()[:5]:
                self._room -= len(names)
                value = self.item(inner, depth + 1) if "itemscope" in inner.attrib else self._value(inner)
                for name in names[:1] if isinstance(value, dict) else names:
                    _add(node, name, value)
            if "itemscope" not in inner.attrib:
                waiting += reversed(inner)
        return node

    def _referenced(self, element: Element) -> list[Element]:
        if not (names := element.get("itemref", "").split()[:20]):
            return []
        if self._by_id is None:
            self._by_id = {one.get("id"): one for one in reversed(self._root.xpath("//*[@id]"))}
        return [self._by_id[name] for name in names if name in self._by_id]

    def _value(self, element: Element) -> str:
        for name in "content", "datetime", "value":
            if name in element.attrib:
                return str(element.get(name)).strip()
        if reference := element.get(_URL_ATTRIBUTES.get(element.tag, "href"), "").strip():
            return (
                len(reference) <= MAX_URL_LENGTH and canonical(reference, self._base, self._codec)
            ) or reference
        return text_of(element)[:_LONGEST_TEXT]
