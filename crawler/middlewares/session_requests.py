"""The requests that a private site's session makes itself: to sign in, and to see whether it has lapsed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from crawler.download.pacing import send_once, wait_site_delay
from crawler.frontier.leases import Kind
from crawler.private.reply import SiteReply, SiteUnavailableError
from crawler.private.site_session import SiteSession
from crawler.run import outcomes
from crawler.run.fetch import AbortedError, Fetch
from crawler.web.urls import canonical, host_of, split

SESSION_REQUEST = "_opic_session_request"  # in a request's meta

_LARGEST_BODY = 2 << 20


@dataclass
class SessionRequest:
    """Marks a request that a `SiteSession` has made itself."""

    session: SiteSession
    anonymous: bool


class SessionClient:
    """Sends a `SiteSession`'s own requests, under the lease of the request that waits for them."""

    def __init__(self, crawler: Crawler, session: SiteSession, fetch: Fetch, has_sent: bool) -> None:
        self._crawler, self._session, self._fetch = crawler, session, fetch
        self._must_wait = has_sent

    async def get(self, url: str, anonymous: bool = False) -> SiteReply:
        return await self._send(Request(url), anonymous)

    async def post(self, url: str, body: bytes, headers: Mapping[str, str]) -> SiteReply:
        return await self._send(Request(url, method="POST", body=body, headers=dict(headers)))

    async def wait(self) -> None:
        """Wait the site's delay, if anything has been sent under this lease."""
        if self._must_wait:
            await wait_site_delay(self._crawler, self._fetch.lease)
        self._must_wait = True

    async def _send(self, request: Request, anonymous: bool = False) -> SiteReply:
        await self.wait()
        site, parent = split(request.url)[0], self._fetch
        # The user has named these URLs, so robots.txt does not apply, and a login's own host is like a seed.
        lease = replace(
            parent.lease,
            kind=Kind.PROBE,
            url=request.url,
            site=site,
            robots=None,
            validators=None,
        )
        trusted = parent.trusted or host_of(site) != host_of(parent.lease.site)
        fetch = Fetch(lease, _LARGEST_BODY, trusted, may_cut=True, memory=_LARGEST_BODY)
        fetch.reads_errors = True
        request.headers[b"Accept-Encoding"] = "identity"
        request.meta.update(
            {SESSION_REQUEST: SessionRequest(self._session, anonymous)}, dont_merge_cookies=True
        )
        try:
            answer = await send_once(self._crawler, request, fetch)
        except AbortedError:
            raise
        except Exception as error:
            raise SiteUnavailableError(outcomes.of_error(fetch, error).reason) from None
        if answer.status in (408, 429) or answer.status >= 500:
            raise SiteUnavailableError(f"http_{answer.status}")
        return reply_of(answer, self._session)


def reply_of(response: Response, session: SiteSession) -> SiteReply:
    headers, location = response.headers, ""
    if response.status in outcomes.REDIRECTS:
        location = outcomes.location_of(response) or ""
    content_type = outcomes.header_text(response, b"Content-Type")
    url = canonical(response.url) or response.url
    sets_cookie, lasting = b"Set-Cookie" in headers, session.credentials.secrets.lasting
    return SiteReply(url, response.status, location, content_type, response.body, sets_cookie, lasting)
