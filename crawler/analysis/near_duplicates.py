"""Near-duplicate detection: a simhash of the main text, and a banded index of simhashes."""

import re
import sqlite3
import unicodedata
from collections.abc import Mapping
from contextlib import AbstractContextManager
from itertools import pairwise
from typing import Any

import mmh3

BITS = 512
# The most bits in which near-duplicates differ. Reference pages may differ in little but the name that
# they describe, so pages with different titles must match more closely.
_DISTANCE = 92
_DISTANCE_RETITLED = 60
# A band is a run of bits. Short ones find looser matches, and are keyed by the title to keep them rare.
_TITLED_BANDS = [((1 << 14) - 1) << 14 * number for number in range(24)]
_BANDS = [((1 << 20) - 1) << 20 * number for number in range(9, 25)]
_PER_BAND = 64  # bounds the work for a page, however many others share a band with it
_FEWEST_PAIRS = 30
_AT_ONCE = 8192

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_WORD = re.compile(f"[{_UNSPACED}]|(?>[^\\W{_UNSPACED}]++|[\u0900-\u0dff])++")
_CANDIDATES = "SELECT * FROM pages WHERE place IN ({}) ORDER BY place".format(
    " UNION ALL ".join(
        f"SELECT * FROM (SELECT place FROM bands WHERE band = ? ORDER BY place LIMIT {_PER_BAND})"
        for _ in _TITLED_BANDS + _BANDS
    )
)


def _words(text: str) -> list[str]:
    """The case-folded words. In a script without spaces, each character is a word."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def simhash(text: str) -> str | None:
    """The simhash of the text's word pairs in hexadecimal, or None if it has too few."""
    import numpy as np

    pairs = list({f"{first} {second}".encode() for first, second in pairwise(_words(text))})
    if len(pairs) < _FEWEST_PAIRS:
        return None
    ones, seeds, digest = np.zeros(BITS, np.int64), range(BITS // 128), mmh3.mmh3_x64_128_digest
    for at in range(0, len(pairs), _AT_ONCE):
        hashes = b"".join([digest(pair, seed) for pair in pairs[at : at + _AT_ONCE] for seed in seeds])
        ones += np.unpackbits(np.frombuffer(hashes, np.uint8)).reshape(-1, BITS).sum(0, np.uint16)
    return np.packbits(2 * ones > len(pairs)).tobytes().hex()


def is_simhash(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(f"[0-9a-f]{{{BITS // 4}}}", value))


def _keys(bits: int, bands: list[int], seed: int) -> list[int]:
    # The number tells bands of all zeros apart.
    return [mmh3.hash((bits & band).to_bytes(BITS // 8), seed) + number for number, band in enumerate(bands)]


class NearDuplicates(AbstractContextManager["NearDuplicates"]):
    """A temporary index of simhashes. Only pages that agree in a whole band of bits are compared."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -65536;"
            "CREATE TABLE pages (place INTEGER PRIMARY KEY, doc_id INTEGER, simhash BLOB, title INTEGER);"
            "CREATE TABLE bands (band INTEGER, place INTEGER, PRIMARY KEY (band, place)) WITHOUT ROWID;"
        )

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    def first_like(self, doc_id: int, result: Mapping[str, Any] | None, may_lead: bool = True) -> int | None:
        """The doc id of the earliest indexed near-duplicate. Without one, index a page that `may_lead`."""
        if not result or not result.get("simhash"):
            return None
        bits = int(result["simhash"], 16)
        title = mmh3.hash(" ".join(["title", *_words(result.get("title") or "")]), signed=False)
        bands = [*_keys(bits, _TITLED_BANDS, title), *_keys(bits, _BANDS, 0)]
        for _, other, its_bits, its_title in self._db.execute(_CANDIDATES, bands).fetchall():
            distance = (bits ^ int.from_bytes(its_bits)).bit_count()
            if distance <= (_DISTANCE if title == its_title else _DISTANCE_RETITLED):
                return int(other)
        if not may_lead:
            return None
        values = (doc_id, bits.to_bytes(BITS // 8), title)
        place = self._db.execute("INSERT INTO pages VALUES (NULL, ?, ?, ?)", values).lastrowid
        self._db.executemany("INSERT OR IGNORE INTO bands VALUES (?, ?)", [(band, place) for band in bands])
        return None
