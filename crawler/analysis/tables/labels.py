"""Gives each of a page's pieces the label that stands before it, if one does."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from operator import eq

from crawler.analysis.tables.lines import LONGEST_LABEL, PLAIN_LABEL, Piece
from crawler.analysis.tables.units import IMAGE, Label

_INLINE_LABEL = re.compile(r"([^\W\d_][^:：]{0,34}?)\s?(?::\s|：\s?|:(?=[$€£]))(?=\S)")
_LABEL_NAME = re.compile(r"^\w*$|label|lbl|name|key|term|title|head|caption|col-", re.IGNORECASE)
_HEADING = re.compile(r"(?:^|/)h\d")


def attach(pieces: Sequence[Piece], ends: Mapping[int, int]) -> None:
    """`ends` has each piece that is the first of several in a line or an element, and where those end."""
    for at, piece in enumerate(pieces):
        is_image = piece.path.endswith(IMAGE)
        piece.is_label &= (
            not is_image and len(piece.text) <= LONGEST_LABEL and any(map(str.isalpha, piece.text))
        )
        if is_image or piece.is_label:
            continue
        before = pieces[at - 1] if at else Piece(IMAGE, "")
        if before.is_label and not before.has_no_value and _is_beside(before, piece, at - 1 in ends):
            piece.label, piece.certainty = before.text.rstrip(":： "), Label.MARKED
        elif found := _INLINE_LABEL.match(piece.text):
            piece.label, piece.certainty = found[1], Label.INLINE
        elif before.label and before.certainty != Label.INLINE and _goes_on(before, piece, at in ends):
            piece.label, piece.certainty = before.label, before.certainty
        elif _may_label(before, piece, ends.get(at - 1, at - 1) - at):
            piece.label, piece.certainty = before.text, Label.NEARBY


def _is_beside(label: Piece, value: Piece, opens_both: bool) -> bool:
    paths = [label.path.split("/"), value.path.split("/")]
    shared = sum(takewhile(bool, map(eq, *paths)))
    return len(paths[0]) - shared <= 2 and (opens_both or len(paths[1]) - shared <= 3)


def _goes_on(before: Piece, piece: Piece, opens_others: bool) -> bool:
    """Whether a piece is a further value under the label of the one before it."""
    if before.path != piece.path:
        return False
    # A list under a label has it outside its items.
    is_listed = (
        piece.path.rpartition("/")[2].startswith(("li", "dd")) and before.opens_line and not opens_others
    )
    is_prose = min(len(before.text), len(piece.text)) > 2 * LONGEST_LABEL
    return is_listed or is_prose or bool(before.href and piece.href and not piece.opens_line)


def _may_label(label: Piece, value: Piece, followers: int) -> bool:
    """`followers` counts the further pieces of the element that the label opens."""
    if (
        label.href
        or label.certainty >= Label.INLINE
        or label.path.endswith(IMAGE)
        or not PLAIN_LABEL.fullmatch(label.text)
    ):
        return False
    if _HEADING.match(step := label.path.rpartition("/")[2]):
        return not step.startswith("h1") and not _HEADING.search(value.path)
    return followers > 0 if label.is_bold else followers == 1 and bool(_LABEL_NAME.search(step))
