"""Joins a PDF's lines into paragraphs, headings, code and tables, and drops its running heads and feet."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from crawler.analysis.page import pdf_tables
from crawler.analysis.page.pdf_lines import SOFT_HYPHEN, Line

_HEADING_SCALE = 1.15
_LONGEST_HEADING = 200
_UNSPACED = "\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef"  # Chinese and Japanese
_WRAP = re.compile(rf"(?<=[{_UNSPACED}])\n(?=[{_UNSPACED}“”])|(?<=[“”])\n(?=[{_UNSPACED}])|(?<=\w-)\n")
_FIRST_WORD = re.compile(rf"[^\s{_UNSPACED}]*")
_BULLET = re.compile(r"[•◦▪‣●■∙\uf0b7\uf0a7]\s*")
_NUMBER = re.compile(r"\(?\d{1,3}[.)]\s")
_STOP = re.compile(r"[.!?:;。！？：；][\"')”’]?\Z")
_LEADER = re.compile(r"(?: ?\.){5,} ?")
_PAGE_NUMBER = re.compile(r"\b(?:[0-9]{1,5}|[ivxlc]{1,8})\b")
_MOST_NUMBERS = 12  # of a line
_SECTION_NUMBER = re.compile(r"(?:\d+\.(?=\d))*")
_BROKEN_WORD = re.compile(rf"\b(\w*+){SOFT_HYPHEN}(\w*)")
_COMPOUND = re.compile(r"\b(?=(\w++-\w+))")


class Paragraph(NamedTuple):
    tag: str  # "p", "li", "pre", "table", or "h1" to "h6"
    text: str  # a table has a line for each row, with tabs between the cells


def paragraphs(pages: Sequence[Sequence[Line]]) -> list[list[Paragraph]]:
    """Each page's paragraphs."""
    layout = _Layout(pages)
    return [list(layout.paragraphs(lines)) for lines in _without_running_lines(pages, layout.size)]


class _Layout:
    """What is usual in one document, against which each line is judged."""

    def __init__(self, pages: Sequence[Sequence[Line]]) -> None:
        lines = [line for page in pages for line in page]
        prose = [line for line in lines if not line.is_code]
        # A typewritten document is not all code.
        self._has_code = 10 * len(prose) > len(lines)
        prose = prose if self._has_code else lines
        self.size = _commonest(((line.size, len(line.text)) for line in prose), 10)
        body = [line for line in prose if line.size == self.size]
        self._width = _commonest(((round(line.right - line.left, -1), len(line.text)) for line in body), 0)
        steps = ((round(a.bottom - b.top), len(a.text)) for a, b in pairwise(body) if a.bottom > b.top + 1)
        self._leading = min(_commonest(steps, self.size) / self.size, 2.5)
        larger = Counter(round(line.size) for line in prose if line.size >= _HEADING_SCALE * self.size)
        # A size that is used once, as on the cover, shares its level with the next.
        self._heading_sizes = [size for size, count in larger.items() if count > 2 or len(pages) < 5]
        self._compounds = {word.lower() for line in lines for word in _COMPOUND.findall(line.text)}

    def paragraphs(self, page: Sequence[Line]) -> Iterator[Paragraph]:
        prose: list[Line] = []
        for lines, table in pdf_tables.split(page):
            if table and not self._is_code(lines):
                yield from map(self._paragraph, self._groups(prose))
                yield Paragraph("table", "\n".join("\t".join(map(self._joined, row)) for row in table))
                prose = []
            else:
                prose += lines
        yield from map(self._paragraph, self._groups(prose))

    def _is_code(self, lines: list[Line]) -> bool:
        return self._has_code and all(line.is_code for line in lines)

    def _joined(self, lines: str) -> str:
        text = _WRAP.sub("", lines).replace("\n", " ")
        return _BROKEN_WORD.sub(self._mended, text).replace(SOFT_HYPHEN, "")

    def _groups(self, lines: Sequence[Line]) -> Iterator[list[Line]]:
        group: list[Line] = []
        for line in lines:
            if group and not self._continues(group, line):
                yield group
                group = []
            group.append(line)
        if group:
            yield group

    def _paragraph(self, lines: list[Line]) -> Paragraph:
        if self._is_code(lines):
            margin = min(line.left for line in lines)
            code = (" " * min(round((x.left - margin) / (0.55 * x.size)), 80) + x.text for x in lines)
            return Paragraph("pre", "\n".join(code).replace(SOFT_HYPHEN, "-\n"))
        text, is_entry = _LEADER.subn(" … ", self._joined("\n".join(line.text for line in lines)))
        if (bullet := _BULLET.match(text)) and bullet.end() < len(text):
            return Paragraph("li", text[bullet.end() :])
        is_label = len(text) <= _LONGEST_HEADING and any(map(str.isalpha, text)) and not is_entry
        if is_label and lines[0].size >= _HEADING_SCALE * self.size:
            level = 1 + sum(size > round(lines[0].size) for size in self._heading_sizes)
            if numbers := _SECTION_NUMBER.match(text):  # 4.1 is below 4, even in the same size
                level = max(level, numbers[0].count(".") + 1)
            return Paragraph(f"h{min(level, 6)}", text.strip())
        return Paragraph("p", text.strip())

    def _continues(self, group: list[Line], line: Line) -> bool:
        last = group[-1]
        step, em = last.bottom - line.top, last.size
        if self._has_code and group[0].is_code and last.is_code:
            return line.is_code and -em < step < 3 * em
        if abs(step) < 0.6 * em and line.left > last.left:  # the rest of a line, as after an exponent
            return True
        if abs(line.size - em) > 0.12 * em or _BULLET.match(line.text) or _LEADER.search(last.text):
            return False
        if em >= _HEADING_SCALE * self.size:
            return 0 < step < 1.6 * em and not line.text[0].isdigit()
        ends = bool(_STOP.search(last.text))
        if step > (self._leading + 0.2) * em or (ends and (step < 0 or _NUMBER.match(line.text))):
            return False
        if ends and line.left > last.left + 0.8 * em and (len(group) > 1 or not _is_item(last)):
            return False
        # A line ends its paragraph if the next word would have fitted on it.
        word = _FIRST_WORD.match(line.text)
        needed = (0.6 * len(word[0] if word else "") + 2) * em
        margin = max(group[max(len(group) - 2, 0)].right, line.right if step > 0 else 0)
        return last.right + needed > max(margin, last.left + 0.6 * self._width)

    def _mended(self, found: re.Match[str]) -> str:
        """A word that was broken at a line's end. It keeps the hyphen if it has one elsewhere."""
        compound = f"{found[1]}-{found[2]}"
        is_compound = compound.lower() in self._compounds or (found[1].islower() and not found[2].islower())
        return compound if is_compound else found[1] + found[2]


def _is_item(line: Line) -> bool:
    return bool(_BULLET.match(line.text) or _NUMBER.match(line.text))


def _commonest(weighted: Iterable[tuple[float, int]], default: float) -> float:
    totals: Counter[float] = Counter()
    for value, weight in weighted:
        totals[value] += weight
    return totals.most_common(1)[0][0] if totals else default


def _without_running_lines(pages: Sequence[Sequence[Line]], size: float) -> Iterator[list[Line]]:
    """A running line stands apart at a page's head or foot, and repeats there but for the page's number."""
    edges = [
        {line: _forms(line.text, index) for line in _edge_lines(page, size)}
        for index, page in enumerate(pages)
    ]
    counts = Counter(
        (round(line.top), form) for lines in edges for line, forms in lines.items() for form in forms
    )
    repeats = [
        {line for line, forms in lines.items() if any(counts[round(line.top), form] > 1 for form in forms)}
        for lines in edges
    ]
    every, repeated = (
        Counter(round(line.top) for lines in found for line in lines) for found in (edges, repeats)
    )
    running = {top for top, count in repeated.items() if count >= max(3, every[top] / 2, len(pages) / 4)}
    for page, lines in zip(pages, repeats, strict=True):
        yield [line for line in page if line not in lines or round(line.top) not in running]


def _forms(text: str, index: int) -> set[tuple[str, int]]:
    """The text as it is, and without each number that may be the page's, with that number less the index."""
    forms = {(text, 0)}
    for found in islice(_PAGE_NUMBER.finditer(text), _MOST_NUMBERS):
        rest = " ".join(f"{text[: found.start()]} {text[found.end() :]}".split())
        forms.add((f"{rest}\0", int(found[0]) - index) if found[0].isdigit() else (f"{rest}\0i", 0))
    return forms


def _edge_lines(page: Sequence[Line], size: float) -> set[Line]:
    heights = sorted({round(line.top) for line in page})
    if len(heights) < 2:
        return set()
    apart = [a for a, b in (heights[:2], heights[:-3:-1]) if abs(a - b) > 1.8 * size]
    return {line for line in page if round(line.top) in apart and line.size < _HEADING_SCALE * size}
