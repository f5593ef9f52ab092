"""The numbers from which a linear model judges whether each block is main text."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from lxml.html import HtmlElement
from numpy.typing import NDArray

from crawler.analysis.page.blocks import Block, Zone

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

OUTSIDE = int(Zone.FRAME | Zone.NAMED_FRAME | Zone.HIDDEN)
_TOKEN = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")
STOPS = tuple('.!?。！？”"')
ARTICLES = {"og:article", "article", "newsarticle", "blogposting", "reportagenewsarticle"}
_THREADS = {"discussionforumposting", "qapage"}


def votes(blocks: Sequence[Block], extracted: str) -> tuple[Floats, list[str]]:
    """How much of each block is in trafilatura's text, from 0 to 1; and its lines that no block holds."""
    lines = [(line, _runs(line)) for line in extracted.splitlines()]
    whole = {run for _, runs in lines for run in runs}.union(_runs(extracted))
    # A page may hold its text twice, for two sizes of screen; trafilatura's count says how often it is meant.
    left = Counter(_runs(extracted)) + Counter(runs[0] for _, runs in lines if runs and len(runs[0]) < 3)
    shares = np.zeros(len(blocks))
    for i in sorted(range(len(blocks)), key=lambda i: bool(blocks[i].zone & OUTSIDE)):
        runs = _runs(blocks[i].text)
        found = [run for run in runs if run in whole and left[run] > 0]
        if len(found) * 2 > len(runs):
            left.subtract(found)
        shares[i] = len(found) / max(1, len(runs))
    return shares**2, [line for line, runs in lines if sum(left[run] > 0 for run in runs) > 0.8 * len(runs)]


def _runs(text: str) -> list[tuple[str, ...]]:
    words = _TOKEN.findall(text)
    return list(zip(words, words[1:], words[2:], strict=False)) or ([tuple(words)] if words else [])


def declared(root: HtmlElement) -> set[str]:
    """The page's own Open Graph and schema.org types, in lower case."""
    data = " ".join(root.xpath("//script[@type='application/ld+json']/text()"))
    names = re.findall(r'"@type"\s*:\s*\[?\s*"(\w+)', data)
    names += [name.rpartition("/")[2] for name in root.xpath("//@itemtype")]
    names += ["og:" + name for name in root.xpath("//meta[@property='og:type']/@content")]
    return {name.strip().lower() for name in names}


def sizes(blocks: Sequence[Block]) -> Floats:
    """Lengths in UTF-8 bytes, which put Chinese and English on much the same scale."""
    return np.array([len(block.text.encode()) for block in blocks], dtype=float)


def of_blocks(blocks: Sequence[Block], vote: Floats, types: set[str]) -> Floats:
    size = sizes(blocks)
    zone = np.array([block.zone for block in blocks])
    linked = np.array([min(1, block.linked / len(block.text)) for block in blocks])
    shape = np.unique([block.shape for block in blocks], return_inverse=True)[1]
    inside = zone & OUTSIDE == 0
    first: dict[str, int] = {}
    repeated = np.array([first.setdefault(block.text, i) != i for i, block in enumerate(blocks)])
    voted = np.cumsum(vote * size) / max(1, float(vote @ size))
    titles = np.cumsum([block.tag == "h1" for block in blocks])
    place = np.cumsum(size * inside) / max(1, float(size @ inside))

    def nearby(values: Floats, reach: int) -> Floats:
        window = np.ones(2 * reach + 1)
        total, weight = (np.convolve(v, window)[reach:-reach] for v in (values * size, size))
        return np.asarray(total / weight)

    def alike(values: Floats) -> Floats:
        return np.asarray((np.bincount(shape, values * size) / np.bincount(shape, size))[shape])

    columns = np.column_stack(
        [
            np.ones(len(blocks)),
            vote,
            nearby(vote, 2),
            alike(vote),
            (voted > 0.01) & (voted < 0.99),
            np.log(np.minimum(size, 400)) / 3,
            nearby(np.log(np.minimum(size, 400)) / 3, 4),
            linked,
            nearby(linked, 4),
            np.sqrt(np.bincount(shape, size)[shape] / size.sum()),
            np.log(np.minimum(np.bincount(shape)[shape], 30)) / 3,
            repeated,
            place,
            (titles == 0) & (titles[-1] > 0),
            [block.text.endswith(STOPS) for block in blocks],
            *([block.tag in tags for block in blocks] for tags in (["h1"], ["h2", "h3", "h4"], ["li"])),
            [block.tag in ("pre", "table") for block in blocks],
            (zone & Zone.MAIN.value == 0) & (zone & Zone.MAIN.value).any(),
            *(zone & flag.value > 0 for flag in Zone if flag != Zone.MAIN),
        ]
    )
    # Where trafilatura took little of the page, its silence about a block means less.
    coverage = min(1, float(vote @ size) / max(1, float(size @ (inside * (1 - linked)))))
    # It is at its best on articles.
    return np.hstack([columns, columns * (coverage - 0.5), columns * is_article(types, float(vote @ size))])


def is_article(types: set[str], extracted: float) -> bool:
    return bool(types & ARTICLES) and not types & _THREADS and extracted > 500
