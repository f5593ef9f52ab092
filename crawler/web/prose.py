"""Quick readings of a page's visible text: a hash that copies share, and its blocks of prose and links.

Regular expressions are enough for both, and cost a fraction of a parse. All of them take linear time.
"""

import re
from typing import NamedTuple

from mmh3 import mmh3_32_uintdigest as hash32

MINUTES = rb":\d\d(?::\d\d(?:\.\d++)?)?"  # what follows the hour in a time of day
_UNSEEN = rb"<(?:!--(?>[^-]++|-(?!->))*+(?:-->)?|(%s|style|select|textarea|svg)\b(?>[^<]++|<(?!/\1))*+)"
UNSEEN = re.compile(_UNSEEN % b"script")
# A script that is JSON may hold all that a page has to show.
UNSEEN_BUT_JSON = re.compile(_UNSEEN % rb"script(?![^<>]{0,200}json)")
_MARGIN = rb"<(?P<margin>nav|aside|footer)[\s>](?>[^<]++|<(?!/?(?P=margin)%s))*+</(?P=margin)\s*+>"
_MARGINS = re.compile(_MARGIN % b"")
# Both in one pass, and the title too. What has a main heading is no margin.
_OUTSIDE = re.compile(
    rb"<(?=[!afnst][^ >])(?:%s|%s)" % ((_UNSEEN % b"script|title")[1:], (_MARGIN % b"|h1")[1:])
)
TAG = re.compile(rb"<[^<>]*+>")
_SPACE = b" \t\r\n"

_TITLE = re.compile(rb"<title[^<>]*+>([^<]*+)", re.IGNORECASE)
_SOURCE = re.compile(rb"""<(?:img|i?frame|source|video|audio)\s[^<>]{0,500}?\bsrc=["']?([^\s"'<>]*+)""")
_TOKEN = re.compile(rb"=[\da-f]{10,}+")
_CLOCK = re.compile(
    rb"\d(?<![\d.]\d)(?:(?:\d{0,3}[-/.]\d\d?[-/.]\d{1,4}[t, ]++\d)?\d?%s(?: ?[ap]m)?"
    rb"|\d{9,}+(?:\.\d++)?|\d*+\.\d++(?= ?(?:m?s|sec|seconds)\b)|\d*+(?= ?ms\b))" % MINUTES
)
_EDGE_WORDS = 40

MOST_BYTES = 200_000
_BLOCK_TAG = re.compile(
    rb"</?(?:p|div|li|d[dt]|tr|pre|h[1-6]|[oud]l|table|section|article|header|main|form|title|label|button)"
    rb"(?=[\s>])[^<>]*+>"
)
_LINK_TAG = re.compile(rb"<a\s(?=[^<>]*?href)[^<>]*+>")
_LINK_TEXT = re.compile(b"\2([^\2\3]*+)")
_PASSWORD = re.compile(rb"""<input\s[^<>]*?\btype=["']?password""")


class ProseBlock(NamedTuple):
    """A paragraph, list item, table row or heading. Sizes are in bytes, without white space."""

    mark: int  # a hash of its text without digits
    size: int
    linked: int  # the size of its links' text
    opens_with_link: bool


class Prose(NamedTuple):
    blocks: list[ProseBlock]
    asks_password: bool


def is_markup(media_type: str) -> bool:
    return media_type in ("text/html", "application/xhtml+xml")


def raw_title(body: bytes) -> bytes:
    """The title's bytes, to tell most pages apart before their text is hashed."""
    found = _TITLE.search(body, 0, MOST_BYTES)
    return found[1].translate(None, _SPACE) if found else b""


def without_title(body: bytes) -> bytes:
    """For comparing rendered pages, whose scripts may retitle them after the section that is in view."""
    return _TITLE.sub(b"<title>", body, count=1)


def text_hash(body: bytes, content_type: str) -> int:
    """A hash of an HTML page's title, text and images, or 0 if it shows no text.

    It leaves out what differs between copies: the targets of links, navigation, asides and footers,
    and a clock near the start or the end.
    """
    from crawler.web.decoding import decode

    page = _MARGINS.sub(b" ", UNSEEN.sub(b" ", decode(body, content_type).encode(errors="replace").lower()))
    title, _, rest = page.partition(b"</title>")
    words = TAG.sub(b" ", rest or title).split()
    if not words:
        return 0
    end = max(len(words) - _EDGE_WORDS, _EDGE_WORDS)
    text = [
        TAG.sub(b"", title) if rest else b"",
        _without_clocks(b" ".join(words[:_EDGE_WORDS])),
        *words[_EDGE_WORDS:end],
        _without_clocks(b" ".join(words[end:])),
        _TOKEN.sub(b"", b" ".join(_SOURCE.findall(page))),
    ]
    return hash32(b"".join(text).translate(None, _SPACE)) or 1


def read_prose(body: bytes, content_type: str) -> Prose:
    """The blocks of an HTML page, or of the start of a long one."""
    page = shown(body, content_type).translate(None, b"\0\2\3")
    # Control bytes stand for tags: 0 ends a block, and 2 and 3 enclose a link.
    marked = _LINK_TAG.sub(b"\2", _BLOCK_TAG.sub(b"\0", page)).replace(b"</a>", b"\3")
    blocks = []
    for piece in filter(None, TAG.sub(b"", marked).translate(None, _SPACE).split(b"\0")):
        if text := piece.translate(None, b"\2\3"):
            linked = sum(map(len, _LINK_TEXT.findall(piece))) if 2 in piece else 0
            blocks.append(
                ProseBlock(hash32(text.translate(None, b"0123456789")), len(text), linked, piece[0] == 2)
            )
    return Prose(blocks, bool(_PASSWORD.search(page)))


def shown(body: bytes, content_type: str, most: int = MOST_BYTES) -> bytes:
    """The start of an HTML page's body in lower case, without scripts, navigation, asides and footers."""
    from crawler.web.decoding import charset, decode  # most commands never read a page

    if charset(body, content_type) != "utf-8":
        body = decode(body[: 5 * MOST_BYTES], content_type).encode(errors="replace")
    return outside_margins(body, most)


def outside_margins(body: bytes, most: int = 5 * MOST_BYTES) -> bytes:
    """As `shown`, in the page's own charset."""
    start = max(body.find(b"<body", 0, 4 * MOST_BYTES), 0)
    return _OUTSIDE.sub(b" ", body[start : start + most].lower())


def _without_clocks(text: bytes) -> bytes:
    """More than two times are a timetable or a log, which is content."""
    rest, count = _CLOCK.subn(b"", text)
    return rest if count <= 2 else text
