"""Whether a page is there to lead to others: a linear model of a few signs, none from its address."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from crawler.analysis.page import features
from crawler.analysis.page.blocks import Zone
from crawler.analysis.page.main_text import Reading

_NEXT_PAGE = re.compile(r"[?&/]page[=/]\d|[?&]p=2\b")
_CONTROLS = re.compile(r"\bsort\b|low to high|\d (?:results|products|items)\b|load more|排序|加载更多", re.I)
_FILTERS = "count(//@class[contains(., 'filter') or contains(., 'facet') or contains(., 'Filter')])"
_LISTS = {"collectionpage", "itemlist"}


def is_list(page: Reading, weights: Sequence[float]) -> bool:
    if not page.blocks:
        return False
    values = signs(page)
    # Short pages score high for what they lack, but a list must also have something to list.
    has_entries = values["entries"] > np.log1p(2) / 4 or values["controls"] > 0
    sentences = sum(block.text.endswith(features.STOPS) for block in page.blocks)
    has_entries |= values["repeats"] > 0 and sentences * 3 < len(page.blocks)
    return bool(has_entries and np.dot(list(values.values()), weights) > 0)


def signs(page: Reading) -> dict[str, float]:
    blocks = [b for b in page.blocks if not b.zone & (features.OUTSIDE | Zone.COMMENTS.value)] or page.blocks
    start = next((i for i, block in enumerate(blocks) if block.tag == "h1"), 0)
    blocks = blocks[start:] if start < 0.7 * len(blocks) else blocks
    size = features.sizes(blocks)
    linked = np.array([min(1, block.linked / len(block.text)) for block in blocks])
    entries = Counter(
        b.shape for b, is_entry in zip(blocks, (linked > 0.7) & (size > 12), strict=True) if is_entry
    )
    shape, count = (entries.most_common(1) or [(0, 0)])[0]
    first = next(i for i, block in enumerate(blocks) if block.shape == shape) if count >= 4 else len(blocks)
    early = np.cumsum(size) - size < 2000
    shapes = Counter(block.shape for block in blocks)
    title = re.split(" [-|–] ", page.root.findtext(".//title") or "")[0]
    heading = blocks[0].text if blocks[0].tag == "h1" else title
    labels = [block.text for block in page.blocks if len(block.text) < 50 and block.tag != "pre"]
    labels += [" ".join(e.text_content().split())[:40] for e in page.root.iter("button", "option", "label")]
    values = {
        "bias": 1,
        "early links": (linked * size)[early].sum() / size[early].sum(),
        "entries": np.log1p(count) / 4,
        "prose before entries": np.log1p((size * (linked < 0.3) * (size > 120))[:first].sum() / 200) / 4,
        "repeats": np.mean([shapes[block.shape] >= 8 and block.tag != "li" for block in blocks]),
        "extracted": np.log1p(page.vote @ features.sizes(page.blocks) / 500) / 4,
        "heading length": np.log1p(len(re.findall(r"[\u3400-\u9fff]{1,2}|\w+", heading))) / 2,
        "code": any(block.tag == "pre" for block in blocks),
        "next page": any(map(_NEXT_PAGE.search, page.root.xpath("//a/@href | //link/@href"))),
        "controls": any(map(_CONTROLS.search, labels)),
        "filters": np.log1p(min(50, page.root.xpath(_FILTERS))) / 4,
        "says article": bool(page.types & (features.ARTICLES | {"og:product", "techarticle"})),
        "says product": "product" in page.types and not page.types & _LISTS,
    }
    return {name: float(value) for name, value in values.items()}
