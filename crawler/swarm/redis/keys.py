"""A page's key, which is the same on every worker and begins with the byte that chooses its partition."""

from functools import lru_cache

import mmh3

from crawler.web.addresses import literal_address
from crawler.web.urls import host_of, split

# With 72 bits beside that byte, a billion pages on one site collide in one crawl out of 10,000.
KEY_SIZE = 10
NO_KEY = bytes(KEY_SIZE)

_SECOND_LEVELS = frozenset({"ac", "co", "com", "edu", "gov", "net", "org"})


@lru_cache(50_000)
def site_byte(site: str) -> bytes:
    """The byte that chooses a site's partition. A domain has one, so one partition has its scope and delays.

    The public suffix list would be more exact, but it changes, and a key must not.
    """
    host = host_of(site).removeprefix("www.").rstrip(".")
    if not literal_address(host):
        labels = host.split(".")
        under_country = len(labels) > 2 and len(labels[-1]) == 2 and labels[-2] in _SECOND_LEVELS
        host = ".".join(labels[-3 if under_country else -2 :])
    return mmh3.hash_bytes(host)[:1]


def page_key(url: str) -> bytes:
    return site_byte(split(url)[0]) + mmh3.hash_bytes(url)[: KEY_SIZE - 1]
