"""Decides whether a page has changed between two copies."""

from dataclasses import dataclass
from hashlib import sha256


@dataclass
class ChangeRule:
    """The rule `changes=all`: HTML has changed if its title, visible text or links have, else its bytes."""

    def same(self, url: str, old: bytes, old_type: str, new: bytes, new_type: str) -> bool:
        if old == new:
            return True
        digest = self.digest(url, old, old_type)
        return digest is not None and digest == self.digest(url, new, new_type)

    def digest(self, url: str, body: bytes, content_type: str) -> bytes | None:
        """A hash of what counts in an HTML page, to compare without the old body. None for other types."""
        from crawler.web.links import is_html, media_type  # most commands never parse a page

        if not is_html(media_type(content_type, body)):
            return None
        try:
            parts = self.parts(url, body, content_type)
        except Exception:  # a page that defeats the parser must not stop the crawl; its bytes then count
            return None
        return sha256(repr(parts).encode(errors="replace")).digest()[:8]

    def parts(self, url: str, body: bytes, content_type: str) -> tuple[object, ...]:
        from crawler.web.links import parse_page

        found = parse_page(body, url, content_type, obey=False)
        # All whitespace goes, because a comment or a tag inside a word splits it in two.
        return found.title, "".join(found.text.split()), sorted(set(found.links))
