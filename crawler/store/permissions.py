"""Who may read a store that holds a private site's pages."""

import logging
import stat
from collections.abc import Iterable

from crawler.store.store import Store

logger = logging.getLogger(__name__)

_ENTRY, _HOSTS = "kept_to_owner", "private_hosts"  # in the catalog
EVERY_HOST = "*"


def private_hosts(store: Store) -> set[str]:
    """All that have ever been sent credentials. If an earlier release did not note which, any may have."""
    return set(store.catalog.get(_HOSTS, [EVERY_HOST] if store.catalog.get(_ENTRY) else []))


def keep_to_owner(store: Store, hosts: Iterable[str]) -> None:
    """Note hosts as private, and close the store's directory to other users.

    That is done once, so the owner can open it again.
    """
    store.catalog.set(_HOSTS, sorted({*store.catalog.get(_HOSTS, ()), *hosts}))
    if store.catalog.get(_ENTRY):
        return
    store.catalog.set(_ENTRY, True)
    try:
        store.directory.chmod(stat.S_IMODE(store.directory.stat().st_mode) & ~0o077)
    except OSError as error:
        logger.warning("Other users may read the private pages in %s: %s", store.directory, error.strerror)
