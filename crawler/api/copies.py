"""`Copies`: what a store holds of single pages, and whether that is probably still current."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from math import exp
from pathlib import Path

import numpy as np

from crawler.analysis import selectors
from crawler.analysis.results import Result, Results
from crawler.config.sites import host_entry
from crawler.frontier.config import Intervals
from crawler.frontier.recrawl import freshness
from crawler.frontier.robots_cache import ParsedRobots, sitemaps_in, stored_robots
from crawler.store.permissions import EVERY_HOST, private_hosts
from crawler.store.records import Page, PageFlag, SiteFlag, State
from crawler.store.store import Store, storage_errors
from crawler.web.headers import header_value
from crawler.web.urls import split

LEAST_LIKELIHOOD = 0.9  # that a copy is current, for it to be given without asking the site


@dataclass
class Copy:
    """A stored page, or with a `location` a stored redirect."""

    url: str
    record: Page = field(repr=False)
    likelihood: float  # that the site would give the same
    location: str = ""
    content_type: str = ""
    body: bytes = field(default=b"", repr=False)
    analysis: Result | None = field(default=None, repr=False)
    selectors: tuple[str, str] | None = None  # the store's `content` and `remove`, if it can be analysed

    @property
    def age(self) -> float:
        return max(time.time() - self.record.last_visit, 0)

    def is_current(self, max_age: float | None) -> bool:
        return self.likelihood >= LEAST_LIKELIHOOD if max_age is None else self.age < max_age


class Copies:
    """Use it from one thread. Each call sees the store's last commit."""

    def __init__(self, directory: Path) -> None:
        with ExitStack() as stack:
            self._store = stack.enter_context(Store(directory))
            self._results = stack.enter_context(Results(self._store))
            self.close = stack.pop_all().close

    def store(self) -> Store:
        if not self._store.is_current:
            self._store.reopen()
        self._store.pages.trim_cache()
        return self._store

    def find(self, url: str) -> Copy | None:
        with storage_errors((store := self.store()).directory):
            if not (doc_id := store.index.find(url)) or doc_id > store.pages.count:
                return None
            if (page := store.pages[doc_id]).state == State.REDIRECTED:
                return Copy(url, page, _likelihood(store, page), store.index.url(store.pages[page.points_to]))
            page, head, body = store.read_content(page)
            if body is None or page.flags & PageFlag.ASSET:
                return None
            content_type = header_value(head, "content-type") or store.labels[page.media_type]
            copy = Copy(
                url, page, _likelihood(store, page), "", content_type, body, self._results.saved(page)
            )
            if self._results.analysable(page):
                copy.selectors = selectors.of_url(self._results.selectors, url)
            return copy

    def has_private(self) -> bool:
        return bool(private_hosts(self.store()))

    def public(self, urls: Sequence[str]) -> list[str]:
        """Those whose sites have never been sent credentials."""
        if not (hosts := private_hosts(store := self.store())):
            return list(urls)

        @cache
        def is_private(site: str) -> bool:
            has_login = (known := store.index.site_id(site)) and store.sites[known].flags & SiteFlag.LOGIN
            return bool(has_login or EVERY_HOST in hosts or host_entry(hosts, site))

        return [url for url in urls if not is_private(split(url)[0])]

    def save_analysis(self, copy: Copy, result: Result) -> Result:
        result = self._results.put(copy.record, result, compares=False)
        self._results.save()
        return result

    def links(self, copy: Copy) -> list[str]:
        """Those that a crawl may follow."""
        with storage_errors((store := self.store()).directory):
            targets = list(dict.fromkeys(store.index.links(copy.record.id)))
            urls = store.index.urls(targets)
            return [urls[target] for target in targets if target in urls]

    def sitemaps(self, url: str) -> list[str]:
        """Those that the robots.txt of a page's site names."""
        store, site = self.store(), split(url)[0]
        body = (site_id := store.index.site_id(site)) and stored_robots(store.catalog, site_id)
        return sitemaps_in(ParsedRobots("*")[body], site) if body else []


def _likelihood(store: Store, page: Page) -> float:
    """From the change rate that the page's visits, and those of its site, have shown."""
    intervals, site = Intervals(*store.catalog.get("intervals", ())), store.sites[page.site_id]
    prior = freshness.site_rates(np.array([site.changes]), np.array([site.watched_seconds]), intervals)
    rate = freshness.change_rates(store.pages.gather([page.id]), prior, intervals).item()
    # Rates are capped at one change in the shortest interval, and a faster page is never current.
    return 0.0 if rate * intervals.shortest > 0.999 else exp(-rate * max(time.time() - page.last_visit, 0))
