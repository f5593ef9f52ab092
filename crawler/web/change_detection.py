"""Decides whether a page's content has changed between two versions."""

from hashlib import sha256

from crawler.web.links import is_html, media_type, parse_page


def says_the_same(url: str, old: bytes, old_type: str, new: bytes, new_type: str) -> bool:
    """Whether the content is equal: for HTML its title, visible text and links, else its bytes."""
    if old == new:
        return True
    if not (is_html(media_type(old_type, old)) and is_html(media_type(new_type, new))):
        return False
    return _content(url, old, old_type) == _content(url, new, new_type)


def meaning_digest(url: str, body: bytes, content_type: str) -> bytes | None:
    """A hash of an HTML page's content, to compare without the old body. None for other types."""
    if not is_html(media_type(content_type, body)):
        return None
    title, text, links = _content(url, body, content_type)
    return sha256(repr((title, text, sorted(links))).encode(errors="replace")).digest()[:8]


def _content(url: str, body: bytes, content_type: str) -> tuple[str, str, set[str]]:
    found = parse_page(body, url, content_type, obey=False)
    # All whitespace goes, because a comment or a tag inside a word splits it in two.
    return found.title, "".join(found.text.split()), set(found.links)
