"""Which slot a site lies in, and which member should have each slot."""

from collections import Counter
from collections.abc import Collection
from functools import lru_cache

import mmh3

from crawler.web.addresses import literal_address
from crawler.web.urls import host_of

SHARED = -1  # in place of a slot: what every member reads

_SECOND_LEVELS = frozenset({"ac", "co", "com", "edu", "gov", "net", "org"})


def slot_of(site: str, slots: int) -> int:
    """A domain lies in one slot, so one member has its delays, cookies and logins.

    The public suffix list would be more exact, but it changes, and a site's slot must not.
    """
    host = host_of(site).removeprefix("www.").rstrip(".")
    if not literal_address(host):
        labels = host.split(".")
        under_country = len(labels) > 2 and len(labels[-1]) == 2 and labels[-2] in _SECOND_LEVELS
        host = ".".join(labels[-3 if under_country else -2 :])
    return mmh3.hash_bytes(host)[0] % slots


def slots_for(name: str, members: Collection[str], slots: int) -> set[int]:
    return {slot for slot, owner in enumerate(_owners(frozenset({name, *members}), slots)) if owner == name}


@lru_cache(4)
def _owners(members: frozenset[str], slots: int) -> list[str]:
    """Rendezvous hashing with an even load: the same members get the same slots, and a newcomer moves few."""
    pairs = sorted((mmh3.hash(f"{slot} {name}"), slot, name) for slot in range(slots) for name in members)
    owners, load, (least, extra) = [""] * slots, Counter[str](), divmod(slots, len(members))
    for _, slot, name in pairs:
        if not owners[slot] and load[name] < least + bool(extra):
            owners[slot] = name
            extra -= load[name] == least
            load[name] += 1
    return owners
