"""A site's menu: the pages that most of its pages link to. They did not earn those links.

A crawl surveys it now and then, and marks the pages' records, so that a ranking need not read any links.
"""

from array import array
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from crawler.errors import StoreDamagedError
from crawler.store.catalog import Catalog
from crawler.store.index import Index
from crawler.store.passages import StoredPassages
from crawler.store.record_file import RecordFile
from crawler.store.records import Page, Site

LEAST_SAMPLE = 4
_SAMPLE = 30
_SAMPLED_AMONG = 600
_SITE_WIDE = 0.7
_BATCH = 2000


def common(sets: list[set[int]], share: float) -> frozenset[int]:
    """What at least this share of the sets have, if there are enough of them to tell."""
    if len(sets) < LEAST_SAMPLE:
        return frozenset()
    counts: Counter[int] = Counter()
    for members in sets:
        counts.update(members)
    return frozenset(member for member, count in counts.items() if count >= share * len(sets))


@dataclass(eq=False, repr=False)
class Menus:
    _catalog: Catalog
    _pages: RecordFile[Page]
    _sites: RecordFile[Site]
    _index: Index
    _passages: StoredPassages

    def sample_of(self, site_id: int) -> list[Page]:
        """Some of the site's earliest pages, chosen by the hash of their URLs."""
        pages = [page for page in self._passages.pages_of(site_id, 0, _SAMPLED_AMONG) if not page.points_to]
        return sorted(pages, key=lambda page: page.fingerprint)[:_SAMPLE]

    def find(self, site_id: int) -> set[int]:
        """The doc ids of the site's menu. A page without links, such as a PDF, has no say in it."""
        links_of = self._index.undamaged_links
        linked = [{page.id, *links} for page in self.sample_of(site_id) if (links := links_of(page.id))]
        return {page.id for page in self._pages.whole(common(linked, _SITE_WIDE)) if page.site_id == site_id}

    def keep_up(self, page: Page) -> None:
        """Call when a page's links are stored. It surveys when the site has doubled, and once a refresh."""
        fetched = self._sites[page.site_id].fetched
        if fetched >= LEAST_SAMPLE and not (page.id % fetched if page.visits > 1 else fetched & fetched - 1):
            self.survey(page.site_id)

    def survey(self, site_id: int) -> None:
        key, menu, before = f"menu {site_id}", self.find(site_id), set[int]()
        with suppress(StoreDamagedError):
            before = set(array("I", self._catalog.get_bytes(key) or b""))
        for found in self._pages.whole(menu | before):
            if found.in_menu != (found.id in menu):
                self._pages[found.id].in_menu = int(found.id in menu)
                self._pages.dirty.add(self._pages[found.id])
        if menu != before:
            self._catalog.set_bytes(key, array("I", sorted(menu)).tobytes())

    def survey_all(self, commit: Callable[[], None]) -> None:
        for first, block in self._sites.scan():
            for site_id in ((block["fetched"] >= LEAST_SAMPLE).nonzero()[0] + first).tolist():
                self.survey(site_id)
                if len(self._pages.dirty) >= _BATCH:
                    commit()
