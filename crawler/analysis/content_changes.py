"""The rules `changes=content` and `changes=all`: a page has changed if a reader would see a difference."""

import re
from dataclasses import dataclass
from typing import Any

from crawler.analysis import selectors
from crawler.analysis.page import Content
from crawler.store.store import Store
from crawler.store.versions import LIMIT
from crawler.web.change_detection import ChangeRule, Difference
from crawler.web.scope import Rules

_LARGEST_PAGE = 3_000_000  # bytes; a crawl compares a larger one by its markup

_NEVER_SHOWN = re.compile(
    rb"<(?:!--(?>[^-]++|-(?!->))*+(?:-->)?|(script|style)\b(?>[^<]++|<(?!/\1))*+"
    rb"""|(?:link|meta\s+name)\b[^<>]*+>|input\s(?=[^<>]{0,300}?type=["']?hidden)[^<>]*+>)"""
)


@dataclass
class ContentRule(ChangeRule):
    stored_selectors: dict[str, Any]
    is_whole: bool = False  # the whole page counts, not only its main region

    def compare(self, url: str, old: bytes, old_type: str, new: bytes, new_type: str) -> Difference:
        from crawler.analysis.volatile import volatile_slots  # most commands never compare pages

        if old == new:
            return Difference()
        if not _is_html(old, old_type) or not _is_html(new, new_type):
            return Difference(True)
        # Most new copies differ only in a script, a hidden field or a comment.
        if old_type == new_type and _NEVER_SHOWN.sub(b"", old) == _NEVER_SHOWN.sub(b"", new):
            return Difference()
        if max(len(old), len(new)) > _LARGEST_PAGE:
            return Difference(True)
        if not (before := self.read(url, old, old_type)) or not (after := self.read(url, new, new_type)):
            return Difference(True)
        slots = volatile_slots(before, after)
        return Difference(slots is None, slots or frozenset())

    def read(self, url: str, body: bytes, content_type: str) -> Content | None:
        """What counts in an HTML page, or None if it cannot be read."""
        from crawler.analysis.page import content

        chosen = ("html", "") if self.is_whole else selectors.of_url(self.stored_selectors, url)
        try:
            return content.read(body, content_type, url, *chosen)
        except Exception:  # a page that defeats the parser must not stop the crawl; its bytes then count
            return None


def rule_of(store: Store, changes: str) -> ContentRule:
    return ContentRule(selectors.stored(store.catalog), changes == "all")


def apply_rules(store: Store, rules: Rules) -> None:
    """Tell a store what counts as a change, and how many earlier copies to keep."""
    store.change_rule = rule_of(store, rules.changes)
    store.catalog.set(LIMIT, rules.versions)


def _is_html(body: bytes, content_type: str) -> bool:
    from crawler.web.links import is_html, media_type

    return is_html(media_type(content_type, body))
