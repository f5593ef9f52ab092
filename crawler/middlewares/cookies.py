"""Keeps the cookies that a site sets while redirecting, and no others."""

from functools import lru_cache

from scrapy import Request
from scrapy.http import Response
from scrapy.http.cookies import CookieJar

from crawler.run.fetch import fetch_of
from crawler.run.outcomes import REDIRECTS
from crawler.web.scope import domain_of

_MOST_JARS = 5000
_MOST_COOKIES = 30

_domain = lru_cache(_MOST_JARS)(domain_of)


class RedirectCookiesMiddleware:
    """Some sites serve a page only once their cookie comes back. Other cookies just make pages differ."""

    def __init__(self) -> None:
        self._jars: dict[str, CookieJar] = {}

    def process_request(self, request: Request) -> None:
        if not (fetch := fetch_of(request)) or fetch.hide_secrets:
            return
        for url, values in fetch.lease.cookies:  # in a swarm, another worker may have been given them
            self._keep(fetch.lease.site, Request(url), Response(url, headers={"Set-Cookie": values}))
        if self._jars and (jar := self._jars.get(_domain(fetch.lease.site))):
            jar.add_cookie_header(request)

    def process_response(self, request: Request, response: Response) -> Response:
        if (
            response.status in REDIRECTS
            and b"Set-Cookie" in response.headers
            and (fetch := fetch_of(request))
            and not fetch.hide_secrets
        ):
            self._keep(fetch.lease.site, request, response)
        return response

    def _keep(self, site: str, request: Request, response: Response) -> None:
        domain = _domain(site)
        jar = self._jars.pop(domain, None)
        if jar is None or len(jar) > _MOST_COOKIES:
            jar = CookieJar()
        jar.extract_cookies(response, request)
        self._jars[domain] = jar
        if len(self._jars) > _MOST_JARS:
            del self._jars[next(iter(self._jars))]
