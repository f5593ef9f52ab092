"""Gives each site its own headers and cookies, keeps it signed in, and masks its secrets."""

import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from crawler.config.sites import host_entry
from crawler.frontier.leases import Kind
from crawler.middlewares.cookies import set_cookies
from crawler.middlewares.session_language import SENT_AT, Probes, SessionLanguages
from crawler.middlewares.session_requests import SESSION_REQUEST, SessionClient, reply_of
from crawler.private.answer import PrivateAnswer
from crawler.private.credentials import Credentials
from crawler.private.reply import SignInError, SiteReply, SiteUnavailableError
from crawler.private.secrets import MissingSecretError
from crawler.private.site_session import Finding, Sign, SiteSession
from crawler.render.subresources import SUBRESOURCE
from crawler.run import outcomes
from crawler.run.component import Component
from crawler.run.fetch import Fetch, FetchError, RefusedError, fetch_of
from crawler.store.records import SiteFlag
from crawler.web.languages import sets_language
from crawler.web.login_form import MULTIPART, URL_ENCODED
from crawler.web.masking import MASK
from crawler.web.outcome import SIGN_IN_FAILED, Result
from crawler.web.routes import document_of
from crawler.web.urls import canonical, split
from crawler.web.walls import is_sign_in_url

logger = logging.getLogger(__name__)

T = TypeVar("T")

# In a request's meta.
_SENT = "_opic_credentials"
_REPEATS = "_opic_repeats"

_MOST_REPEATS = 8
_FORM_TYPES = (URL_ENCODED.encode(), MULTIPART.encode())


@dataclass
class _Sent:
    """What was added to a request. A redirect or a retry copies it, with the headers."""

    headers: list[str]
    session: SiteSession | None = None
    number: int = 0


class PrivateSitesMiddleware(Component):
    """Every request passes here, whether for a page, robots.txt, a sitemap, an asset or a browser.

    It sees a response after its body is decoded, and before a browser or the spider does.
    """

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._sites = self._session.options.sites
        options = self._session.options
        retry_delay = options.retry_delay if options.mode == "continuous" else None
        self._sessions = {
            host: SiteSession(Credentials(host, site), retry_delay)
            for host, site in self._sites.items()
            if site.is_private
        }
        self._with_places: set[SiteSession] = set()  # read from the store
        self._warned: set[str] = set()
        self._languages = SessionLanguages(crawler)

    async def process_request(self, request: Request) -> None:
        for name in request.meta.pop(_SENT, _Sent([])).headers:
            request.headers.pop(name, None)
        if not (fetch := fetch_of(request)) or not (url := canonical(request.url)):
            return
        site, own_request = split(url)[0], request.meta.get(SESSION_REQUEST)
        host = host_entry(self._sites, site)
        fetch.private, fetch.unmasked_url = own_request and PrivateAnswer(own_request.session), ""
        if own_request:
            session = own_request.session
            if not own_request.anonymous:
                own = session.credentials
                self._attach(request, fetch, session, own.options.headers if host == own.host else {})
        elif host is None:
            self._warn_of_twin(site)
        elif not (session := self._sessions.get(host)):
            request.headers.update(self._sites[host].headers)
            request.meta[_SENT] = _Sent(list(self._sites[host].headers))
        elif rule := _rule_against(request, fetch, session, url):
            raise RefusedError(rule)
        elif self._may_sign_in(session, fetch, site):
            kind = (request.headers.get(b"Content-Type") or b"").lower()
            if SUBRESOURCE in request.meta and request.method != "GET" and kind.startswith(_FORM_TYPES):
                raise RefusedError("form")
            client = SessionClient(self._crawler, session, fetch, has_sent=False)
            await _as_fetch_errors(fetch, session.open(client))
            await client.wait()
            if rule := _rule_against(request, fetch, session, url):  # signing in may have shown that
                raise RefusedError(rule)
            await self._read_places(session)
            self._attach(request, fetch, session, self._sites[host].headers)

    async def process_response(self, request: Request, response: Response) -> Response | Request:
        sent, fetch = request.meta.get(_SENT), fetch_of(request)
        if not fetch or not sent or not (session := sent.session):
            return response
        credentials, reply = session.credentials, reply_of(response, session)
        if cookies := set_cookies(fetch.unmasked_url or request.url, response):
            if sent.number == session.number:
                is_link = SESSION_REQUEST not in request.meta and fetch.lease.depth > 0
                may_switch = is_link and reply.location not in ("", reply.url)
                credentials.keep_cookies([one for one in cookies if not (may_switch and sets_language(one))])
            credentials.note_cookies(cookies)
            reply.lasting = credentials.secrets.lasting
        if SESSION_REQUEST in request.meta:
            # A form's token may be a cookie's value, and must go back as it is.
            return response
        if SUBRESOURCE in request.meta:  # the page is masked once its scripts have run
            response = _without_cookies(response)
        else:
            if not fetch.unleased:
                credentials.secrets.note_stored_url(fetch.lease.url)
            fetch.private = answer = PrivateAnswer(session, partial(self._save_places, session))
            links = (*response.headers.getlist(b"Link"), *response.headers.getlist(b"Refresh"))
            await answer.read(reply, (value.decode(errors="replace") for value in links))
            response = _masked(credentials, _without_cookies(response))
        if await self._has_lapsed(request, fetch, reply, session, sent.number):
            if (repeats := request.meta.get(_REPEATS, 0)) >= _MOST_REPEATS:
                raise FetchError(Result.RETRY, "session_lapsed")
            return request.replace(meta=request.meta | {_REPEATS: repeats + 1}, dont_filter=True)
        return await self._languages.examine(request, response, fetch, partial(self._renew, session, fetch))

    async def _renew(
        self, session: SiteSession, fetch: Fetch, _: Probes, is_back: Callable[[], Awaitable[bool]]
    ) -> bool:
        client = SessionClient(self._crawler, session, fetch, has_sent=True)
        return await _as_fetch_errors(fetch, session.start_afresh(client)) and await is_back()

    async def _has_lapsed(
        self, request: Request, fetch: Fetch, reply: SiteReply, session: SiteSession, number: int
    ) -> bool:
        """Whether to repeat the request in a new session. A login form never gets to be stored."""
        lease = fetch.lease
        is_stored = lease.kind is Kind.PAGE and SUBRESOURCE not in request.meta and not fetch.unleased
        is_page = is_stored and not lease.asset
        has_copy = is_stored and bool(lease.copy_size or lease.validators)
        if not (sign := session.sign_of(reply, has_copy)):
            is_shown = reply.status == 304 or (reply.status == 200 and reply.is_html)
            if is_page and is_shown and number == session.number:
                session.note_page(reply.url, was_refused=_REPEATS in request.meta)
            return False
        if sign is Sign.WEAK and reply.status != 200 and not (is_page or has_copy):
            return False  # robots.txt, sitemaps and assets are often missing
        client = SessionClient(self._crawler, session, fetch, has_sent=True)
        finding = await _as_fetch_errors(fetch, session.examine(client, reply.url, sign, number, is_page))
        if finding is Finding.REPEAT:
            await client.wait()
            return True
        if is_stored and sign is Sign.ASKS and reply.status != 401:
            if finding is Finding.UNSURE and not is_sign_in_url(reply.url):
                raise FetchError(Result.FAILED, "wall_sign_in")  # the page stays queued
            if not reply.location or lease.asset:
                raise FetchError(Result.FAILED, "sign_in")
        return False

    def _may_sign_in(self, session: SiteSession, fetch: Fetch, site: str) -> bool:
        lease = fetch.lease
        if host_entry(self._sites, split(canonical(lease.url) or lease.url)[0]) not in self._sessions:
            return False  # a page of some public site has asked for it in the browser
        if session.credentials.may_go_to(site, lease.site == site and bool(lease.site_flags & SiteFlag.SEED)):
            return True
        self._warn(site, "it is plain http. To allow that, write http:// in a seed or in the table's name")
        return False

    def _attach(
        self, request: Request, fetch: Fetch, session: SiteSession, headers: Mapping[str, str]
    ) -> None:
        credentials = session.credentials
        if MASK in request.url and host_entry(self._sites, split(request.url)[0]) == credentials.host:
            try:
                fetch.unmasked_url = canonical(credentials.unmask_url(request.url)) or ""
            except MissingSecretError:
                raise FetchError(Result.RETRY, "missing_cookie") from None
        # Those of a rendered page's scripts, or of DEFAULT_REQUEST_HEADERS.
        others = (request.headers.get(b"Cookie") or b"").decode(errors="replace")
        request.headers.update(headers)
        if cookie := credentials.cookie_header(fetch.unmasked_url or request.url, others):
            request.headers[b"Cookie"] = cookie
        request.meta[_SENT] = _Sent([*headers, "Cookie"], session, session.number)
        request.meta[SENT_AT] = time.monotonic()
        request.meta.update(dont_cache=True, dont_merge_cookies=True)
        fetch.hide_secrets, fetch.private = credentials.mask_head, PrivateAnswer(session)

    async def _read_places(self, session: SiteSession) -> None:
        """An earlier run may have queued URLs in which a secret is masked."""
        if session not in self._with_places:
            secrets = session.credentials.secrets
            secrets.places = (await self._session.read_note(_places_key(session)) or {}) | secrets.places
            self._with_places.add(session)

    async def _save_places(self, session: SiteSession) -> None:
        await self._session.write_note(_places_key(session), session.credentials.secrets.places)

    def _warn_of_twin(self, site: str) -> None:
        twin = site.replace("://www.", "://") if "://www." in site else site.replace("://", "://www.")
        if (host := host_entry(self._sites, twin)) in self._sessions:
            self._warn(site, f"the crawl file names {host}, which is another host")

    def _warn(self, site: str, why: str) -> None:
        if site not in self._warned:
            self._warned.add(site)
            logger.warning("No credentials are sent to %s: %s.", site, why)


async def _as_fetch_errors(fetch: Fetch, work: Awaitable[T]) -> T:
    """Whatever keeps the site from being signed in to is the site's failure, so the page stays queued."""
    try:
        return await work
    except (SignInError, SiteUnavailableError) as error:
        fetch.status, fetch.head = 0, b""
        reason = SIGN_IN_FAILED if isinstance(error, SignInError) else str(error)
        raise FetchError(Result.UNREACHABLE, reason) from None


def _rule_against(request: Request, fetch: Fetch, session: SiteSession, url: str) -> str | None:
    is_let_in = (
        fetch.lease.is_named and url == document_of(fetch.lease.url) and SUBRESOURCE not in request.meta
    )
    return None if is_let_in else session.rule_against(url)


def _places_key(session: SiteSession) -> str:
    return f"secret places {session.credentials.host}"


def _without_cookies(response: Response) -> Response:
    """Not even a browser is given the site's cookies, as it would send them to other ports and subdomains."""
    headers = response.headers.copy()
    if headers.pop(b"Set-Cookie", None) and response.status in outcomes.REDIRECTS:
        headers[b"Set-Cookie"] = MASK  # a redirect to itself is followed if it sets a cookie
    return response.replace(headers=headers)


def _masked(credentials: Credentials, response: Response) -> Response:
    mask = credentials.secrets.mask
    headers = {name: list(map(mask, values)) for name, values in response.headers.items()}
    return response.replace(headers=headers, body=mask(response.body))
