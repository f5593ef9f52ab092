"""Saves the jars of Scrapy's cookies middleware with each commit, so that a login outlasts a crash."""

import json
from http.cookiejar import Cookie

from scrapy import Request
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached

from crawler import scrapy_compat
from crawler.store.catalog import Catalog
from crawler.store.files import checked, checksummed


class SavedCookies:
    def __init__(self, middleware: CookiesMiddleware, catalog: Catalog) -> None:
        self._jars = middleware.jars
        self._catalog = catalog
        self._changed: set[tuple[str | int | None, str]] = set()
        for jar, blob in catalog.execute("SELECT jar, cookies FROM cookies"):
            for fields in json.loads(checked(blob, "the saved cookies")):
                self._jars[json.loads(jar)].jar.set_cookie(Cookie(**fields))

    def notice(self, response: Response, request: Request) -> None:
        jar = request.meta.get("cookiejar")
        if (request.cookies or b"Set-Cookie" in response.headers) and isinstance(jar, str | int | None):
            self._changed.add((jar, urlparse_cached(request).hostname or ""))

    def save(self) -> None:
        for jar, host in self._changed:
            by_domain = scrapy_compat.cookies_by_domain(self._jars[jar])
            labels = host.split(".")
            # Every name under which a jar may file this host's cookies.
            names = [f"{host}.local", *(".".join(labels[at:]) for at in range(len(labels)))]
            for domain in {dot + name for name in names for dot in ("", ".")} & by_domain.keys():
                cookies = [_fields(cookie) for path in by_domain[domain].values() for cookie in path.values()]
                blob = checksummed(json.dumps(cookies).encode())
                self._catalog.execute(
                    "REPLACE INTO cookies VALUES (?, ?, ?)", (json.dumps(jar), domain, blob)
                )
        self._changed.clear()


def _fields(cookie: Cookie) -> dict[str, object]:
    return {name.lstrip("_"): value for name, value in vars(cookie).items()}
