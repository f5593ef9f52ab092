"""Sends back those cookies from a public site's redirects that the site needs, and no others."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import lru_cache, partial

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from crawler.download.pacing import wait_site_delay
from crawler.middlewares.session_language import SENT_AT, WITH_COOKIES, Probes, SessionLanguages
from crawler.render.subresources import SUBRESOURCE
from crawler.run.component import Component
from crawler.run.fetch import Fetch, fetch_of
from crawler.run.outcomes import REDIRECTS, location_of
from crawler.web.cookie_jar import Cookie, cookie_header, read_set_cookies
from crawler.web.scope import domain_of
from crawler.web.site_cookies import SiteCookies
from crawler.web.urls import canonical

_TRIAL = "_opic_cookie_trial"  # in a request's meta
_MOST_DOMAINS = 5000
_TURNING_AWAY = (302, 303, 307, 400, 401, 403)

_domain = lru_cache(_MOST_DOMAINS)(domain_of)


@dataclass
class _Trial:
    """A request that was turned away, and is being repeated with spare cookies."""

    answer: Response  # which stands if none helps
    head: bytes
    spares: list[list[Cookie]]  # the first are being tried


class RedirectCookiesMiddleware(Component):
    """Some sites serve a page only once their cookie comes back. Other cookies just make pages differ."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._domains: dict[str, SiteCookies] = {}
        self._languages = SessionLanguages(crawler)

    def process_request(self, request: Request) -> None:
        if not (fetch := fetch_of(request)) or fetch.private or not request.meta.get(WITH_COOKIES, True):
            return
        lease = fetch.lease
        if not self._domains or not (site := self._domains.get(_domain(lease.site))):
            return
        if trial := request.meta.get(_TRIAL):
            cookies = site.beside_needed(request.url, trial.spares[0])
        else:
            is_linked = lease.is_page and not lease.hops and _is_leased(request, fetch)
            cookies = site.for_request(canonical(request.url) or request.url, is_linked)
        if cookies:
            others = (request.headers.get(b"Cookie") or b"").decode(errors="replace")
            request.headers[b"Cookie"] = cookie_header(cookies, others)
            request.meta[SENT_AT] = time.monotonic()

    def process_response(
        self, request: Request, response: Response
    ) -> Response | Awaitable[Response | Request]:
        meta = request.meta
        if not (fetch := fetch_of(request)) or fetch.private or WITH_COOKIES in meta:
            return response
        if response.status < 300 and fetch.lease.depth and SENT_AT not in meta:
            return response
        return self._examine(request, response, fetch)

    async def _examine(self, request: Request, response: Response, fetch: Fetch) -> Response | Request:
        if (answer := await self._learn(request, response, fetch)) is not response:
            return answer
        return await self._languages.examine(request, response, fetch, partial(self._renew, fetch.lease.site))

    async def _renew(self, name: str, probes: Probes, is_back: Callable[[], Awaitable[bool]]) -> bool:
        """Get the needed cookies afresh. If that does not help, the old ones stay."""
        site = self._cookies_of(name)
        old = site.needed
        for url in site.sources():
            if response := await probes.get(url, with_cookies=False):
                site.keep(set_cookies(url, response))
        if not (has_helped := site.needed != old and await is_back()):
            site.keep(old)
        return has_helped

    async def _learn(self, request: Request, response: Response, fetch: Fetch) -> Response | Request:
        """Note a redirect's cookies, and begin, continue or end a trial."""
        site, url = self._domains.get(_domain(fetch.lease.site)), canonical(request.url) or request.url
        trial: _Trial | None = request.meta.pop(_TRIAL, None)
        if site and trial:
            if response.status < 300 or response.status == 304:
                site.keep(trial.spares[0])
                return response
            if trial.spares[1:]:
                return await self._try(request, fetch, _Trial(trial.answer, trial.head, trial.spares[1:]))
            site.note_useless(location_of(trial.answer) or "")
            fetch.status, fetch.head = trial.answer.status, trial.head
            return trial.answer.replace(request=request)
        target, cookies = "", []
        if response.status in REDIRECTS:
            target, cookies = location_of(response) or "", set_cookies(url, response)
        is_turned_away = response.status in _TURNING_AWAY and _is_leased(request, fetch)
        spares = site.trials(url, target, bool(cookies)) if site and is_turned_away else []
        if cookies:
            self._cookies_of(fetch.lease.site).note_source(url, cookies)
        if cookies and fetch.lease.depth == 0:  # the user has chosen what a seed leads to
            self._cookies_of(fetch.lease.site).keep(cookies)
        elif cookies and target:
            self._cookies_of(fetch.lease.site).note_redirect(url, target, cookies)
        return await self._try(request, fetch, _Trial(response, fetch.head, spares)) if spares else response

    async def _try(self, request: Request, fetch: Fetch, trial: _Trial) -> Request:
        await wait_site_delay(self._crawler, fetch.lease)
        return request.replace(meta=request.meta | {_TRIAL: trial, "dont_cache": True}, dont_filter=True)

    def _cookies_of(self, site: str) -> SiteCookies:
        domain = _domain(site)
        self._domains[domain] = cookies = self._domains.pop(domain, None) or SiteCookies()
        if len(self._domains) > _MOST_DOMAINS:
            del self._domains[next(iter(self._domains))]
        return cookies


def set_cookies(url: str, response: Response) -> list[Cookie]:
    lines = response.headers.getlist(b"Set-Cookie")
    return read_set_cookies(url, (line.decode(errors="replace") for line in lines))


def _is_leased(request: Request, fetch: Fetch) -> bool:
    return not fetch.unleased and SUBRESOURCE not in request.meta
