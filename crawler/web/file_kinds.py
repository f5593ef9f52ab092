"""Whether a reply is another kind of thing than the copy that it would replace."""

import mimetypes

from crawler.web.links import is_html, sniffed_type
from crawler.web.urls import split

# What a whole file of each format has near its end.
_ENDINGS = {
    "application/pdf": b"%%EOF",
    "image/png": b"IEND",
    "image/jpeg": b"\xff\xd9",
    "image/gif": b"\0;",
    "application/zip": b"PK\x05\x06",
}
_TAIL_BYTES = 1 << 17
_LONGEST_ERROR = 200  # bytes of plain text
_TYPES = mimetypes.MimeTypes()  # without the system's list, so every machine decides alike


def is_other_kind(url: str, old: bytes, old_type: str, new: bytes, new_type: str) -> bool:
    """A copy that may itself be an error gives way to what its address promises."""
    before, after = _kind(old, old_type), _kind(new, new_type)
    if before == after or before == "broken":
        return False
    if before not in ("page", "text") or after == "broken":
        return True
    promised = _TYPES.guess_type(split(url)[1].partition("?")[0])[0]
    if promised in (old_type, new_type):
        return promised == old_type
    return before == "page" or len(old) > _LONGEST_ERROR


def _kind(body: bytes, media_type: str) -> str:
    sniffed = sniffed_type(body)
    if (ending := _ENDINGS.get(sniffed)) and ending not in body[-_TAIL_BYTES:]:
        return "broken"
    if sniffed.startswith("image/") or (media_type == "image/svg+xml" and b"<svg" in body):
        return "image"
    if not sniffed.startswith("text/"):
        return sniffed
    if media_type in _ENDINGS:
        return "broken"
    if is_html(media_type):
        return "page"
    if media_type.endswith("json"):
        return "data" if body.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"{", b"[") else "text"
    starts_a_page = body[:100].lstrip().lower().startswith((b"<!doctype html", b"<html"))
    return "page" if starts_a_page else "text"
