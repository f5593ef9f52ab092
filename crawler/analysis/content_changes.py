"""The rule `changes=content`: a page has changed only if its main content has."""

import re
from dataclasses import dataclass
from typing import Any

from crawler.analysis import selectors
from crawler.store.store import Store
from crawler.store.versions import LIMIT
from crawler.web.change_detection import ChangeRule
from crawler.web.prose import sources
from crawler.web.scope import Rules

LARGEST_PAGE = 3_000_000  # bytes; reading a larger one's content would hold up the crawl

_AGE = re.compile(
    r"(?:\d+|\ban?) (?:second|sec|minute|min|hour|day|week|month|year)s? ago|\d+ ?(?:秒|分钟|小时|天)前"
)
_ALL = ChangeRule()


@dataclass
class ContentRule(ChangeRule):
    stored_selectors: dict[str, Any]

    def same(self, url: str, old: bytes, old_type: str, new: bytes, new_type: str) -> bool:
        # Most new copies differ only in a token or a comment, which the quicker rule can tell.
        if _ALL.same(url, old, old_type, new, new_type) and sources(old) == sources(new):
            return True
        return super().same(url, old, old_type, new, new_type)

    def parts(self, url: str, body: bytes, content_type: str) -> tuple[object, ...]:
        from crawler.analysis.page import content

        if len(body) > LARGEST_PAGE:
            return super().parts(url, body, content_type)
        found = content.read(body, content_type, url, *selectors.of_url(self.stored_selectors, url))
        if not found.lines:  # all that it shows may count
            return *super().parts(url, body, content_type), found.images
        return found.title, "".join(_AGE.sub("", "\n".join(found.lines)).split()), found.links, found.images


def apply_rules(store: Store, rules: Rules) -> None:
    """Tell a store what counts as a change, and how many earlier copies to keep."""
    store.change_rule = ContentRule(selectors.stored(store.catalog)) if rules.changes == "content" else _ALL
    store.catalog.set(LIMIT, rules.versions)
