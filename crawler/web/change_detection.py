"""Whether two versions of a page say the same."""

from hashlib import sha256

from crawler.web.links import is_html, media_type, parse_page


def says_the_same(url: str, old: bytes, old_type: str, new: bytes, new_type: str) -> bool:
    """HTML is judged by its title, visible text and links, and anything else by its bytes."""
    if old == new:
        return True
    if not (is_html(media_type(old_type, old)) and is_html(media_type(new_type, new))):
        return False
    return _meaning(url, old, old_type) == _meaning(url, new, new_type)


def meaning_digest(url: str, body: bytes, content_type: str) -> bytes | None:
    """Equal for HTML that says the same, for when the old body is not at hand. None for other types."""
    if not is_html(media_type(content_type, body)):
        return None
    title, text, links = _meaning(url, body, content_type)
    return sha256(repr((title, text, sorted(links))).encode(errors="replace")).digest()[:8]


def _meaning(url: str, body: bytes, content_type: str) -> tuple[str, str, set[str]]:
    found = parse_page(body, url, content_type, obey=False)
    # All whitespace goes, because a comment or a tag inside a word splits it in two.
    return found.title, "".join(found.text.split()), set(found.links)
