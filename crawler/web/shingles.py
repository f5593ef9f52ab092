"""What a reply shows, as a set of hashes: each run of three words, and each link's and picture's address.

Such sets tell how much two replies have in common, in any language and whatever their markup.
"""

import re
from html import unescape

import numpy as np
from mmh3 import mmh3_32_uintdigest as hash32
from numpy.typing import NDArray

from crawler.web.decoding import decode
from crawler.web.links import is_html, sniffed_type
from crawler.web.prose import TAG, UNSEEN

Shingles = NDArray[np.uint32]
NOTHING: Shingles = np.empty(0, np.uint32)

_MOST_BYTES = 1 << 19
_ADDRESS = re.compile(rb"""<(?:a|img)\s[^<>]{0,500}?\b(?:href|src)=["']?([^\s"'<>?#]{1,300})""")
# Scripts that are written without spaces count by the character.
_WORD = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]|\w{1,40}")
_FACTORS = np.array([0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35], np.uint32)


def shingles_of(body: bytes, content_type: str) -> Shingles:
    """A binary file is a single shingle, so it shares nothing with any other."""
    if not sniffed_type(body).startswith("text/"):
        return np.array([hash32(body)], np.uint32)
    text, addresses = decode(body[:_MOST_BYTES], content_type).lower(), []
    if is_html(content_type):
        markup = UNSEEN.sub(b" ", text.encode(errors="replace"))
        text, addresses = unescape(TAG.sub(b" ", markup).decode()), _ADDRESS.findall(markup)
    words = [hash32(word.encode()) for word in _WORD.findall(text)]
    padded = np.array([0, 0, *words, 0, 0], np.uint32)
    runs = padded[:-2] * _FACTORS[0] + padded[1:-1] * _FACTORS[1] + padded[2:] * _FACTORS[2]
    return np.union1d(runs if words else NOTHING, np.array(list(map(hash32, addresses)), np.uint32))


def common(one: Shingles, other: Shingles) -> Shingles:
    return np.intersect1d(one, other, assume_unique=True)


def without(one: Shingles, other: Shingles) -> Shingles:
    return np.setdiff1d(one, other, assume_unique=True)


def distance(one: Shingles, other: Shingles) -> int:
    """How many shingles only one of the two has."""
    return len(one) + len(other) - 2 * len(common(one, other))
