"""From a doc id to a page's record, and on along its redirects, even while a crawl adds pages."""

from collections.abc import Iterator

from crawler.errors import StoreDamagedError
from crawler.store.records import Page, State
from crawler.store.store import Store


def page_at(store: Store, doc_id: int) -> Page:
    """A page's record, even if a running crawl added it after this reader opened the store."""
    if doc_id > store.pages.count and not store.writable:
        store.reopen()
    if doc_id > store.pages.count:
        raise StoreDamagedError(f"page {doc_id} has no record")
    return store.pages[doc_id]


def along_redirects(store: Store, page: Page) -> Iterator[Page]:
    """The page, and then each that its redirects lead to. A loop ends at the first page that comes again."""
    passed = set()
    yield page
    while page.state == State.REDIRECTED and page.points_to and page.id not in passed:
        passed.add(page.id)
        yield (page := page_at(store, page.points_to))
