"""An endless simulated web whose pages have the same mix of links however long the crawl has run."""

import random
from array import array
from collections.abc import Sequence

from crawler.frontier.leases import Kind, Lease
from crawler.web.outcome import Outcome, Result
from crawler.web.seeds import Seed

# A page's 50 distinct links. "Elsewhere" favours popular sites: a tenth of them get half of those links.
NEW_HERE, NEW_ELSEWHERE = 21, 4
MENU, KNOWN_HERE, HOMES, KNOWN_ELSEWHERE = 10, 10, 3, 2

_SITES_PER_ADDRESS = 5
_LETTERS = b"etaoinshrdlucm  " * 16  # a table that turns random bytes into words
_HEAD = b"HTTP/1.1 200 OK\r\nServer: nginx\r\nContent-Type: text/html; charset=utf-8\r\n"
_ROBOTS = b"User-agent: *\nDisallow: /private/\n"
_SECTIONS = ["news", "products", "blog/archive", "docs/guide", "community/topics", "wiki", "shop/category"]
_WORDS = [
    "annual",
    "report",
    "green",
    "energy",
    "market",
    "how-to",
    "review",
    "city",
    "health",
    "travel",
    "best",
]
_SLUGS = [f"{first}-{second}-{third}" for first in _WORDS for second in _WORDS for third in _WORDS]


def site_name(site: int) -> str:
    return f"https://www.site-{site:06}.example"


def url(site: int, page: int) -> str:
    """Paths average 40 characters."""
    if not page:
        return f"{site_name(site)}/"
    mixed = page * 7919 + site
    return f"https://www.site-{site:06}.example/{_SECTIONS[mixed % 7]}/{_SLUGS[mixed % 1331]}-p{page}.html"


_FAMOUS = [url(site, 0) for site in range(26)]


class SimulatedWeb:
    def __init__(self, sites: int, known: Sequence[int] = ()) -> None:
        """`known` says how many of each site's pages have been linked to, if the crawl has begun."""
        self._sites = sites
        self._known = array("I", known or [1] * sites)
        self._random = random.Random(sum(self._known))

    def seeds(self, start: int, stop: int) -> list[Seed]:
        return [Seed(url(site, 0), None, None) for site in range(start, min(stop, self._sites))]

    def answer(self, lease: Lease) -> Outcome:
        site = int(lease.site[17:23])
        if lease.kind is Kind.ADDRESS:
            host = site % max(self._sites // _SITES_PER_ADDRESS, 100)
            return Outcome(Result.FETCHED, address=f"198.18.{host >> 8}.{host & 255}")
        if lease.kind is Kind.ROBOTS:
            return Outcome(Result.FETCHED, status=200, body=_ROBOTS, latency=0.1)
        if lease.kind is Kind.SITEMAP:
            return Outcome(Result.FAILED, "http_404", status=404, latency=0.1)
        # A small body: a large one costs the same at any size, and would hide the growth of the rest.
        body = f"<title>{lease.url}</title><p>".encode() + self._random.randbytes(400).translate(_LETTERS)
        return Outcome(
            Result.FETCHED,
            status=200,
            head=_HEAD,
            body=body,
            media_type="text/html",
            latency=0.1,
            seconds=0.15,
            links=self._links(site, lease.url),
        )

    def _links(self, site: int, source: str) -> list[str]:
        known, draw = self._known, self._random.random
        others = [int(self._sites * draw() ** 3) for _ in range(NEW_ELSEWHERE + HOMES + KNOWN_ELSEWHERE)]
        links = [url(site, page) for page in range(min(MENU, known[site]))]
        links += [url(site, int(known[site] * draw())) for _ in range(KNOWN_HERE)]
        links += [url(others.pop(), 0) for _ in range(HOMES)]
        links += [url(other, int(known[other] * draw())) for other in others[NEW_ELSEWHERE:]]
        # A site that has too few pages yet links to the same few famous ones instead, which is the cheapest.
        distinct = dict.fromkeys(links + _FAMOUS)
        distinct.pop(source, None)
        links = list(distinct)[: MENU + KNOWN_HERE + HOMES + KNOWN_ELSEWHERE]
        for target in [site] * NEW_HERE + others[:NEW_ELSEWHERE]:
            links.append(url(target, known[target]))
            known[target] += 1
        return links
