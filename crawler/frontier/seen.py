"""The index of seen URLs: from a URL to its page record."""

from collections.abc import Iterable

from crawler.frontier.bloom import SeenFilter
from crawler.store.index import fingerprint
from crawler.store.records import Page
from crawler.store.store import Store
from crawler.web.urls import split

_RECENT_URLS = 60_000


class Seen:
    """Looks in a cache of recent URLs, then the Bloom filter, then the exact index."""

    def __init__(self, store: Store) -> None:
        self.filter = SeenFilter(store)
        self._store = store
        self._recent: dict[str, int] = {}
        store.before_commit.append(self.filter.catch_up)

    def find_or_add(self, url: str) -> tuple[Page, bool]:
        """The URL's record, and whether it has just been created."""
        known = self._store.pages.count
        page = self.page(url)
        return page, page.id > known

    def find(self, url: str) -> Page | None:
        doc_id = self._recent.get(url) or self._store.index.find(url)
        return self._store.pages[doc_id] if doc_id else None

    def pages(self, urls: Iterable[str]) -> list[Page]:
        """`page` for each URL, without a call for those that are cached."""
        recent, cached = self._recent.get, self._store.pages.cache.get
        return [cached(recent(url, 0)) or self.page(url) for url in urls]

    def page(self, url: str) -> Page:
        """The URL's record. A new one gets an id above all earlier ones."""
        store = self._store
        if doc_id := self._recent.get(url):
            return store.pages.cache.get(doc_id) or store.pages[doc_id]
        name, path = split(url)
        site_id, mark = store.index.site_id(name) or store.add_site(name).id, fingerprint(url)
        if not self.filter.is_new(site_id, mark) and (doc_id := store.index.doc_id(site_id, mark, path)):
            page = store.pages[doc_id]
        else:
            page = store.add_page(site_id, mark, path)
            self.filter.add(page.id, site_id, mark)
        if len(self._recent) >= _RECENT_URLS:
            self._recent.clear()
        self._recent[url] = page.id
        return page
