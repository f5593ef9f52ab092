"""What a page's value needs, kept as it is stored: its passages, and in its record how much text it has."""

import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from math import ceil

from crawler.errors import StoreDamagedError
from crawler.store.catalog import Catalog
from crawler.store.contents import Contents
from crawler.store.files import checked, checksummed
from crawler.store.index import Index
from crawler.store.record_file import RecordFile
from crawler.store.records import FULL_AMOUNT, Page, PageFlag, State
from crawler.store.totals import Labels
from crawler.web import documents
from crawler.web.headers import header_value
from crawler.web.passages import Passages, is_prose, read_passages

FULL_BYTES = 1000  # about 200 words
_LEAST_AMOUNT = 0.1  # labels and figures are no running text, but are worth something
_DOCUMENT_WORTH = 0.3  # the crawl does not read its text
_HEAD = struct.Struct("<4sIB")  # the start of the body's digest, then `Passages.size` and `parameters`
_NONE = Passages(0, 0, b"")
_BATCH = 2000


def may_be_home(page: Page) -> bool:
    return page.state == State.FETCHED and not page.flags & (PageFlag.NOINDEX | PageFlag.ASSET)


@dataclass(eq=False, repr=False)
class StoredPassages:
    """Where a page has no row, as in a store of an earlier format, its body is read instead."""

    _catalog: Catalog
    _pages: RecordFile[Page]
    _index: Index
    _contents: Contents
    _labels: Labels

    def keep(self, page: Page, passages: Passages | None = None) -> None:
        """Call when a page has been stored. Without its `passages`, its body is read again."""
        if may_be_home(page):
            passages = passages or self._read(page)
            data = _HEAD.pack(page.digest, passages.size, passages.parameters) + passages.marks
            row = page.site_id, page.id, checksummed(data)
            self._catalog.execute("REPLACE INTO passages VALUES (?, ?, ?)", row)
            page.amount = self._amount(page, passages)
            self._pages.dirty.add(page)

    def keep_missing(self, commit: Callable[[], None]) -> None:
        for first, block in self._pages.scan():
            for doc_id in ((block["state"] == State.FETCHED).nonzero()[0] + first).tolist():
                if (page := self._pages.read(doc_id)) and not self._stored(page):
                    self.keep(self._pages[doc_id])
                if len(self._pages.dirty) >= _BATCH:
                    commit()

    def of(self, page: Page) -> Passages:
        return self._stored(page) or self._read(page)

    def amount(self, page: Page) -> float:
        """The most that the page can be worth, from 0 to 1, given the size of its text."""
        return (page.amount or self._amount(page, self.of(page))) / FULL_AMOUNT

    def doc_ids(self, site_id: int, after: int, most: int) -> list[int]:
        """The site's first doc ids after one. Their pages may be homes, or in an older store are any."""
        table = "passages" if self._catalog.has("passages") else "urls"
        query = f"SELECT doc_id FROM {table} WHERE site_id = ? AND doc_id > ? ORDER BY doc_id LIMIT ?"
        return [doc_id for (doc_id,) in self._catalog.execute(query, (site_id, after, most))]

    def pages_of(self, site_id: int, after: int, most: int) -> list[Page]:
        return list(filter(may_be_home, self._pages.whole(self.doc_ids(site_id, after, most))))

    def _amount(self, page: Page, passages: Passages) -> int:
        if is_prose(media_type := self._labels[page.media_type]):
            share = min(max(passages.size / FULL_BYTES, _LEAST_AMOUNT), 1)
        else:
            share = _DOCUMENT_WORTH * (media_type in documents.TYPES) * min(page.length / FULL_BYTES, 1)
        return max(ceil(share * FULL_AMOUNT), 1)

    def _stored(self, page: Page) -> Passages | None:
        query, key = "SELECT data FROM passages WHERE site_id = ? AND doc_id = ?", (page.site_id, page.id)
        if self._catalog.has("passages") and (blob := self._catalog.value(query, key)):
            with suppress(StoreDamagedError):
                data = checked(blob, "a page's passages")
                digest, size, parameters = _HEAD.unpack_from(data)
                if page.digest.startswith(digest):  # a running crawl may have stored another body
                    return Passages(size, parameters, data[_HEAD.size :])
        return None

    def _read(self, page: Page) -> Passages:
        """A damaged body counts as empty, so that it cannot stop the ranking of other pages."""
        if page.body_at and is_prose(media_type := self._labels[page.media_type]):
            with suppress(StoreDamagedError):
                content_type = header_value(self._contents.headers(page), "content-type")
                return read_passages(
                    self._index.url(page), self._contents.body(page), media_type, content_type
                )
        return _NONE
