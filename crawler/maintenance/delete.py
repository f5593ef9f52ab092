"""Removing pages from a store, so that no later crawl fetches them unless they are seeds."""

import time
from array import array
from collections.abc import Iterable

from crawler.frontier.walls.samples import forget_sample
from crawler.store import changes
from crawler.store.records import Page, PageFlag, State
from crawler.store.schema import sort_key
from crawler.store.store import Store, storage_errors

_BATCH = 2000


def delete_pages(store: Store, doc_ids: Iterable[int]) -> int:
    """Return how many pages were deleted. Each keeps its URL and id, so that links to it stay valid."""
    ids, deleted = array("I", doc_ids), 0
    with storage_errors(store.directory):
        # Duplicates go first, or each deleted original would hand its body down the whole line of them.
        for duplicates_only in (True, False):
            for done, doc_id in enumerate(ids, 1):
                page = store.pages[doc_id]
                if (page.points_to or not duplicates_only) and store.labels[page.reason] != "deleted":
                    _delete(store, page)
                    deleted += 1
                if done % _BATCH == 0:
                    store.commit()
        store.commit()
    return deleted


def _delete(store: Store, page: Page) -> None:
    execute = store.catalog.execute
    if page.body_at:
        changes.changed(store.catalog, page, time.time())
    forget_sample(store.catalog, page.site_id)  # it may be a reply for this page
    store.versions.rewrite(page, ())
    store.contents.drop_body(page)
    store.contents.put_headers(page, b"")
    store.index.set_links(page.id, ())
    if page.flags & PageFlag.IN_QUEUE:
        execute(
            "DELETE FROM queue WHERE site_id = ? AND place = ?", (page.site_id, sort_key(page.rank, page.id))
        )
    execute("DELETE FROM forbidden WHERE site_id = ? AND doc_id = ?", (page.site_id, page.id))
    for table in ("postponed", "requests"):
        execute(f"DELETE FROM {table} WHERE doc_id = ?", (page.id,))
    page.flags &= ~(PageFlag.IN_QUEUE | PageFlag.REVISIT | PageFlag.HINTED | PageFlag.REQUEST)
    store.totals.virtual += page.cash
    page.cash = page.attempts = 0
    store.set_state(page, State.EXCLUDED, "deleted")
