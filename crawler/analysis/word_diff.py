"""The difference between two texts, word by word."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from operator import itemgetter
from typing import Literal, TypedDict

Op = Literal["same", "removed", "added"]

_HAN = "\u3400-\u9fff\uf900-\ufaff"
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff"  # Thai to Khmer, and kana
_LETTER = rf"[^\W{_HAN}{_UNSPACED}]|[\u0300-\u036f\u0900-\u0dff]"  # with the marks that \w leaves out
_TOKEN = re.compile(rf"([{_HAN}]+)|((?:{_LETTER}|(?<=\d)[.,:](?=\d)|(?<=\w)['’](?=\w))+[ \t]*|.[ \t]*)", re.S)
_MOST_PAIRS = 1000  # of equal items, in a part that difflib compares
_DEEPEST = 4  # times that a part is split
_SHORT_MATCH = 3  # characters


class Piece(TypedDict):
    op: Op
    text: str


def passages(old: Sequence[str], new: Sequence[str]) -> Iterator[list[Piece]]:
    """The changed lines, each whole and in pieces. A piece that spans lines holds their line feeds."""
    for is_same, before, after in _compare(old, new):
        if is_same or not (before or after):
            continue
        are_pairs = len(before) == len(after) > 20
        for one, other in (
            zip(before, after, strict=True) if are_pairs else [("\n".join(before), "\n".join(after))]
        ):
            yield from _changed_lines(_pieces(one, other))


def _compare(
    old: Sequence[str], new: Sequence[str], is_loose: bool = False
) -> Iterator[tuple[bool, Sequence[str], Sequence[str]]]:
    """Runs of items that are the same, or differ. A long part with nothing to go by differs as a whole."""
    keys = [[item.strip(" \t") for item in items] if is_loose else items for items in (old, new)]
    start = next(
        (at for at, pair in enumerate(zip(*keys, strict=False)) if pair[0] != pair[1]), min(map(len, keys))
    )
    ends = zip(*(reversed(one[start:]) for one in keys), strict=False)
    end = next((at for at, pair in enumerate(ends) if pair[0] != pair[1]), min(map(len, keys)) - start)
    before, after = (one[start : len(one) - end] for one in keys)
    yield True, old[:start], new[:start]
    at = other = 0
    for found, found_other, size in [*_matches(before, after, _DEEPEST), (len(before), len(after), 0)]:
        yield False, old[start + at : start + found], new[start + other : start + found_other]
        at, other = found + size, found_other + size
        yield True, old[start + found : start + at], new[start + found_other : start + other]
    yield True, old[len(old) - end :], new[len(new) - end :]


def _matches(old: Sequence[str], new: Sequence[str], depth: int) -> Iterator[tuple[int, int, int]]:
    """Each equal run's two starts and its size. difflib takes quadratic time, so it gets only short parts."""
    if (pairs := _equal_pairs(old, new)) <= _MOST_PAIRS:
        yield from SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()[:-1] if pairs else ()
    elif depth and (anchors := _anchors(old, new)):
        at = other = 0
        for end, other_end in [*anchors, (len(old), len(new))]:
            if at < end and other < other_end:
                between = _matches(old[at:end], new[other:other_end], depth - 1)
                yield from ((at + one, other + two, size) for one, two, size in between)
            if end < len(old):
                yield end, other_end, 1
            at, other = end + 1, other_end + 1
    elif len(old) == len(new):
        yield from ((at, at, 1) for at, item in enumerate(old) if item == new[at])


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The places of the most items that occur once on each side and keep their order, as in patience diff."""
    counts, new_counts = Counter(old), Counter(new)
    places = {item: at for at, item in enumerate(new) if new_counts[item] == 1 and counts[item] == 1}
    pairs = [(at, places[item]) for at, item in enumerate(old) if item in places]
    tops: list[int] = []  # for each length of a rising run: the pair that ends the best one
    before = []
    for number, (_, place) in enumerate(pairs):
        length = bisect_left(tops, place, key=lambda top: pairs[top][1])
        before.append(tops[length - 1] if length else -1)
        tops[length : length + 1] = [number]
    chain, number = [], tops[-1] if tops else -1
    while number >= 0:
        chain.append(pairs[number])
        number = before[number]
    return chain[::-1]


def _equal_pairs(old: Sequence[str], new: Sequence[str]) -> int:
    counts = Counter(new)
    return sum(counts[item] for item in old)


def _pieces(old: str, new: str) -> list[Piece]:
    """White space makes a difference only where nothing else does."""
    before, after = _words(old), _words(new)
    pieces = _word_pieces(before, after, True)
    is_told = any(piece["op"] != "same" for piece in pieces)
    return pieces if is_told else _word_pieces(before, after, False)


def _word_pieces(old: Sequence[str], new: Sequence[str], is_loose: bool) -> list[Piece]:
    found = groupby((run for run in _compare(old, new, is_loose) if run[1] or run[2]), key=itemgetter(0))
    runs = [(same, *_joined(group)) for same, group in found]
    # A comma or a short word that two rewritten phrases happen to share would only cut them up.
    runs = [
        (same and not (0 < at < len(runs) - 1 and _is_slight(after)), before, after)
        for at, (same, before, after) in enumerate(runs)
    ]
    pieces: list[Piece] = []
    for same, group in groupby(runs, key=itemgetter(0)):
        before, after = _joined(group)
        if same:
            pieces.append(Piece(op="same", text=after))
        else:
            pieces += [Piece(op="removed", text=before), Piece(op="added", text=after)]
    return [piece for piece in pieces if piece["text"]]


def _joined(runs: Iterable[tuple[bool, Sequence[str], Sequence[str]]]) -> tuple[str, str]:
    _, before, after = zip(*runs, strict=True)
    return "".join(map("".join, before)), "".join(map("".join, after))


def _is_slight(text: str) -> bool:
    return "\n" not in text and len(text.strip().encode()) <= _SHORT_MATCH


def _words(text: str) -> list[str]:
    """Words and marks, each with the spaces after it."""
    words: list[str] = []
    for han, other in _TOKEN.findall(text):
        if han:
            from rjieba import cut

            words += cut(han)
        else:
            words.append(other)
    return words


def _changed_lines(pieces: Sequence[Piece]) -> Iterator[list[Piece]]:
    lines: list[list[Piece]] = [[]]
    for piece in pieces:
        for at, text in enumerate(piece["text"].split("\n") if piece["op"] == "same" else [piece["text"]]):
            if at:
                lines.append([])
            if text:
                lines[-1].append(Piece(op=piece["op"], text=text))
    return (line for line in lines if any(piece["op"] != "same" for piece in line))
