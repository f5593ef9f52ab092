"""Writing a visit to the store: the page's body, headers and record."""

from collections.abc import Callable
from functools import partial

from crawler.errors import StoreDamagedError
from crawler.store import changes, failed_revisits
from crawler.store.passages import may_be_home
from crawler.store.records import Page, PageFlag, Site, State
from crawler.store.store import Store
from crawler.store.versions import Copy, Ending
from crawler.web.change_detection import Difference
from crawler.web.headers import header_value, header_values
from crawler.web.outcome import Outcome
from crawler.web.prose import is_markup

_MOST = 0xFFFF
_DIRECTIVES = ("x-robots-tag", "link")
_CONDITIONS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}


def count_visit(page: Page, site: Site, changed: bool, now: float) -> None:
    """Update the visit and change counts. Call it before setting the page's new state."""
    if not page.visits:
        page.first_visit = int(now)
    elif page.state != State.QUEUED:
        _count_revisit(page, site, changed, now)
    page.visits, page.last_visit = min(page.visits + 1, _MOST), int(now)


def _count_revisit(page: Page, site: Site, changed: bool, now: float) -> None:
    interval = max(int(now) - page.last_visit, 0)
    if changed:
        page.changes = min(page.changes + 1, _MOST)
        site.changes += 1
    else:
        page.unchanged = min(page.unchanged + 1, _MOST)
        page.quiet_seconds += interval
    site.watched_seconds += interval / 2 if changed else interval  # on average, it changed half way


class Visits:
    """Each method that records a visit returns whether the page has changed since the last one."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def validators(self, page: Page) -> dict[str, str] | None:
        """The headers for a conditional revisit. A rendered page has none, as its source may not change."""
        if page.state != State.FETCHED or page.flags & PageFlag.RENDERED:
            return None
        try:
            head = self._store.contents.headers(page)
            self._store.contents.body(page)  # a 304 would leave a damaged copy in place
        except StoreDamagedError:
            return None
        found = {condition: header_value(head, name) for name, condition in _CONDITIONS.items()}
        return {name: text for name, text in found.items() if text and text.isascii() and text.isprintable()}

    def write_page(self, page: Page, url: str, outcome: Outcome, now: float) -> bool:
        """Write a fetched page's body, headers and record."""
        store, had_body, was_duplicate = self._store, page.body_at, page.is_duplicate
        same_noindex = bool(page.flags & PageFlag.NOINDEX) == outcome.noindex
        identical = same_noindex and store.contents.holds(page, outcome.body)
        if identical:
            difference = Difference()
        else:
            difference = (
                self.difference(page, url, outcome) if same_noindex and had_body else Difference(True)
            )
        changed = self._is_change(page, difference, now)
        is_retyped = identical and self._content_type(page) != header_value(outcome.head, "content-type")
        if not identical:
            digest = outcome.packed.digest if outcome.packed and outcome.size else b""
            is_return = partial(self._is_return, url, outcome)
            ending = Ending(now, State.FETCHED, not difference.is_real, is_return) if changed else None
            store.versions.supersede(page, outcome.body, ending, digest)
            page.flags = page.flags & ~PageFlag.AS_FIRST_SEEN | PageFlag.AS_FIRST_SEEN * changed
        page.flags &= ~(PageFlag.NOINDEX | PageFlag.RENDERED)
        page.flags |= PageFlag.NOINDEX * outcome.noindex | PageFlag.RENDERED * outcome.rendered
        if not identical:
            store.contents.put_body(page, outcome.body, outcome.packed)
        self._record(page, State.FETCHED, outcome, changed, now)
        if (not identical or is_retyped or not page.amount) and may_be_home(page):
            outcome.passages = outcome.passages or outcome.read_passages(url)
            store.passages.keep(page, outcome.passages)
        if changed:
            (changes.changed if had_body else changes.born)(store.catalog, page, now)
        elif not identical or is_retyped or page.is_duplicate != was_duplicate:
            changes.touched(store.catalog, page, now)
        return changed

    def confirm(self, page: Page, now: float) -> None:
        """Record a 304."""
        self.count(page, self._is_change(page, Difference(), now), now)

    def without_body(self, page: Page, state: State, outcome: Outcome, now: float) -> bool:
        store, changed = self._store, page.state != state
        store.versions.supersede(page, b"", Ending(now, state))
        if page.body_at:
            changes.changed(store.catalog, page, now)
        store.contents.drop_body(page)
        store.index.set_links(page.id, ())
        self._record(page, state, outcome, changed, now)
        return changed

    def is_outdated_by(self, page: Page, head: bytes) -> bool:
        """Whether a 304 gives another value to a header that says how the body is to be read."""
        try:
            stored = self._store.contents.headers(page)
        except StoreDamagedError:
            return True
        return any(
            (new := header_values(head, name)) and new != header_values(stored, name) for name in _DIRECTIVES
        )

    def take_back(self, page: Page) -> None:
        """Undo a page's first visit. An export may have seen it, but it is no change to report."""
        store = self._store
        if page.body_at:
            changes.taken_back(store.catalog, page)
        store.contents.drop_body(page)
        store.contents.put_headers(page, b"")
        store.index.set_links(page.id, ())
        page.flags &= ~(PageFlag.NOINDEX | PageFlag.RENDERED | PageFlag.AS_FIRST_SEEN)
        page.status = page.media_type = 0
        store.set_state(page, State.QUEUED)

    def difference(self, page: Page, url: str, outcome: Outcome) -> Difference:
        """How a fetched body differs from the page's copy. The outcome keeps the answer."""
        if not outcome.differences or page.digest not in outcome.differences:
            outcome.differences = {page.digest: self.comparison(page, url, outcome)()}
        return outcome.differences[page.digest]

    def comparison(self, page: Page, url: str, outcome: Outcome) -> Callable[[], Difference]:
        """The work of `difference`, which needs the store no more, so that a thread can do it."""
        try:
            old = self._store.contents.body(page)
        except StoreDamagedError:
            return lambda: Difference(True)
        compare, new_type = self._store.change_rule.compare, header_value(outcome.head, "content-type")
        return partial(
            compare, url, old, self._content_type(page) or new_type, self.body_of(outcome), new_type
        )

    def body_of(self, outcome: Outcome) -> bytes:
        """A worker may have sent only the compressed form."""
        return outcome.body or (self._store.contents.unpack(outcome.packed) if outcome.packed else b"")

    def _is_change(self, page: Page, difference: Difference, now: float) -> bool:
        if (
            page.body_at
            and not page.flags & PageFlag.ASSET
            and is_markup(self._store.labels[page.media_type])
        ):
            return self._store.noise.is_change(page, difference, now)
        return not difference.is_none

    def _is_return(self, url: str, outcome: Outcome, earlier: Copy) -> bool:
        """Whether the page has gone back to what an earlier copy showed."""
        if abs(len(earlier.body) - outcome.size) > 64:  # which spares nearly all edits a comparison
            return False
        old_type, new_type = (header_value(one, "content-type") for one in (earlier.head, outcome.head))
        return self._store.change_rule.compare(
            url, earlier.body, old_type, self.body_of(outcome), new_type
        ).is_none

    def _content_type(self, page: Page) -> str:
        try:
            return header_value(self._store.contents.headers(page), "content-type")
        except StoreDamagedError:
            return ""

    def _record(self, page: Page, state: State, outcome: Outcome, changed: bool, now: float) -> None:
        store = self._store
        self.count(page, changed, now)
        store.contents.put_headers(page, outcome.head)
        store.set_state(page, state, outcome.reason)
        page.status = min(outcome.status, _MOST)
        page.media_type = store.labels.number(outcome.media_type)
        page.latency_ms = min(round(outcome.latency * 1000), _MOST)
        page.speed = min(int(outcome.size / outcome.seconds), 0xFFFFFFFF) if outcome.seconds else 0

    def count(self, page: Page, changed: bool, now: float) -> None:
        store, site = self._store, self._store.sites[page.site_id]
        if not page.visits:
            page.dividend_mark = store.totals.dividend
        else:
            failed_revisits.forget(store.catalog, page)
        count_visit(page, site, changed, now)
        store.sites.dirty.add(site)
        store.pages.dirty.add(page)
