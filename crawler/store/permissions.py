"""Who may read a store that holds a private site's pages."""

import logging
import stat

from crawler.store.store import Store

logger = logging.getLogger(__name__)

_ENTRY = "kept_to_owner"  # in the catalog


def keep_to_owner(store: Store) -> None:
    """Close the store's directory to other users. This is done once, so the owner can open it again."""
    if store.catalog.get(_ENTRY):
        return
    store.catalog.set(_ENTRY, True)
    try:
        store.directory.chmod(stat.S_IMODE(store.directory.stat().st_mode) & ~0o077)
    except OSError as error:
        logger.warning("Other users may read the private pages in %s: %s", store.directory, error.strerror)
