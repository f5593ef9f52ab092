import resource
import struct
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from random import Random

import pytest

from crawler.errors import StoreError, StoreLockedError
from crawler.maintenance.compact import compact
from crawler.maintenance.delete import delete_pages
from crawler.maintenance.repair import repair
from crawler.maintenance.verify import verify
from crawler.store.files import checksummed
from crawler.store.records import State
from crawler.store.store import Store, storage_errors
from tests.store.crawls import SITE, bodies, crawl, files, flip, problems, put, quiet, snapshot
from tests.store.victim import version, write_version


@pytest.fixture
def versioned(tmp_path):
    with Store(tmp_path / "versioned", create=True) as store:
        for number in (0, 1):
            write_version(store, number)
            store.commit()
    return store.directory


def killed_copies(job, source, at_least=16):
    target = source.with_name("killed")
    command = [sys.executable, "-m", "tests.store.victim", job, source, target]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2], timeout=300)
    copies = sorted(target.iterdir(), key=lambda path: int(path.name))
    assert len(copies) >= at_least
    return copies


def recovered(directory):
    """The bodies, which a reader and the next writer must agree on."""
    before = files(directory)
    assert problems(directory) == []
    assert files(directory) == before
    with Store(directory) as reader:
        found = bodies(reader)
    with Store(directory, write=True) as writer:
        assert bodies(writer) == found
    assert problems(directory) == []
    assert not list(directory.glob("*.new"))
    return found


def test_kill_at_each_step_of_a_commit(versioned):
    reached = []
    for copy in killed_copies("commits", versioned):
        promised = int((copy / "committed").read_text()) if (copy / "committed").exists() else 1
        reached.append([version(number) for number in range(4)].index(recovered(copy)))
        assert reached[-1] in (promised, promised + 1)
    assert reached == sorted(reached)
    assert set(reached) == {1, 2, 3}


def test_kill_at_each_step_of_compact(versioned):
    copies = killed_copies("compacts", versioned)
    for copy in copies:
        assert recovered(copy) == version(1)
    assert len(files(copies[-1])["content.dat"]) < len(files(versioned)["content.dat"])


def test_kill_at_each_step_of_a_repair(versioned):
    flip(versioned / "catalog.db", 3)
    for copy in killed_copies("repairs", versioned):
        if problems(copy):
            repair(copy, quiet)
        assert recovered(copy) == version(1)


def test_readers_and_verify_during_writes(versioned):
    stop, rounds = threading.Event(), []

    def write(store):
        while not stop.is_set():
            write_version(store, len(rounds) % 4)
            store.commit()
            rounds.append(1)
            if len(rounds) % 10 == 0:
                compact(store, quiet)

    with Store(versioned, write=True) as store, Store(versioned) as reader:
        thread = threading.Thread(target=write, args=(store,))
        thread.start()
        try:
            while len(rounds) < 100:
                assert thread.is_alive()
                assert problems(versioned) == []
                for name, body in bodies(reader).items():
                    assert body in [version(number).get(name) for number in range(4)]
        finally:
            stop.set()
            thread.join()


def test_verify_finds_damage_during_a_crawl(directory):
    with Store(directory, write=True):
        flip(directory / "content.dat", 200)
        assert "bad checksum" in problems(directory)[0]


def test_a_writer_that_starts_during_verify_raises_no_alarm(versioned):
    written = []

    def write_once(step, done, total):
        if step == "catalog" and not written:
            with Store(versioned, write=True) as store:
                write_version(store, 3)
            written.append(step)

    assert verify(versioned, write_once) == []
    assert written


def test_a_store_closed_under_a_reader_opens_again(versioned):
    with Store(versioned) as reader:
        with Store(versioned, write=True) as store:
            write_version(store, 2)
        reader.reopen()
        assert bodies(reader) == version(2)
    assert recovered(versioned) == version(2)


def test_one_writer_at_a_time(directory):
    with Store(directory, write=True):
        with pytest.raises(StoreLockedError, match="another crawl"):
            Store(directory, write=True)
        with pytest.raises(StoreLockedError):
            repair(directory, quiet)
    Store(directory, write=True).close()


@pytest.mark.parametrize("name", ["catalog.db", "pages.rec", "sites.rec", "content.dat"])
def test_a_newer_format_is_refused(directory, name):
    data = (directory / name).read_bytes()
    if name == "catalog.db":
        with Store(directory, write=True) as store:
            store.catalog.execute("PRAGMA user_version = 99")
    else:
        (directory / name).write_bytes(
            checksummed(data[:8] + struct.pack("<I", 99) + data[12:124]) + data[128:]
        )
    before = files(directory)
    for use in (Store, lambda path: Store(path, write=True), problems, lambda path: repair(path, quiet)):
        with pytest.raises(StoreError, match=r"store format 99.*upgrade opic"):
            use(directory)
    assert files(directory) == before


@contextmanager
def disk_of(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("body_size", [10, 100_000], ids=["catalog", "content"])
def test_a_full_disk_leaves_the_last_commit(versioned, body_size):
    store, committed = Store(versioned, write=True), version(1)
    with pytest.raises(StoreError, match="disk is full"), disk_of(400_000), storage_errors(versioned), store:
        for number in range(100):
            body = Random(number).randbytes(body_size)
            put(store, f"new{number}", body)
            store.commit()
            committed[f"new{number}"] = body
    assert len(committed) > len(version(1))
    assert recovered(versioned) == committed


def test_a_full_disk_during_compact_changes_nothing(versioned):
    with Store(versioned, write=True) as store:
        put(store, "large", large := Random(1).randbytes(600_000))
    with (
        pytest.raises(StoreError, match="disk is full"),
        Store(versioned, write=True) as store,
        disk_of(400_000),
    ):
        compact(store, quiet)
    assert recovered(versioned) == version(1) | {"large": large}


def test_closing_after_a_failed_commit_loses_nothing(versioned):
    store = Store(versioned, write=True)
    write_version(store, 2)
    store.stage()
    store.persist()
    with pytest.raises(OSError, match="too large"), disk_of(1):
        store.finish()
    with pytest.raises(StoreError, match="keeps its last commit"):
        store.close()
    assert recovered(versioned) == version(2)


def test_compact_uses_the_newest_dictionary(directory):
    before, size = snapshot(directory), len(files(directory)["content.dat"])
    with Store(directory, write=True) as store:
        assert store.content_file.space.free_bytes == 0
        compact(store, quiet)
    assert len(files(directory)["content.dat"]) < size
    assert snapshot(directory) == before
    assert problems(directory) == []


def test_deleted_pages_go_and_stay_gone(directory):
    before = snapshot(directory)
    with Store(directory, write=True) as store:
        pages = [store.pages[doc_id] for doc_id in range(1, store.pages.count + 1)]
        original = next(page.points_to for page in pages if page.is_duplicate)
        queued = next(page.id for page in pages if page.state == State.QUEUED)
        ids = [original, queued, store.index.find(f"{SITE}/50"), store.index.find(f"{SITE}/3")]
        urls = [store.index.url(store.pages[doc_id]) for doc_id in ids]
        store.catalog.execute("UPDATE changes SET at = 0")
        assert delete_pages(store, iter(ids + ids)) == 4
        assert {row[0] for row in store.catalog.execute("SELECT doc_id FROM changes WHERE at")} == {
            original,
            ids[3],
        }
        assert not any(map(store.index.links, ids))
        assert store.totals.reasons("excluded") == {"deleted": 4}
    assert snapshot(directory) == before | dict.fromkeys(urls, (State.EXCLUDED, b"", None))
    assert problems(directory) == []
    assert not set(crawl(directory)) & set(urls)
    assert problems(directory) == []
