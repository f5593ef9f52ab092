"""Removing the assets that pages have stopped using, such as an image whose URL is new every night."""

from collections.abc import Iterable

from crawler.errors import StoreDamagedError
from crawler.store import assets
from crawler.store.records import Page, PageFlag, State
from crawler.store.store import Store

UNUSED = "unused"  # the reason of an asset that was removed. It is fetched again if a page needs it


def remove_unused_assets(store: Store) -> None:
    """An asset stays while any page needs it, or a kept version of a page may have."""
    released, kept = _release(store)
    if not (candidates := _with_needs(store, released)):
        return
    for owner, needed in assets.all_needs(store):
        if owner not in candidates:
            kept.update(needed)
    for doc_id in sorted(candidates - _with_needs(store, kept)):
        asset = store.pages[doc_id]
        # One that is not barred is also linked, and one that is queued has its request to come.
        if (
            asset.flags & PageFlag.BARRED
            and asset.state == State.FETCHED
            and not asset.flags & PageFlag.REVISIT
        ):
            store.versions.rewrite(asset, ())
            store.contents.drop_body(asset)
            store.contents.put_headers(asset, b"")
            assets.forget_needs(store, asset)
            store.set_state(asset, State.EXCLUDED, UNUSED)


def _release(store: Store) -> tuple[set[int], set[int]]:
    """The assets that their pages have dropped: those that no version was shown with, and the others."""
    released: set[int] = set()
    kept: set[int] = set()
    for owner, dropped in assets.all_dropped(store):
        try:
            spans = [(version.first_seen, version.ended) for version in store.versions.of(owner)]
        except StoreDamagedError:  # `opic verify` reports it
            kept.update(dropped)
            continue
        still = {
            doc_id: at
            for doc_id, at in dropped.items()
            if any(start < at and store.pages[doc_id].first_visit <= end for start, end in spans)
        }
        kept.update(still)
        released.update(dropped.keys() - still.keys())
        if still != dropped:
            assets.set_dropped(store, owner, still)
    return released, kept


def _with_needs(store: Store, doc_ids: Iterable[int]) -> set[int]:
    """The assets among these, and all that they need in turn."""
    found: set[int] = set()
    stack = list(doc_ids)
    while stack:
        page: Page = store.pages[stack.pop()]
        if page.id not in found and page.flags & PageFlag.ASSET:
            found.add(page.id)
            stack += (asset.id for asset in assets.needed_by(store, page))
    return found
