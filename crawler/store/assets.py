"""Which assets each page or asset needs, and which it has stopped needing."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence

from crawler.store.records import Page, PageFlag, State
from crawler.store.store import Store

# Catalog entries, each followed by a doc id.
_NEEDED = "assets "
_DROPPED = "dropped assets "


def needed_by(store: Store, page: Page) -> list[Page]:
    """What the page needed at its last visit. A redirect needs its target."""
    doc_ids: Sequence[int] = ()
    if page.state == State.REDIRECTED:
        doc_ids = [page.points_to]
    elif page.body_at:
        doc_ids = array("I", store.catalog.get_bytes(_key(page)) or b"")
    return [store.pages[doc_id] for doc_id in doc_ids if 0 < doc_id <= store.pages.count]


def set_needed(store: Store, page: Page, assets: Sequence[Page], now: float) -> None:
    needed = array("I", [asset.id for asset in assets])
    if dropped := set(array("I", store.catalog.get_bytes(_key(page)) or b"")).difference(needed):
        set_dropped(store, page.id, _dropped_by(store, page.id) | dict.fromkeys(dropped, now))
    if needed:
        store.catalog.set_bytes(_key(page), needed.tobytes())
    else:
        store.catalog.delete(_key(page))


def forget_needs(store: Store, page: Page) -> None:
    store.catalog.delete(_key(page))


def all_needs(store: Store) -> Iterator[tuple[int, Sequence[int]]]:
    """The doc id of each page or asset that needs any, with those of its assets."""
    for owner in map(int, store.catalog.keys_after(_NEEDED)):
        yield owner, array("I", store.catalog.get_bytes(f"{_NEEDED}{owner}") or b"")


def all_dropped(store: Store) -> Iterator[tuple[int, dict[int, float]]]:
    """As `all_needs`, with the assets that each has stopped needing, and when."""
    for owner in map(int, store.catalog.keys_after(_DROPPED)):
        yield owner, _dropped_by(store, owner)


def set_dropped(store: Store, owner: int, dropped: Mapping[int, float]) -> None:
    if dropped:
        store.catalog.set(f"{_DROPPED}{owner}", list(dropped.items()))
    else:
        store.catalog.delete(f"{_DROPPED}{owner}")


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
    return f"{_NEEDED}{page.id}"


def _dropped_by(store: Store, owner: int) -> dict[int, float]:
    return dict(store.catalog.get(f"{_DROPPED}{owner}", []))
