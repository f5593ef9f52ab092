"""Rewriting the page store without its holes."""

import shutil
from pathlib import Path

from crawler.store.contents import body_key
from crawler.store.files import HEADER_SIZE, header, sync_path
from crawler.store.free_list import FreeList
from crawler.store.lock import no_backups
from crawler.store.page_store import MAGIC, PageStore
from crawler.store.problems import Progress
from crawler.store.record_file import RecordFile
from crawler.store.records import PAGE_CODEC, Page
from crawler.store.store import CONTENT, PAGES, Store, storage_errors

_BATCH = 1000


def compact(store: Store, progress: Progress) -> None:
    """The old files stay untouched until one commit switches to the new ones."""
    drafts = store.directory / f"{PAGES}.new", store.directory / f"{CONTENT}.new"
    with storage_errors(store.directory), no_backups(store.directory):
        for doc_id in store.versions.doc_ids():
            store.versions.trim(store.pages[doc_id])
        store.checkpoint()
        store.catalog.execute("SAVEPOINT drafts")  # the versions' new offsets commit with the switch
        try:
            content_end = _write_drafts(store, *drafts, progress)
        except BaseException:
            if store.catalog.in_transaction:
                store.catalog.execute("ROLLBACK TO drafts")
            for draft in reversed(drafts):
                draft.unlink(missing_ok=True)
            raise
        store.switch_files(content_end)
        progress("catalog", 0, 1)
        store.catalog.vacuum()
        progress("catalog", 1, 1)


def _write_drafts(store: Store, pages_path: Path, content_path: Path, progress: Progress) -> int:
    shutil.copyfile(store.directory / PAGES, pages_path)
    content_path.write_bytes(header(MAGIC))
    total = store.pages.count
    pages = RecordFile(pages_path, PAGE_CODEC, True, total, 0)
    content = PageStore(content_path, store.catalog, True, HEADER_SIZE)
    content.space = FreeList(HEADER_SIZE)

    def save(page: Page) -> None:
        pages.put(page)
        pages.apply(pages.take_images())
        pages.trim_cache()

    try:
        for first in range(1, total + 1, _BATCH):
            for doc_id in range(first, min(first + _BATCH, total + 1)):
                page = pages[doc_id]  # every checksum: a damaged record may own a body
                if page.headers_at or page.body_at:
                    _copy_content(page, store.content_file, content)
                    save(page)
            progress("pages", min(first + _BATCH - 1, total), total)
        # An original may come after its duplicates, so they follow once all have moved.
        for first, block in store.pages.scan():
            for index in ((block["body_at"] != 0) & (block["points_to"] != 0)).nonzero()[0].tolist():
                page = pages[first + index]
                page.body_at = pages[page.points_to].body_at
                save(page)
        for doc_id in store.versions.doc_ids():
            read = store.content_file.read_packed
            versions = store.versions.of(doc_id)
            store.versions.save(
                doc_id, [one._replace(at=content.write_packed(read(one.at, one.key))) for one in versions]
            )
        pages.sync()
        sync_path(content_path)
        sync_path(store.directory)
    finally:
        pages.close()
        content.close()
    return content.space.end


def _copy_content(page: Page, old: PageStore, new: PageStore) -> None:
    if page.headers_at:
        page.headers_at = new.write_packed(old.read_packed(page.headers_at, page.id))
    if page.body_at and not page.points_to:
        record = old.read_packed(page.body_at, body_key(page))
        again = old.pack(old.unpack(record), body_key(page), old.compression.newest)
        page.body_at = new.write_packed(min(record, again, key=len))
