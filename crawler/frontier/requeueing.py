"""Queueing failed pages again: for `opic retry` and `opic add`, and when they turn out to have met a ban."""

from collections.abc import Collection
from itertools import islice

import numpy as np

from crawler.frontier.page_queue import PageQueue, Postponed
from crawler.store.reading import along_redirects
from crawler.store.records import Page, PageFlag, Site, State
from crawler.store.schema import sort_key
from crawler.store.store import Store

_MOST_SUSPECTS = 100
_MOST_REDIRECTS = 20


def retry_failed(store: Store, reasons: Collection[str], site_ids: Collection[int]) -> int:
    """Queue the failed pages with one of the reasons, on one of the sites. Empty means any. Count them."""
    postponed, count = Postponed(store), 0
    for first, block in store.pages.scan():
        for at in np.flatnonzero(block["state"] == State.FAILED).tolist():
            page = store.pages[first + at]
            if (reasons and store.labels[page.reason] not in reasons) or (
                site_ids and page.site_id not in site_ids
            ):
                continue
            if page.flags & PageFlag.IN_QUEUE:  # for a revisit
                place = sort_key(page.rank, page.id)
                store.catalog.execute(
                    "DELETE FROM queue WHERE site_id = ? AND place = ?", (page.site_id, place)
                )
                page.flags &= ~PageFlag.IN_QUEUE
            _make_queued(store, page)
            postponed.add(page.id)
            count += 1
        store.commit()
    return count


def retry_seed(store: Store, queue: PageQueue, page: Page) -> int:
    """Queue a seed again if it failed, or where it redirects to did. Return the id of that page's site."""
    *_, page = islice(along_redirects(store, page), _MOST_REDIRECTS + 1)
    if page.state == State.FAILED:
        queue.remove(page)
        _make_queued(store, page)
        queue.push(page)
    site = store.sites[page.site_id]
    if page.state == State.QUEUED and not site.answered_at:
        site.suspended_at = 0.0
        store.sites.dirty.add(site)
    return site.id


def _make_queued(store: Store, page: Page) -> None:
    page.flags &= ~(PageFlag.REVISIT | PageFlag.HINTED)
    page.attempts = 0
    store.set_state(page, State.QUEUED)


class Suspects:
    """Each site's pages that were refused since it last showed one. They are kept in the catalog."""

    def __init__(self, store: Store, queue: PageQueue) -> None:
        self._store = store
        self._queue = queue

    def add(self, page: Page) -> None:
        catalog, key = self._store.catalog, _key(page.site_id)
        catalog.set(key, [*catalog.get(key, []), page.id][-_MOST_SUSPECTS:])

    def requeue(self, site: Site) -> None:
        for doc_id in self._store.catalog.get(_key(site.id), []):
            if (page := self._store.pages[doc_id]).state == State.FAILED:
                self._queue.remove(page)
                _make_queued(self._store, page)
                self._queue.push(page)
        self.forget(site)

    def requeue_all(self) -> None:
        """Call when a run begins. The last one ended before it could tell whether these met a ban."""
        for site_id in self._store.catalog.keys_after(_key("")):
            self.requeue(site := self._store.sites[int(site_id)])
            site.refusals = 0
            self._store.sites.dirty.add(site)

    def forget(self, site: Site) -> None:
        self._store.catalog.delete(_key(site.id))


def _key(site_id: int | str) -> str:
    return f"refused {site_id}"
