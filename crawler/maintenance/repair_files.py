"""The first stage of a repair: making a damaged store one that can be opened."""

import os
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path

from crawler.errors import StoreDamagedError
from crawler.maintenance.repair_catalog import UNREADABLE, record_count, repair_catalog
from crawler.maintenance.verify import CHECKSUMMED
from crawler.store import manifest
from crawler.store.catalog import Catalog
from crawler.store.files import HEADER_SIZE, checked, header, open_with_header, sync_path
from crawler.store.problems import Progress
from crawler.store.record_file import RecordFile
from crawler.store.records import PAGE_CODEC, SITE_CODEC
from crawler.store.schema import DERIVED, TABLES
from crawler.store.store import CATALOG, CONTENT, MAGICS, PAGES, REPAIRING, SITES
from crawler.store.totals import Totals

_DAMAGE = (StoreDamagedError, *UNREADABLE)


def make_openable(directory: Path, progress: Progress) -> list[str]:
    """Call with the lock held. Leaves the derived tables empty and the store marked as under repair."""
    bad_headers = [name for name in MAGICS if not _has_header(directory, name)]
    done = [] if _catalog_is_whole(directory) else [repair_catalog(directory, progress)]
    manifest.remove(directory)
    with closing(Catalog(directory / CATALOG, writable=True)) as catalog:
        catalog.create_tables()
        catalog.set(REPAIRING, True)
        for table in DERIVED:
            catalog.execute(f"DELETE FROM {table}")
        done += _drop_damaged_rows(catalog)
        catalog.commit()
        totals = Totals(**catalog.get("totals", {}))
        _finish_compact(directory, totals, known=catalog.get("totals") is not None)
        for name in bad_headers:
            with os.fdopen(os.open(directory / name, os.O_RDWR | os.O_CREAT, 0o666), "r+b") as file:
                file.write(header(MAGICS[name]))
            sync_path(directory / name)
            done.append(f"rewrote the header of {name}")
        done += _apply_journal(directory, catalog)
        totals.pages = max(totals.pages, record_count(directory / PAGES))
        totals.sites = max(totals.sites, record_count(directory / SITES))
        totals.content_end = max((directory / CONTENT).stat().st_size, HEADER_SIZE)
        totals.summarised = False
        catalog.set("totals", asdict(totals))
        catalog.commit()
    return done


def _has_header(directory: Path, name: str) -> bool:
    """Raises if the header is whole and names a newer format."""
    try:
        os.close(open_with_header(directory / name, MAGICS[name], writable=False))
    except StoreDamagedError:
        return False
    return True


def _catalog_is_whole(directory: Path) -> bool:
    if CATALOG in manifest.broken(directory, [CATALOG]) or not (directory / CATALOG).exists():
        return False
    try:
        with closing(Catalog(directory / CATALOG, writable=False)) as catalog:
            for table in filter(catalog.has, TABLES):
                catalog.value(f"SELECT 1 FROM {table}")
            return bool(catalog.version) and not catalog.faults()
    except _DAMAGE:
        return False


def _drop_damaged_rows(catalog: Catalog) -> list[str]:
    done = []
    for table, (key, column) in CHECKSUMMED.items():
        damaged = []
        for name, blob in catalog.execute(f"SELECT {key}, {column} FROM {table}"):
            try:
                checked(blob, table)
            except StoreDamagedError:
                damaged.append((name,))
        catalog.many(f"DELETE FROM {table} WHERE {key} = ?", damaged)
        if damaged:
            done.append(f"dropped damaged rows of the table {table}: {len(damaged):,}")
    return done


def _finish_compact(directory: Path, totals: Totals, known: bool) -> None:
    # The records' file is written first and renamed first, so content alone is left only by a switch.
    switching = totals.switching if known else not (directory / f"{PAGES}.new").exists()
    for name in (PAGES, CONTENT) if switching else (CONTENT, PAGES):
        with suppress(FileNotFoundError):
            draft = directory / f"{name}.new"
            draft.replace(directory / name) if switching else draft.unlink()
    sync_path(directory)
    totals.switching = False


def _apply_journal(directory: Path, catalog: Catalog) -> list[str]:
    done = []
    with (
        closing(RecordFile(directory / PAGES, PAGE_CODEC, True, 0, 0)) as pages,
        closing(RecordFile(directory / SITES, SITE_CODEC, True, 0, 0)) as sites,
    ):
        for number, page_images, site_images in catalog.walk("journal", "pages, sites"):
            for apply, images in ((pages.apply, page_images), (sites.apply, site_images)):
                try:
                    apply(checked(images, "the journal"))
                except StoreDamagedError:
                    done.append(f"skipped the damaged journal entry {number}")
        pages.sync()
        sites.sync()
    catalog.execute("DELETE FROM journal")
    return done
