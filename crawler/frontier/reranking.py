"""Re-ranking a stored queue when the crawl's order has changed."""

import numpy as np

from crawler.frontier.page_queue import PageQueue
from crawler.store.records import PageFlag
from crawler.store.store import Store

_BATCH = 5000


def rerank(store: Store, queue: PageQueue, signature: str | None) -> None:
    """Does nothing if the queue was ranked under the same `orders.signature`."""
    catalog = store.catalog
    if signature and catalog.get("order", "opic") == signature:
        return
    catalog.set("order", "")  # until the end, so that a run that is killed half way starts again
    for first, block in store.pages.scan():
        ids = (np.flatnonzero(block["flags"] & PageFlag.IN_QUEUE) + first).tolist()
        for at in range(0, len(ids), _BATCH):
            queue.moved.update(store.pages[doc_id] for doc_id in ids[at : at + _BATCH])
            queue.flush()
            store.commit()
    best = "SELECT max(place) FROM queue WHERE queue.site_id = site_queue.site_id"
    catalog.execute(f"UPDATE site_queue SET place = coalesce(({best}), place)")
    catalog.set("order", signature or "")
