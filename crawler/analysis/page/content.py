"""What a reader sees of a page's main region: its title, text, links, pictures and formatting.

Nothing inside the region is left out for its name or its words. It is wider than the main text, because a
price or a button beside the text must not change unnoticed.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate
from zlib import crc32

from lxml import etree

from crawler.analysis.page import Content, main_text, tree, zones
from crawler.analysis.page.blocks import Box
from crawler.analysis.page.tree import Element
from crawler.analysis.page.visible import Visible
from crawler.web.decoding import charset, decode
from crawler.web.urls import canonical, canonical_each

_MAIN_NAME = re.compile(r"(?<![a-z])(?:content|main)(?![a-z])", re.IGNORECASE)
_MAINS = etree.XPath("//main|//*[@role='main']")
_MARGINS = ("nav", "aside", "header", "footer")
_LEAST_MAIN_SHARE = 0.25  # of the text outside the margins; a smaller <main> is misplaced
_MOST_TAGS = 100_000  # in a page whose main text is sought, which costs several times more than reading it
_BESIDE = zones.OUTSIDE | zones.COMMENTS | zones.REVIEWS


def read(body: bytes, content_type: str, url: str, content: str = "", remove: str = "") -> Content:
    """`content` and `remove` are the user's CSS selectors."""
    root, codec = tree.parse(decode(body, content_type)), charset(body, content_type)
    title = " ".join((root.findtext(".//title") or "").split())
    href = next((element.get("href") for element in root.iter("base") if "href" in element.attrib), "")
    base = (href and canonical(href, url, codec)) or url
    left_out = set(tree.select(root, remove))
    regions = tree.select(root, content) or _declared_regions(root)
    if not regions and body.count(b"<") > _MOST_TAGS:
        regions = [root]
    elif not regions:
        regions, beside = _inferred_region(main_text.read_tree(root))
        left_out.update(beside)
    seen = Visible(left_out)
    for region in _outermost(regions):
        seen.read(region)
    if not seen.lines and not seen.pictures and not content:
        seen = Visible(set(tree.select(root, remove)))
        seen.read(root)
    links, images = ([*filter(None, canonical_each(one, base, codec))] for one in (seen.links, seen.pictures))
    return Content(title, seen.lines, links, images, crc32(repr(seen.formatting).encode()))


def _declared_regions(root: Element) -> list[Element]:
    if not (mains := _outermost(_MAINS(root))):
        return []
    margins = _outermost([*root.iter(*_MARGINS, "title", "script", "style"), *mains])
    inside, rest = _size(mains), _size([root]) - _size(margins)
    return mains if inside >= _LEAST_MAIN_SHARE * (inside + rest) else []


def _size(elements: Iterable[Element]) -> int:
    return sum(len(tree.text_of(element)) for element in elements)


def _outermost(elements: Sequence[Element]) -> list[Element]:
    every = set(elements)
    return [element for element in elements if every.isdisjoint(element.iterancestors())]


def _inferred_region(page: main_text.Reading) -> tuple[list[Element], Collection[Element]]:
    """The element that holds the main text, or else the whole page less the frame around that text."""
    chosen = set(main_text.choose(page).document)
    places = [at for at, block in enumerate(page.blocks) if block in chosen]
    if not places:
        return [page.root], ()
    first, last = places[0], places[-1]
    around = [box for box in page.boxes if box.start <= first and last < box.end]
    inner = [box for box in around if box.tag not in ("html", "body")]
    articles = [box for box in page.boxes if box.tag == "article" and not box.zone & _BESIDE]
    named = [box for box in inner if [box] == articles] or [box for box in inner if _is_named_main(box)]
    if named and _holds_most(page, named[0]):
        return [named[0].element], ()
    start, end = (inner[-1].start, inner[-1].end) if inner else (first, last + 1)
    beside = [box for box in page.boxes if box.zone & _BESIDE and (box.end <= start or box.start >= end)]
    return [page.root], [box.element for box in beside]


def _is_named_main(box: Box) -> bool:
    return bool(_MAIN_NAME.search(f"{box.names} {box.element.get('id', '')}"))


def _holds_most(page: main_text.Reading, box: Box) -> bool:
    sizes = list(accumulate((0 if block.zone & _BESIDE else block.size for block in page.blocks), initial=0))
    return sizes[box.end] - sizes[box.start] >= _LEAST_MAIN_SHARE * sizes[-1]
