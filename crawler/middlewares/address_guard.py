"""The address guard for a project that downloads with a handler of its own."""

import logging
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from crawler.download.handler import HttpHandler
from crawler.errors import UsageError
from crawler.run.component import Component
from crawler.run.fetch import RefusedError, fetch_of

logger = logging.getLogger(__name__)


def other_handlers(settings: BaseSettings) -> list[str]:
    """Those of http and https that a handler other than ours downloads."""
    handlers = settings.getwithbase("DOWNLOAD_HANDLERS")
    classes = {scheme: load_object(handlers[scheme]) for scheme in ("http", "https") if handlers.get(scheme)}
    return [scheme for scheme, handler in classes.items() if not issubclass(handler, HttpHandler)]


class AddressGuardMiddleware(Component):
    """Checks a host before the request is sent. Only our handler can check the address it connects to."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._schemes = other_handlers(crawler.settings)
        if not self._schemes:
            raise NotConfigured
        if any(site.proxy for site in self._session.options.sites.values()):
            raise UsageError("a site's `proxy` needs the crawler's own handler: remove DOWNLOAD_HANDLERS")
        logger.warning(
            "DOWNLOAD_HANDLERS replaces the crawler's handler for %s. Private addresses are refused before "
            "each request, but not if the handler is given another DNS answer or follows a redirect itself, "
            "and the size limit is the handler's to keep. Remove the setting to have both in full.",
            " and ".join(self._schemes),
        )

    async def process_request(self, request: Request) -> None:
        url, fetch, network = urlsplit(request.url), fetch_of(request), self._session.network
        if url.scheme not in self._schemes:
            return
        host = url.hostname or ""
        if request.meta.get("proxy") and not await network.dns.resolve(host):
            return  # a name that only the proxy knows is the proxy's to judge
        trusted = bool(fetch and fetch.trusted)
        # The handler may connect to any of the host's addresses.
        if len(await network.addresses(host, trusted)) < len(await network.dns.resolve(host)):
            raise RefusedError("private_address")
