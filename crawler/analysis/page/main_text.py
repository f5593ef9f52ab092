"""Chooses a page's main regions, and the blocks in them that are its text."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from crawler.analysis.page import article, restoring, tree, zones
from crawler.analysis.page.blocks import HEADINGS, Block, Box, size, split
from crawler.analysis.page.inline import PLAIN
from crawler.analysis.page.metadata import ARTICLES, THREADS, Declared
from crawler.analysis.page.tree import Element
from crawler.web.routes import names_anchor

STOPS = tuple('.!?。！？”"')
_SCANT = 300  # bytes of prose
_BUTTON = re.compile("btn|button|cta", re.IGNORECASE)
_PRODUCTS = {"product", "productgroup", "og:product"}


class Reading(NamedTuple):
    """A page, cut into blocks whose zones are known."""

    root: Element
    declared: Declared
    blocks: list[Block]
    boxes: list[Box]


class Choice(NamedTuple):
    document: list[Block]
    body: list[Block]  # the same, less what is beside an article's text: headline, lead, captions, lone links


def read(source: str) -> Reading:
    root = tree.parse(restoring.without_fallbacks(source))
    restoring.restore(root, source)
    return read_tree(root)


def read_tree(root: Element) -> Reading:
    return _read(root, Declared(root))


def _read(root: Element, declared: Declared, left_out: Collection[Element] = ()) -> Reading:
    blocks, boxes = split(root, left_out)
    zones.mark(blocks, boxes)
    # A page that scripts build may give its text to readers without them.
    if _own_prose(blocks) < _SCANT and root.find(".//noscript") is not None:
        fuller, its_boxes = split(root, left_out, noscript=True)
        zones.mark(fuller, its_boxes)
        if _own_prose(fuller) > _SCANT + _own_prose(blocks):
            blocks, boxes = fuller, its_boxes
    return Reading(root, declared, blocks, boxes)


def _own_prose(blocks: Sequence[Block]) -> int:
    return sum(zones.prose(block) for block in blocks if not block.zone & zones.OUTSIDE)


def choose(page: Reading, content: str = "", remove: str = "") -> Choice:
    """The main text. The selectors of `content` and `remove` overrule the choice."""
    left_out = set(tree.select(page.root, remove))
    if regions := set(tree.select(page.root, content)):
        blocks, boxes = split(page.root, left_out, regions)
        for box in boxes:
            box.zone = zones.MAIN if box.element in regions else box.parent.zone if box.parent else 0
        blocks = [block for block in blocks if block.zone]
        return Choice(blocks, blocks)
    if left_out:
        page = _read(page.root, page.declared, left_out)
    elif _own_prose(page.blocks) < _SCANT and len(body := page.declared.body()) > 2 * _SCANT:
        lines = filter(None, re.sub("<[^<>]*>", " ", body).splitlines())
        blocks = [
            Block("p", text, spans=[(text, PLAIN)]) for line in lines if (text := " ".join(line.split()))
        ]
        return Choice(blocks, blocks)
    return _automatic(page) if page.blocks else Choice([], [])


def _automatic(page: Reading) -> Choice:
    types = page.declared.types
    is_thread, is_article = bool(types & THREADS), bool(types & ARTICLES)
    is_product = bool(types & _PRODUCTS) and not is_article
    unwanted = _unwanted(page, is_thread, is_article) | (zones.REVIEWS if is_product else 0)
    title, is_manual = _title(page), not is_thread and _is_manual(page)
    may_be_article = is_article or _says_nothing(page) or (not is_product and page.declared.published())
    if (
        may_be_article
        and not is_thread
        and not is_manual
        and (found := article.find(page.blocks, page.boxes, title, unwanted, types))
    ):
        return Choice(_with_title(found[0], title), found[1])
    region = _main_region(page, title, unwanted)
    for mask in (unwanted, zones.OUTSIDE, zones.HIDDEN, 0):
        kept = [block for block in page.blocks[region.start : region.end] if not block.zone & mask]
        if any(block.text for block in kept):
            break
    if not is_manual:
        kept = _trim(kept, title)
        kept = _without_controls(kept, title) if is_thread or is_product else _without_buttons(kept)
    return Choice(_with_title(kept, title), kept)


def _unwanted(page: Reading, is_thread: bool, is_article: bool) -> int:
    """The zones to leave out. Comments and hidden parts are the text of a page that has little else."""
    unwanted = zones.FRAME
    shown = _own_prose(page.blocks)
    if shown > _SCANT or sum(zones.prose(b) for b in page.blocks if not b.zone & zones.FRAME) < 5 * _SCANT:
        unwanted |= zones.HIDDEN
    own = _own_prose([block for block in page.blocks if not block.zone & zones.COMMENTS])
    if "qapage" in page.declared.types or (
        not is_thread and own >= (_SCANT / 2 if is_article else 5 * _SCANT)
    ):
        unwanted |= zones.COMMENTS
    return unwanted


def _title(page: Reading) -> Block | None:
    """The heading that the page's title repeats, or else its first <h1>."""
    named = f"{page.root.findtext('.//title')} {page.declared.meta.get('og:title', '')}".casefold()
    found = [b for b in page.blocks if b.tag in ("h1", "h2") and not b.zone & zones.HIDDEN][:30]
    # A site's name is in the title too, but stands in the page's frame and links to its home.
    repeated = [
        b for b in found if b.text.casefold()[:40] in named and not (b.zone & zones.FRAME and b.linked)
    ]
    first = next((b for b in found if b.tag == "h1" and not b.zone & zones.FRAME), None)
    return max(repeated, key=lambda block: (block.tag == "h1", block.size), default=first)


def _is_manual(page: Reading) -> bool:
    """Whether it is documentation or a plain page, in which short lines and lists of links are text too."""
    if _says_nothing(page):
        has_scripts = len(list(islice(page.root.iter("script"), 6))) > 5
        is_in_book = any(link.get("rel") in ("index", "up", "contents") for link in page.root.iter("link"))
        if not has_scripts or is_in_book or "generator" in page.declared.meta:
            return True
    if page.declared.types & {"newsarticle", "blogposting"} or "article:published_time" in page.declared.meta:
        return False
    own = [block for block in page.blocks if not block.zone & (zones.OUTSIDE | zones.COMMENTS)]
    return any(
        block.tag == "pre" or (block.tag in HEADINGS and _links_to_itself(block.box.element)) for block in own
    )


def _says_nothing(page: Reading) -> bool:
    """Whether it has no Open Graph or schema.org type."""
    return page.declared.types == {"og:"}


def _links_to_itself(heading: Element) -> bool:
    names = heading.get("id"), heading.getparent().get("id")
    return any(
        names_anchor(link.get("href", ""), name) for link in islice(heading.iter("a"), 5) for name in names
    )


def _main_region(page: Reading, title: Block | None, unwanted: int) -> Box:
    """The innermost <main> with a fair part of the text, or the whole page."""
    total = list(
        accumulate((0 if b.zone & unwanted else zones.prose(b) + 10 for b in page.blocks), initial=0)
    )
    titled = page.blocks.index(title) if title else -1
    for box in reversed(page.boxes):
        if zones.is_main(box):
            held = total[box.end] - total[box.start]
            if held > 0.3 * total[-1] or (held > _SCANT and box.start <= titled < box.end):
                return box
    return page.boxes[0]


def _trim(kept: list[Block], title: Block | None) -> list[Block]:
    """Leave out forms, and what stands before the title or after the last prose, if they are a small part."""
    if title in kept:
        start = kept.index(title)
        if sum(map(zones.prose, kept[:start])) < 0.2 * sum(map(zones.prose, kept)):
            kept = kept[start:]
    is_text = [
        zones.prose(b) > 30 or b.tag in ("pre", "table") or bool(b.zone & (zones.MAIN | zones.ARTICLE))
        for b in kept
    ]
    end = len(kept) - is_text[::-1].index(True) if any(is_text) else len(kept)
    if size(kept[end:]) < 0.2 * size(kept):
        kept = kept[:end]
    return _most(kept, [block for block in kept if not block.zone & zones.FORM])


def _without_controls(kept: list[Block], title: Block | None) -> list[Block]:
    """Leave out the links, profiles and labels that surround each post of a thread, or a product."""
    kept = _most(kept, [block for block in kept if not block.zone & zones.EXTRA])
    first: dict[str, Block] = {}
    return [
        block
        for block in kept
        if block is title
        or block.box.tag in ("pre", "dd")
        or not block.text
        or (not block.is_link and first.setdefault(block.text, block) is block)
    ] or kept


def _without_buttons(kept: list[Block]) -> list[Block]:
    """Leave out links that are styled as buttons, and the labels that every entry of a listing repeats."""
    times = Counter(block.text for block in kept)

    def is_button(block: Block) -> bool:
        if block.tag not in ("p", "li") or not 0 < block.size < 60:
            return False
        if times[block.text] >= 5 and not any(map(str.isdigit, block.text)):
            return True
        links = islice(block.box.element.iterchildren("a"), 3)
        return block.is_link and any(
            map(_BUTTON.search, [block.box.names, *(a.get("class", "") for a in links)])
        )

    return _most(kept, [block for block in kept if not is_button(block)])


def _most(blocks: list[Block], chosen: list[Block]) -> list[Block]:
    """The chosen blocks, unless that would lose half of the text."""
    return chosen if 2 * size(chosen) > size(blocks) else blocks


def _with_title(kept: list[Block], title: Block | None) -> list[Block]:
    has_title = title in kept or next((block.tag for block in kept if block.tag in HEADINGS), "") == "h1"
    return kept if has_title or not title else [title, *kept]
