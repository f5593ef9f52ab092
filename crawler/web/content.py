"""A page's content as hashes, which tell whether it shows anything that its site has not shown before.

The text outside links is cut into segments: sentences, headings and table rows. Regular expressions
over the bytes are enough for that, and cost a fraction of a parse. None of them backtracks.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from mmh3 import mmh3_32_uintdigest as hash32

from crawler.web.families import parameters_of
from crawler.web.passages import split_quoted
from crawler.web.prose import MINUTES, TAG, UNSEEN_BUT_JSON

_MOST_BYTES = 1 << 20
_MOST_SEGMENTS = 1000
_MOST_IMAGES = 20
LONG_SEGMENT = 40
_THINNING = 4  # a long text is represented by one in so many of its long segments

_IMAGE = re.compile(rb"""<(?:img|source|video|audio)\s[^<>]{0,500}?\bsrc=["']?([^\s"'<>?]{1,300})""")
_LINK = re.compile(rb"<a\s(?=[^<>]*?href)[^<>]*+>((?>[^<]++|<(?!/?a\b))*+)")
_INLINE_TAG = re.compile(
    rb"</?(?:span|code|em|strong|t[dht]|[abiu]|font|small|su[bp]|time|abbr|var)\b[^<>]*+>"
)
_ENDS = (b". ", b".\n", b"\n\n", "。".encode())

_WORD_BYTES = bytes(b if b > 127 or chr(b).isalnum() else 32 for b in range(256))
_DIGITS = b"0123456789"
_HAS_DIGIT = re.compile(rb"\d").search
_CLOCK_OR_ID = re.compile(
    rb"&#x?[\da-f]++;|(?<![a-z\d])(?:\d{1,4}([-/.])\d\d?\1\d{1,4}t?|\d\d?%s"
    rb"|(?:19|20)\d\d(?:-\d\d)?(?![\d.,]\d)"
    rb"|[\d.,]{1,20}+ ?(?:ms|s|[a-z]{0,5}sec[a-z]*+|(?:minute|hour|day|week|month|year)s? ago)\b"
    rb"|(?=[a-z\d]{7})(?:[a-z]++\d|\d++[a-z]++\d)[a-z\d]*+)" % MINUTES
)
_FIGURE = re.compile(rb"\d++(?>[.,]\d++)*+")
_CALENDAR_NAMES = (
    b"january february march april may june july august september october november december "
    b"monday tuesday wednesday thursday friday saturday sunday"
).split()
_DATE_WORDS = frozenset([*_CALENDAR_NAMES, *(name[:3] for name in _CALENDAR_NAMES)])


class ContentHashes(NamedTuple):
    # Each segment: the hash of its words, that hash without the words that echo the URL, and its weight.
    segments: Sequence[Sequence[int]]
    quoted: Sequence[Sequence[int]]  # the same, of those under headings that link to other pages
    # Each segment with figures: the hash of its label, or 0 for under two words; its hash with the
    # figures; and that without the words and figures that echo the URL.
    figures: Sequence[Sequence[int]]
    pictures: Sequence[int]  # the hashes of their addresses
    signature: int  # equal for pages that show the same segments and links, in any order
    subfolders: int  # a hash of the relative links that lead below the page's folder, or 0


def read_content(url: str, path: str, body: bytes, is_html: bool, links: Sequence[str]) -> ContentHashes:
    text, quoted, anchors, images = body[:_MOST_BYTES].lower(), b"", [], []
    if is_html:
        text = UNSEEN_BUT_JSON.sub(b" ", text)
        images = _IMAGE.findall(text)[:_MOST_IMAGES]
        own_parts, quoted_parts = map(_LINK.split, split_quoted(url, text))
        anchors = own_parts[1::2] + quoted_parts[1::2]
        text, quoted = (
            TAG.sub(b"\0", _INLINE_TAG.sub(b" ", b" ".join(parts[::2])))
            for parts in (own_parts, quoted_parts)
        )
    echoes = unquote_to_bytes(path).lower()
    segments, figures, whole = _hash_segments(_pieces(text), echoes)
    excerpts, more_figures, rest = _hash_segments(_pieces(quoted), echoes) if quoted else ([], [], 0)
    pictures = list(map(hash32, images))
    whole += rest + sum(pictures) + sum(hash32(TAG.sub(b"", anchor)) for anchor in set(anchors))
    signature = hash32(_link_targets(url, links).encode(), whole & 0xFFFFFFFF)
    subfolders = _subfolders(url, links)
    return ContentHashes(
        _thinned(segments), _thinned(excerpts), figures + more_figures, pictures, signature, subfolders
    )


def _pieces(text: bytes) -> list[bytes]:
    for end in _ENDS:
        text = text.replace(end, b"\0")
    pieces = list(dict.fromkeys(map(bytes.strip, text.split(b"\0"))))
    return sorted(pieces, key=len)[-_MOST_SEGMENTS:] if len(pieces) > _MOST_SEGMENTS else pieces


def links_below(url: str, links: Sequence[str]) -> list[str]:
    """The links into subfolders of the page's own folder."""
    folder = url[: url.partition("?")[0].rindex("/") + 1]
    return [
        link for link in links if link.startswith(folder) and "/" in link[len(folder) :].partition("?")[0]
    ]


def _hash_segments(
    pieces: list[bytes], path: bytes
) -> tuple[list[tuple[int, int, int]], list[tuple[int, int, int]], int]:
    url_words = set(path.translate(_WORD_BYTES, _DIGITS).split())
    noise, unspaced = url_words | _DATE_WORDS, [word for word in url_words if not word.isascii()]
    # One more or less too, as page 3 may be `page=2`.
    numbers = {b"%d" % (int(n) + step) for n in re.findall(rb"\d{1,18}", path) for step in (-1, 0, 1)}
    segments, figures, whole = [], [], 0
    for piece in pieces:
        found = None
        if _HAS_DIGIT(piece):
            piece = _CLOCK_OR_ID.sub(b" ", piece)
            found = _FIGURE.findall(piece)
        words = piece.translate(_WORD_BYTES, _DIGITS).split()
        own = text = b" ".join(words)
        if not noise.isdisjoint(words):
            own = b" ".join([word for word in words if word not in noise])
        for word in unspaced:
            own = own.replace(word, b"")
        mark = hash32(text)
        with_figures = hash32(b" ".join(found), mark) if found else mark
        whole += with_figures
        if text:
            segments.append((mark, mark if own is text else hash32(own), len(own)))
        if found and _DATE_WORDS.isdisjoint(words):
            found = [figure for figure in found if (figure.lstrip(b"0") or b"0") not in numbers]
            if found:
                figures.append(
                    (mark if len(words) > 1 else 0, with_figures, hash32(b" ".join(found), hash32(own)))
                )
    return segments, figures, whole


def _thinned(segments: list[tuple[int, int, int]]) -> list[tuple[int, int, int]]:
    """The choice goes by hash, so that two pages with the same text choose the same segments."""
    chosen = [
        (a, b, size * _THINNING) for a, b, size in segments if size >= LONG_SEGMENT and not a % _THINNING
    ]
    if len(chosen) < 8:
        return segments
    return chosen + [segment for segment in segments if segment[2] < LONG_SEGMENT]


def _link_targets(url: str, links: Sequence[str]) -> str:
    """The links' paths and numeric parameters. Other values are left out, as they may be session ids."""
    own_path, _, own_query = url.partition("?")
    targets = {link for link in links if "?" not in link}
    numeric: set[str] = set()
    for link in links if len(targets) < len(links) else ():
        path, _, query = link.partition("?")
        targets.add(path)
        numeric.update(f"{name}={value}" for name, value in parameters_of(query) if value.isdigit())
    targets |= numeric - {f"{name}={value}" for name, value in parameters_of(own_query)}
    return " ".join(sorted(targets - {own_path}))


def _subfolders(url: str, links: Sequence[str]) -> int:
    start = url.partition("?")[0].rindex("/") + 1
    names = " ".join(link[start:] for link in links_below(url, links))
    # Folders named by numbers repeat for a good reason: they are the digits of an id.
    return hash32(names.encode()) if re.search("[a-zA-Z]{2}", names) else 0
