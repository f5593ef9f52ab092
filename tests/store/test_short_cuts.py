"""What is done for speed must agree with the plain way."""

import os
from contextlib import closing

import pytest

from crawler.errors import StoreDamagedError
from crawler.export.rows import page_row
from crawler.export.selection import Selection
from crawler.export.sorting import best_first
from crawler.frontier.bloom import SeenFilter
from crawler.store import manifest
from crawler.store.catalog import Catalog
from crawler.store.index import fingerprint
from crawler.store.store import Store
from tests.store.crawls import flip, problems, quiet


@pytest.mark.parametrize("count", [0, 31, 32, 70])
def test_pairs_are_all_inserted(tmp_path, count):
    rows = [(number, -number) for number in range(count)]
    with closing(Catalog(tmp_path / "catalog.db", writable=True)) as catalog:
        catalog.create_tables()
        catalog.insert_pairs("queue", rows)
        assert catalog.execute("SELECT * FROM queue").fetchall() == rows


def test_a_rebuilt_filter_has_the_bits_of_a_grown_one(tmp_path):
    with Store(tmp_path, create=True) as store:
        grown, rebuilt = SeenFilter(store), SeenFilter(store)
        for number in range(500):
            site = store.site_named(f"http://s{number % 7}.example")
            page = store.add_page(site.id, fingerprint(str(number)), f"/{number}")
            grown.add(page.id, site.id, page.fingerprint)
        store.commit()
        rebuilt.catch_up()
        grown.save()
        saved = (tmp_path / "seen.bloom").read_bytes()
        rebuilt.save()
        assert (tmp_path / "seen.bloom").read_bytes() == saved


@pytest.mark.parametrize("written_to", [True, False])
def test_only_readers_trust_a_large_untouched_catalog(directory, monkeypatch, written_to):
    monkeypatch.setattr(manifest, "_QUICK_BYTES", 0)
    catalog = directory / "catalog.db"
    flip(catalog, 75)  # reserved by SQLite, and never read
    moment = (directory / "seal").stat().st_mtime + (5 if written_to else -5)
    os.utime(catalog, (moment, moment))
    if written_to:
        with pytest.raises(StoreDamagedError):
            Store(directory)
    else:
        Store(directory).close()
    with pytest.raises(StoreDamagedError):
        Store(directory, write=True)
    assert problems(directory)


def exported(directory):
    with Store(directory) as store:
        return [page_row(store, page) for page in best_first(store, Selection(every_url=True), quiet)]


def test_urls_read_ahead_give_the_same_rows(directory):
    rows = exported(directory)
    with Store(directory) as store:
        assert len(rows) == store.pages.count
        assert rows == [page_row(store, store.pages[row["doc_id"]]) for row in rows]


@pytest.mark.parametrize(
    "damage",
    ["path = '/other'", "(fingerprint, path) = (SELECT fingerprint, path FROM urls WHERE doc_id = 2)"],
)
def test_reading_ahead_does_not_hide_a_wrong_url(directory, damage):
    with Store(directory, write=True) as store:
        store.catalog.execute(f"UPDATE urls SET {damage} WHERE doc_id = 5")
    with pytest.raises(StoreDamagedError, match="page 5"):
        exported(directory)
