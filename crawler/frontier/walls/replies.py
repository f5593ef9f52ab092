"""Comparing a reply with its page's stored copy: is the page still there?"""

from functools import lru_cache
from typing import NamedTuple

from crawler.errors import StoreDamagedError
from crawler.frontier.walls.doubts import Doubt
from crawler.frontier.walls.samples import Sample, text_of
from crawler.store.records import Page, State
from crawler.store.store import Store
from crawler.store.visits import Visits
from crawler.web.file_kinds import is_other_kind
from crawler.web.headers import header_value
from crawler.web.links import is_html
from crawler.web.outcome import (
    EMPTY_BODY,
    OTHER_KIND,
    WALL_GONE,
    WALL_REDIRECT,
    WALL_SAME_PAGE,
    Outcome,
    Result,
)
from crawler.web.prose import raw_title
from crawler.web.scope import host_key
from crawler.web.shingles import NOTHING, Shingles, common, shingles_of, without
from crawler.web.urls import split

_MOSTLY_KEPT = 2 / 3  # of a page's own content, for a reply to be the same page beyond doubt
_PARTLY_KEPT = 1 / 3  # the same for a page so short that one word is much of it
_SHORT_PAGE = 30  # shingles
_SHORT_REPLY = 100
_LARGEST_WALL_FILE = 1 << 20  # a larger file is not worth a second download
_DIGITS = b"0123456789"


class Shown(NamedTuple):
    body: bytes
    content_type: str

    def shingles(self) -> Shingles:
        return shingles_of(*self) if self.body else NOTHING


def wall_reason(url: str, outcome: Outcome) -> str | None:
    """The kind of wall that such a reply would be, or None if it cannot be one."""
    if outcome.result is Result.FETCHED:
        return WALL_SAME_PAGE
    if outcome.result is Result.REDIRECTED and not _has_moved(url, outcome):
        return WALL_REDIRECT
    return WALL_GONE if outcome.result is Result.FAILED and outcome.status in (404, 410) else None


def target_of(outcome: Outcome) -> str:
    return outcome.location.partition("?")[0]


def _has_moved(url: str, outcome: Outcome) -> bool:
    """Whether a redirect names the same page at another address of its site."""
    (site, path), (new_site, new_path) = split(url), split(outcome.location)
    if host_key(site) != host_key(new_site):
        return False
    if path.rstrip("/") == new_path.rstrip("/"):
        return True
    name = path.partition("?")[0].rstrip("/").rpartition("/")[2].partition(".")[0].lower()
    return outcome.status in (301, 308) and bool(name) and name in new_path.partition("?")[0].lower()


class Replies:
    """Reads copies and replies as shingles, and says whether a reply puts its page in doubt."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._visits = Visits(store)
        self._cached = lru_cache(64)(lambda doc_id, _digest: self.copy(store.pages[doc_id]).shingles())

    def copy(self, page: Page) -> Shown:
        """Empty if the page has none that can be read."""
        try:
            body = self._store.contents.body(page) if page.body_at else b""
        except StoreDamagedError:
            body = b""
        try:
            label = header_value(self._store.contents.headers(page), "content-type")
        except StoreDamagedError:
            label = ""
        return Shown(body, _content_type(self._store.labels[page.media_type], label))

    def reply(self, outcome: Outcome) -> Shown:
        label = header_value(outcome.head, "content-type")
        return Shown(self._visits.body_of(outcome), _content_type(outcome.media_type, label))

    def sample(self, page: Page, outcome: Outcome | None) -> Sample:
        """Of a reply or, without one, of what is stored for the page."""
        store = self._store
        if outcome:
            return Sample(
                store.index.url(page), outcome.status, outcome.location, text_of(*self.reply(outcome))
            )
        target = store.index.url(store.pages[page.points_to]) if page.state == State.REDIRECTED else ""
        return Sample(store.index.url(page), page.status, target, text_of(*self.copy(page)))

    def is_page(self, page: Page) -> bool:
        return is_html(self._store.labels[page.media_type])

    def template(self, page: Page) -> Shingles:
        """What another page of the site shows. Whatever the two share is not this page's own."""
        for doc_id in (self._store.sites[page.site_id].last_shown, page.referrer):
            if doc_id and (other := self._store.pages[doc_id]).body_at and other.digest != page.digest:
                shingles: Shingles = self._cached(doc_id, other.digest)
                return shingles
        return NOTHING

    def doubt(self, page: Page, url: str, outcome: Outcome, reason: str) -> Doubt | None:
        """The doubt that a reply raises, or None if it still shows the page."""
        old, is_fetched = self.copy(page), outcome.result is Result.FETCHED
        new = self.reply(outcome) if is_fetched else Shown(b"", "")
        if is_fetched and old.body:
            if old.body == new.body:
                return None
            if not new.body.strip():
                reason = EMPTY_BODY
            elif is_other_kind(
                url, old.body, self._store.labels[page.media_type], new.body, outcome.media_type
            ):
                reason = OTHER_KIND
            elif self._is_plainly_the_same(page, url, outcome, old, new):
                return None
        is_page = self.is_page(page) if old.body else True
        titles = raw_title(old.body), raw_title(new.body)
        doubt = Doubt(page.id, reason, is_page, old.shingles(), new.shingles(), titles, target_of(outcome))
        if doubt.is_rewritten and old.body:
            template = self.template(page)
            own = own if len(own := without(doubt.old, template)) else doubt.old
            kept = len(common(own, doubt.new)) / len(own) if len(own) else 1.0
            # A long text holds many of a page's phrases by chance.
            has_swollen = len(doubt.new) > max(2 * len(common(doubt.old, doubt.new)), _SHORT_REPLY)
            if kept >= (_MOSTLY_KEPT if len(own) > _SHORT_PAGE else _PARTLY_KEPT) and not has_swollen:
                return None
            if kept >= _MOSTLY_KEPT:
                doubt.titles = b"", b""  # a redesign may give all pages one title
            doubt.has_shrunk = 2 * len(without(doubt.new, template)) < len(own)
        return doubt

    def _is_plainly_the_same(self, page: Page, url: str, outcome: Outcome, old: Shown, new: Shown) -> bool:
        if len(new.body) > _LARGEST_WALL_FILE and not is_html(outcome.media_type):
            return True
        if old.body.translate(None, _DIGITS) == new.body.translate(None, _DIGITS):
            return True
        return not self._visits.difference(page, url, outcome).is_real


def _content_type(media_type: str, label: str) -> str:
    """The type that the body was taken for, with the charset that its header names."""
    return ";".join([media_type, *label.split(";")[1:]])
