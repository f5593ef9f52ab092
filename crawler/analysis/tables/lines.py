"""Joins the text nodes of one line into pieces, each of which is a label, a value or running text."""

import re
from dataclasses import dataclass

from crawler.analysis.tables.units import IMAGE, Label

COLONS = (":", "：")
LONGEST_LABEL = 45
PLAIN_LABEL = re.compile(r"(?![a-z]{1,3}$|In$|By$)[^\W\d_][^\s:]{0,24}(?: [^\s:\d]{1,20}){0,3}(?<=..)")

_ADDITION = re.compile(r"\s*(?:[-–—|]\s|\()")  # to a title, such as its edition
_IN_HEADING = re.compile(r"(?:^|/)h\d[^/]*(?:/[^/]*)?$")
_OPENS_WITH_LABEL = re.compile(r"[^\W\d][^:]{0,30}: ")
_WORD = re.compile(r"\w+")
_STOPS = (".", "!", "?", "。")
_PROSE_LETTERS = 40


@dataclass(slots=True)
class Piece:
    """A cell while the page is read."""

    path: str
    text: str
    href: str = ""
    is_bold: bool = False
    in_span: bool = False
    is_label: bool = False
    has_no_value: bool = False  # it is a label, and its row has ended
    label: str = ""
    certainty: int = Label.NONE
    opens_line: bool = False
    in_frame: bool = False


def joined(line: list[Piece], path: str) -> list[Piece]:
    """`path` is that of the line's block. Pictures come last."""
    is_heading = bool(_IN_HEADING.search(path))
    pieces: list[Piece] = []
    for piece in (one for one in line if not one.path.endswith(IMAGE)):
        if pieces and not pieces[-1].text.strip():
            pieces[-1] = piece
        elif pieces and not (piece.text.strip() and _starts_anew(pieces, piece, is_heading)):
            pieces[-1].text += piece.text
            pieces[-1].is_bold &= piece.is_bold or not piece.text.strip()
        else:
            pieces.append(piece)
    if len(pieces) > 1 and not is_heading and _is_prose(pieces, path):
        labels = {at for at, piece in enumerate(pieces) if _ends_label(piece)}
        labels |= {at for at, piece in enumerate(pieces[1:]) if piece.text.lstrip().startswith(COLONS)}
        if len(labels) < 2:
            kept = 1 if labels == {0} else 0
            pieces[kept:] = [Piece(path, "".join(piece.text for piece in pieces[kept:]))]
    return pieces + [piece for piece in line if piece.path.endswith(IMAGE)]


def _starts_anew(pieces: list[Piece], piece: Piece, is_heading: bool) -> bool:
    last, text = pieces[-1], piece.text.lstrip()
    if (last.path, last.href) != (piece.path, piece.href) or (is_heading and _ADDITION.match(piece.text)):
        return True
    if _ends_label(last) or (piece.is_bold and not last.is_bold and _ends_label(piece)):
        return True
    if last.in_span and piece.in_span and _OPENS_WITH_LABEL.match(text):
        return True
    if len(pieces) > 1 or is_heading:
        return False
    if last.is_bold and not piece.is_bold:  # a bold word that starts a sentence is no label
        return text.startswith(COLONS) or not (text[0].islower() or len(text) > _PROSE_LETTERS)
    return last.in_span and piece.in_span and bool(PLAIN_LABEL.fullmatch(last.text.strip()))


def _ends_label(piece: Piece) -> bool:
    return len(text := piece.text.strip()) <= LONGEST_LABEL and text.endswith(COLONS)


def _is_prose(pieces: list[Piece], path: str) -> bool:
    """Whether the text outside links and named elements is long, or makes a sentence."""
    plain = (piece for piece in pieces if piece.path == path and not piece.href and not piece.is_bold)
    words = [word for piece in plain for word in _WORD.findall(piece.text)]
    return sum(map(len, words)) > _PROSE_LETTERS or (
        len(words) > 2 and pieces[-1].text.rstrip().endswith(_STOPS)
    )
