"""Chooses the blocks that are a page's main text.

trafilatura decides well on articles, but takes too little of forums and listings and rewrites what it
keeps. So its text is a vote, a linear model weighs that with each block's setting, and the page's own
blocks are what comes out.
"""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from lxml import etree
from lxml.html import HtmlElement

from crawler.analysis.page import features, tree
from crawler.analysis.page.blocks import Block, split

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # its downloader, which is never used here, asks for PySocks
    import trafilatura

_MAX_BLOCKS = 10_000  # trafilatura's time grows faster than the page; beyond this the page's zones vote


class Reading(NamedTuple):
    """All that is known of a page before any fitted weight is used."""

    root: HtmlElement
    blocks: list[Block]
    types: set[str]
    vote: features.Floats
    unseen: list[str]  # text that trafilatura found outside the visible page, as in JSON-LD or <noscript>


def read(source: str) -> Reading:
    root = tree.parse(source)
    blocks, types = split(root), features.declared(root)
    if len(blocks) > _MAX_BLOCKS:
        return Reading(
            root, blocks, types, np.array([not b.zone & features.OUTSIDE for b in blocks], float), []
        )
    # trafilatura copies and searches the tree many times, so it is spared what holds no text.
    etree.strip_elements(root, "style", "svg", "source", with_tail=False)
    for script in root.xpath("//script[not(@type='application/ld+json')]"):
        script.text = None
    try:
        extracted = trafilatura.extract(root, fast=True, include_comments=False) or ""
    except RecursionError:
        extracted = ""
    vote, unseen = features.votes(blocks, extracted)
    return Reading(root, blocks, types, vote, unseen if sum(map(len, unseen)) * 4 > len(extracted) else [])


def choose(page: Reading, weights: Sequence[float]) -> list[Block]:
    unseen = [Block("p", line) for line in page.unseen]
    if not page.blocks:
        return unseen
    size, voted = features.sizes(page.blocks), page.vote > 0.4
    inside = np.array([not block.zone & features.OUTSIDE for block in page.blocks])
    score = features.of_blocks(page.blocks, page.vote, page.types) @ np.array(weights)
    # It takes some confidence to overrule trafilatura, and more to add to an article.
    drop, add = (-0.5, 0.5) if features.is_article(page.types, float(page.vote @ size)) else (-1, -0.6)
    keep = score > np.where(voted, drop, add)
    if size @ keep < 0.5 * (size @ voted):
        keep |= voted
    if not page.types & features.ARTICLES and size @ inside < 1000:
        keep |= inside  # too little for statistics, and little to lose
    if not keep.any() and not unseen:
        keep = inside if inside.any() else ~inside
    _fill(page.blocks, keep, inside)
    return [block for block, kept in zip(page.blocks, keep, strict=True) if kept] + unseen


def _fill(blocks: Sequence[Block], keep: features.Flags, inside: features.Flags) -> None:
    """Add the code and tables in or just beside the text, and the heading of each kept passage."""
    kept = np.flatnonzero(keep)
    if not len(kept):
        return
    first, last = kept[0], kept[-1]
    for i, block in enumerate(blocks):
        is_data = block.tag == "table" and block.linked * 2 < len(block.text)
        if inside[i] and (block.tag == "pre" or (is_data and first - 1 <= i <= last + 1)):
            keep[i] = True
    for i in range(last - 1, first, -1):
        if (
            blocks[i].tag[0] == "h"
            and keep[i + 1]
            and inside[i]
            and blocks[i].linked < len(blocks[i].text) / 2
        ):
            keep[i] = True
