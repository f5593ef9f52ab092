"""A page's visible text, cut into paragraphs, headings, list items, code blocks and tables."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntFlag

from lxml import etree
from lxml.html import HtmlElement


class Zone(IntFlag):
    """What a block's ancestors say about it."""

    MAIN = 1
    ARTICLE = 2
    FRAME = 4  # navigation, footer and the like, by tag or role
    NAMED_FRAME = 8  # the same, by class or id
    HIDDEN = 16
    FORM = 32
    COMMENTS = 64
    CAPTION = 128
    QUOTE = 256


@dataclass(slots=True)
class Block:
    tag: str  # p, h1 to h6, li, pre or table
    text: str
    linked: int = 0  # characters inside links
    zone: int = 0
    shape: int = 0  # shared by blocks that a template repeats
    marker: str = ""  # a list item's indentation and bullet
    spans: Sequence[tuple[str, bool]] = ()  # the text in pieces, and whether each is code
    rows: list[list[str]] = field(default_factory=list)


_UNSEEN = {
    "title",
    "script",
    "style",
    "template",
    "svg",
    "select",
    "textarea",
    "iframe",
    "noscript",
    "button",
}
_UNSEEN |= {"noframes", "video", "audio", "canvas", "annotation", "rt", "rp"}
_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_BREAKS = _HEADINGS | {"p", "div", "li", "ul", "ol", "dl", "dt", "dd", "table", "tr", "td", "th", "caption"}
_BREAKS |= {
    "main",
    "article",
    "section",
    "nav",
    "aside",
    "header",
    "footer",
    "form",
    "blockquote",
    "pre",
    "hr",
}
_BREAKS |= {"figure", "figcaption", "address", "details", "summary", "center", "fieldset", "dialog", "body"}
_ZONES = {
    name: int(zone)
    for zone, names in {
        Zone.MAIN: "main",
        Zone.ARTICLE: "article",
        Zone.FRAME: "nav aside footer dialog navigation banner contentinfo complementary menu search",
        Zone.FORM: "form",
        Zone.CAPTION: "figcaption",
        Zone.QUOTE: "blockquote",
    }.items()
    for name in names.split()
}
_FRAME_NAME = re.compile(
    r"(?<![a-z])(?:nav|navbar|navigation|navheader|navfooter|(?:mega|sub)?menu|footer|sidebar|breadcrumbs?|cookies?"
    r"|consent|modal|popup|drawer|newsletter|share|social|related|filters?|facets?|pagination|dropdown|toc)(?![a-z])"
)
_HIDING = re.compile(r"display:\s*none|visibility:\s*hidden")
_IN_MAIN = int(Zone.MAIN | Zone.ARTICLE)


def split(root: HtmlElement) -> list[Block]:
    return _Splitter().run(root)


class _Splitter:
    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.spans: list[tuple[str, bool]] = []
        self.linked = self.links = self.codes = 0
        self.open = [("p", 0, 0)]  # tag, zone and shape of each open block element
        self.lists: list[list[int]] = []  # each open list's last number (-1 for bullets) and indentation
        self.marker = ""

    def run(self, root: HtmlElement) -> list[Block]:
        walk = etree.iterwalk(root, events=("start", "end"))
        for event, element in walk:
            tag = element.tag
            if event == "end":
                self.leave(tag)
                if element.tail:
                    self.add(element.tail)
            elif tag in _UNSEEN or not self.enter(tag, element):
                walk.skip_subtree()
            elif element.text:
                self.add(element.text)
        self.flush()
        return self.blocks

    def enter(self, tag: str, element: HtmlElement) -> bool:
        """False when the element was taken whole."""
        if tag == "a":
            self.links += 1 if "href" in element.attrib or self.links else 0
        elif tag == "code":
            self.codes += 1
        elif tag == "br":
            self.spans.append(("\0", False))
        elif tag in _BREAKS:
            self.flush()
            outer, zone, shape = self.open[-1]
            zone |= _zone(tag, element, zone)
            shape = hash((shape, tag, element.get("class", "").partition(" ")[0].rstrip("0123456789")))
            self.open.append((tag if tag in _HEADINGS else outer, zone, shape))
            if tag in ("ul", "ol"):
                self.lists.append([0 if tag == "ol" else -1, min(len(self.lists), 8) * 4])
            elif tag == "li" and self.lists:
                current = self.lists[-1]
                current[0] += current[0] >= 0
                self.marker = " " * current[1] + (f"{current[0]}. " if current[0] > 0 else "- ")
            elif tag == "pre":
                if code := _code(element):
                    self.blocks.append(Block("pre", code, 0, zone, shape))
                return False
            elif tag == "table" and (rows := _rows(element)):
                if caption := _line(element.find("caption")):
                    self.blocks.append(Block("p", caption, 0, zone, shape, spans=[(caption, False)]))
                linked = sum(len(link.text_content().strip()) for link in element.iter("a"))
                text = "\n".join(" | ".join(row) for row in rows)
                self.blocks.append(Block("table", text, linked, zone, shape, rows=rows))
                return False
        return True

    def leave(self, tag: str) -> None:
        if tag == "a":
            self.links = max(0, self.links - 1)
        elif tag == "code":
            self.codes -= 1
        elif tag in _BREAKS:
            self.flush()
            self.open.pop()
            if tag in ("ul", "ol"):
                self.lists.pop()
            elif tag == "li":
                self.marker = ""

    def add(self, text: str) -> None:
        if self.spans or not text.isspace():
            self.spans.append((text, self.codes > 0))
            if self.links:
                self.linked += len(text.strip())

    def flush(self) -> None:
        if not self.spans:
            return
        if text := tidy("".join([text for text, _ in self.spans])):
            tag, zone, shape = self.open[-1]
            tag = "li" if self.marker and tag == "p" else tag
            self.blocks.append(Block(tag, text, self.linked, zone, shape, self.marker, self.spans))
            self.marker = ""
        self.spans, self.linked = [], 0


def tidy(text: str) -> str:
    """Collapse white space, and turn the NUL that stands for <br> into a line break."""
    return "\n".join(filter(None, [" ".join(line.split()) for line in text.split("\0")]))


def _zone(tag: str, element: HtmlElement, outer: int) -> int:
    zone = _ZONES.get(tag, 0)
    if tag == "header" and not outer & _IN_MAIN:
        zone = _ZONES["nav"]
    if (attributes := dict(element.items())) and tag != "body":
        zone |= _ZONES.get(attributes.get("role", ""), 0)
        names = f"{attributes.get('class', '')} {attributes.get('id', '')}".lower()
        # A wrapper of the whole page may be called `has-sidebar`.
        if _FRAME_NAME.search(names) and element.find(".//h1") is None and element.find(".//main") is None:
            zone |= Zone.NAMED_FRAME.value
        if "comment" in names:
            zone |= Zone.COMMENTS.value
        if "caption" in names:
            zone |= Zone.CAPTION.value
        hidden = "hidden" in attributes or attributes.get("aria-hidden") == "true"
        if hidden or _HIDING.search(attributes.get("style", "")):
            zone |= Zone.HIDDEN.value
    return zone


def _raw(element: HtmlElement, gap: str) -> str:
    """An element's visible text, with `gap` at each <br> and after each block."""
    if not len(element):
        return element.text or ""
    parts = [""]
    walk = etree.iterwalk(element, events=("start", "end"))
    for event, inner in walk:
        if event == "start":
            if inner.tag in _UNSEEN:
                walk.skip_subtree()
            elif inner.text:
                parts.append(inner.text)
        elif inner is not element:
            tail = inner.tail or ""
            if inner.tag == "br" or (inner.tag in _BREAKS and gap not in (parts[-1][-1:], tail[:1])):
                parts.append(gap)
            if tail:
                parts.append(tail)
    return "".join(parts)


def _code(element: HtmlElement) -> str:
    return _raw(element, "\n").replace("\r\n", "\n").replace("\xa0", " ").rstrip().lstrip("\n")


def _line(element: HtmlElement | None) -> str:
    return "" if element is None else " ".join(_raw(element, " ").split())


def _rows(table: HtmlElement) -> list[list[str]]:
    """A table's cells; none if it only lays the page out."""
    if next(table.iterdescendants("table", "pre", "form", "h1", "h2"), None) is not None:
        return []
    rows = []
    for row in table.iter("tr"):
        cells = []
        for cell in row.iterchildren("td", "th"):
            span = cell.get("colspan", "")
            cells += [
                _line(cell),
                *[""] * (min(int(span), 20) - 1 if span[:3].isdecimal() and len(span) < 4 else 0),
            ]
        if any(cells):
            rows.append(cells)
    columns = 1 if table.find("thead") is not None else 2
    if len(rows) < 2 or max(sum(map(bool, row)) for row in rows) < columns:
        return []
    return rows if table.find(".//th") is not None or max(len(c) for row in rows for c in row) < 600 else []
