"""What two copies of a page are compared by: the title, and the text, links and images of the main part.

It is wider than the main text, because a price or a button beside the text must not change unnoticed.
"""

import re
from collections.abc import Sequence
from itertools import accumulate

from lxml import etree

from crawler.analysis.page import Content, main_text, tree, zones
from crawler.analysis.page.blocks import Block, Box, size
from crawler.analysis.page.inline import image_source
from crawler.analysis.page.tree import Element, text_of
from crawler.web.decoding import charset, decode
from crawler.web.urls import canonical, canonical_each

_REMOVED = "opic-removed"
_LABEL_BYTES = 150
_WIDEST = 3
_LEAST_WIDENED = 1500  # bytes
_MAIN_NAME = re.compile(r"(?<![a-z])(?:content|main)(?![a-z])", re.IGNORECASE)
_METER_NAME = re.compile(r"(?<![a-z])(?:clock|count(?:er|down)|visitors?|hits|views|timeago)(?![a-z])", re.I)
_METER_TEXT = re.compile(
    r"\b(?:generated|rendered|served|cached|(?:loaded|created|executed) in|last (?:update|modifi|buil)"
    r"|updated|(?:server|current|local) (?:time|date)|today is|all times are|copyright)|©"
    r"|\d\s*(?:views|visitors|visits|hits|reads|guests|queries|(?:\w+ )?online)\b"
    r"|\b(?:views|visitors?|visits|hits|online|viewed|visited)\W+(?:no\W+|number\W+)?\d"
    r"|浏览|访问量|阅读量|点击",
    re.IGNORECASE,
)
_TIME = re.compile(r"(?<![\d:])\d\d?:\d\d:\d\d")
_PRICE = re.compile(r"[$€£¥₹]\s?\d|\d\s?(?:[$€£¥₹元円]|(?:eur|usd|gbp|euros?|dollars?)\b)", re.IGNORECASE)
_BESIDE = zones.OUTSIDE | zones.COMMENTS | zones.REVIEWS


def read(body: bytes, content_type: str, url: str, content: str = "", remove: str = "") -> Content:
    """`content` and `remove` are the user's CSS selectors."""
    root, codec = tree.parse(decode(body, content_type)), charset(body, content_type)
    title = " ".join((root.findtext(".//title") or "").split())
    href = next((element.get("href") for element in root.iter("base") if "href" in element.attrib), "")
    base = (href and canonical(href, url, codec)) or url
    _remove(root, tree.select(root, remove))
    if tree.select(root, content):
        blocks = main_text.choose(main_text.read_tree(root), content).document
    else:
        _remove(root, [element for element in root.iter(etree.Element) if _is_meter_or_advert(element)])
        blocks = _main_part(main_text.read_tree(root))
    styles = [
        style
        for block in blocks
        for spans in (block.spans, *(cell for row in block.rows for cell in row))
        for _, style in spans
    ]
    links = {style.href for style in styles if style.href and not style.href.startswith("#")}
    sources = {image_source(style.image) for style in styles if style.image is not None}
    images = canonical_each((source.partition("?")[0] for source in sources if source), base, codec)
    return Content(
        title,
        [line for block in blocks for line in block.text.splitlines() if line.strip()],
        sorted({link for link in canonical_each(links, base, codec) if link}),
        sorted({image for image in images if image}),
    )


def _remove(root: Element, elements: Sequence[Element]) -> None:
    for element in elements:
        element.tag = _REMOVED if element is not root else element.tag
    etree.strip_elements(root, _REMOVED, with_tail=False)


def _is_meter_or_advert(element: Element) -> bool:
    """Whether its markup says that it is a clock, a counter or a paid link."""
    if element.tag == "a" and "sponsored" in element.get("rel", ""):
        return element.getparent().tag != "p" or text_of(element.getparent()) == text_of(element)
    names = f"{element.get('class', '')} {element.get('id', '')}"
    return (
        len(names) > 4
        and len(element) < 10
        and bool(_METER_NAME.search(names[:300]))
        and element.tag in ("span", "div", "p", "li", "time", "small", "b", "strong")
        and len(text := text_of(element)) < 60
        and not _PRICE.search(text)
    )


def _main_part(page: main_text.Reading) -> list[Block]:
    text = main_text.choose(page).document
    chosen = set(text)
    if chosen.isdisjoint(page.blocks):  # it has no text, or only in its structured data
        return text
    region = _region(page, chosen)
    blocks = [
        block
        for at, block in enumerate(page.blocks)
        if (region.start <= at < region.end and (block in chosen or not _is_beside(block)))
        or (block in chosen and (block.tag == "h1" or _PRICE.search(block.text)))
    ]
    # A missed change is worse than a false one, so a choice that left out nearly everything is widened.
    whole = page.blocks[region.start : region.end] if zones.is_main(region) else page.blocks
    left_out = zones.COMMENTS | zones.REVIEWS | (0 if zones.is_main(region) else zones.FRAME)
    wider = [block for block in whole if block in chosen or not block.zone & left_out]
    if size(wider) > max(_WIDEST * size(blocks), _LEAST_WIDENED):
        blocks = wider
    # Clocks and counters that only their words give away stand before or after the prose.
    prose = [at for at, block in enumerate(blocks) if zones.prose(block) > 10 and not _is_meter(block)]
    return [
        block
        for at, block in enumerate(blocks)
        if not prose or prose[0] <= at <= prose[-1] or not _is_meter(block)
    ]


def _region(page: main_text.Reading, chosen: set[Block]) -> Box:
    """The element that the page calls its main part, or else the smallest that holds all the main text."""
    total = list(accumulate((block.size if block in chosen else 0 for block in page.blocks), initial=0))
    holders = [box for box in page.boxes if total[box.end] - total[box.start] > 0.6 * total[-1]]
    articles = [box for box in page.boxes if box.tag == "article" and not box.zone & _BESIDE]
    named = [box for box in holders if _MAIN_NAME.search(f"{box.names} {box.element.get('id', '')}")]
    declared = (
        [box for box in holders if zones.is_main(box)][-1:]
        or [box for box in holders if [box] == articles]
        or [box for box in named if box.tag not in ("html", "body")][:1]
    )
    places = [at for at, block in enumerate(page.blocks) if block in chosen]
    around = [box for box in page.boxes if box.start <= places[0] and places[-1] < box.end]
    return (declared or around[-1:] or page.boxes)[0]


def _is_beside(block: Block) -> bool:
    return bool(block.zone & _BESIDE or (block.zone & zones.EXTRA and not _PRICE.search(block.text)))


def _is_meter(block: Block) -> bool:
    if block.tag != "p" or block.size > _LABEL_BYTES or not any(map(str.isdigit, block.text)):
        return False
    is_clock = _TIME.search(block.text) and not block.zone & zones.ARTICLE
    return bool(is_clock or _METER_TEXT.search(block.text)) and not _PRICE.search(block.text)
