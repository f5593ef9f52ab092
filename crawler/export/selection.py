"""Which pages an export holds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import structs

from crawler.store import canonicals, changes
from crawler.store.records import Page, PageFlag, State
from crawler.store.store import Store

_BROKEN = frozenset({State.FAILED, State.GONE})


@dataclass(frozen=True)
class Selection:
    """Which pages to export. The default is fetched pages that are neither duplicates nor `noindex`."""

    every_url: bool = False
    noindex: bool = False
    top: int | None = None
    by: str = "importance"
    since: float | None = None  # only pages touched since then, including those that are gone
    revised: frozenset[int] = frozenset()  # with `since`: further doc ids, whose analysis may have changed
    responses: bool = False  # for WARC: every stored response, duplicates and redirects included
    versions: bool = False  # for WARC: also pages that are gone, and may have left earlier copies
    site_ids: frozenset[int] | None = None
    statuses: frozenset[int] = frozenset()  # a page needs one of these or one of the states
    states: frozenset[int] = frozenset()

    def wants(self, field: Callable[[str], Any]) -> Any:
        """Whether a record is selected, or a mask for a block. `field` gives a value or column by name."""
        wanted = self._belongs(field)
        if self.since is not None and not self.responses:
            wanted = wanted | (field("visits") > 1) | (field("body_at") == 0)
            # An earlier export may have held a copy that its canonical page has since replaced.
            wanted = wanted | (field("canonical") != 0) & (field("first_visit") <= self.since)
        if self.statuses or self.states:
            if not self.responses:  # --status 404 must find failed pages without --all
                wanted = wanted | (field("state") != State.FETCHED)
            wanted = wanted & (_among(field("status"), self.statuses) | _among(field("state"), self.states))
        if not self.responses or self.top is not None:
            is_asked_for = bool(self.statuses or self.states) and not self.responses
            is_broken = _among(field("state"), _BROKEN) & is_asked_for
            wanted = wanted & ((field("flags") & PageFlag.ASSET == 0) | is_broken)
        return wanted if self.site_ids is None else wanted & _among(field("site_id"), self.site_ids)

    def change(self, store: Store, page: Page) -> str:
        """Whether the page is "new", "changed" or "gone" since `since`."""
        belongs = self._belongs(fields_of(store, page))
        return changes.kind_since(store.catalog, page, self.since or 0.0) if belongs else "gone"

    def _belongs(self, field: Callable[[str], Any]) -> Any:
        fetched = field("state") == State.FETCHED
        allowed = (field("flags") & PageFlag.NOINDEX == 0) | self.noindex | self.every_url
        if self.responses:
            lost = (field("visits") > 1) & (field("state") != State.FETCHED) & self.versions
            return (fetched | lost) & allowed | (field("state") == State.REDIRECTED)
        return fetched & (field("points_to") == 0) & allowed | self.every_url


def fields_of(store: Store, page: Page) -> Callable[[str], Any]:
    """A page's fields, where a copy of its canonical page points to it as any duplicate does."""
    if page.text_hash and (original := canonicals.original_of(store, page)):
        page = structs.replace(page, points_to=original)
    return page.__getattribute__


def _among(value: Any, choices: frozenset[int]) -> Any:
    return value in choices if isinstance(value, int) else np.isin(value, list(choices))
