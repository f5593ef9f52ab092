"""Opening a store, and the one commit that ties its files together."""

import errno
import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from crawler.errors import StoreDamagedError, StoreError, UsageError
from crawler.store import manifest, migrations, page_store
from crawler.store.buffers import LARGE, Buffers
from crawler.store.catalog import Catalog
from crawler.store.contents import Contents
from crawler.store.files import HEADER_SIZE, checked, checksummed, header, replace_file, sync_path
from crawler.store.index import Index
from crawler.store.lock import WriterLock, is_being_backed_up
from crawler.store.menus import Menus
from crawler.store.noise import Noise
from crawler.store.passages import StoredPassages
from crawler.store.record_file import RecordFile
from crawler.store.records import (
    FORMAT_VERSION,
    PAGE_CODEC,
    SITE_CODEC,
    STATE_NAMES,
    Page,
    PageFlag,
    Site,
    State,
    count_name,
)
from crawler.store.summaries import Summaries
from crawler.store.totals import Labels, Totals
from crawler.store.versions import Copy, Versions
from crawler.web.change_detection import ChangeRule

logger = logging.getLogger(__name__)

CATALOG = "catalog.db"
PAGES = "pages.rec"
SITES = "sites.rec"
CONTENT = "content.dat"
BLOOM = "seen.bloom"
JOBS = "jobs.db"  # of `opic serve`
MAGICS = {PAGES: PAGE_CODEC.magic, SITES: SITE_CODEC.magic, CONTENT: page_store.MAGIC}
SEALED = (CATALOG, CONTENT)
REPAIRING = "repairing"  # a catalog entry that keeps everything but a repair out

_CACHED_SITES = 20_000
_COMMIT_RECORDS = 12_000  # bounds the time for which a commit keeps the store from the crawl
_READ_TRIES = 20


@contextmanager
def storage_errors(directory: Path) -> Iterator[None]:
    """Turn what the disk and SQLite raise into errors that name the cause."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (OSError, sqlite3.DatabaseError) as error:
        code = getattr(error, "sqlite_errorname", "")
        if code == "SQLITE_FULL" or getattr(error, "errno", 0) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise StoreError(
                f"the disk is full at {directory}: make room, then run the same command"
            ) from error
        if code.startswith("SQLITE_IOERR"):
            raise StoreError(f"cannot write to {directory}: the disk is full or failing ({code})") from error
        if isinstance(error, OSError) or code.startswith(
            ("SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_BUSY")
        ):
            raise StoreError(f"cannot use the store {directory}: {error}") from error
        raise StoreDamagedError(f"{CATALOG}: {error}") from error


class Store(AbstractContextManager["Store"]):
    """Changes become durable together at `commit`, or not at all.

    A commit has three steps, so that a crawl can run the slow one on another thread: `stage`, `persist`,
    `finish`. Nothing may use the store between them. After any error, `abandon` it.
    """

    def __init__(
        self,
        directory: Path,
        *,
        write: bool = False,
        create: bool = False,
        lock: WriterLock | None = None,
        repairing: bool = False,
        buffers: Buffers = LARGE,
    ) -> None:
        self.directory = directory
        self.writable = write or create
        self.before_commit: list[Callable[[], None]] = []
        self.before_persist: list[Callable[[], None]] = []  # for what must be on the disk before a commit
        self.on_tally: Callable[[Page, int], None] | None = None  # hears of each change to the counts
        self.change_rule = ChangeRule()
        self.crashed = False
        self._buffers = buffers
        self._staged = (b"", b"")
        self._journal_bytes = 0
        self._committing = False
        self._closed = False
        self._open_files = ExitStack()
        self._held = ExitStack()
        if not create and not (directory / CATALOG).exists():
            raise UsageError(f"there is no store at {directory.absolute()}; name one with --store")
        with storage_errors(directory), ExitStack() as on_error:
            on_error.callback(self.abandon)
            if self.writable:
                self._lock(lock)
            self._check_manifest()
            self._open(repairing)
            on_error.pop_all()

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self.close()
        else:
            self.abandon()

    def add_site(self, name: str) -> Site:
        site = self.sites.put(Site(self.sites.count + 1))
        self.index.add_site(site.id, name)
        return site

    def site_named(self, name: str) -> Site:
        site_id = self.index.site_id(name)
        return self.sites[site_id] if site_id else self.add_site(name)

    def add_page(self, site_id: int, fingerprint: int, path: str) -> Page:
        # `put` and `tally` written out, as this runs for every new URL.
        pages, sites, counts = self.pages, self.sites, self.totals.counts
        site = sites.cache.get(site_id) or sites[site_id]
        pages.count = doc_id = pages.count + 1
        pages.cache[doc_id] = page = Page(doc_id, site_id, fingerprint)
        pages.dirty.add(page)
        self.index.add_page(page, path)
        counts["queued"] = counts.get("queued", 0) + 1
        site.queued += 1
        sites.dirty.add(site)
        return page

    def set_state(self, page: Page, state: State, reason: str = "") -> None:
        self.tally(page, -1)
        page.state, page.reason = state, self.labels.number(reason)
        self.tally(page, 1)
        self.pages.dirty.add(page)

    def set_asset(self, page: Page, is_asset: bool) -> None:
        """Make a page an asset, or the reverse. Its body is stored anew, as the two never share one."""
        if bool(page.flags & PageFlag.ASSET) == is_asset:
            return
        body = self.contents.body(page) if page.body_at else None
        if body is not None:
            self.contents.drop_body(page)
        self.tally(page, -1)
        page.flags = (
            page.flags | PageFlag.ASSET if is_asset else page.flags & ~(PageFlag.ASSET | PageFlag.BARRED)
        )
        self.tally(page, 1)
        self.pages.dirty.add(page)
        if body is not None:
            self.contents.put_body(page, body)
            self.passages.keep(page)

    def tally(self, page: Page, step: int) -> None:
        """Count a page in, or out of, the totals and its site's record, which counts only queued assets."""
        if self.on_tally:
            self.on_tally(page, step)
        name, site, counts = count_name(page.state, page.flags), self.sites[page.site_id], self.totals.counts
        key = f"{name}:{self.labels[page.reason]}" if page.reason else name
        counts[key] = counts.get(key, 0) + step
        if page.state == State.QUEUED or not page.flags & PageFlag.ASSET:
            name = STATE_NAMES[page.state]
            setattr(site, name, getattr(site, name) + step)
            self.sites.dirty.add(site)

    def read_content(self, page: Page) -> tuple[Page, bytes, bytes | None]:
        """A page's record, headers and body, agreeing with each other even while a crawl replaces them."""
        for tries_left in reversed(range(_READ_TRIES)):
            try:
                return page, self.contents.headers(page), self.contents.body(page) if page.body_at else None
            except StoreDamagedError:
                if self.writable or not tries_left:
                    raise
                tried, current = (page.body_at, page.headers_at, page.digest), self.is_current
                if not current:
                    self.reopen()
                page = self.pages[page.id]
                if current and tried == (page.body_at, page.headers_at, page.digest):
                    raise
        raise AssertionError

    def read_copies(self, page: Page, strictly: bool = False) -> tuple[Page, list[Copy]]:
        """A page's record and its copies, newest first, even while a crawl replaces them.

        A damaged copy is left out with a warning, unless `strictly`.
        """
        for tries_left in reversed(range(_READ_TRIES)):
            try:
                page = self.pages[page.id]
                return page, self.versions.copies(page)
            except StoreDamagedError as error:
                if not self.is_current and tries_left:
                    self.reopen()
                elif strictly or not (whole := self.versions.copies(page, skips_damage=True)):
                    raise
                else:
                    logger.warning("Some copies of %s cannot be read: %s", self.index.url(page), error)
                    return page, whole
        raise AssertionError

    def summarise(self) -> None:
        """Make anew what rankings need. It reads the bodies whose passages are missing."""
        self.passages.keep_missing(self.commit)
        self.menus.survey_all(self.commit)
        self.commit()
        self.summaries.rebuild(self.commit)

    def reopen(self) -> None:
        """Catch up with the last commit. Scans under way keep the old files, which close with them."""
        self._open_files.pop_all()
        self._open_records()

    @property
    def is_current(self) -> bool:
        """Whether no other process has committed since this one opened or reopened the store."""
        return bool(self.catalog.value("PRAGMA data_version") == self._data_version)

    @property
    def commit_due(self) -> bool:
        """Whether enough changes have piled up to commit early."""
        content = self.content_file
        return (
            len(self.pages.dirty) + len(self.sites.dirty) > _COMMIT_RECORDS
            or content.freed_bytes > max(content.space.end // 32, 1 << 14)
            or content.compression.training_due
        )

    def commit(self) -> None:
        self.stage()
        self.persist()
        self.finish()

    def stage(self) -> None:
        if self._committing or not self.catalog.in_transaction:
            raise StoreError(f"a write to {self.directory} failed; the store keeps its last commit")
        self._committing = True
        for flush in self.before_commit:
            flush()
        self.content_file.stage()
        self.totals.pages, self.totals.sites = self.pages.count, self.sites.count
        self.totals.content_end = self.content_file.space.end
        self.totals.commits += bool(self.pages.dirty)
        self.catalog.set("totals", asdict(self.totals))

    def persist(self) -> None:
        for sync in self.before_persist:
            sync()
        if self._journal_bytes > self._buffers.journal_bytes and not is_being_backed_up(self.directory):
            self.pages.sync()
            self.sites.sync()
            self.catalog.execute("DELETE FROM journal")
            self._journal_bytes = 0
        if page_images := self.pages.take_images():
            self.summaries.update(*self.pages.changes_in(page_images))
        self._staged = (page_images, self.sites.take_images())
        if any(self._staged):
            self.catalog.execute("INSERT INTO journal VALUES (NULL, ?, ?)", [*map(checksummed, self._staged)])
            self._journal_bytes += sum(map(len, self._staged))
        if self.content_file.compression.training_due:
            self.content_file.compression.train()
        self.content_file.sync()
        self.catalog.commit()

    def finish(self) -> None:
        for records, entry in zip(self._record_files, self._staged, strict=True):
            records.apply(entry)
            records.trim_cache()
        self.content_file.release_space(is_being_backed_up(self.directory))
        self._committing = False

    def switch_files(self, content_end: int) -> None:
        """After a `checkpoint`, make the synced `.new` files the store's own."""
        self._committing = True
        self.totals.switching, self.totals.content_end = True, content_end
        self.catalog.execute("DELETE FROM holes")
        self.catalog.set("totals", asdict(self.totals))
        self.catalog.commit()
        self.reopen()

    def checkpoint(self) -> None:
        """Commit, and leave the record files complete and, unless a backup needs it, the journal empty."""
        self.commit()
        self._journal_bytes = self._buffers.journal_bytes + 1
        self.commit()

    def close(self) -> None:
        with storage_errors(self.directory), self._held, self._open_files:
            was_open, self._closed = not self._closed, True
            if self.writable and was_open:
                self.checkpoint()
                # Everything is committed, and a store without a manifest is whole.
                with suppress(OSError, sqlite3.OperationalError):
                    settled = self.catalog.empty_log()
                    self.catalog.close()
                    manifest.write(self.directory, [name for name in SEALED if settled or name != CATALOG])

    def abandon(self) -> None:
        """Close without committing, as a crash would."""
        self._closed = True
        self._open_files.close()
        self._held.close()

    def _lock(self, lock: WriterLock | None) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        if lock is None:
            self._held.callback(WriterLock(self.directory).release)

    def _check_manifest(self) -> None:
        """Refuse a catalog that changed while closed, as not every row has a checksum."""
        if CATALOG in manifest.broken(self.directory, [CATALOG], quick=not self.writable):
            Catalog(self.directory / CATALOG, writable=False).close()  # a newer format is not damage
            raise StoreDamagedError(f"{CATALOG} has changed since it was closed")

    def _open(self, repairing: bool) -> None:
        self.catalog = Catalog(self.directory / CATALOG, self.writable, self._buffers.catalog_bytes)
        self._held.callback(self.catalog.close)
        created = not self.catalog.version
        if created:
            self._create()
        elif self.catalog.get(REPAIRING) and not repairing:
            raise StoreDamagedError("a repair has not finished")
        self.index = Index(self.catalog)
        self.labels = Labels(self.catalog)
        self._open_records()
        if self.writable:
            self.crashed = not manifest.remove(self.directory) and not created
            migrations.upgrade(self.catalog)
            if not self.totals.summarised and not repairing:
                self.summarise()

    def _create(self) -> None:
        if (self.directory / PAGES).exists() and (self.directory / PAGES).stat().st_size > HEADER_SIZE:
            raise StoreDamagedError(f"{CATALOG} is missing or empty")
        if not self.writable:
            raise UsageError(f"the store at {self.directory.absolute()} holds nothing yet")
        for name, magic in MAGICS.items():
            replace_file(self.directory / name, header(magic))
        self.catalog.create_tables()
        self.catalog.set("totals", asdict(Totals(summarised=True)))
        self.catalog.commit()

    @property
    def _record_files(self) -> tuple[RecordFile[Any], RecordFile[Any]]:
        return self.pages, self.sites

    def _open_records(self) -> None:
        for _ in range(0 if self.writable else 2):
            with suppress(StoreDamagedError, FileNotFoundError):  # `compact` may be renaming the files
                return self._load_records()
        return self._load_records()

    def _load_records(self) -> None:
        catalog, writable = self.catalog, self.writable
        self._data_version = catalog.value("PRAGMA data_version")
        catalog.read_version()  # a writer may have upgraded it
        # Totals come first: whatever they count is then in the journal or already in the files.
        totals = self.totals = Totals(**catalog.get("totals", {}))
        totals.summarised &= catalog.version == FORMAT_VERSION
        self.pages = RecordFile(
            self._path(PAGES), PAGE_CODEC, writable, totals.pages, self._buffers.page_records
        )
        self._open_files.callback(self.pages.close)
        self.sites = RecordFile(self._path(SITES), SITE_CODEC, writable, totals.sites, _CACHED_SITES)
        self._open_files.callback(self.sites.close)
        self.content_file = page_store.PageStore(self._path(CONTENT), catalog, writable, totals.content_end)
        self._open_files.callback(self.content_file.close)
        if writable and is_being_backed_up(self.directory):
            self.content_file.release_space(for_backup=True)
        self.contents = Contents(catalog, self.pages, self.content_file, totals)
        self.versions = Versions(catalog, self.contents, self.content_file)
        self.passages = StoredPassages(catalog, self.pages, self.index, self.contents, self.labels)
        self.menus = Menus(catalog, self.pages, self.sites, self.index, self.passages)
        self.noise = Noise(catalog)
        self.summaries = Summaries(catalog, self.pages, self.sites, totals)
        for entries in catalog.execute("SELECT pages, sites FROM journal ORDER BY seq").fetchall():
            for records, entry in zip(self._record_files, entries, strict=True):
                (records.apply if writable else records.overlay)(checked(entry, "the journal"))
                self._journal_bytes += len(entry)
        if writable and totals.switching:
            totals.switching = self._committing = False
            self.commit()

    def _path(self, name: str) -> Path:
        """Where a file lies, allowing for a `compact` that was cut short."""
        path, replacement = self.directory / name, self.directory / f"{name}.new"
        if not replacement.exists():
            return path
        if not self.writable:
            return replacement if self.totals.switching else path
        if self.totals.switching:
            replacement.replace(path)
            sync_path(self.directory)
        else:
            replacement.unlink()
        return path
