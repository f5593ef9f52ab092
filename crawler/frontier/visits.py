"""Writing what a fetch brought into a page's record and the page store."""

from crawler.frontier.protocol import Outcome
from crawler.store.records import Page, PageFlag, State
from crawler.store.store import Store

_MOST = 0xFFFF


class Visits:
    def __init__(self, store: Store) -> None:
        self._store = store

    def fetched(self, page: Page, outcome: Outcome, now: float) -> None:
        store = self._store
        page.flags &= ~(PageFlag.NOINDEX | PageFlag.RENDERED)
        page.flags |= PageFlag.NOINDEX * outcome.noindex | PageFlag.RENDERED * outcome.rendered
        store.contents.put_body(page, outcome.body)
        store.catalog.execute("REPLACE INTO changes VALUES (?, ?, ?)", (page.id, now, now))
        self._record(page, State.FETCHED, outcome, now)

    def without_body(self, page: Page, state: State, outcome: Outcome, now: float) -> None:
        self._store.contents.drop_body(page)
        self._store.index.set_links(page.id, ())
        self._record(page, state, outcome, now)

    def _record(self, page: Page, state: State, outcome: Outcome, now: float) -> None:
        store = self._store
        store.contents.put_headers(page, outcome.head)
        store.set_state(page, state, outcome.reason)
        page.status = min(outcome.status, _MOST)
        page.media_type = store.labels.number(outcome.media_type)
        page.latency_ms = min(round(outcome.latency * 1000), _MOST)
        page.speed = min(int(len(outcome.body) / outcome.seconds), 0xFFFFFFFF) if outcome.seconds else 0
        page.visits = min(page.visits + 1, _MOST)
        page.first_visit = page.first_visit or int(now)
        page.last_visit = int(now)
