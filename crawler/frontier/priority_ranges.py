"""The queue's ranks fall into bands, so that discovery and revisits can each be asked for their best."""

from crawler.store.schema import sort_key

# Below FOUND: waiting to be discovered, ranked by the crawl's order.
FOUND = 1 << 29  # from here: new pages that a refresh found, in the same order
REVISIT = 1 << 30  # from here: due for a revisit

Band = tuple[int, int]  # the lowest and highest place

_HIGHEST = (1 << 63) - 1
_LAST_ID = 0xFFFFFFFF

EVERYTHING: Band = (0, _HIGHEST)
REVISITS: Band = (sort_key(REVISIT, _LAST_ID), _HIGHEST)
DISCOVERIES: Band = (0, REVISITS[0] - 1)
REFRESH_FINDS: Band = (sort_key(FOUND, _LAST_ID), REVISITS[0] - 1)
