"""The practice web itself. A page is a function of the shape and its number, so nothing is held."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from practice import words
from practice.loopback import bind_many

ROBOTS = b"User-agent: *\nAllow: /\n"
_MOST_CHILDREN = 8


@dataclass(frozen=True)
class Shape:
    sites: int = 5
    pages: int = 20  # per site
    links: int = 10  # distinct links per page, if the web has that many other pages
    page_bytes: int = 2000  # exact, unless the links alone take more
    latency: float = 0  # seconds before each answer
    seed: int = 0
    crossing: float = 0.25  # the share of links that are drawn from all sites, not only the page's own

    def __post_init__(self) -> None:
        if min(self.sites, self.pages, self.links) < 1:
            raise ValueError("a web needs at least one site, one page per site and one link per page")


BENCHMARK = Shape(sites=100, pages=60, links=50, page_bytes=20_000)


class Web:
    """Sites and pages are numbered from 0, and page 0 is a site's home page.

    Each site's pages form a tree under its home page, which keeps them all reachable. The other links
    prefer popular sites and popular pages, and a popular page may lie anywhere in the tree, so that
    breadth-first order is not the order of importance.
    """

    def __init__(self, shape: Shape, hosts: Sequence[str], scheme: str = "http") -> None:
        self.shape = shape
        self.scheme = scheme
        self.hosts = list(hosts)  # address:port of each site
        self._paths = ["/"] + [
            f"/{words.NOUNS[n % len(words.NOUNS)]}-{n}.html" for n in range(1, shape.pages)
        ]
        self._pages = {path: page for page, path in enumerate(self._paths)}
        golden = int(shape.pages * 0.618)
        self._stride = next(n for n in itertools.count(golden) if math.gcd(n, shape.pages) == 1)

    @classmethod
    def on_free_ports(cls, shape: Shape, scheme: str = "http") -> Self:
        """A web for another server, such as nginx, to serve."""
        hosts = []
        for sock in bind_many(shape.sites):
            with sock:
                hosts.append("{}:{}".format(*sock.getsockname()))
        return cls(shape, hosts, scheme)

    @property
    def seeds(self) -> list[str]:
        return [self.url(site, 0) for site in range(self.shape.sites)]

    @property
    def urls(self) -> set[str]:
        return {self.url(*place) for place in self._places()}

    @property
    def links(self) -> dict[str, list[str]]:
        """Every page's URL, with the URLs it links to."""
        return {self.url(*place): [self.url(*to) for to in self._targets(*place)] for place in self._places()}

    def url(self, site: int, page: int) -> str:
        return f"{self.scheme}://{self.hosts[site]}{self._paths[page]}"

    def page_at(self, path: str) -> int | None:
        return self._pages.get(path)

    def title(self, site: int, page: int) -> str:
        return words.title(random.Random(f"title {self.shape.seed} {site} {page}"))

    def body(self, site: int, page: int) -> bytes:
        title = self.title(site, page)
        start = (
            f'<!doctype html>\n<html><head><meta charset="utf-8"><title>{title}</title></head>\n'
            f"<body><main><h1>{title}</h1>\n"
        )
        items = "".join(self._link(site, *target) for target in self._targets(site, page))
        end = f"</main><ul>\n{items}</ul></body></html>\n"
        room = self.shape.page_bytes - len(start) - len(end)
        return (start + _prose(random.Random(f"text {self.shape.seed} {site} {page}"), room) + end).encode()

    def write(self, directory: Path) -> dict[str, Path]:
        """Write static files, and return each host's directory, as `practice.nginx.nginx` takes them."""
        roots = {}
        for site, host in enumerate(self.hosts):
            root = roots[host] = directory / f"site-{site}"
            root.mkdir(parents=True, exist_ok=True)
            (root / "robots.txt").write_bytes(ROBOTS)
            for page, path in enumerate(self._paths):
                (root / (path[1:] or "index.html")).write_bytes(self.body(site, page))
        return roots

    def _places(self) -> Iterator[tuple[int, int]]:
        return itertools.product(range(self.shape.sites), range(self.shape.pages))

    def _link(self, source_site: int, site: int, page: int) -> str:
        href = self._paths[page] if site == source_site else self.url(site, page)
        return f'<li><a href="{href}">{self.title(site, page)}</a></li>\n'

    def _targets(self, site: int, page: int) -> list[tuple[int, int]]:
        shape = self.shape
        rng = random.Random(f"links {shape.seed} {site} {page}")
        fanout = min(_MOST_CHILDREN, (shape.links + 1) // 2)
        children = range(page * fanout + 1, min((page + 1) * fanout + 1, shape.pages))
        # The page itself comes first, so that it is never drawn, and is dropped at the end.
        chosen = dict.fromkeys([(site, page), *((site, child) for child in children)])
        while len(chosen) < min(shape.links + 1, shape.sites * shape.pages):
            to_site = _popular(rng, shape.sites) if rng.random() < shape.crossing else site
            chosen[to_site, _popular(rng, shape.pages) * self._stride % shape.pages] = None
        targets = list(chosen)[1:]
        rng.shuffle(targets)
        return targets


def _popular(rng: random.Random, count: int) -> int:
    """A rank below `count`, by Zipf's law."""
    return min(int(math.pow(count + 1, rng.random())), count) - 1


def _prose(rng: random.Random, size: int) -> str:
    """Paragraphs of exactly `size` characters, the last few of them padding."""
    parts = []
    while size > len("<p></p>\n"):
        text = " ".join(words.sentence(rng) for _ in range(rng.randint(3, 7)))
        parts.append(f"<p>{text[: size - len('<p></p>') - 1]}</p>\n")
        size -= len(parts[-1])
    return "".join(parts) + " " * size
