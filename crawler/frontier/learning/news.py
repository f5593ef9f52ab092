"""How much of a page is at home on it, judged among the pages that its site has shown so far.

As in `analysis.homes`, a small page has a stronger claim to a text than a large one or one with more
parameters, and an excerpt has the weakest. Text is new unless a page with about as strong a claim had it.
"""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from math import log2
from typing import NamedTuple

from mmh3 import mmh3_32_uintdigest as hash32

from crawler.frontier.learning.site_model import HASH_MASK, PRODUCTIVE, SUBSTANTIAL, WEAKEST_CLAIM, SiteModel
from crawler.web.content import LONG_SEGMENT, ContentHashes
from crawler.web.families import Family
from crawler.web.passages import PARAMETER_FACTOR, QUOTED, Passages

_FULL_SCORE_BYTES = 400
_FIGURE_BYTES = 50  # what a line with new figures is worth
_PICTURE_BYTES = 20
_STRONGER = 2  # a claim takes a text from one that is weaker by this much, which is four times the size
_PASSAGE_BYTES = 40  # of text for each passage
_RECUT_SHARE = 0.3  # of a view's text: so many sentences seem new only because they are cut in another way
_SHORT_BYTES = 1500
_BORROWED = 2  # passages make a view
_NEW_IN_A_ROW = 5  # passages are prose of its own, and not the seams between others'


class News(NamedTuple):
    own: float = 0.0  # a score from 0 to 1
    quoted: float = 0.0  # the same, for excerpts under headings that link to other pages
    is_lone_figure: bool = False  # there is nothing else
    is_view: bool = False  # its prose is at home on other pages
    has_excerpts: bool = False
    passages: Sequence[int] = ()  # their hashes


@dataclass
class _Claimant:
    """One page's claims. The hashes to remember are added to a list."""

    claim: int
    earlier: dict[int, int]  # the best claims that other pages have to its hashes
    hashes: list[int]

    def takes(self, *marks: int, is_quoted: bool = False) -> bool:
        """Whether the text that has these hashes is new."""
        claim = WEAKEST_CLAIM if is_quoted else self.claim
        for mark in marks:
            if (best := self.earlier.get(mark)) is not None and best < claim + _STRONGER:
                self.hashes.append(mark & HASH_MASK | min(best, claim))
                return False
        for mark in marks:
            self.hashes.append(mark & HASH_MASK | claim)
        return True


def find_news(
    model: SiteModel, family: Family, content: ContentHashes, passages: Passages | None, hashes: list[int]
) -> News:
    """What is to be remembered is added to `hashes`."""
    marks, segments = _marks_of(passages), [*content.segments, *content.quoted]
    shown = [*marks, *content.pictures, *(mark for segment in segments for mark in segment[:2])]
    shown += (mark for figure in content.figures for mark in figure[1:])
    claim = _claim(family, sum(size for _, _, size in segments))
    page = _Claimant(claim, model.hashes.best_claims(shown), hashes)
    sizes = [size for whole, own, size in content.segments if page.takes(whole, own)]
    quoted = sum(size for whole, own, size in content.quoted if page.takes(whole, own, is_quoted=True))
    pictures = _PICTURE_BYTES * sum(map(page.takes, content.pictures))
    has_own_text = sum(sizes) + pictures >= SUBSTANTIAL * _FULL_SCORE_BYTES or not model.events
    figures = sum(page.takes(*marks) for marks in _figures(model, family, content, has_own_text, hashes))
    text = sum(sizes) + _FIGURE_BYTES * figures
    if borrowed := _borrowed_bytes(model, family, page, marks):
        sentences = sum(size for size in sizes if size >= LONG_SEGMENT)
        quoted = 0
        if family.pairs and text - sentences < borrowed:
            text = 0  # queries are without number, and each has its own labels and counts
        elif sentences >= borrowed * _RECUT_SHARE:
            text -= sentences
    is_lone_figure = (
        figures == 1 and 0 <= text + quoted + pictures - _FIGURE_BYTES < PRODUCTIVE * _FULL_SCORE_BYTES
    )
    scores = min((text + pictures) / _FULL_SCORE_BYTES, 1), min(quoted / (SUBSTANTIAL * _FULL_SCORE_BYTES), 1)
    return News(*scores, is_lone_figure, borrowed > 0, bool(content.quoted), marks)


def claims_of(family: Family, passages: Passages | None) -> list[int]:
    """The hashes to remember of a short page that is not read, so that its views can be told."""
    if not passages or passages.size > _SHORT_BYTES:
        return []
    claim, salt, hashes = _claim(family, passages.size), _salt(family), []
    for mark in _marks_of(passages):
        hashes += [mark ^ salt, mark & HASH_MASK | (WEAKEST_CLAIM if mark & QUOTED else claim)]
    return hashes


def _salt(family: Family) -> int:
    """Marks a passage as first shown by this family, in these folders."""
    return hash32(" ".join([family.pattern, *family.variants[: family.folders]]).encode())


def _claim(family: Family, size: int) -> int:
    """The lower, the stronger."""
    weakness = log2(1 + size / _FULL_SCORE_BYTES) + len(family.pairs) * log2(PARAMETER_FACTOR)
    return min(int(weakness), WEAKEST_CLAIM - _STRONGER)


def _marks_of(passages: Passages | None) -> list[int]:
    return array("I", passages.marks if passages else b"").tolist()


def _borrowed_bytes(model: SiteModel, family: Family, page: _Claimant, marks: list[int]) -> int:
    """Roughly how much of other families' text a view shows, or 0 if it has prose of its own.

    Text that a family repeats among its own pages says nothing, as they may differ in their figures.
    """
    stats, salt, are_new = model.stats.get(family.pattern), _salt(family), []
    template = stats.template() if stats else set()
    of_family = model.hashes.among([mark ^ salt for mark in marks])
    for mark in marks:
        if mark & HASH_MASK not in template and mark ^ salt not in of_family:
            are_new.append(page.takes(mark, is_quoted=bool(mark & QUOTED)))
            if mark not in page.earlier:
                page.hashes.append(mark ^ salt)
    borrowed, new = are_new.count(False), are_new.count(True)
    has_prose = any(is_new and len(list(run)) >= _NEW_IN_A_ROW for is_new, run in groupby(are_new))
    # Queries are without number, so a page that has one must bring more than a few lines.
    is_view = borrowed >= 2 * new and (not has_prose or (family.pairs and borrowed >= 4 * new))
    return borrowed * _PASSAGE_BYTES if is_view and borrowed >= _BORROWED else 0


def _figures(
    model: SiteModel, family: Family, content: ContentHashes, has_own_text: bool, hashes: list[int]
) -> list[tuple[int, int]]:
    """The lines of figures. A label beside real text in two families is the template's, as a counter is."""
    seen, found = model.hashes, []
    for label, whole, own in content.figures:
        in_family, in_one, in_two = hash32(family.pattern.encode(), label), label ^ 1, label ^ 2
        if label and in_two in seen:
            hashes.append(in_two)
            continue
        if label and has_own_text and in_family not in seen:
            hashes += [in_family, in_two if in_one in seen else in_one]
        found.append((whole, own))
    return found
