"""The proxy variables: each is obeyed or refused, so that no request goes direct by mistake."""

import os
from urllib.request import getproxies

from crawler.errors import UsageError
from crawler.web.proxy import Proxy, with_scheme


def settle_proxy_variables() -> None:
    """Write `all_proxy` out as the two variables that Scrapy's middleware reads, and check them."""
    given = getproxies()
    if given.get("no") == "*":
        return
    for scheme in ("http", "https"):
        name = scheme if scheme in given else "all"
        if name in given:
            try:
                Proxy.parse(given[name])
            except ValueError as error:
                raise UsageError(f"{name}_proxy cannot be used: {error}") from None
            os.environ[f"{scheme}_proxy"] = with_scheme(given[name].strip())
