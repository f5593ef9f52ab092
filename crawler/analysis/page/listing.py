"""Whether a page is there to lead to others: a linear model of a few signs, none from its address."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from crawler.analysis.page import zones
from crawler.analysis.page.main_text import STOPS, Reading
from crawler.analysis.page.metadata import ARTICLES
from crawler.analysis.page.tree import text_of

_NEXT_PAGE = re.compile(r"[?&/]page[=/]\d|[?&]p=2\b")
_CONTROLS = re.compile(r"\bsort\b|low to high|\d (?:results|products|items)\b|load more|排序|加载更多")
_LISTS = {"collectionpage", "itemlist"}


def is_list(page: Reading, weights: Sequence[float]) -> bool:
    if not any(block.text for block in page.blocks):
        return False
    values = signs(page)
    # Short pages score high for what they lack, but a list must also have something to list.
    has_entries = values["entries"] > np.log1p(2) / 4 or values["controls"] > 0
    sentences = sum(block.text.endswith(STOPS) for block in page.blocks)
    has_entries |= values["repeats"] > 0 and sentences * 3 < len(page.blocks)
    return bool(has_entries and np.dot(list(values.values()), weights) > 0)


def signs(page: Reading) -> dict[str, float]:
    blocks = [block for block in page.blocks if block.text]
    blocks = [block for block in blocks if not block.zone & (zones.OUTSIDE | zones.COMMENTS)] or blocks
    start = next((i for i, block in enumerate(blocks) if block.tag == "h1"), 0)
    blocks = blocks[start:] if start < 0.7 * len(blocks) else blocks
    size = np.array([block.size for block in blocks])
    linked = np.array([min(1, block.linked / len(block.text)) for block in blocks])
    entries = Counter(
        b.box.shape for b, is_entry in zip(blocks, (linked > 0.7) & (size > 12), strict=True) if is_entry
    )
    shape, count = (entries.most_common(1) or [(0, 0)])[0]
    first = (
        next(i for i, block in enumerate(blocks) if block.box.shape == shape) if count >= 4 else len(blocks)
    )
    early = np.cumsum(size) - size < 2000
    shapes = Counter(block.box.shape for block in blocks)
    title = re.split(" [-|–] ", page.root.findtext(".//title") or "")[0]
    heading = blocks[0].text if blocks[0].tag == "h1" else title
    labels = [block.text for block in page.blocks if len(block.text) < 50 and block.tag != "pre"]
    labels += [text_of(e)[:40] for e in page.root.iter("button", "option", "label")]
    filters = sum("filter" in box.names or "facet" in box.names for box in page.boxes)
    values = {
        "bias": 1,
        "early links": (linked * size)[early].sum() / size[early].sum(),
        "entries": np.log1p(count) / 4,
        "prose before entries": np.log1p((size * (linked < 0.3) * (size > 120))[:first].sum() / 200) / 4,
        "repeats": np.mean([shapes[block.box.shape] >= 8 and block.tag != "li" for block in blocks]),
        "prose": np.log1p((size * (linked < 0.3) * (size > 120)).sum() / 500) / 4,
        "heading length": np.log1p(len(re.findall(r"[\u3400-\u9fff]{1,2}|\w+", heading))) / 2,
        "code": any(block.tag == "pre" for block in blocks),
        "next page": bool(
            _NEXT_PAGE.search(" ".join([e.get("href", "") for e in page.root.iter("a", "link")]))
        ),
        "controls": bool(_CONTROLS.search("\n".join(labels).lower())),
        "filters": np.log1p(min(50, filters)) / 4,
        "says article": bool(page.declared.types & (ARTICLES | {"og:product", "techarticle"})),
        "says product": "product" in page.declared.types and not page.declared.types & _LISTS,
    }
    return {name: float(value) for name, value in values.items()}
