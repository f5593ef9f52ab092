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
_MONOSPACED = re.compile(rb"mono(?!type)|courier|consol|menlo|typewriter|nimbusmon|tt\d", re.IGNORECASE)


class Line(NamedTuple):
    """Lengths are in points, and heights count from the foot of the page."""

    text: str
    left: float
    right: float
    top: float  # the baseline of its first character
    bottom: float  # and of its last, which is lower after a hyphen
    size: float
    is_code: bool


def lines_of(page: Any) -> Iterator[Line]:
    with closing(page), closing(page.get_textpage()) as characters:
        start = 0
        for source in characters.get_text_range(errors="surrogatepass").split("\r\n"):
            length = len(source.encode("utf-16-le", "surrogatepass")) // 2
            text = _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), source)
            if text := " ".join(_CONTROL.sub("", text).split()):
                first, last = len(source) - len(source.lstrip()), length - 1
                last -= len(source) - len(source.rstrip())
                middle = next((at for at in range(len(source) // 2, len(source)) if source[at] != " "), last)
                places = [start + at for at in (first, middle, last)]
                yield _line(characters.raw, text, places)
            start += length + 2


def _line(characters: Any, text: str, places: list[int]) -> Line:
    """A line, judged by its first, middle and last characters."""
    sample = [pdfium.FPDFText_GetCharIndexFromTextIndex(characters, at) for at in places]
    (left, top), (right, bottom) = _origin(characters, sample[0]), _origin(characters, sample[-1])
    size = median_low(_size(characters, index) for index in sample)
    is_code = all(_is_monospaced(characters, index) for index in sample)
    return Line(text, left, right + size / 2, top, bottom, size, is_code)


def _origin(characters: Any, index: int) -> tuple[float, float]:
    x, y = ctypes.c_double(), ctypes.c_double()
    pdfium.FPDFText_GetCharOrigin(characters, index, x, y)
    return (x.value, y.value) if math.isfinite(x.value + y.value) else (0, 0)


def _size(characters: Any, index: int) -> float:
    matrix = pdfium.FS_MATRIX()
    pdfium.FPDFText_GetMatrix(characters, index, matrix)
    size = abs(pdfium.FPDFText_GetFontSize(characters, index)) * math.hypot(matrix.c, matrix.d)
    return round(float(size), 1) if 1 <= size < 1000 else 1


def _is_monospaced(characters: Any, index: int) -> bool:
    name = ctypes.create_string_buffer(128)
    pdfium.FPDFText_GetFontInfo(characters, index, name, len(name), None)
    return bool(_MONOSPACED.search(name.value))
