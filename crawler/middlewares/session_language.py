"""Notices that a link has switched the language of a site's session, and switches it back."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from crawler.download.pacing import send_once, wait_site_delay
from crawler.frontier.leases import Kind
from crawler.render.subresources import SUBRESOURCE
from crawler.run.fetch import AbortedError, Fetch
from crawler.run.outcomes import REDIRECTS, header_text
from crawler.run.session import Session
from crawler.web.avoided_links import read_links
from crawler.web.content_encoding import BadCodingError, TooLargeError, decode_content
from crawler.web.languages import HEAD_BYTES, declared_language, language_pattern
from crawler.web.scope import Patterns
from crawler.web.text import printable
from crawler.web.urls import split

logger = logging.getLogger(__name__)

# In a request's meta.
SENT_AT = "_opic_session_sent_at"  # by the monotonic clock; only if it carries a session's cookies
WITH_COOKIES = "_opic_language_probe"  # only on a probe: whether it is to carry them
_REPEATS = "_opic_language_repeats"

_PERMANENT = (301, 308)  # a browser would not ask again, so a switch seldom answers so
_MOST_REPEATS = 3
_MOST_RENEWALS = 10  # for a site, in a run
_MOST_SUSPECTS = 10
_MOST_LANGUAGES = 20
_MOST_SITES = 5000
_PROBE_BYTES = 2 << 20


@dataclass
class _Site:
    """What a site's session has shown, by declared language."""

    first: dict[str, str] = field(default_factory=dict)  # the URL of the first page in each
    latest: dict[str, str] = field(default_factory=dict)  # and of the latest, with the latest language last
    checked: set[str] = field(default_factory=set)  # since the last suspect
    suspects: list[str] = field(default_factory=list)  # the latest URLs that may have switched it
    restored_at: float = 0.0
    renewals: int = 0
    has_warned: bool = False
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    def note_page(self, url: str, language: str) -> None:
        if language in self.first or len(self.first) < _MOST_LANGUAGES:
            self.first.setdefault(language, url)
            self.latest.pop(language, None)
            self.latest[language] = url

    def note_suspect(self, url: str, is_likely: bool) -> None:
        self.suspects = [*self.suspects, url][-_MOST_SUSPECTS:]
        if is_likely:
            self.checked.clear()

    def references(self, language: str) -> dict[str, str]:
        """Up to two earlier pages in other languages than this, each with its own."""
        first, latest = (
            [(url, its) for its, url in pages.items() if its != language]
            for pages in (self.first, self.latest)
        )
        return dict(latest[-1:] + first[:1])

    def forget_pages(self) -> None:
        self.first.clear()
        self.latest.clear()


class Probes:
    """Sends requests under the lease of the page that waits for them, each after the site's delay."""

    def __init__(self, crawler: Crawler, fetch: Fetch) -> None:
        self._crawler, self._fetch = crawler, fetch

    async def wait(self) -> None:
        await wait_site_delay(self._crawler, self._fetch.lease)

    async def get(self, url: str, with_cookies: bool = True) -> Response | None:
        """None if it fails, or if robots.txt or another rule refuses it. No redirect is followed."""
        parent = self._fetch
        if split(url)[0] != parent.lease.site:
            return None
        await self.wait()
        lease = replace(parent.lease, kind=Kind.PROBE, url=url, validators=None, is_named=False)
        fetch = Fetch(lease, _PROBE_BYTES, parent.trusted, may_cut=True, memory=_PROBE_BYTES)
        try:
            return await send_once(self._crawler, Request(url, meta={WITH_COOKIES: with_cookies}), fetch)
        except AbortedError:
            raise
        except Exception:
            return None


# Starts a new session. It is given a test of whether the language is back, and returns whether it is.
Renew = Callable[[Probes, Callable[[], Awaitable[bool]]], Awaitable[bool]]


class SessionLanguages:
    """Keeps each site's session in the language that its pages had at first.

    A page in another language proves nothing, as the site may have several. So earlier pages are asked for
    again: once for each language, and once more after each temporary redirect. If one now declares another
    language than it did, the session was switched. It is put back by the site's own link, or else replaced.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._sites: dict[str, _Site] = {}

    async def examine(
        self, request: Request, response: Response, fetch: Fetch, renew: Renew
    ) -> Response | Request:
        """The response, or the request to repeat if it was answered in a switched session."""
        lease, sent_at = fetch.lease, request.meta.get(SENT_AT)
        if not lease.is_page or fetch.unleased or SUBRESOURCE in request.meta:
            return response
        url, is_redirect = lease.url, response.status in REDIRECTS
        if not (language := _language_of(response)) and not (is_redirect and sent_at):
            return response
        site = self._site(lease.site)
        if is_redirect and lease.depth == 0 and not site.suspects:
            site.forget_pages()  # the user has chosen what a seed leads to
        elif is_redirect or language_pattern(url, language):
            site.note_suspect(url, is_likely=response.status not in _PERMANENT)
        elif not sent_at:
            site.note_page(url, language)
        else:
            probes, repeats = Probes(self._crawler, fetch), request.meta.get(_REPEATS, 0)
            async with site.turn:
                await self._check(site, probes, language, renew)
                if sent_at > site.restored_at or not site.references(language):
                    site.note_page(url, language)
                    return response
                if _language_of(await probes.get(url)) == language:  # its own, or it is the switch itself
                    site.note_suspect(url, is_likely=True)
                    return response
            if repeats < _MOST_REPEATS:
                await probes.wait()
                return request.replace(meta=request.meta | {_REPEATS: repeats + 1}, dont_filter=True)
        return response

    async def _check(self, site: _Site, probes: Probes, language: str, renew: Renew) -> None:
        """Find out whether the session has been switched to this language, and if so switch it back."""
        references = site.references(language)
        if references and language not in site.checked:
            site.checked.add(language)
            for url, before in references.items():
                if (page := await probes.get(url)) and _language_of(page) not in ("", before):
                    await self._restore(site, probes, page, references, before, renew)
                    break

    async def _restore(
        self,
        site: _Site,
        probes: Probes,
        page: Response,
        references: dict[str, str],
        before: str,
        renew: Renew,
    ) -> None:
        """Undo a switch that `page`, which used to be in the language `before`, has shown."""

        async def is_back() -> bool:
            return all([_language_of(await probes.get(url)) == its for url, its in references.items()])

        for _ in range(_MOST_REPEATS):
            suspects, link = site.suspects, self._link_back(site, page, before)
            is_restored = bool(link and await probes.get(link)) and await is_back()
            if not is_restored and site.renewals < _MOST_RENEWALS:
                site.renewals += 1
                is_restored = await renew(probes, is_back)
            if is_restored or site.suspects is suspects:  # otherwise another switch may have come between
                break
        site.checked.clear()
        if is_restored:
            site.restored_at = time.monotonic()
            return
        site.forget_pages()
        if not site.has_warned:
            site.has_warned = True
            change = f"{split(page.url)[0]} has changed its language from {before} to {_language_of(page)}"
            hint = f", perhaps {printable(site.suspects[-1])}" if site.suspects else ""
            logger.warning("%s, and cannot be switched back. `deny` the link that does it%s", change, hint)

    def _link_back(self, site: _Site, page: Response, before: str) -> str | None:
        """The page's link that is like a suspect, but names the earlier language in place of the new one."""
        wanted = {language_pattern(url, _language_of(page)) for url in site.suspects} - {None}
        links = read_links(page.body, header_text(page, b"Content-Type"), page.url, ()).others
        patterns = Patterns(Session.of(self._crawler).config.rules)
        alike = (url for url in sorted(links) if language_pattern(url, before) in wanted)
        return next((url for url in alike if not patterns.refusal(url, *split(url))), None)

    def _site(self, name: str) -> _Site:
        self._sites[name] = site = self._sites.pop(name, None) or _Site()
        if len(self._sites) > _MOST_SITES:
            del self._sites[next(iter(self._sites))]
        return site


def _language_of(response: Response | None) -> str:
    if response is None or response.status != 200:
        return ""
    start = b""
    with suppress(BadCodingError):
        try:
            start = decode_content(response.body, header_text(response, b"Content-Encoding"), HEAD_BYTES)
        except TooLargeError as error:
            start = error.start
    return declared_language(start, header_text(response, b"Content-Language"))
