"""Blocks as Markdown.

html-to-markdown writes it, from HTML that is built here out of the blocks alone. So the library meets
only a few tags, shallow nesting and checked URLs, whatever the page held.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from html import escape
from itertools import islice
from typing import TypeAlias
from urllib.parse import quote

from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

from crawler.analysis.page import Heading, inline
from crawler.analysis.page.blocks import HEADINGS, Block, Box, tidy
from crawler.analysis.page.inline import BREAK, Span
from crawler.analysis.page.tree import Element
from crawler.web.routes import names_anchor
from crawler.web.urls import MAX_URL_LENGTH, canonical

_MAX_NESTING = 16  # lists, their items and quotations
_MAX_URLS = 10_000_000  # characters in all; a short link can stand for a long URL
_OPTIONS = ConversionOptions(
    bullets="-",
    escape_asterisks=True,
    escape_underscores=True,
    escape_misc=True,
    autolinks=False,
    compact_tables=True,
    extract_metadata=False,
    keep_inline_images_in=[*HEADINGS, "td", "th", "a"],
    preprocessing=PreprocessingOptions(enabled=False),
)
_CODE_OR_ESCAPE = re.compile(r"\\.|`(`*+).*?(?<!`)`\1(?!`)", re.DOTALL)
_LINE_OPENING = re.compile(r"[\s>\-\d.#]*")
_ENTITY = re.compile(r"\\?#|\w{1,40};")
_UNSAFE_IN_URL = re.compile(r"[^\w!#$%&*+,./:;=?@~-]|&(?=#?\w+;)", re.ASCII)
_UNSAFE_IN_ALT = re.compile(r"[\s\\`\[\]<>|*]+")
_MAIL = re.compile(r"mailto:[\w.+-]+@[\w.-]+", re.ASCII)
# Noncharacters carry Markdown's own marks past the library, which would escape them.
_STAND_INS = dict(zip(inline.MARKS, "\ufdd0\ufdd1\ufdd2", strict=True))
_MARKS = {ord(stand_in): mark for mark, stand_in in _STAND_INS.items()}
# The library puts no blank line before a quotation, so two in a row would become one.
_BLANK_LINE = "\ufdd3"
_AROUND_BLANK_LINE = re.compile(rf"(?:^[ >]*+\n)?^((?> *+>)*+) *+{_BLANK_LINE}\n(?:[ >]*+\n)?", re.MULTILINE)

_Run: TypeAlias = tuple[str | Element, list[str]]  # a tag or an image, and its text


def write(blocks: Sequence[Block], base: str, codec: str) -> tuple[str, list[Heading]]:
    """The Markdown, with URLs resolved against `base`, and its headings."""
    headings = [
        Heading(level=int(block.tag[1]), text=block.text.replace("\n", " "), anchor=_anchor(block))
        for block in blocks
        if block.tag in HEADINGS
    ]
    return _convert(_Writer(base, codec).document(blocks)), headings


def verbatim(text: str) -> str:
    """Plain text as one code block."""
    return _convert(f"<pre><code>{escape(text)}</code></pre>") if text else ""


def _convert(html: str) -> str:
    written = convert(html, _OPTIONS).content or ""
    if _BLANK_LINE in written:
        written = _AROUND_BLANK_LINE.sub(r"\1\n", written)
    return _CODE_OR_ESCAPE.sub(_unescape, written).strip("\n").translate(_MARKS)


def _unescape(found: re.Match[str]) -> str:
    """Undo an escape that has no effect. The library writes `well\\-known` and `snake\\_case`."""
    piece, text, start, end = found[0], found.string, found.start(), found.end()
    following = text[end : end + 1]
    if piece == r"\_":
        return "_" if text[start - 1 : start].isalnum() and following.isalnum() else piece
    if piece == r"\&":
        return piece if _ENTITY.match(text, end) else "&"
    if piece[0] != "\\" or piece[1] not in "-+=.)>#" or (piece[1] == "#" and following in "\n\\"):
        return piece
    if piece[1] == "." and following.isdigit():
        return "."
    line = text[max(0, start - 100) : start].rpartition("\n")[2]
    return piece if _LINE_OPENING.fullmatch(line) else piece[1]


class _Writer:
    """Writes one page's blocks as Markdown, with links resolved against `base`."""

    def __init__(self, base: str, codec: str) -> None:
        self.base, self.codec = base, codec
        self.urls: dict[str, str | None] = {}
        self.room = _MAX_URLS
        self.items: defaultdict[Box, set[Box]] = defaultdict(set)  # those written so far, by list
        self.paths: dict[Box, tuple[Box, ...]] = {}

    def document(self, blocks: Sequence[Block]) -> str:
        parts: list[str] = []
        opened: tuple[Box, ...] = ()
        for block in blocks:
            if not (html := self.block(block)):
                continue
            # A heading always starts its line, so that readers of the Markdown can cut there.
            path = () if block.tag in HEADINGS else self.path(block.box)
            if not path and not opened:
                parts.append(html)
                continue
            if path and path[-1].tag in ("ul", "ol"):
                path = path[:-1]
            shared = 0
            while shared < min(len(path), len(opened)) and path[shared] is opened[shared]:
                shared += 1
            parts += [f"</{box.tag}>" for box in reversed(opened[shared:])]
            if (
                shared < len(path)
                and path[shared].tag == "blockquote"
                and parts
                and parts[-1].endswith(("</p>", "</blockquote>"))
            ):
                parts.append(f"<p>{_BLANK_LINE}</p>")
            parts += [self.opening(box, path[at + 1 : at + 2]) for at, box in enumerate(path) if at >= shared]
            alone = path and block.tag == "li" and block.box is path[-1] and len(path) > shared
            parts.append(html[3:-4] if alone else html)
            opened = path
        return "".join(parts + [f"</{box.tag}>" for box in reversed(opened)])

    def path(self, box: Box) -> tuple[Box, ...]:
        """The lists, items and quotations around a box, outermost first."""
        unknown = []
        outer: Box | None = box
        while outer and outer not in self.paths:
            unknown.append(outer)
            outer = outer.parent
        path = self.paths[outer] if outer else ()
        for inner in reversed(unknown):
            in_list = bool(path) and path[-1].tag in ("ul", "ol")
            if inner.tag in ("ul", "ol", "blockquote") and len(path) < _MAX_NESTING:
                path = (*(path[:-1] if in_list else path), inner)
            elif inner.tag == "li" and in_list:
                path = (*path, inner)
            self.paths[inner] = path
        return path

    def block(self, block: Block) -> str:
        if block.tag == "pre":
            language = inline.code_language(block.box.element)
            named = f' class="language-{language}"' if language else ""
            return f"<pre><code{named}>{escape(block.text, quote=False)}</code></pre>"
        if block.tag == "table":
            rows = (
                "".join(f"<{tag}>{self.line(cell, ' ')}</{tag}>" for cell in row)
                for tag, row in zip(["th", *["td"] * len(block.rows)], block.rows, strict=False)
            )
            return f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table>"
        if block.tag in HEADINGS:
            spans = block.spans
            if (
                (href := spans[0][1].href)
                and block.linked >= len(block.text)
                and names_anchor(href, _anchor(block))
            ):
                spans = [(text, style._replace(href=None)) for text, style in spans]  # a link to itself
            return f"<{block.tag}>{self.line(spans, ' ', emphasis=False)}</{block.tag}>"
        if block.tag == "dt":
            return f"<p><strong>{self.line(block.spans, ' ', emphasis=False)}</strong></p>"
        return f"<p>{html}</p>" if (html := self.line(block.spans, "<br>")) else ""

    def line(self, spans: Sequence[Span], line_break: str, emphasis: bool = True) -> str:
        parts: list[str] = []
        for href, runs in _runs(spans, emphasis):
            url = href and self.url(href)
            html = self.styled(runs, bool(url))
            if url and (label := html.replace(BREAK, " ").strip()):
                if parts and parts[-1].endswith("!") and not html[0].isspace():
                    parts.append(" ")  # or the link would become an image
                html = _wrap(html, f'<a href="{url}">{label}</a>')
            if html:
                parts.append(html)
        return tidy("".join(parts).replace("</code><code>", "")).replace("\n", line_break)

    def styled(self, runs: Sequence[_Run], in_link: bool) -> str:
        parts = []
        texts = ["".join(pieces) for _, pieces in runs]
        for at, (tag, _) in enumerate(runs):
            text = texts[at].replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
            if not isinstance(tag, str):
                text = self.image(tag)
            elif tag and (inner := text.replace(BREAK, " ").strip()):
                # The library would escape a bracket inside the code of a link.
                is_safe = not (in_link and ("[" in inner or "]" in inner))
                if is_safe if tag == "code" else _can_emphasise(texts, at):
                    text = _wrap(text, f"<{tag}>{inner}</{tag}>")
            parts.append(text)
        return "".join(parts)

    def image(self, image: Element) -> str:
        source = inline.image_source(image)
        url = source and self.url(source)
        alt = _UNSAFE_IN_ALT.sub(" ", image.get("alt", "")[:1000]).strip()
        return f'<img src="{url}" alt="{escape(alt)}">' if url else ""

    def url(self, reference: str) -> str | None:
        """An absolute http(s) or mailto URL with its fragment, ready for an attribute; else None."""
        if len(reference) > MAX_URL_LENGTH or self.room < 0:
            return None
        address, mark, fragment = reference.strip().partition("#")
        if address not in self.urls:
            self.urls[address] = self.resolve(address)
        if (url := self.urls[address]) and fragment:
            url += mark + _quote(fragment)
        self.room -= len(url or "")
        return url

    def resolve(self, address: str) -> str | None:
        url = address if _MAIL.fullmatch(address) else canonical(address, self.base, self.codec)
        if not url or len(url) > MAX_URL_LENGTH:
            return None
        start = url.find("/", 8) if "://[" in url[:9] else 0  # an IPv6 address keeps its brackets
        return url[:start] + _quote(url[start:])

    def opening(self, box: Box, inner: Sequence[Box]) -> str:
        if box.tag == "li":
            self.items[self.path(box)[-2]].add(box)
        if box.tag != "ol":
            return f"<{box.tag}>"
        # A list that a heading interrupts goes on counting.
        start, earlier = box.element.get("start", ""), self.items[box]
        first = int(start) if start.isdecimal() and len(start) < 8 else 1
        return f'<ol start="{first + len(earlier) - (inner[0] in earlier)}">'


def _runs(spans: Sequence[Span], emphasis: bool) -> list[tuple[str | None, list[_Run]]]:
    """The spans grouped by their link, then by their markup."""
    links: list[tuple[str | None, list[_Run]]] = []
    runs: list[_Run] = []
    for text, (href, code, stress, image) in spans:
        if not links or links[-1][0] != href:
            runs = []
            links.append((href, runs))
        if stress == "mark":
            text, stress = _STAND_INS[text], ""
        tag = image if image is not None else "code" if code else stress if emphasis and not href else ""
        if runs and runs[-1][0] == tag:
            runs[-1][1].append(text)
        else:
            runs.append((tag, [text]))
    return links


def _can_emphasise(texts: Sequence[str], at: int) -> bool:
    """Markdown cannot emphasise every part of a word, nor across lines."""
    text = texts[at]
    before = (texts[at - 1][-1:] or "x") if at else " "
    after = (texts[at + 1][:1] or "x") if at + 1 < len(texts) else " "
    opens = text[0].isspace() or before.isspace() or before in "(" + BREAK
    closes = text[-1].isspace() or after.isspace() or after in ".,:;!?)" + BREAK
    return opens and closes and BREAK not in text.strip(BREAK + " \n")


def _quote(url: str) -> str:
    return _UNSAFE_IN_URL.sub(lambda found: quote(found[0], safe=""), url).replace("&", "&amp;")


def _wrap(text: str, html: str) -> str:
    """`html` with the white space that surrounds `text`."""
    before, after = (edge if edge.isspace() or edge == BREAK else "" for edge in (text[0], text[-1]))
    return before + html + after


def _anchor(block: Block) -> str:
    """The id of the heading, of a mark in or just before it, or of a section that it opens."""
    box = block.box
    while box.tag not in HEADINGS and box.parent:
        box = box.parent
    heading, sections, outer = box.element, [], box.parent
    while outer and outer.start == box.start and outer.tag in ("section", "div", "header", "article"):
        sections.append(outer.element)
        outer = outer.parent
    previous = heading.getprevious()
    marks = [previous] if previous is not None and previous.tag in ("a", "span") and not previous.text else []
    candidates = [heading, *sections[:1], *islice(heading.iter(), 20), *marks, *sections[1:5]]
    names = [name for e in candidates if (name := e.get("id") or (e.tag == "a" and e.get("name")))]
    # Generators number their own marks anew with each build; the author's names last.
    return str(next((name for name in names if not re.match(r"id[-m]?\d", name)), names[0] if names else ""))
