"""The parts of an HTML page that a crawl needs, read by an HTML5 parser when that is safe."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

MAX_LABEL = 1000  # characters of a title or of one link's text
MAX_TREE_BYTES = 2_000_000
MAX_TREE_TAGS = 30_000
_MAX_LABELS = 10_000
_MAX_ATTRIBUTES = 20_000
_MAX_CLONE_BYTES = 250_000_000

# Attribute syntax as the HTML tokenizer has it. Nothing backtracks.
ATTRIBUTE = r"""[\s/]*+[^\s/>][^\s/>=]*+(?>\s*+=\s*+(?:"[^"]*+"?+|'[^']*+'?+|[^\s>]*+))?+"""
_FORMATTING = "b|i|u|s|em|tt|big|code|font|nobr|small|strike|strong"
_PLAIN = r"""(?> [a-z-]++="[^"]{0,300}+"){1,4}+"""
_HARMLESS = (
    rf"""/[a-z1-6]++>|span class="[^"]{{0,300}}+">|[a-z1-6]++>|"""
    rf"(?:span|a|div|(?!(?:{_FORMATTING}) )[a-z1-6]++){_PLAIN} ?/?>"
    rf"|(?P<closed>{_FORMATTING}){_PLAIN}>(?>[^<]++|</span>|<span{_PLAIN}>){{0,20}}+</(?P=closed)>"
)
# This only looks ahead from each `<`, so that no real tag can hide inside a false one.
_UNUSUAL_TAG = re.compile(rf"<(?!{_HARMLESS})(?=(?P<tag>/?[a-zA-Z][^\s/>]*+(?>{ATTRIBUTE})++))".encode())
_ATTRIBUTES = re.compile(ATTRIBUTE.encode())
_CLONED = re.compile(rf"(?:(a)|{_FORMATTING})[\s/]".encode(), re.IGNORECASE)
SCRIPTED = ("onclick", "hx-get", "data-hx-get", "data-href")  # attributes that may name an address
_SELECTOR = f":is(a,area,frame,iframe,object,embed,link,meta,base,title,[{'],['.join(SCRIPTED)}])"
CODE_TYPE = re.compile(r"|module|.*(?:java|ecma|j)script.*")
_HIDDEN = ["script", "style", "noframes", "noembed"]


class Markup(NamedTuple):
    elements: list[tuple[str, Mapping[str, str | None], str]]  # name, attributes, a link's text
    title: str
    text: str


def suits_a_tree(page: bytes) -> bool:
    """Whether the worst-case cost of building this page's tree is acceptable.

    Tree building is quadratic in the depth, in the attributes of a tag and in distinct names. It also
    copies every unclosed formatting element into each later paragraph: 14 KB can make a million nodes.
    """
    tags = page.count(b"<")
    if tags > MAX_TREE_TAGS or len(page) > MAX_TREE_BYTES:
        return False
    unusual = []
    room = 2 * len(page)
    for found in _UNUSUAL_TAG.finditer(page):
        tag = found["tag"]
        unusual.append(tag)
        room -= len(tag)
        if room < 0:
            return False
    attributes = formatting = anchor = 0
    for tag, times in Counter(unusual).items():
        cloned = _CLONED.match(tag)
        count = len(_ATTRIBUTES.findall(tag)) if cloned or len(tag) > 100 else len(tag) // 8  # an estimate
        attributes += count + times * (count * count // 20_000)  # each is compared with those before it
        if cloned:
            size = 200 + len(tag) + 150 * count + count * count
            if cloned[1]:
                anchor = max(anchor, size)  # only one <a> is open at a time
            else:
                formatting += size * min(times, 3)  # and only three of any other that are alike
    return attributes <= _MAX_ATTRIBUTES and (formatting + anchor) * tags <= _MAX_CLONE_BYTES


def parse(page: bytes, anchors: bool) -> Markup:
    """Read a UTF-8 page as a browser without scripts would."""
    tree = LexborHTMLParser(page, options=LexborDocumentOptions.WO_EVENTS)
    tree.strip_tags(_HIDDEN)
    elements: list[tuple[str, Mapping[str, str | None], str]] = []
    title = None
    frames = []
    room = 4 * len(page) if anchors else 0  # nested links each repeat the text of those inside
    label_room = 4 * len(page)
    for node in tree.css(_SELECTOR):
        name = node.tag or ""
        label = ""
        if name == "a":
            if room > 0 and len(elements) < _MAX_LABELS:
                label = node.text(separator=" ")
                room -= len(label)
                if not label.strip() and (image := node.css_first("img[alt]")):
                    label = image.attributes["alt"] or ""
                    room -= len(label)
                label = label.lstrip()[:MAX_LABEL]
        elif name == "title":
            if title is None and node.parent is not None and node.parent.tag != "svg":
                title = node.text()
            continue
        elif name == "iframe":
            frames.append(node)
        elif name not in ("link", "meta") and label_room > 0:  # whether it may act is judged by its text too
            label = node.text(separator=" ")
            label_room -= len(label)
            label = label.lstrip()[:MAX_LABEL]
        elements.append((name, node.attributes, label))
    for frame in reversed(frames):
        frame.decompose(recursive=False)  # what is written inside is never shown
    body = tree.body
    return Markup(elements, title or "", body.text(separator=" ") if body else "")


def scripts(page: bytes) -> list[str]:
    """The code of each script and `onload` handler. A script in another file gives an empty text."""
    if not suits_a_tree(page):
        return []
    code = []
    for node in LexborHTMLParser(page, options=LexborDocumentOptions.WO_EVENTS).css("script,[onload]"):
        attributes = node.attributes
        if node.tag != "script":
            code.append(attributes["onload"] or "")
        elif CODE_TYPE.fullmatch((attributes.get("type") or "").strip().lower()[:50]):
            code.append("" if "src" in attributes else node.text())
    return code
