"""Finds the text of an article: one run of paragraphs, among teasers, bylines and promotions."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from crawler.analysis.page import zones
from crawler.analysis.page.blocks import HEADINGS, Block, Box, size
from crawler.analysis.page.metadata import ARTICLES

_LEAST_PROSE = 150  # bytes
_PARTS_OF_TEXT = {"p", "ul", "ol", "li", "dl", "dd", "blockquote", "table", "pre"}


def find(
    blocks: Sequence[Block], boxes: Sequence[Box], title: Block | None, unwanted: int, types: set[str]
) -> tuple[list[Block], list[Block]] | None:
    """The article with its headline, captions and links, and its running text alone; or None."""
    if (region := _region(blocks, boxes, _weights(blocks, title, unwanted))) is None:
        return None
    kept = [block for block in blocks[region.start : region.end] if not block.zone & unwanted]
    if not types & ARTICLES and _prose(kept) < max(500, 0.6 * size(kept)):
        return None
    beside = (zones.EXTRA | zones.FORM) & ~region.zone
    if _prose([block for block in kept if block.zone & beside]) <= 0.35 * _prose(kept):
        kept = [block for block in kept if not block.zone & beside]
    body = [b for b in kept if b.text and not b.zone & zones.CAPTION & ~region.zone and b is not title]
    # Many sites call every page an article. Those that say it is news are seldom wrong.
    is_news = "newsarticle" in types
    in_main = [block for block in blocks if block.zone & zones.MAIN and not block.zone & unwanted]
    if not body or size(body) < (0.2 if is_news else 0.5) * size(in_main):
        return None
    lead = blocks[blocks.index(title) : region.start] if title else []
    lead = [
        b
        for b in lead
        if not b.zone & (unwanted | beside) and (b is title or not b.text or zones.prose(b) > 30)
    ]
    # The lead of a news story sums it up; elsewhere it is the first paragraph.
    opening = [] if is_news else [b for b in lead if zones.prose(b) > 60 and not b.zone & zones.CAPTION]
    return lead + kept, opening + _running_text(body)


def _running_text(body: list[Block]) -> list[Block]:
    links = {block for block in body if block.is_link and not block.zone & zones.QUOTE}
    if size(links) < max(0.2 * size(body), min(600, 0.5 * size(body))):
        body = [block for block in body if block not in links]
    # A heading or a label that nothing follows introduced something that was left out.
    while len(body) > 1 and (
        body[-1].tag in HEADINGS or (body[-1].text.endswith(":") and body[-1].size < 60)
    ):
        body.pop()
    return body


def _region(blocks: Sequence[Block], boxes: Sequence[Box], weights: Sequence[int]) -> Box | None:
    """The smallest element that holds most of the running text."""
    by_shape: Counter[int] = Counter()
    for block, weight in zip(blocks, weights, strict=True):
        by_shape[block.box.shape] += weight
    shape, most = by_shape.most_common(1)[0]
    if most < _LEAST_PROSE:
        return None
    # Paragraphs that are marked up like most of the text count for more.
    alike = (w * (1 if b.box.shape == shape else 0.6) for b, w in zip(blocks, weights, strict=True))
    total = list(accumulate(alike, initial=0))
    region = boxes[0]
    for box in boxes:
        share = (total[box.end] - total[box.start]) / total[-1]
        if share > 0.5 and box.tag not in _PARTS_OF_TEXT:
            region = box if share > 0.8 or "articleBody" in box.element.get("itemprop", "") else region
    return region


def _weights(blocks: Sequence[Block], title: Block | None, unwanted: int) -> list[int]:
    """How much each block says about where the article lies."""
    weights, seen = [], set()
    for at, block in enumerate(blocks):
        weight = 0 if block.zone & (unwanted | zones.CAPTION) or block.text in seen else zones.prose(block)
        if weight:
            seen.add(block.text)
            # A lone paragraph under a link is the summary of another page.
            is_lone = not any(zones.prose(b) > 30 for b in (*blocks[at - 1 : at], *blocks[at + 1 : at + 2]))
            is_teaser = is_lone and any(b is not title and b.is_link for b in blocks[max(0, at - 4) : at])
            if block.zone & zones.EXTRA or (is_teaser and weight < 600):
                weight //= 5
        weights.append(weight)
    return weights


def _prose(blocks: Sequence[Block]) -> int:
    return sum(map(zones.prose, blocks))
