"""Finding the pages of some sites without a scan of all records."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crawler.store.records import STATE_NAMES
from crawler.store.store import Store


def pages_of_small_sites(store: Store, site_ids: Collection[int], share: float = 0.25) -> NDArray[Any] | None:
    """The sites' sorted doc ids. None for no sites, or past a share of the store, when a scan is quicker."""
    sites = [store.sites[site_id] for site_id in site_ids if site_id <= store.sites.count]
    if (
        not sites
        or sum(getattr(site, state) for site in sites for state in STATE_NAMES) > share * store.pages.count
    ):
        return None
    query = "SELECT doc_id FROM urls WHERE site_id = ? AND doc_id <= ?"
    rows = (row for site in sites for row in store.catalog.execute(query, (site.id, store.pages.count)))
    return np.sort(np.fromiter((doc_id for (doc_id,) in rows), "u4"))


def failing_sites(store: Store) -> NDArray[Any]:
    """By site id, whether its last request failed."""
    return np.concatenate([[False], *(block["reason"] != 0 for _, block in store.sites.scan())])
