"""Ranges of queue ranks, so that the best new page and the best revisit can be found separately."""

from crawler.store.schema import sort_key

# Below FOUND: waiting to be discovered, ranked by the crawl's order.
FOUND = 1 << 29  # from here: new pages that a refresh found, in the same order
REVISIT = 1 << 30  # from here: due for a revisit
ASSET = (1 << 31) - 1  # every asset

KeyRange = tuple[int, int]  # the lowest and highest sort key

_HIGHEST = (1 << 63) - 1
_LAST_ID = 0xFFFFFFFF

EVERYTHING: KeyRange = (0, _HIGHEST)
ASSETS: KeyRange = (sort_key(ASSET, _LAST_ID), _HIGHEST)
REVISITS: KeyRange = (sort_key(REVISIT, _LAST_ID), _HIGHEST)
DISCOVERIES: KeyRange = (0, REVISITS[0] - 1)
REFRESH_FINDS: KeyRange = (sort_key(FOUND, _LAST_ID), REVISITS[0] - 1)
