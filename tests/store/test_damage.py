import os
import shutil
from contextlib import suppress
from random import Random

import pytest

from crawler.errors import StoreError, UsageError
from crawler.maintenance.repair import repair
from crawler.store.records import PageFlag, State
from crawler.store.store import Store, storage_errors
from tests.store.crawls import SITE, crawl, files, flip, problems, quiet, snapshot

FILES = ["catalog.db", "pages.rec", "sites.rec", "content.dat", "seen.bloom", "seal"]


def heals(directory, finished):
    """Return the pages that the resumed crawl fetched."""
    assert repair(directory, quiet)
    assert problems(directory) == []
    fetched = crawl(directory)
    assert snapshot(directory) == finished
    assert problems(directory) == []
    return fetched


def offsets(data, count):
    """Both ends, and a sample that favours the bytes in use."""
    random, used = Random(1), [at for at, byte in enumerate(data) if byte]
    return [0, len(data) - 1, *random.choices(range(len(data)), k=count // 4), *random.choices(used, k=count)]


@pytest.mark.parametrize("name", FILES)
def test_a_flipped_byte_is_found_and_never_served(directory, name):
    good, data = snapshot(directory), files(directory)
    assert set(data) == set(FILES)
    for at in [*range(0, min(128, len(data[name])), 3), *offsets(data[name], 40)]:
        flip(directory / name, at, 1 << at % 8)
        assert problems(directory), at
        with suppress(StoreError), storage_errors(directory):
            assert snapshot(directory) == good, at
        flip(directory / name, at, 1 << at % 8)
    assert problems(directory) == []


@pytest.mark.parametrize("name", FILES)
def test_a_flipped_byte_is_repaired(original, tmp_path, finished, name):
    count = {"catalog.db": 30, "pages.rec": 6, "content.dat": 6}.get(name, 1)
    for number, at in enumerate(offsets(files(original)[name], count)):
        directory = shutil.copytree(original, tmp_path / f"{number}-at-{at}")
        flip(directory / name, at)
        heals(directory, finished)


@pytest.mark.parametrize("name", FILES[1:4])
@pytest.mark.parametrize("left", [None, 0, 0.6])
def test_a_file_that_is_missing_or_cut_short(directory, finished, name, left):
    path = directory / name
    path.unlink() if left is None else os.truncate(path, int(path.stat().st_size * left))
    assert problems(directory)
    heals(directory, finished)


@pytest.mark.parametrize(
    ("statement", "complaint"),
    [
        ("DELETE FROM queue WHERE place = (SELECT max(place) FROM queue)", "table queue"),
        ("UPDATE queue SET place = place + (1 << 32)", "table queue"),
        ("DELETE FROM site_queue", "queue of sites"),
        ("DELETE FROM originals WHERE doc_id = 2", "table originals"),
        ("DELETE FROM duplicates WHERE true", "table duplicates"),
        ("INSERT INTO holes VALUES (130, 10)", "overlap"),
        ("INSERT INTO postponed VALUES (9999, 0)", "without a record"),
        ("UPDATE links SET targets = x'0102030405060708' WHERE doc_id = 2", "links of page 2"),
        ("UPDATE dictionaries SET data = x'00'", "dictionaries"),
        ("UPDATE robots SET body = x'00'", "robots"),
        ("UPDATE meta SET value = x'00' WHERE key = 'labels'", "labels"),
        ("UPDATE urls SET path = '/other' WHERE doc_id = 7", "URL of page 7"),
        ("UPDATE urls SET fingerprint = 1 WHERE doc_id = 7", "URL of page 7"),
        ("DELETE FROM urls WHERE doc_id IN (1, 3, 7)", "page 7 has no URL"),
        ("DELETE FROM urls WHERE path = '/90' OR path = '/60'", "has no URL"),
    ],
)
def test_a_wrong_row(directory, finished, statement, complaint):
    with Store(directory, write=True) as store:
        assert store.catalog.execute(statement).rowcount
    assert complaint in "\n".join(problems(directory))
    heals(directory, finished)


@pytest.mark.parametrize(
    ("part", "field", "step", "complaint"),
    [
        ("page", "cash", 5, "cash is not conserved"),
        ("page", "cash", -(10**12), "negative cash"),
        ("page", "length", 1, "another length"),
        ("page", "points_to", 1, "does not share the body"),
        ("page", "referrer", 9999, "does not exist"),
        ("page", "state", -1, "neither in the queue nor postponed"),
        ("page", "flags", PageFlag.IN_QUEUE, "table queue"),
        ("site", "fetched", 1, "counts of site 1"),
        ("totals", "virtual", 1, "cash is not conserved"),
        ("totals", "body_bytes", 1, "totals of bytes"),
    ],
)
def test_a_wrong_number(directory, finished, part, field, step, complaint):
    with Store(directory, write=True) as store:
        page, site = store.pages.put(store.pages[3]), store.sites.put(store.sites[1])
        holder = {"page": page, "site": site, "totals": store.totals}[part]
        setattr(holder, field, getattr(holder, field) + step)
    assert complaint in "\n".join(problems(directory))
    heals(directory, finished)


def test_leaked_space_is_found_and_taken_back(directory, finished):
    with Store(directory, write=True) as store:
        store.content_file.write(b"nobody's", 0, 0)
    assert "leave a gap" in problems(directory)[0]
    heals(directory, finished)


@pytest.mark.parametrize("part", ["body_at", "headers_at", "record"])
def test_only_the_damaged_page_is_fetched_again(directory, finished, part):
    had = {url for url, (state, *_) in snapshot(directory).items() if state != State.QUEUED}
    with Store(directory) as store:
        page = store.pages[store.index.find(f"{SITE}/9")]
    if part == "record":
        flip(directory / "pages.rec", page.id * 128 + 40)
    else:
        flip(directory / "content.dat", getattr(page, part) + 12)
    assert set(heals(directory, finished)) & had == {f"{SITE}/9"}
    with Store(directory) as store:
        assert (store.pages[page.id].depth, store.pages[page.id].referrer) == (page.depth, page.referrer)


@pytest.mark.parametrize("sealed", [True, False])
@pytest.mark.parametrize(
    "table", ["sqlite_master", "meta", "sites", "links", "queue", "dictionaries", "roots"]
)
def test_a_wiped_catalog_page_is_salvaged(directory, finished, table, sealed):
    with Store(directory) as store:
        root = store.catalog.value("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,)) or 1
    with (directory / "catalog.db").open("r+b") as file:
        file.seek((root - 1) * 4096)
        file.write(bytes(4096))
    if not sealed:
        (directory / "seal").unlink()
    assert problems(directory)
    heals(directory, finished)
    assert (directory / "catalog.db.damaged").exists()


def test_a_damaged_journal(directory, finished):
    store = Store(directory, write=True)
    store.pages.put(store.pages[1])
    store.commit()
    store.catalog.execute("UPDATE journal SET pages = x'00'")
    store.catalog.commit()
    store.abandon()
    assert problems(directory) == ["bad checksum in the journal"]
    heals(directory, finished)


@pytest.mark.parametrize("data", [None, b"", Random(1).randbytes(50_000)], ids=["missing", "empty", "noise"])
def test_a_hopeless_catalog_is_left_alone(directory, data):
    path = directory / "catalog.db"
    path.unlink() if data is None else path.write_bytes(data)
    before = files(directory)
    assert problems(directory)
    with pytest.raises(StoreError, match=r"cannot repair.*no URL can be read"):
        repair(directory, quiet)
    assert files(directory) == before


def test_the_list_of_problems_is_capped(directory):
    os.truncate(directory / "content.dat", 128)
    with Store(directory, write=True) as store:
        store.catalog.execute("DELETE FROM urls")
    found = problems(directory)
    assert len(found) == 101
    assert found[-1].endswith(" more")


def test_no_store(tmp_path):
    for use in (problems, lambda path: repair(path, quiet)):
        with pytest.raises(UsageError, match="there is no store"):
            use(tmp_path)
    assert not list(tmp_path.iterdir())


def test_rows_out_of_order_end_a_walk(directory, finished):
    with Store(directory) as store:
        root = store.catalog.value("SELECT rootpage FROM sqlite_master WHERE name = 'dictionaries'")
    (directory / "seal").unlink()
    flip(directory / "catalog.db", (root - 1) * 4096 + 3, 1)  # the page's count of rows
    assert problems(directory)
    heals(directory, finished)


@pytest.mark.parametrize("mask", [1, 0x80])
@pytest.mark.parametrize("text", [b"WITHOUT ROWID", b"born REAL"])
def test_a_damaged_schema_without_a_seal(directory, finished, text, mask):
    (directory / "seal").unlink()
    flip(directory / "catalog.db", files(directory)["catalog.db"].index(text), mask)
    assert problems(directory)
    heals(directory, finished)
