"""The difference between two texts, word by word."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from operator import itemgetter
from typing import Literal, TypedDict

Op = Literal["same", "removed", "added"]

_HAN = "\u3400-\u9fff\uf900-\ufaff"
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff"  # Thai to Khmer, and kana
_LETTER = rf"[^\W{_HAN}{_UNSPACED}]|[\u0300-\u036f\u0900-\u0dff]"  # with the marks that \w leaves out
_TOKEN = re.compile(rf"([{_HAN}]+)|((?:{_LETTER}|(?<=\d)[.,:](?=\d)|(?<=\w)['’](?=\w))+[ \t]*|.[ \t]*)", re.S)
_MOST_PAIRS = 25_000_000  # of items that one comparison may have to try
_SHORT_MATCH = 3  # characters


class Piece(TypedDict):
    op: Op
    text: str


def passages(old: Sequence[str], new: Sequence[str]) -> Iterator[list[Piece]]:
    """The changed lines, each whole and in pieces. A piece that spans lines holds their line feeds."""
    for is_same, before, after in _compare(old, new):
        if is_same:
            continue
        are_pairs = len(before) == len(after) > 20
        for one, other in (
            zip(before, after, strict=True) if are_pairs else [("\n".join(before), "\n".join(after))]
        ):
            yield from _changed_lines(_pieces(one, other))


def _compare(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[bool, Sequence[str], Sequence[str]]]:
    """Runs of items that are the same, or differ. Past a limit of work, the middle differs as a whole."""
    keys = [[item.strip(" \t") for item in items] for items in (old, new)]
    start = next(
        (at for at, pair in enumerate(zip(*keys, strict=False)) if pair[0] != pair[1]), min(map(len, keys))
    )
    ends = zip(*(reversed(one[start:]) for one in keys), strict=False)
    end = next((at for at, pair in enumerate(ends) if pair[0] != pair[1]), min(map(len, keys)) - start)
    before, after = (one[start : len(one) - end] for one in keys)
    yield True, old[:start], new[:start]
    # difflib's work grows with the pairs of equal items, and is far less when it ignores the commonest.
    pairs = _equal_pairs(before, after)
    if pairs > _MOST_PAIRS:
        yield False, old[start : len(old) - end], new[start : len(new) - end]
    else:
        for tag, *span in SequenceMatcher(None, before, after, autojunk=pairs > 20_000).get_opcodes():
            old_from, old_to, new_from, new_to = (start + at for at in span)
            yield tag == "equal", old[old_from:old_to], new[new_from:new_to]
    yield True, old[len(old) - end :], new[len(new) - end :]


def _equal_pairs(old: Sequence[str], new: Sequence[str]) -> int:
    counts = Counter(new)
    return sum(counts[item] for item in old)


def _pieces(old: str, new: str) -> list[Piece]:
    runs = [(same, "".join(a), "".join(b)) for same, a, b in _compare(_words(old), _words(new)) if a or b]
    # A comma or a short word that two rewritten phrases happen to share would only cut them up.
    runs = [
        (same and not (0 < at < len(runs) - 1 and _is_slight(after)), before, after)
        for at, (same, before, after) in enumerate(runs)
    ]
    pieces: list[Piece] = []
    for same, group in groupby(runs, key=itemgetter(0)):
        _, before, after = map("".join, zip(*(("", a, b) for _, a, b in group), strict=True))
        if same:
            pieces.append(Piece(op="same", text=after))
        else:
            pieces += [Piece(op="removed", text=before), Piece(op="added", text=after)]
    return [piece for piece in pieces if piece["text"]]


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
