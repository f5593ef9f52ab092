"""A page's visible text, cut into paragraphs, headings, list items, code blocks and tables."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from lxml import etree

from crawler.analysis.page import inline, tables
from crawler.analysis.page.inline import BREAK, PLAIN, Span, Style
from crawler.analysis.page.tree import Element, text_of


@dataclass(slots=True, eq=False)
class Box:
    """A block-level element, and the range of the page's blocks that lie in it."""

    element: Element
    tag: str
    parent: "Box | None"
    start: int
    end: int = 0
    role: str = "p"  # the tag of the blocks directly in it
    names: str = ""  # its classes
    shape: int = 0  # shared by boxes that a template repeats
    zone: int = 0


_NOWHERE = Box(etree.Element("html"), "html", None, 0)


@dataclass(slots=True, eq=False)
class Block:
    tag: str  # p, h1 to h6, li, dt, pre or table
    text: str  # empty if it has only images
    box: Box = _NOWHERE
    spans: Sequence[Span] = ()
    linked: int = 0  # characters inside links
    size: int = 0  # in UTF-8 bytes, which put Chinese and English on much the same scale
    rows: Sequence[Sequence[Sequence[Span]]] = ()

    @property
    def zone(self) -> int:
        return self.box.zone

    @property
    def is_link(self) -> bool:
        return self.linked > 0.7 * len(self.text) and self.tag != "table"


HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_UNSEEN = "title script style template svg select textarea iframe noscript noframes video audio canvas"
_UNSEEN += " annotation annotation-xml rt rp datalist"
_BOXES = "p div li ul ol dl dt dd table tr td th caption main article section nav aside header footer form"
_BOXES += " blockquote pre hr figure figcaption address details summary center fieldset dialog body menu"
BOXES = _BOXES.split()
_SPECIAL = "a code tt kbd samp em i strong b br img sup sub msup msub mfrac math button del s strike input"
_KINDS = (
    dict.fromkeys(_UNSEEN.split(), "unseen")
    | dict.fromkeys([*BOXES, *HEADINGS], "box")
    | dict.fromkeys(_SPECIAL.split(), "special")
)
_ROLES = {tag: tag for tag in (*HEADINGS, "li", "dt")} | {"summary": "dt", "dd": "p"}
_OPERATORS = {"msup": "^", "msub": "_", "mfrac": "/"}
_LISTINGS = re.compile(r"(?:^| )(?:fragment|code|highlight)(?: |$)")


def split(
    root: Element,
    left_out: Collection[Element] = (),
    regions: Collection[Element] = (),
    noscript: bool = False,
) -> tuple[list[Block], list[Box]]:
    """The blocks in order, and the boxes that hold any, each before those inside it.

    Each of `regions` gets a box, whatever its tag.
    """
    splitter = _Splitter(root, left_out, regions, noscript)
    splitter.run(root)
    return splitter.blocks, splitter.boxes[::-1]


def size(blocks: Iterable[Block]) -> int:
    return sum([block.size for block in blocks])


def tidy(text: str) -> str:
    """Collapse white space, and turn each <br> into a line break."""
    if BREAK not in text:
        return " ".join(text.split())
    return "\n".join(filter(None, [" ".join(line.split()) for line in text.split(BREAK)]))


class _Splitter:
    """Walks a page's tree, and collects its blocks of text and the boxes that enclose them."""

    def __init__(
        self, root: Element, left_out: Collection[Element], regions: Collection[Element], noscript: bool
    ) -> None:
        self.left_out, self.regions = left_out, regions
        self.kinds = _KINDS | {"noscript": "box"} if noscript else _KINDS
        self.blocks: list[Block] = []
        self.boxes: list[Box] = []
        self.box = Box(root, "html", None, 0)
        self.spans: list[Span] = []
        self.style = PLAIN
        self.listing: Box | None = None  # the open <pre>
        self.restore: list[tuple[Element, Style, str]] = []  # at an element's end: the style, and a mark

    def run(self, root: Element) -> None:
        walk = etree.iterwalk(root, events=("start", "end"))
        restore, spans, kinds = self.restore, self.spans, self.kinds
        has_selectors = bool(self.left_out or self.regions)
        for event, element in walk:
            if event == "start":
                tag, classes = element.tag, element.get("class", "")
                kind = kinds.get(tag)
                # Most elements are spans that only colour their text.
                matters = (
                    kind
                    or has_selectors
                    or (classes and inline.is_named(classes))
                    or (tag == "span" and element.get("style"))
                )
                if matters and not self.enter(element, tag, kind, classes):
                    walk.skip_subtree()
                    continue
                text = element.text
            else:
                if restore and restore[-1][0] is element:
                    self.leave_inline()
                elif element is self.box.element and element is not root:
                    self.leave_box()
                text = element.tail
            if text and (spans or self.listing or not text.isspace()):
                spans.append((text, self.style))
        self.leave_box()

    def enter(self, element: Element, tag: str, kind: str | None, classes: str) -> bool:
        """False when what the element holds is to be skipped."""
        if element in self.left_out:
            return False
        if element in self.regions:
            kind = "box"
        elif kind == "unseen" or (
            classes and inline.is_named(classes) and inline.is_decoration(element, classes)
        ):
            return False
        if self.listing and (kind == "box" or classes in inline.LINES):
            self.end_line()
            self.restore.append((element, self.style, "\n"))
        elif kind == "box":
            self.enter_box(tag, element, classes[:500])
        elif kind == "special":
            return self.enter_inline(tag, element)
        return tag != "span" or not is_hidden(element)

    def enter_box(self, tag: str, element: Element, classes: str) -> None:
        if self.spans:
            self.flush()
        outer = self.box
        role = outer.role if outer.role in HEADINGS else _ROLES.get(tag, outer.role)
        shape = hash((outer.shape, tag, classes.partition(" ")[0].rstrip("0123456789")))
        self.box = Box(element, tag, outer, len(self.blocks), 0, role, classes, shape)
        if tag == "pre" or (classes and tag == "div" and _is_listing(element, classes)):
            self.listing = self.box

    def leave_box(self) -> None:
        box = self.box
        if self.spans:
            self.flush()
        self.listing = None
        if box.tag == "table":
            self.join_table(box)
        box.end = len(self.blocks)
        if box.end > box.start:
            self.boxes.append(box)
        self.box = box.parent or box

    def enter_inline(self, tag: str, element: Element) -> bool:
        style = self.style
        href, code, emphasis, _ = style
        before = after = ""
        if tag == "a":
            href = element.get("href", href)
            if href and "#" in href and not self.listing and inline.is_permalink(element):
                return False
        elif tag in ("code", "tt", "kbd", "samp"):
            code = True
            if self.listing and "language-" in element.get("class", ""):
                self.end_line()  # one of several versions of a listing
        elif tag in ("em", "i", "strong", "b"):
            emphasis = emphasis or ("em" if tag in ("em", "i") else "strong")
        elif tag == "br":
            before = "\n" if self.listing else BREAK
        elif tag == "img":
            self.spans.append(("", Style(href, image=element)))
        elif tag in ("sup", "sub"):
            before, after = inline.script_marks(element)
        elif tag in ("del", "s", "strike"):
            before = after = "~~" if text_of(element) and not self.listing else ""
        elif tag == "input":
            if element.get("type") == "checkbox" and self.box.role == "li" and not self.spans:
                box = "[x]" if "checked" in element.attrib else "[ ]"
                self.spans += [(box, _as_mark(box, PLAIN)), (" ", PLAIN)]
        elif tag == "button":
            # The label of folded content is text; other buttons are controls.
            return self.box.role in HEADINGS or self.box.role == "dt" or _unfolds(element)
        elif tag == "math" and (source := inline.formula(element)):
            self.spans.append((source, Style(href, True)))
            return False
        elif tag in _OPERATORS and len(element) == 2:
            self.spans.append((inline.operation(element, _OPERATORS), style))
            return False
        if before:
            self.spans.append((before, _as_mark(before, style)))
        self.restore.append((element, style, after))
        self.style = Style(href, code, emphasis)
        return True

    def leave_inline(self) -> None:
        _, self.style, mark = self.restore.pop()
        if mark == "\n":
            self.end_line()
        elif mark:
            self.spans.append((mark, _as_mark(mark, self.style)))

    def end_line(self) -> None:
        if self.spans and not self.spans[-1][0].endswith("\n"):
            self.spans.append((BREAK, self.style))

    def flush(self) -> None:
        spans = self.spans[:]
        self.spans.clear()
        text, linked, has_image = "", 0, False
        for piece, style in spans:
            text += piece
            if style is not PLAIN:
                linked += len(piece.strip()) if style.href is not None else 0
                has_image = has_image or style.image is not None
        if self.listing:
            # A line that is an element of its own may be followed by a line feed as well.
            text = re.sub(f"{BREAK}+\n?", "\n", text.replace("\r\n", "\n")).replace("\r", "\n")
            if text := text.replace("\xa0", " ").rstrip().lstrip("\n"):
                self.blocks.append(Block("pre", text, self.box, (), 0, len(text)))
        elif (text := tidy(text)) or has_image:
            tag = self.box.role if text else "p"
            self.blocks.append(Block(tag, text, self.box, spans, linked, len(text.encode())))

    def join_table(self, table: Box) -> None:
        """Make one block of a table's cells, unless it only lays the page out."""
        inside = self.blocks[table.start :]
        titled = bool(inside) and inside[0].tag in ("h2", "h3")  # the first row may be the table's title
        if any(block.tag in ("pre", "table", "h1", "h2", "h3") for block in inside[titled:]):
            return
        first = len(self.boxes)
        while first and self.boxes[first - 1].start >= table.start:
            first -= 1
        cells: dict[Element, list[Span]] = {}
        taken = set()
        for box in self.boxes[first:]:
            if box.tag in ("table", "form") or box.element in self.regions:
                return
            if box.tag in ("td", "th"):
                if titled and box.start == table.start:
                    if box.end > box.start + 1:
                        return
                    continue
                blocks = self.blocks[box.start : box.end]
                cells[box.element] = [span for block in blocks for span in (*block.spans, (" ", PLAIN))]
                taken.update(blocks)
        if rows := tables.grid(table.element, cells):
            lines = (" | ".join(tables.cell_text(cell) for cell in row) for row in rows)
            text, linked = "\n".join(lines), sum(block.linked for block in taken)
            captions = [block for block in inside if block not in taken]
            self.blocks[table.start :] = [
                *captions,
                Block("table", text, table, (), linked, len(text.encode()), rows),
            ]
            end = table.start + len(captions)
            self.boxes[first:] = [box for box in self.boxes[first:] if box.end <= end]
            for block in captions:
                block.box = block.box if block.box.end <= end else table


def _as_mark(text: str, style: Style) -> Style:
    return style._replace(emphasis="mark") if text in inline.MARKS else style


def is_hidden(element: Element) -> bool:
    style = element.get("style", "").replace(" ", "")
    return "display:none" in style or "visibility:hidden" in style or element.get("hidden") is not None


def _unfolds(button: Element) -> bool:
    return button.get("aria-expanded") is not None and len(text_of(button)) > 25


def _is_listing(element: Element, classes: str) -> bool:
    """Whether it is code that is laid out with an element for each line, and no <pre>."""
    return (
        len(element) > 0
        and element[0].tag == "div"
        and element[0].get("class") == "line"
        and bool(_LISTINGS.search(classes))
    )
