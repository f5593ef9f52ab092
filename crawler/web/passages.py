"""A page's prose as a sample of hashes, from which each passage is given one home among a site's pages.

Here a passage is 24 bytes of letters and digits. Where one starts depends only on the text at that place,
so pages that show the same text have the same passages, in any language and however they wrap it.
"""

import re
from array import array
from html import unescape
from itertools import islice
from typing import NamedTuple
from urllib.parse import unquote, urljoin

from crawler.web.families import parameters_of
from crawler.web.prose import MOST_BYTES, is_markup, shown

QUOTED = 1  # a mark's lowest bit: the passage stands under a heading that links to another page
PARAMETER_FACTOR = 4  # a page's claim is that of one so many times its size, for each parameter of its URL

_WINDOW = 24
_MOST_DIGITS = 6  # of a passage. Ids and columns of figures are no prose.
_FLAWS = bytes(_MOST_DIGITS + 1 if not byte else byte in b"0123456789" for byte in range(256))
_ONE_IN = 24  # places start a passage
_FIRST_LETTERS = 600  # give all their passages, as excerpts are taken from a page's start
_SAMPLED, _MOST = 160, 300  # passages of a long page: about so many besides those, and never more in all
_FIRST_BYTES = 48_000  # of a page are read, and more if they have too few letters
_ENOUGH_LETTERS, _MOST_LETTERS = 2000, 12_000
_MOST_HEADINGS = 1000
_MIX = 0x9E3779B97F4A7C15
_POWERS = array("Q", [pow(_MIX, power, 1 << 64) for power in (3, 2, 1)]).tobytes()
_ONES = b"\1" * _WINDOW
_RUN = re.compile(rb">([^<]{%d,}+)(?!</a>)" % _WINDOW)
_ENTITY = re.compile(rb"&#?\w{1,8};")
_NOT_LETTERS = bytes(byte for byte in range(1, 128) if not chr(byte).isalnum())
_HEADING = re.compile(
    rb"""<h[1-4](?=[\s>])[^<>]*+(?:>\s*+(?:<span[^<>]*+>\s*+)?<a\s[^<>]*?\bhref=["']?+([^\s"'<>#]++))?"""
)


class Passages(NamedTuple):
    size: int  # bytes of running text outside links
    parameters: int  # of the page's URL
    marks: bytes  # the passages' hashes as u32, in the order of the text


def is_prose(media_type: str) -> bool:
    return is_markup(media_type) or media_type in ("text/plain", "text/markdown", "text/csv")


def read_passages(url: str, body: bytes, media_type: str, content_type: str) -> Passages:
    """Of the start of a page whose type `is_prose`."""
    if not is_markup(media_type):
        own, quoted = _letters([body[:_FIRST_BYTES].lower()]), b""
    else:
        for most in _FIRST_BYTES, MOST_BYTES:
            parts = split_quoted(url, shown(body, content_type, most))
            own, quoted = (_letters(_RUN.findall(part)) if part else b"" for part in parts)
            if len(body) <= most or len(own) >= _ENOUGH_LETTERS:
                break
    marks = _marks(own + b"\0" + quoted, len(own))
    parameters = min(len(parameters_of(url.partition("?")[2])), 255)
    return Passages(len(own) + len(quoted), parameters, marks)


def split_quoted(url: str, markup: bytes) -> tuple[bytes, bytes]:
    """Lower-case markup without the parts under headings that link to other pages, and those parts."""
    parts: tuple[list[bytes], list[bytes]] = ([], [])
    start, is_quoted = 0, False
    for heading in islice(_HEADING.finditer(markup), _MOST_HEADINGS):
        if is_quoted != (quotes := bool(heading[1]) and _is_another_page(url, heading[1])):
            parts[is_quoted].append(markup[start : heading.start()])
            start, is_quoted = heading.start(), quotes
    parts[is_quoted].append(markup[start:])
    return b"".join(parts[0]), b"".join(parts[1])


def _is_another_page(url: str, reference: bytes) -> bool:
    """Whether it names a page of the same site, other than this one or one above it, as a logo does."""
    try:
        target = urljoin(url := url.lower(), unescape(reference.decode(errors="replace")))
    except ValueError:
        return False
    own, other = (
        unquote(one.partition("//")[2]).removesuffix("index.html").rstrip("/") for one in (url, target)
    )
    if own.partition("/")[0] != other.partition("/")[0] or own == other:
        return False
    # The same page may be named with more parameters, or with fewer.
    return not own.startswith((f"{other}/", f"{other}?", f"{other}&")) and not other.startswith(f"{own}&")


def _letters(runs: list[bytes]) -> bytes:
    return _ENTITY.sub(b"", b"\0".join(runs)).translate(None, _NOT_LETTERS)


def _marks(letters: bytes, own: int) -> bytes:
    """The hashes of the passages within runs of text, which zero bytes divide. Past `own` they are quoted."""
    import numpy as np

    if (places := min(len(letters), _MOST_LETTERS) - _WINDOW + 1) <= 0:
        return b""
    mix = np.uint64(_MIX)
    words = np.ndarray(places, "<u8", letters, strides=1)  # the eight bytes from each place
    values = words * mix
    # A long page takes the places with the lowest values, which other pages choose too.
    is_start = values < (1 << 64) // max(_ONE_IN, places // _SAMPLED)
    np.less(values[:_FIRST_LETTERS], (1 << 64) // _ONE_IN, out=is_start[:_FIRST_LETTERS])
    starts = is_start.nonzero()[0]
    windows = np.ndarray(places, f"V{_WINDOW}", letters, strides=1)[starts].tobytes()
    shape = len(starts), _WINDOW // 8
    hashes = np.ndarray(shape, "<u8", windows).dot(np.frombuffer(_POWERS, "<u8"))
    flaws = np.ndarray(shape, "<u8", windows.translate(_FLAWS)).dot(np.frombuffer(_ONES, "<u8"))
    marks = (hashes ^ hashes >> 29) * mix >> 33 << 1 | (starts > own)
    is_text = flaws < _MOST_DIGITS + 1 << 56  # the product's highest byte is the sum of all
    return array("I", dict.fromkeys(marks[is_text].tolist()))[:_MOST].tobytes()
