"""Lists a site's URLs, from its sitemaps and the links of a few of its best pages."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from crawler.api.copies import Copies
from crawler.api.gateway import BACKGROUND_PATIENCE, Gateway, PageError
from crawler.formatting import plural
from crawler.web.scope import host_key
from crawler.web.urls import split

PAGES = 5
SECONDS = 15.0
MOST_URLS = 100_000
_MOST_SITEMAPS = 1000


@dataclass
class SiteMap:
    urls: dict[str, bool] = field(default_factory=dict)  # and whether a sitemap lists each
    sitemaps: int = 0
    pages: int = 0
    cut_by: str = ""  # why sitemaps were left unread

    @property
    def sources(self) -> str:
        listed = sum(self.urls.values())
        said = (
            f"{plural(len(self.urls), 'URL')}: {listed:,} from {plural(self.sitemaps, 'sitemap')},"
            f" and {len(self.urls) - listed:,} more from the links of {plural(self.pages, 'page')}"
        )
        return f"{said}. The list was cut short by {self.cut_by}" if self.cut_by else said


async def sitemap_urls(gateway: Gateway, url: str, seconds: float | None) -> AsyncIterator[list[str]]:
    """The pages of each sitemap of a page's site. `seconds` is as for `Gateway.get`."""
    waiting = await gateway.read(Copies.sitemaps, url) or [f"{split(url)[0]}/sitemap.xml"]
    seen = set(waiting)
    for sitemap in waiting:
        if not await gateway.visible([sitemap]):
            continue
        patience = seconds or BACKGROUND_PATIENCE
        answer = await gateway.fetcher.fetch(
            sitemap, is_sitemap=True, is_urgent=bool(seconds), patience=patience
        )
        further = [answer.location, *(entry for entry, is_sitemap in answer.listed or () if is_sitemap)]
        waiting += [one for one in dict.fromkeys(further) if one and one not in seen][
            : _MOST_SITEMAPS - len(waiting)
        ]
        seen.update(waiting)
        if pages := [entry for entry, is_sitemap in answer.listed or () if not is_sitemap]:
            yield pages


def on_site(urls: Sequence[str], subdomains: bool = False) -> Callable[[str], bool]:
    """Whether a URL has the host of one of these, with or without `www.`."""
    hosts = {host_key(split(url)[0]) for url in urls}
    endings = tuple(f".{host}" for host in hosts if subdomains)
    return lambda url: (host := host_key(split(url)[0])) in hosts or host.endswith(endings)


async def map_site(
    gateway: Gateway,
    urls: Sequence[str],
    *,
    pages: int = PAGES,
    seconds: float = SECONDS,
    sitemaps: bool = True,
    subdomains: bool = False,
) -> SiteMap:
    """Raises `PageError` if the first page cannot be had. What is found within `seconds` is returned."""
    deadline, found = asyncio.get_running_loop().time() + seconds, SiteMap()
    home = (await gateway.get(urls, seconds=seconds)).copy
    is_own, votes, read = on_site([*urls, home.url], subdomains), Counter[str](), {home.url}

    async def add(new: Sequence[str], is_listed: bool) -> list[str]:
        own = await gateway.visible(list(filter(is_own, new)))
        for url in own:
            if url in found.urls or len(found.urls) < MOST_URLS:
                found.urls[url] = is_listed or found.urls.get(url, False)
        return own

    if pages:
        found.pages = 1
        votes.update(await add([home.url, *await gateway.read(Copies.links, home)], False))
    with suppress(TimeoutError):
        async with asyncio.timeout_at(deadline):
            if sitemaps:
                found.cut_by = "the time limit"  # unless the loop gets to its end
                async for listed in sitemap_urls(gateway, home.url, seconds):
                    found.sitemaps += 1
                    await add(listed, True)
                    if len(found.urls) >= MOST_URLS:
                        found.cut_by = f"the limit of {MOST_URLS:,} URLs"
                        return found
                found.cut_by = ""
            while len(read) < pages and (unread := [url for url in votes if url not in read]):
                # Those that most pages link to, and of them the one nearest to the root.
                read.add(best := max(unread, key=lambda url: (votes[url], -url.rstrip("/").count("/"))))
                with suppress(PageError):
                    page = (await gateway.get([best], seconds=seconds)).copy
                    votes.update(await add(await gateway.read(Copies.links, page), False))
                    found.pages += 1
    return found
