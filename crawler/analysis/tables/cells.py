"""Reads a page's tree into pieces of text, each with its path, and into boxes that hold ranges of them."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate

from crawler.analysis.page import zones
from crawler.analysis.page.inline import image_source
from crawler.analysis.page.tree import Element, text_of
from crawler.analysis.tables import labels, lines
from crawler.analysis.tables.lines import COLONS, Piece
from crawler.analysis.tables.units import IMAGE


def _names(words: str) -> frozenset[str]:
    return frozenset(words.split())


_UNREAD = _names("script style noscript template svg select textarea button title iframe")
# Without a class these only style a text, so they are no step of its path.
_FORMATTING = _names("a b strong i em u span font code small big sup sub nobr abbr mark bdi wbr tt kbd var q")
_INLINE = _FORMATTING | _names("time del s strike ins cite label img data")
_NO_STEPS = _names("head body tbody")  # the parser may add these, or leave content in the wrong one
_FRAMES = _names("nav aside footer header navigation banner contentinfo complementary search")
_NOT_NAME = re.compile(r"[^\w-]+|\d+")
_SAYS_SOMETHING = re.compile(r"[^\W_]|[✓✔✗✘★]")
_MOST_NAMES = 6
_FRAME_LINK_SHARE = 0.3
_FRAME_TEXT_SHARE = 0.6  # an element with more of the page's text is its content, whatever it is called


@dataclass(slots=True)
class Box:
    """An element with the range of the pieces that it holds."""

    element: Element
    path: str
    start: int
    in_content: bool = False  # within <main> or <article>
    end: int = 0
    children: list["Box"] = field(default_factory=list)


class Reader:
    """One page's pieces, in order, and its tree of boxes."""

    def __init__(self, root: Element) -> None:
        self.pieces: list[Piece] = []
        self.root = Box(root, "", 0)
        self._line: list[Piece] = []
        self._frames: list[tuple[Box, bool]] = []  # and whether the markup declares it one
        self._ends: dict[int, int] = {}
        self._read_box(self.root, "", False)
        labels.attach(self.pieces, self._ends)
        self._mark_frames()

    def _read_box(self, box: Box, href: str, is_bold: bool) -> None:
        element, tag = box.element, box.element.tag
        self._read_content(element, box, box.path, href, is_bold)
        self._end_line(box)
        box.end = len(self.pieces)
        if box.end - box.start > 1:
            self._ends.setdefault(box.start, box.end)
        elif box.end > box.start and tag in ("th", "dt"):
            self.pieces[-1].is_label = not (tag == "dt" and self.pieces[-1].href)
        if self.pieces and (tag == "dd" or (tag == "tr" and len(box.children) > 1)):
            self.pieces[-1].has_no_value = True
        is_own = box.in_content and tag in ("header", "footer")
        is_declared = (tag in _FRAMES and not is_own) or element.get("role") in _FRAMES
        if (
            box.end > box.start
            and box.path
            and (is_declared or (element.attrib and zones.is_named_frame(element)))
        ):
            self._frames.append((box, is_declared))

    def _read_content(self, element: Element, box: Box, path: str, href: str, is_bold: bool) -> None:
        if text := element.text:
            self._line.append(Piece(path, text, href, is_bold, element.tag == "span"))
        for child in element:
            if (tag := child.tag) == "br":
                self._end_line(box)
            elif tag not in _UNREAD:
                step = _step(tag, child.get("class"), child.get("id"), child.get("itemprop"))
                inner = f"{path}/{step}" if step and path else step or path
                link = child.get("href", "").strip() if tag == "a" else href
                if tag in _INLINE and not (step and len(child) > 1 and _is_container(child)):
                    self._read_inline(child, box, inner, link, is_bold or tag in ("b", "strong"))
                else:
                    self._end_line(box)
                    in_content = box.in_content or tag in ("main", "article")
                    box.children.append(Box(child, inner, len(self.pieces), in_content))
                    self._read_box(box.children[-1], link, is_bold)
            if text := child.tail:
                self._line.append(Piece(path, text, href, is_bold))

    def _read_inline(self, element: Element, box: Box, path: str, href: str, is_bold: bool) -> None:
        if element.tag == "img":
            if source := image_source(element):
                self._line.append(Piece(f"{path}/{IMAGE}", source, href))
        elif whole := _stated_value(element):
            self._line.append(Piece(path, whole, href))
        elif element.get("rel") not in ("next", "prev"):
            self._read_content(element, box, path, href, is_bold)

    def _end_line(self, box: Box) -> None:
        line, self._line, start = self._line, [], len(self.pieces)
        for piece in lines.joined(line, box.path) if len(line) > 1 else line:
            text = " ".join(piece.text.split())
            if text.startswith(COLONS) and self.pieces:
                # In a heading, a colon starts a subtitle.
                self.pieces[-1].is_label = self.pieces[-1].is_bold or not re.fullmatch(
                    r"h\d", box.element.tag
                )
                text = text[1:].lstrip()
            if _SAYS_SOMETHING.search(text):
                piece.text, piece.opens_line = text, len(self.pieces) == start
                piece.is_label = text.endswith(COLONS) or piece.path.rpartition("/")[2].startswith("label")
                self.pieces.append(piece)
        if len(self.pieces) - start > 1:
            self._ends.setdefault(start, len(self.pieces))

    def _mark_frames(self) -> None:
        lengths = (
            0 if piece.href or piece.path.endswith(IMAGE) else len(piece.text) for piece in self.pieces
        )
        sizes = list(accumulate(lengths, initial=0))
        for box, is_declared in self._frames:
            pieces = self.pieces[box.start : box.end]
            is_linking = sum(bool(piece.href) for piece in pieces) >= _FRAME_LINK_SHARE * len(pieces)
            is_content = sizes[box.end] - sizes[box.start] > _FRAME_TEXT_SHARE * sizes[-1]
            has_title = any(not one.xpath("ancestor::a|a") for one in box.element.iter("h1"))
            if (is_declared or is_linking) and not is_content and not has_title:
                for piece in pieces:
                    piece.in_frame = True


@lru_cache(1 << 14)
def _step(tag: str, classes: str | None, name: str | None, prop: str | None) -> str:
    """An element in a path. Numbers are dropped from its names, as they tend to differ from page to page."""
    words = dict.fromkeys(_NOT_NAME.sub("", one) for one in (classes or "")[:300].split())
    names = [f".{word}" for word in words if word][:_MOST_NAMES]
    names += [
        mark + word
        for mark, one in (("#", name), ("@", prop))
        if (word := _NOT_NAME.sub("", (one or "")[:80]))
    ]
    return (
        ""
        if tag in _NO_STEPS or (tag in _FORMATTING and not names)
        else re.sub(r"\W", "", tag) + "".join(names)
    )


def _is_container(element: Element) -> bool:
    """Whether an inline element holds blocks, as a card that is one link may."""
    return element.tag == "a" or any(child.tag not in _INLINE for child in element)


def _stated_value(element: Element) -> str:
    """What an element's attribute states better than its text: a time, or a title that is cut short."""
    if element.tag == "time":
        return str(element.get("datetime", ""))
    if (title := element.get("title")) and (text := text_of(element)).endswith(("...", "…")):
        return str(title) if title.startswith(text.rstrip(".… ")) else ""
    return ""
