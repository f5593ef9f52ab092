"""`Gateway`: single pages on request, from a store if its copy will do, and else from the site."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from crawler.analysis import selectors
from crawler.analysis.pool import Pool
from crawler.analysis.results import Result
from crawler.api.copies import Copies, Copy
from crawler.api.fetcher import Answer, Fetcher
from crawler.errors import OpicError, StoreError, UsageError
from crawler.web.urls import redact

T = TypeVar("T")

MOST_REDIRECTS = 10
BACKGROUND_PATIENCE = 3600.0
_STORED = ("FETCHED", "UNCHANGED", "REDIRECTED")
_FINAL = ("http_404", "http_410", "robots", "deny")  # after which an older copy will not do
_CAUSES = {
    "robots": "its robots.txt forbids it",
    "private_address": "it has a private address, which OPIC_ALLOW_NETWORKS does not list",
    "private_site": "it is a private site, which is shared only with --share-private",
    "tls_certificate": "its TLS certificate is not trusted",
    "dns": "its name has no address",
    "wall": "the site showed a wall, such as a sign-in form or a challenge",
    "deny": "the store's `deny` rules it out",
    "deleted": "it has been deleted from the store",
    "blocked": "its site is blocked",
    "route": "a route after # needs rendering",
    "timeout": "no answer came in time",
    "too_large": "it is larger than DOWNLOAD_MAXSIZE",
}


class PageError(OpicError):
    """A page cannot be had. `reason` is a word such as `robots` or `http_404`."""

    def __init__(self, url: str, answer: Answer) -> None:
        self.url, self.result, self.reason = url, answer.result, answer.reason or answer.result.lower()
        cause = _CAUSES.get(self.reason) or self.reason.replace("http_", "HTTP ").replace("_", " ")
        if self.reason == "type":
            cause = f"its type, {answer.media_type or 'unknown'}, is not kept"
        elif self.reason == "site_waiting":
            cause = f"its site must be left alone for another {answer.seconds:.0f} s"
        super().__init__(f"cannot get {redact(url)}: {cause}")


@dataclass
class Got:
    copy: Copy  # of the page where any redirects end
    was_stored: bool  # the site was not asked
    warning: str | None = None


class Gateway:
    """Use it from one event loop."""

    def __init__(self, directory: Path, fetcher: Fetcher, pool: Pool, shares_private: bool) -> None:
        self.directory, self.fetcher, self.pool = directory, fetcher, pool
        self._shares_private = shares_private
        self._thread = ThreadPoolExecutor(1, "store")
        self._copies: Copies | None = None

    async def hides_any(self) -> bool:
        return not self._shares_private and await self.read(Copies.has_private)

    async def visible(self, urls: Sequence[str]) -> list[str]:
        """Those that the gateway's users may have."""
        return list(urls) if self._shares_private else await self.read(Copies.public, urls)

    async def read(self, action: Callable[..., T], *arguments: Any) -> T:
        """Call a method of `Copies`, in the thread that has the store."""

        def call() -> T:
            self._copies = self._copies or Copies(self.directory)
            return action(self._copies, *arguments)

        return await asyncio.wrap_future(self._thread.submit(call))

    async def get(
        self, urls: Sequence[str], max_age: float | None = None, seconds: float | None = None
    ) -> Got:
        """The first of the URLs whose site can be reached, after its redirects. Raises `PageError`.

        Without `seconds` to wait, it is background work, which others go before. Without `max_age`, a copy
        will do if it is probably current, or if the site cannot be asked.
        """
        try:
            async with asyncio.timeout(seconds):
                for url in urls[:-1]:
                    try:
                        return await self._follow(url, max_age, seconds)
                    except PageError as error:
                        if error.result not in ("UNREACHABLE", "THROTTLED"):
                            raise
                return await self._follow(urls[-1], max_age, seconds)
        except TimeoutError:
            raise PageError(urls[0], Answer("RETRY", "timeout")) from None

    async def analysis(self, copy: Copy, content: str = "", remove: str = "") -> Result | None:
        """None if its type has no text. A result is saved, unless selectors of the caller's made it."""
        if not copy.selectors or (copy.analysis and not (content or remove)):
            return copy.analysis
        try:
            chosen = (
                selectors.parse(content) or copy.selectors[0],
                selectors.parse(remove) or copy.selectors[1],
            )
        except ValueError as error:
            raise UsageError(f"bad selector: {error}") from None
        result = await asyncio.wrap_future(self.pool.submit(copy.body, copy.content_type, copy.url, *chosen))
        return result if content or remove else await self.read(Copies.save_analysis, copy, result)

    async def text_of(self, copy: Copy) -> Result:
        """As `analysis`, but it is an error if that gives no text."""
        if not (found := await self.analysis(copy)):
            raise OpicError(f"{redact(copy.url)} is of the type {copy.content_type}, which has no text")
        if found["analysis_error"]:
            raise OpicError(f"cannot read {redact(copy.url)}: {found['analysis_error']}")
        return found

    async def close(self) -> None:
        if self._copies:
            await asyncio.wrap_future(self._thread.submit(self._copies.close))
        self._thread.shutdown()

    async def _follow(self, url: str, max_age: float | None, seconds: float | None) -> Got:
        was_stored, seen = True, set()
        for _ in range(MOST_REDIRECTS + 1):
            await self._refuse_private(url)
            # A site may redirect back to the same address once it has set a cookie.
            got = await self._one(url, 0 if url in seen else max_age, seconds)
            if not got.was_stored:  # the request may have been the first with credentials
                await self._refuse_private(url)
            seen.add(url)
            was_stored = was_stored and got.was_stored
            if not (url := got.copy.location):
                return Got(got.copy, was_stored, got.warning)
        raise PageError(url, Answer("FAILED", "too_many_redirects"))

    async def _refuse_private(self, url: str) -> None:
        if not await self.visible([url]):
            raise PageError(url, Answer("REFUSED", "private_site"))

    async def _one(self, url: str, max_age: float | None, seconds: float | None) -> Got:
        copy = None if max_age == 0 else await self.read(Copies.find, url)
        if copy and copy.is_current(max_age):
            return Got(copy, True)
        try:
            for _ in range(3):
                answer = await self.fetcher.fetch(
                    url, is_urgent=bool(seconds), patience=seconds or BACKGROUND_PATIENCE
                )
                if answer.result not in _STORED:
                    break
                if new := await self.read(Copies.find, url):
                    return Got(new, False)
            raise PageError(
                url, answer if answer.result not in _STORED else Answer("FAILED", "redirect_loop")
            )
        except (PageError, StoreError) as error:
            is_final = isinstance(error, PageError) and error.reason in _FINAL
            if not copy or max_age is not None or is_final:
                raise
            return Got(copy, True, f"This copy may be outdated: {error}")
