"""Closing the holes in the tail of the page store, in place."""

from contextlib import suppress

import numpy as np

from crawler.errors import StoreDamagedError
from crawler.store.contents import body_key
from crawler.store.store import Store

_MOST_OVERHEAD = 1.03
_HOLES_LEFT = 0.01
_LONGEST_TAIL = 256 << 20


def defragment(store: Store) -> None:
    """Copy the tail's records past the end, so that its holes join, and then back. Each half is a commit."""
    store.commit()
    space = store.content_file.space
    live, start, passed = space.end - space.free_bytes, 0, 0
    if space.end <= _MOST_OVERHEAD * live or store.content_file.append_only:
        return
    for start in sorted(space.holes):
        passed += space.holes[start]
        if passed > _HOLES_LEFT * live:
            break
    if space.end - start <= _LONGEST_TAIL:
        for at_end in (True, False):
            _move(store, start, at_end)
            store.commit()


def _move(store: Store, start: int, at_end: bool) -> None:
    file, moved = store.content_file, dict[int, int]()

    def move(offset: int, key: int) -> int:
        if offset >= start and offset not in moved:
            try:
                moved[offset] = file.write_packed(file.read_packed(offset, key), at_end)
            except StoreDamagedError:
                return offset
            file.free(offset, key)
        return moved.get(offset, offset)

    for first, block in store.pages.scan():
        for index in np.flatnonzero(np.maximum(block["body_at"], block["headers_at"]) >= start).tolist():
            page = store.pages[first + index]
            page.body_at, page.headers_at = move(page.body_at, body_key(page)), move(page.headers_at, page.id)
            store.pages.dirty.add(page)
    for doc_id in store.versions.doc_ids():
        with suppress(StoreDamagedError):
            versions = store.versions.of(doc_id)
            if any(version.at >= start for version in versions):
                store.versions.save(doc_id, [one._replace(at=move(one.at, one.key)) for one in versions])
