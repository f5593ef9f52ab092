"""The lines of a PDF page, with their places and type sizes, from PDFium."""

import ctypes
import math
import re
import unicodedata
from collections.abc import Iterator
from contextlib import closing
from statistics import median_low
from typing import Any, NamedTuple

import pypdfium2.raw as pdfium

SOFT_HYPHEN = "\ufffe"  # PDFium's mark where it has joined two lines at a hyphen

_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\ud800-\udfff]")
_LIGATURE = re.compile("[\ufb00-\ufb06\u2f00-\u2fd5]")  # and radicals, which fonts confuse with characters
_ACCENTS = dict(
    zip(
        "´`ˆ^¨˜~¸˚ˇ¯˘˙˝˛",
        "\u0301\u0300\u0302\u0302\u0308\u0303\u0303\u0327\u030a\u030c\u0304\u0306\u0307\u030b\u0328",
        strict=True,
    )
)
_ACCENT = re.compile(f"[{''.join(_ACCENTS)}]")
_LONGEST_LINE = 2000
_WORD = re.compile(r"\S+")
_WIDEST_SPACE = 0.45  # ems
_MONOSPACED = re.compile(rb"mono(?!type)|courier|consol|menlo|typewriter|nimbusmon|tt\d", re.IGNORECASE)


class Piece(NamedTuple):
    """A part of a line that has no gap wider than a space."""

    text: str
    left: float
    right: float


class Line(NamedTuple):
    """Lengths are in points, and heights count from the foot of the page."""

    text: str
    left: float
    right: float
    top: float  # the baseline of its first character
    bottom: float  # and of its last, which is lower after a hyphen
    size: float
    is_code: bool
    pieces: tuple[Piece, ...]


def lines_of(page: Any) -> Iterator[Line]:
    with closing(page), closing(page.get_textpage()) as characters:
        start = 0
        for source in characters.get_text_range(errors="surrogatepass").split("\r\n"):
            if line := _line(characters.raw, source, start):
                yield line
            start += _length(source) + 2


def _length(source: str) -> int:
    """As PDFium counts it."""
    return len(source.encode("utf-16-le", "surrogatepass")) // 2


def _text(characters: Any, source: str, start: int) -> str:
    text = _with_accents(characters, source, start) if _ACCENT.search(source) else source
    text = _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return " ".join(_CONTROL.sub("", text).split())


def _line(characters: Any, source: str, start: int) -> Line | None:
    """A line, judged by its first, middle and last characters."""
    if not (text := _text(characters, source, start)):
        return None
    first, last = len(source) - len(source.lstrip()), _length(source.rstrip()) - 1
    middle = next((at for at in range(len(source) // 2, len(source)) if source[at] != " "), last)
    sample = [
        pdfium.FPDFText_GetCharIndexFromTextIndex(characters, start + at) for at in (first, middle, last)
    ]
    (left, top), (right, bottom) = _origin(characters, sample[0]), _origin(characters, sample[-1])
    size = median_low(_size(characters, index) for index in sample)
    is_code = all(_is_monospaced(characters, index) for index in sample)
    pieces = (
        tuple(_pieces(characters, source, start, size, _turn(characters, sample[0])))
        if len(source) < _LONGEST_LINE
        else ()
    )
    return Line(
        text, left, right + size / 2, top, bottom, size, is_code, pieces or (Piece(text, left, right),)
    )


def _pieces(characters: Any, source: str, start: int, size: float, turn: complex) -> Iterator[Piece]:
    box = pdfium.FS_RECTF()

    def sides(at: int) -> tuple[float, float]:
        pdfium.FPDFText_GetLooseCharBox(
            characters, pdfium.FPDFText_GetCharIndexFromTextIndex(characters, at), box
        )
        return (complex(box.left, box.top) * turn).real, (complex(box.right, box.bottom) * turn).real

    found: list[tuple[int, int, float, float]] = []
    is_narrow = _length(source) == len(source)
    for word in _WORD.finditer(source):
        first, end = word.span() if is_narrow else (_length(source[:at]) for at in word.span())
        edges = (*sides(start + first), *sides(start + end - 1))
        begin, left, right = word.start(), min(edges), max(edges)
        if found and left - found[-1][3] < _WIDEST_SPACE * size:
            begin, _, other_left, other_right = found.pop()
            left, right = min(left, other_left), max(right, other_right)
        found.append((begin, word.end(), left, right))
    for begin, end, left, right in found:
        if text := _text(characters, source[begin:end], start + _length(source[:begin])):
            yield Piece(text, left, right) if math.isfinite(left + right) else Piece(text, 0, 0)


def _with_accents(characters: Any, source: str, start: int) -> str:
    """TeX draws an accent as a character of its own, above or below its letter."""
    pieces = list(source)

    def extent(at: int) -> tuple[float, float]:
        sides = [ctypes.c_double() for _ in range(4)]
        place = start + _length(source[:at])
        pdfium.FPDFText_GetCharBox(
            characters, pdfium.FPDFText_GetCharIndexFromTextIndex(characters, place), *sides
        )
        return sides[0].value, sides[1].value

    for at in [found.start() for found in _ACCENT.finditer(source[:_LONGEST_LINE])]:
        middle = sum(extent(at)) / 2
        for other in (at + 1, at - 1, at + 2, at - 2):
            if 0 <= other < len(source) and source[other].isalpha() and source[other] not in _ACCENTS:
                left, right = extent(other)
                if left <= middle <= right:
                    letter = pieces[other].replace("ı", "i") + _ACCENTS[source[at]]
                    pieces[other], pieces[at] = unicodedata.normalize("NFC", letter), ""
                    # PDFium takes the step back to the letter for a space.
                    between = (at + other) // 2
                    pieces[between] = pieces[between].strip()
                    break
    return "".join(pieces)


def _origin(characters: Any, index: int) -> tuple[float, float]:
    """As seen with the page turned so that the character stands upright."""
    x, y = ctypes.c_double(), ctypes.c_double()
    pdfium.FPDFText_GetCharOrigin(characters, index, x, y)
    turned = complex(x.value, y.value) * _turn(characters, index) if math.isfinite(x.value + y.value) else 0j
    return turned.real, turned.imag


def _turn(characters: Any, index: int) -> complex:
    """The rotation, in quarter turns, that makes a character stand upright."""
    matrix = pdfium.FS_MATRIX()
    pdfium.FPDFText_GetMatrix(characters, index, matrix)
    angle = math.atan2(matrix.b, matrix.a)
    return (-1j) ** round(angle / (math.pi / 2)) if math.isfinite(angle) else 1


def _size(characters: Any, index: int) -> float:
    matrix = pdfium.FS_MATRIX()
    pdfium.FPDFText_GetMatrix(characters, index, matrix)
    size = abs(pdfium.FPDFText_GetFontSize(characters, index)) * math.hypot(matrix.c, matrix.d)
    return round(float(size), 1) if 1 <= size < 1000 else 1


def _is_monospaced(characters: Any, index: int) -> bool:
    name = ctypes.create_string_buffer(128)
    pdfium.FPDFText_GetFontInfo(characters, index, name, len(name), None)
    return bool(_MONOSPACED.search(name.value))
