"""Which assets each page or asset needs."""

from array import array
from collections.abc import Iterable, Iterator, Sequence

from crawler.store.records import Page, PageFlag, State
from crawler.store.store import Store


def needed_by(store: Store, page: Page) -> list[Page]:
    """What the page needed at its last visit. A redirect needs its target."""
    doc_ids: Sequence[int] = ()
    if page.state == State.REDIRECTED:
        doc_ids = [page.points_to]
    elif page.body_at:
        doc_ids = array("I", store.catalog.get_bytes(_key(page)) or b"")
    return [store.pages[doc_id] for doc_id in doc_ids if 0 < doc_id <= store.pages.count]


def set_needed(store: Store, page: Page, assets: Sequence[Page]) -> None:
    if assets:
        store.catalog.set_bytes(_key(page), array("I", [asset.id for asset in assets]).tobytes())
    else:
        store.catalog.execute("DELETE FROM meta WHERE key = ?", (_key(page),))


def with_assets(store: Store, pages: Iterable[Page]) -> Iterator[Page]:
    """Each page, followed by the stored responses that it needs. None comes twice."""
    seen: set[int] = set()
    for first in pages:
        stack = [first]
        while stack:
            page = stack.pop()
            if page.id not in seen:
                seen.add(page.id)
                yield page
                is_page_redirect = page is first and page.state == State.REDIRECTED
                stack += [] if is_page_redirect else filter(_is_shown, reversed(needed_by(store, page)))


def _is_shown(page: Page) -> bool:
    return page.state in (State.FETCHED, State.REDIRECTED) and not page.flags & PageFlag.NOINDEX


def _key(page: Page) -> str:
    return f"assets {page.id}"
