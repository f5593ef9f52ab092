"""Pages' bodies and headers, with each distinct body stored once."""

from collections.abc import Callable
from hashlib import sha256
from zlib import crc32

from crawler.errors import StoreDamagedError
from crawler.store import changes
from crawler.store.catalog import Catalog
from crawler.store.compression import HEADERS
from crawler.store.page_store import PageStore
from crawler.store.record_file import RecordFile
from crawler.store.records import NO_DIGEST, Page, PageFlag, State
from crawler.store.totals import Totals
from crawler.web.outcome import PackedBody


def digest_of(body: bytes) -> bytes:
    return sha256(body).digest()[:16]


def digest_key(page: Page) -> int:
    return int.from_bytes(page.digest[:6], "big", signed=True)


def body_key(page: Page) -> int:
    return crc32(page.digest)


def claim(page: Page) -> int:
    """How strong a page's claim is to be the original of identical pages, by rel=canonical."""
    if page.canonical:
        return 2 if page.canonical == page.id else 0
    return 1 if page.flags & PageFlag.NAMED else 0


class Contents:
    """An original owns a body; its duplicates point to it and share its offset.

    When an original loses its body, a duplicate becomes the owner, so no bytes move.
    """

    def __init__(self, catalog: Catalog, pages: RecordFile[Page], file: PageStore, totals: Totals) -> None:
        self.digest: Callable[[bytes], bytes] = digest_of
        self._catalog = catalog
        self._pages = pages
        self._file = file
        self._totals = totals

    def body(self, page: Page) -> bytes:
        return self._file.read(page.body_at, body_key(page))

    def packed_body(self, page: Page) -> PackedBody:
        return PackedBody(page.digest, page.length, *self._file.read_compressed(page.body_at, body_key(page)))

    def unpack(self, packed: PackedBody) -> bytes:
        return self._file.compression.decompress(packed.data, packed.dictionary)

    def headers(self, page: Page) -> bytes:
        """The response's status line and headers, as they were received."""
        return self._file.read(page.headers_at, page.id) if page.headers_at else b""

    def check_body(self, page: Page) -> int:
        """Hold a body to its record's length and digest. Return the bytes that it takes in the file."""
        record = self._file.read_packed(page.body_at, body_key(page))
        body = self._file.unpack(record)
        if len(body) != page.length or self.digest(body) != page.digest:
            raise StoreDamagedError("the body has another length or digest than its record")
        return len(record)

    def check_headers(self, page: Page) -> int:
        return len(self._file.read_packed(page.headers_at, page.id))

    def holds(self, page: Page, body: bytes) -> bool:
        if not page.body_at or page.length != len(body):
            return False
        try:
            return self.body(page) == body
        except StoreDamagedError:
            return False

    def put_headers(self, page: Page, head: bytes) -> None:
        if page.headers_at:
            self._file.free(page.headers_at, page.id)
        page.headers_at = self._file.write(head, page.id, HEADERS) if head else 0
        self._pages.dirty.add(page)

    def put_body(
        self, page: Page, body: bytes, packed: PackedBody | None = None, *, may_be_duplicate: bool = True
    ) -> None:
        self.drop_body(page)
        page.digest, page.length = (
            (packed.digest, packed.length) if packed else (self.digest(body), len(body))
        )
        self._totals.body_bytes += page.length
        if may_be_duplicate and (original := self._find_original(page, body, packed)):
            page.points_to, page.body_at = original.id, original.body_at
            self._catalog.execute("INSERT INTO duplicates VALUES (?, ?)", (original.id, page.id))
            self.count_duplicate(page, 1)
        else:
            if packed:
                page.body_at = self._file.write_compressed(packed.data, body_key(page), packed.dictionary)
            else:
                page.body_at = self._file.write(body, body_key(page), self._file.compression.newest)
            if self._file.compression.count_body():
                self._file.compression.sample(body or (self.unpack(packed) if packed else b""))
            self._catalog.execute("INSERT INTO originals VALUES (?, ?)", (digest_key(page), page.id))

    def drop_body(self, page: Page) -> None:
        if page.flags & PageFlag.NAMED:
            named = self._pages[page.points_to] if page.state == State.REDIRECTED and page.points_to else page
            if named.text_hash:
                changes.text_lost(self._catalog, named.text_hash)
        if page.body_at and page.points_to:
            self._catalog.execute(
                "DELETE FROM duplicates WHERE original = ? AND doc_id = ?", (page.points_to, page.id)
            )
            self.count_duplicate(page, -1)
        elif page.body_at:
            self._catalog.execute(
                "DELETE FROM originals WHERE digest = ? AND doc_id = ?", (digest_key(page), page.id)
            )
            if not self._hand_over(page):
                self._file.free(page.body_at, body_key(page))
        if page.text_hash:
            row = page.site_id, page.text_hash, page.id
            self._catalog.execute("DELETE FROM texts WHERE site_id = ? AND hash = ? AND doc_id = ?", row)
        if page.amount:
            self._catalog.execute(
                "DELETE FROM passages WHERE site_id = ? AND doc_id = ?", (page.site_id, page.id)
            )
        self._totals.body_bytes -= page.length
        page.body_at = page.points_to = page.length = page.canonical = page.text_hash = page.amount = 0
        page.digest = NO_DIGEST
        self._pages.dirty.add(page)

    def make_original(self, page: Page) -> None:
        """Let a duplicate change places with its original."""
        former = self._pages[page.points_to]
        self._catalog.execute(
            "DELETE FROM originals WHERE digest = ? AND doc_id = ?", (digest_key(former), former.id)
        )
        self._hand_over(former, page)
        former.points_to = page.id
        self._pages.dirty.add(former)
        self._catalog.execute("INSERT INTO duplicates VALUES (?, ?)", (page.id, former.id))
        self.count_duplicate(former, 1)
        changes.touched(self._catalog, former)

    def count_duplicate(self, page: Page, step: int) -> None:
        if not page.flags & PageFlag.ASSET:
            self._totals.duplicates += step

    def _find_original(self, page: Page, body: bytes, packed: PackedBody | None) -> Page | None:
        query = "SELECT doc_id FROM originals WHERE digest = ?"
        for (doc_id,) in self._catalog.execute(query, (digest_key(page),)).fetchall():
            other = self._pages[doc_id]
            # An original that is noindex or an asset would keep an indexable copy out of the export.
            alike = not (other.flags ^ page.flags) & (PageFlag.NOINDEX | PageFlag.ASSET)
            if alike and other.digest == page.digest:
                body = self.unpack(packed) if packed and not body else body
                if self.holds(other, body):
                    return other
        return None

    def _hand_over(self, original: Page, successor: Page | None = None) -> bool:
        query = "SELECT doc_id FROM duplicates WHERE original = ? ORDER BY doc_id"
        copies = [
            self._pages[doc_id] for (doc_id,) in self._catalog.execute(query, (original.id,)).fetchall()
        ]
        if not copies:
            return False
        successor = successor or max(copies, key=claim)
        for copy in copies:
            copy.points_to = 0 if copy is successor else successor.id
        self._pages.dirty.update(copies)
        self._catalog.execute(
            "DELETE FROM duplicates WHERE original = ? AND doc_id = ?", (original.id, successor.id)
        )
        self._catalog.execute(
            "UPDATE duplicates SET original = ? WHERE original = ?", (successor.id, original.id)
        )
        self._catalog.execute("INSERT INTO originals VALUES (?, ?)", (digest_key(successor), successor.id))
        self.count_duplicate(successor, -1)
        changes.touched(self._catalog, successor)
        return True
