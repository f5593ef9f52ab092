"""What the answer of a seed, or of its redirect target, adds to the crawl."""

import re

from crawler.store.records import Page, State
from crawler.web.outcome import Outcome, Result
from crawler.web.robots import RobotsRules
from crawler.web.routes import without_query
from crawler.web.scope import Root, first_root, root_of
from crawler.web.urls import split

# Added to the level of a sitemap that was given as a seed, and so to the levels of those that it leads to.
GIVEN = 100

_USUAL_SITEMAP = "/sitemap.xml"
_SITEMAP_NAME = re.compile(r"site[-_]?map|\.xml", re.IGNORECASE)


def seed_root(page: Page, url: str) -> Root:
    """The root of a seed that has just been given, and that may have been fetched before."""
    return root_of(url) if page.state == State.FETCHED else first_root(url)


def root_after(url: str, outcome: Outcome) -> Root | None:
    """The folder that holds the seed, once it is clear that the seed is not a folder itself."""
    if outcome.is_transient:
        return None
    if outcome.result is Result.REDIRECTED and f"{_path(outcome.location)}/".startswith(f"{_path(url)}/"):
        return None
    root = root_of(url)
    return None if root == first_root(url) else root


def sitemap_after(url: str, outcome: Outcome, robots: RobotsRules | None) -> tuple[str, int] | None:
    """A sitemap to read, and its level: the seed itself, or the usual one if robots.txt names none."""
    if outcome.is_sitemap:
        return url, GIVEN
    if not robots or robots.sitemaps or outcome.is_transient or outcome.result is Result.REDIRECTED:
        return None
    usual = split(url)[0] + _USUAL_SITEMAP
    return (usual, 0) if robots.allows(usual) else None


def is_missing_sitemap(url: str, outcome: Outcome, robots: RobotsRules | None) -> bool:
    """Whether a sitemap that nothing named has redirected to a page, such as the home or login page."""
    guessed = robots is not None and not robots.sitemaps and split(url)[1] == _USUAL_SITEMAP
    return guessed and bool(outcome.location) and not _SITEMAP_NAME.search(_path(outcome.location))


def _path(url: str) -> str:
    return without_query(split(url)[1])
