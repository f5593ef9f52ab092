"""The proxy variables: each is obeyed or refused, so that no request goes direct by mistake."""

import os
from contextlib import suppress
from urllib.parse import urlsplit
from urllib.request import getproxies

from crawler.errors import UsageError

ONLY_HTTP = "only http:// and https:// proxies work; for SOCKS, put an HTTP proxy such as Privoxy before it"


def http_proxy(address: str) -> str | None:
    """The address as the URL of an HTTP proxy, or None if it is anything else."""
    url = address if "://" in address else f"http://{address.removeprefix('//')}"
    scheme, _, rest = url.partition("://")
    with suppress(ValueError):
        place = urlsplit("//" + rest.rpartition("@")[2])  # a password may hold any character
        if scheme.lower() in ("http", "https") and place.hostname and place.port != 0:
            return url
    return None


def settle_proxy_variables() -> None:
    """Write `all_proxy` out as the two variables that Scrapy's middleware reads, and check them."""
    given = getproxies()
    if given.get("no") == "*":
        return
    for scheme in ("http", "https"):
        name = scheme if scheme in given else "all"
        if name in given:
            if not (url := http_proxy(given[name].strip())):
                raise UsageError(f"{name}_proxy cannot be used: {ONLY_HTTP}")
            os.environ[f"{scheme}_proxy"] = url
