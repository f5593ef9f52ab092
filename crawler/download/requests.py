"""From a lease to the request that Scrapy downloads."""

from functools import lru_cache
from typing import Any

from scrapy import Request

from crawler.frontier.leases import Kind, Lease
from crawler.run.fetch import META_KEY, Fetch
from crawler.run.session import Session
from crawler.store.records import SiteFlag
from crawler.web import content_encoding
from crawler.web.addresses import is_public, unpack_address
from crawler.web.links import is_html
from crawler.web.robots import MAX_ROBOTS_BYTES
from crawler.web.scope import type_filter
from crawler.web.sitemaps import MAX_SITEMAP_BYTES
from crawler.web.urls import split

LARGEST_BODY = 2**31 - 1


def is_trusted(lease: Lease) -> bool:
    """A seed may be on a private address, but not move there from a public one: that is DNS rebinding."""
    return bool(lease.site_flags & SiteFlag.SEED) and not _is_public(lease.address)


@lru_cache(4096)
def _is_public(packed: bytes) -> bool:
    address = unpack_address(packed)
    return address is not None and is_public(address)


def own_proxy(request: Request) -> tuple[str | None, bytes | None] | None:
    """The proxy that a request names, where None is "go direct", and its login."""
    if "proxy" not in request.meta:
        return None
    return request.meta["proxy"], request.headers.get(b"Proxy-Authorization")


class Requests:
    def __init__(self, session: Session) -> None:
        settings = session.settings
        self._logins = session.seeding.logins
        self._max_size = session.options.download_maxsize or LARGEST_BODY
        self._codings = content_encoding.ACCEPTED if settings.getbool("COMPRESSION_ENABLED") else "identity"
        keeps = type_filter(session.config.rules.types)
        # HTML is read for its links even where it is not kept, and a missing type is judged from the body.
        self._wants_type = lru_cache(256)(lambda kind: keeps(kind) or is_html(kind) or "/" not in kind)

    def fetch(self, lease: Lease) -> Fetch:
        trusted = is_trusted(lease)
        if lease.kind is Kind.ROBOTS:
            return Fetch(lease, MAX_ROBOTS_BYTES + 1, trusted, may_cut=True)
        if lease.kind is Kind.SITEMAP:
            return Fetch(lease, MAX_SITEMAP_BYTES + 1, trusted, may_cut=True)
        if lease.asset:
            return Fetch(lease, self._max_size, trusted)
        return Fetch(lease, self._max_size, trusted, self._wants_type, sniffs=lease.depth == 0)

    def lacks_login(self, lease: Lease) -> bool:
        return bool(lease.site_flags & SiteFlag.LOGIN) and lease.site not in self._logins

    def request(self, fetch: Fetch, url: str, **callbacks: Any) -> Request:
        headers: dict[str, str | bytes] = {**(fetch.lease.validators or {})}
        headers["Accept-Encoding"] = self._codings if fetch.lease.kind is Kind.PAGE else "gzip"
        if fetch.lease.asset:  # some image hosts answer with a page if HTML is preferred
            headers["Accept"] = "*/*"
        meta = {META_KEY: fetch, "verbatim_url": True, "depth": fetch.lease.depth}
        if self._logins and (login := self._logins.get(split(url)[0])):
            headers["Authorization"] = login
            meta["dont_cache"] = True  # Scrapy's cache would write the password to disk
        if fetch.lease.kind is not Kind.PAGE:  # where Scrapy's own middlewares are on
            meta |= {"dont_retry": True, "dont_redirect": True}
        if fetch.lease.proxy:
            meta["proxy"], proxy_login = fetch.lease.proxy
            if proxy_login:
                headers["Proxy-Authorization"] = proxy_login
        return Request(url, headers=headers, meta=meta, dont_filter=True, **callbacks)
