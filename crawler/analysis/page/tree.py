"""A page as an lxml tree, with the text that lxml would otherwise lose."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TypeAlias

from lxml import etree
from lxml.cssselect import CSSSelector

Element: TypeAlias = etree.Element

_CONTROL = bytes(32 if byte < 32 and byte not in b"\t\n\r" else byte for byte in range(256))
_CONTROL_REFERENCE = re.compile(
    rb"&#(?:0*+(?:[1-8]|1[124-9]|2\d|3[01]|6553[45])(?!\d)|x0*+(?:[1-8bcef]|1[\da-f]|fff[ef])(?![\da-f]));?",
    re.I,
)
_EARLY_END = re.compile(rb"</(?:html|body)\s*+>", re.IGNORECASE)
_SELF_CLOSED = re.compile(rb"<(script|style|title|textarea|iframe)((?:\s[^<>]*)?)/>")
_TAG = re.compile(rb"<(/?)([a-zA-Z][^\s/<>]*+)[^<>]*+>")
_NEVER_NESTED = re.compile(rb"html|head|body|title|meta|base|script|style|img|input|br|a|p")
_LINE = re.compile(r"br|p|div|li|t[dhr]|d[dt]|h\d")
_IN_HEAD = ("title", "meta", "link", "base", "style", "script", "noscript", "template")
_INLINE = re.compile(rb"span|font|b|i|u|em|strong|code|small|big|tt")


def parse(source: str) -> Element:
    data = source.replace("\ufffe", " ").replace("\uffff", " ").encode("utf-8", "replace").translate(_CONTROL)
    data = _SELF_CLOSED.sub(rb"<\1\2></\1>", _EARLY_END.sub(b"", _CONTROL_REFERENCE.sub(b" ", data)))
    root, whole = _parse(data, huge=False)
    if not whole:
        # libxml2 gives up 256 elements deep, which unclosed tags soon reach.
        root, _ = _parse(_TAG.sub(_flatten, data), huge=True)
    if (head := root.find("head")) is not None and not re.search(rb"(?i)<body", data):
        _open_body(root, head)
    return root


def _open_body(root: Element, head: Element) -> None:
    """Without a `<body>` tag, libxml2 leaves HTML5's elements in the head, where browsers end it."""
    if strays := [child for child in head if child.tag not in _IN_HEAD]:
        if (body := root.find("body")) is None:
            body = etree.SubElement(root, "body")
        strays[-1].tail, body.text = (strays[-1].tail or "") + (body.text or ""), None
        body[:0] = strays


def text_of(element: Element) -> str:
    """All the text in an element, on one line."""
    if not len(element):
        return " ".join((element.text or "").split())
    return " ".join(etree.tostring(element, method="text", encoding=str, with_tail=False).split())


def shown_text(element: Element) -> str:
    """As `text_of`, but without scripts, and with a space between lines."""
    return " ".join("".join(_shown(element)).split())


def _shown(element: Element) -> Iterator[str]:
    yield element.text or ""
    for child in element:
        if child.tag not in ("script", "style", "svg", "select"):
            edge = " " if _LINE.fullmatch(child.tag) else ""
            yield from (edge, *_shown(child), edge)
        yield child.tail or ""


def remove(element: Element) -> None:
    """Take an element out of its tree, and leave the text after it."""
    if (parent := element.getparent()) is None:
        return
    if (previous := element.getprevious()) is None:
        parent.text = (parent.text or "") + (element.tail or "")
    else:
        previous.tail = (previous.tail or "") + (element.tail or "")
    parent.remove(element)


def select(root: Element, selectors: str) -> list[Element]:
    """The elements that a list of CSS selectors matches, in the page's order."""
    return list(_compile(selectors)(root)) if selectors.strip() else []


@lru_cache(maxsize=256)
def _compile(selectors: str) -> CSSSelector:
    return CSSSelector(selectors, translator="html")


def _parse(data: bytes, huge: bool) -> tuple[Element, bool]:
    parser = etree.HTMLParser(
        encoding="utf-8", remove_comments=True, remove_pis=True, collect_ids=False, huge_tree=huge
    )
    root = etree.fromstring(data, parser) if data.strip() else None
    return parser.makeelement("html") if root is None else root, not parser.error_log.filter_from_fatals()


def _flatten(tag: re.Match[bytes]) -> bytes:
    name = tag[2].lower()
    if _NEVER_NESTED.fullmatch(name):
        return b"</a>" + tag[0] if name == b"a" and not tag[1] else tag[0]
    if name == b"pre":
        return b"</a></pre>" + tag[0]
    return b"" if _INLINE.fullmatch(name) else b"</a><p>"
