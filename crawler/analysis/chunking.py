"""Cuts a page's Markdown into passages: at headings, and within a long section between blocks."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

SIZE = 2000  # characters, unless the user chooses

# A table is read as a paragraph, since a token for each of its cells would cost much.
_PARSER = MarkdownIt("commonmark", {"maxNesting": 100}).disable(["inline", "reference"])
_TABLE = re.compile(r"[^\n]*\|[^\n]*\n[ >]*(?:\| ?:?-+:? ?)+\|$", re.MULTILINE)
_PAGE_MARK = re.compile(r"<!-- page (\d+) -->\s*")
# A term, a signature or a sentence that belongs with the block after it.
_LEAD_IN = re.compile(r"\A\*\*[^\n]*\*\*\Z|[:：]\Z")
_CONTAINERS = ("bullet_list", "ordered_list", "list_item", "blockquote")
# What a cut must not divide: an escape, a code span, or a link or image.
_UNBROKEN = re.compile(
    r"\\.|(?<!`)(`++).{1,2000}?(?<!`)\1(?!`)|!?\[(?>\\.|[^\[\]\\]|\[[^\[\]]*+\])*+\]\([^\s)]*+\)", re.DOTALL
)
_MARKUP = re.compile(
    r"^[ >]*+(?>(?:-|\d+\.) )*+(?P<fence>```++)[^\n`]*+\n(?P<listing>.*?)\n?(?:^[ >]*+(?P=fence)$|\Z)"
    r"|^[ >]*+(?>\| --- )++\|\n?|^(?>>++ ?)++|^#{1,6} |\\(?P<escaped>[^\w\s]|_)|\*++|~~"
    r"|(?P<ticks>`++)(?P<code>[^\n]{1,2000}?)(?<!`)(?P=ticks)(?!`)"
    r"|!?\[(?P<label>(?>\\.|[^\[\]\\]|\[[^\[\]]*+\])*+)\]\([^\s)]*+\)",
    re.DOTALL | re.MULTILINE,
)
# Where to cut prose, best first: after a paragraph, a sentence, a line, a word, or any character.
_CUTS = [
    re.compile(cut) for cut in (r"\n\s*\n", r"[.!?][\"')”’]?\s+|[。！？；]”?", r"\n", r"\s+|[，、]", r"[^\0]")
]


class Passage(NamedTuple):
    text: str
    headings: tuple[str, ...] = ()  # from the outermost to its own
    anchor: str = ""
    page: int | None = None


def is_markdown(media_type: str) -> bool:
    """Whether a page's passages are Markdown. That of plain text is one block of code, so it is not used."""
    return media_type != "text/plain"


def of_analysis(media_type: str, analysis: Mapping[str, Any], size: int = SIZE) -> list[Passage]:
    if is_markdown(media_type):
        return list(of_markdown(analysis["markdown"] or "", analysis["headings"] or (), size))
    text = analysis["text"] or ""
    return [Passage(piece) for piece in _cut_prose(text, text, size)]


def plain_text(markdown: str) -> str:
    """A passage without its marks and addresses. It reads only the Markdown that the analyser writes."""
    return _MARKUP.sub(_shown, markdown)


def _shown(found: re.Match[str]) -> str:
    if (label := found["label"]) is not None:
        return plain_text(label)
    return found["listing"] or found["code"] or found["escaped"] or ""


def of_markdown(markdown: str, headings: Sequence[Mapping[str, Any]], size: int) -> Iterator[Passage]:
    """Passages of at most `size` characters, unless code, a table row or a link is longer by itself."""
    lines = re.split(r"\r\n?|\n", markdown)
    described = iter(headings)
    path: list[tuple[int, str]] = []
    anchor, page = "", None
    opening: list[str] = []  # headings that no passage holds yet
    blocks: list[SyntaxTreeNode] = []

    def flush() -> Iterator[Passage]:
        for text in _section(lines, "\n\n".join(opening), blocks, size):
            yield Passage(text, tuple(name for _, name in path), f"page={page}" if page else anchor, page)
        opening.clear()
        blocks.clear()

    for node in SyntaxTreeNode(_PARSER.parse(markdown)).children:
        if node.type == "html_block" and (mark := _PAGE_MARK.fullmatch(node.content)):
            yield from flush()
            page = int(mark[1])
        elif node.type == "heading" and node.markup.startswith("#"):
            level, source = len(node.markup), _source(lines, node)
            if blocks or (path and level <= path[-1][0]):
                yield from flush()
            heading = next(described, None) or {"text": source.strip("# "), "anchor": ""}
            path = [*(outer for outer in path if outer[0] < level), (level, heading["text"])]
            anchor = heading["anchor"] or (anchor if opening else "")
            opening.append(source)
        else:
            blocks.append(node)
    yield from flush()


def _section(lines: list[str], opening: str, blocks: Sequence[SyntaxTreeNode], size: int) -> list[str]:
    room = max(size - len(opening) - 2, size // 2) if opening else size
    pieces = [
        piece for at, block in enumerate(blocks) for piece in _pieces(lines, block, size if at else room)
    ]
    for at in reversed(range(len(pieces) - 1)):
        if _LEAD_IN.search(pieces[at]):
            pieces[at : at + 2] = _packed(pieces[at : at + 2], "\n\n", size if at else room)
    if opening and pieces and len(pieces[0]) > room:  # too long anyway, so it may as well keep its heading
        opening, pieces[0] = "", f"{opening}\n\n{pieces[0]}"
    return _packed([opening, *pieces], "\n\n", size)


def _pieces(lines: list[str], node: SyntaxTreeNode, size: int) -> list[str]:
    """A block whole, or in parts if it is too long and may be cut."""
    text = _source(lines, node)
    if len(text) <= size:
        return [text]
    if node.type == "paragraph" and _TABLE.match(text):
        rows = text.split("\n")
        header = "\n".join(rows[:2])
        if len(header) > size // 2:  # too long to repeat
            return _packed([header, *rows[2:]], "\n", size)
        return [f"{header}\n{part}" for part in _packed(rows[2:], "\n", size - len(header) - 1)] or [header]
    if node.type in _CONTAINERS and node.children:
        parts = [part for child in node.children for part in _pieces(lines, child, size)]
        return _packed(parts, "\n" if node.type.endswith("_list") else "\n\n", size)
    if node.type == "paragraph":
        return _cut_prose(text, _UNBROKEN.sub(lambda found: "\0" * len(found[0]), text), size)
    return [text]


def _source(lines: list[str], node: SyntaxTreeNode) -> str:
    """A block's lines. Out of its list, the indentation would make code of a nested block."""
    assert node.map
    text = "\n".join(lines[slice(*node.map)]).rstrip()
    return textwrap.dedent(text) if node.level else text


def _packed(pieces: Iterable[str], joint: str, size: int) -> list[str]:
    packed: list[str] = []
    for piece in filter(None, pieces):
        if packed and len(packed[-1]) + len(joint) + len(piece) <= size:
            packed[-1] += joint + piece
        else:
            packed.append(piece)
    return packed


def _cut_prose(text: str, masked: str, size: int) -> list[str]:
    """`masked` is the text with NUL for each character after which there must be no cut."""
    pieces, start = [], 0
    while len(text) - start > size:
        for cut in _CUTS:
            if ends := [found.end() for found in cut.finditer(masked, start + size // 3, start + size)]:
                break
        else:
            following = _CUTS[-1].search(masked, start + size)
            ends = [following.start() if following else len(text)]
        pieces.append(text[start : ends[-1]])
        start = ends[-1]
    return [piece.strip() for piece in (*pieces, text[start:]) if piece.strip()]
