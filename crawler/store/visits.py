"""Writing a visit to the store: the page's body, headers and record."""

from crawler.errors import StoreDamagedError
from crawler.store import changes
from crawler.store.records import Page, PageFlag, Site, State
from crawler.store.store import Store
from crawler.web.headers import header_value
from crawler.web.outcome import Outcome

_MOST = 0xFFFF
_CONDITIONS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}


def validators_in(head: bytes) -> dict[str, str]:
    """The headers that ask whether this response has changed."""
    found = {condition: header_value(head, name) for name, condition in _CONDITIONS.items()}
    return {name: value for name, value in found.items() if value and value.isascii() and value.isprintable()}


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
        return validators_in(head)

    def write_page(self, page: Page, url: str, outcome: Outcome, now: float) -> bool:
        """Write a fetched page's body, headers and record."""
        store, had_body, was_duplicate = self._store, page.body_at, page.is_duplicate
        same_noindex = bool(page.flags & PageFlag.NOINDEX) == outcome.noindex
        identical = same_noindex and store.contents.holds(page, outcome.body)
        changed = not identical and not (
            same_noindex and had_body and self._says_the_same(page, url, outcome)
        )
        if not identical:
            digest = outcome.packed.digest if outcome.packed and outcome.size else b""
            store.versions.supersede(page, outcome.body, State.FETCHED, now, changed=changed, digest=digest)
            page.flags = page.flags & ~PageFlag.AS_FIRST_SEEN | PageFlag.AS_FIRST_SEEN * changed
        page.flags &= ~(PageFlag.NOINDEX | PageFlag.RENDERED)
        page.flags |= PageFlag.NOINDEX * outcome.noindex | PageFlag.RENDERED * outcome.rendered
        if not identical:
            store.contents.put_body(page, outcome.body, outcome.packed)
        self._record(page, State.FETCHED, outcome, changed, now)
        if changed:
            (changes.changed if had_body else changes.born)(store.catalog, page, now)
        elif page.is_duplicate != was_duplicate:
            changes.touched(store.catalog, page)
        return changed

    def without_body(self, page: Page, state: State, outcome: Outcome, now: float) -> bool:
        store, changed = self._store, page.state != state
        store.versions.supersede(page, b"", state, now, changed=True)
        if page.body_at:
            changes.changed(store.catalog, page, now)
        store.contents.drop_body(page)
        store.index.set_links(page.id, ())
        self._record(page, state, outcome, changed, now)
        return changed

    def _says_the_same(self, page: Page, url: str, outcome: Outcome) -> bool:
        if outcome.says_the_same and page.digest in outcome.says_the_same:
            return outcome.says_the_same[page.digest]
        try:
            head, body = self._store.contents.headers(page), self._store.contents.body(page)
            old_type, new_type = (header_value(one, "content-type") for one in (head, outcome.head))
            return self._store.change_rule.same(url, body, old_type, outcome.body, new_type)
        except StoreDamagedError:
            return False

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
        count_visit(page, site, changed, now)
        store.sites.dirty.add(site)
        store.pages.dirty.add(page)
