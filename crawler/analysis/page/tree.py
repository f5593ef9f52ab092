"""A page as an lxml tree, with the text that lxml would otherwise lose."""

import re

from lxml import etree
from lxml.html import HtmlElement, HTMLParser

_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]")
_CONTROL_REFERENCE = re.compile(
    rb"&#(?:0*+(?:[1-8]|1[124-9]|2\d|3[01]|6553[45])(?!\d)|x0*+(?:[1-8bcef]|1[\da-f]|fff[ef])(?![\da-f]));?",
    re.I,
)
_EARLY_END = re.compile(rb"</(?:html|body)\s*+>", re.IGNORECASE)
_SELF_CLOSED = re.compile(rb"<(script|style|title|textarea|iframe)((?:\s[^<>]*)?)/>")
_TAG = re.compile(rb"<(/?)([a-zA-Z][^\s/<>]*+)[^<>]*+>")
_NEVER_NESTED = re.compile(rb"html|head|body|title|meta|base|script|style|img|input|br|a|p")
_INLINE = re.compile(rb"span|font|b|i|u|em|strong|code|small|big|tt")
_ANCHOR_MARKS = {"¶", "#", "§", "🔗", "⚓", "∞"}
_PERMALINK = re.compile("headerlink|permalink|hash-link|heading-anchor|header-anchor|anchor-link")
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6", "dt")


def parse(source: str) -> HtmlElement:
    data = _CONTROL.sub(b" ", source.encode("utf-8", "replace"))
    data = _SELF_CLOSED.sub(rb"<\1\2></\1>", _EARLY_END.sub(b"", _CONTROL_REFERENCE.sub(b" ", data)))
    root, whole = _parse(data, huge=False)
    if not whole:
        # libxml2 gives up 256 elements deep, which unclosed tags soon reach.
        root, _ = _parse(_TAG.sub(_flatten, data), huge=True)
    for link in root.xpath("//a[contains(@href, '#')]"):
        mark = link.text_content().strip(" \n\t\u200b\ufe0f")
        beside_heading = link.getparent().tag in _HEADINGS and link.getparent().text_content().strip() != mark
        if mark in _ANCHOR_MARKS or (beside_heading and _PERMALINK.search(link.get("class", ""))):
            link.drop_tree()
    return root


def _parse(data: bytes, huge: bool) -> tuple[HtmlElement, bool]:
    parser = HTMLParser(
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
