"""Backups of a store that is being written, and the log's rotation."""

import fcntl
import os
import random
import sqlite3
from contextlib import closing, suppress

import pytest

from crawler.errors import StoreDamagedError, StoreLockedError, UsageError
from crawler.maintenance.compact import compact
from crawler.maintenance.repair import repair
from crawler.service.backup import back_up
from crawler.store import files, log_files, manifest
from crawler.store.lock import backup_lock
from crawler.store.store import Store
from tests.store.crawls import bodies, flip, problems, put, quiet, snapshot
from tests.support import Reply, page, wait_until
from tests.support.needs import swarm_flags


def rewrite(store, rng):
    """Free and reuse space all over the file, and try to empty the journal."""
    for _ in range(3):
        for name in rng.sample(range(12), 8):
            put(store, name, rng.randbytes(rng.randrange(200, 3000)) if rng.random() < 0.7 else None)
        store.checkpoint()


@pytest.mark.parametrize("seed", range(6))
def test_a_backup_holds_one_commit_whatever_is_written_meanwhile(tmp_path, seed):
    rng, source, states = random.Random(seed), tmp_path / "store", []
    writers = [Store(source, create=True)]
    rewrite(writers[0], rng)

    def meddle(step, done, total):
        if step == "copying":
            if seed % 2:  # one crawl ends, or dies, and the next begins
                writers[0].close() if done % 2 else writers[0].abandon()
                writers[0] = Store(source, write=True)
            rewrite(writers[0], rng)
            states.append(bodies(writers[0]))

    back_up(source, tmp_path / "copy", meddle)
    with Store(tmp_path / "copy") as copy:
        assert bodies(copy) == states[1]
    writers[0].close()
    assert problems(source) == problems(tmp_path / "copy") == []
    with Store(source, write=True) as store:
        rewrite(store, rng)
    assert problems(source) == []


def test_an_interrupted_backup_leaves_nothing(directory, tmp_path):
    def interrupt(step, done, total):
        assert not (tmp_path / "copy").exists()
        if step == "links":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        back_up(directory, tmp_path / "copy", interrupt)
    assert list(tmp_path.iterdir()) == [directory]
    (tmp_path / ".copy.unfinished").mkdir()  # as after kill -9
    (tmp_path / ".copy.unfinished/catalog.db.part").write_text("half")
    back_up(directory, tmp_path / "copy", quiet)
    assert snapshot(tmp_path / "copy") == snapshot(directory)


def test_what_a_backup_refuses(directory, tmp_path):
    for target in (directory, directory / "inside", tmp_path):
        with pytest.raises(UsageError):
            back_up(directory, target, quiet)
    flip(directory / "content.dat", 200)
    with pytest.raises(StoreDamagedError):
        back_up(directory, tmp_path / "copy", quiet)
    assert list(tmp_path.iterdir()) == [directory]


def test_files_are_not_replaced_during_a_backup(directory):
    with backup_lock(directory):
        with pytest.raises(StoreLockedError):
            repair(directory, quiet)
        with Store(directory, write=True) as store, pytest.raises(StoreLockedError):
            compact(store, quiet)
    assert problems(directory) == []


@pytest.mark.parametrize("workers", [0, 2])
def test_a_running_crawl_goes_on_from_its_backup(serve, opic, tmp_path, workers):
    flags = swarm_flags(workers) if workers else []

    def words():
        return ["crawl", site.url, "-sDOWNLOAD_DELAY=0", "-aanalyse=true", *flags]

    site = serve({"/": page("/a"), "/a": page("/b"), "/b": [Reply(delay=100), page()]})
    crawl, copy = opic.spawn("opic", *words(), "--store", opic.store), tmp_path / "copy"
    wait_until(lambda: "/b" in site.paths)

    def committed():
        count = 0
        for catalog in opic.store.rglob("catalog.db"):
            with suppress(UsageError), Store(catalog.parent) as store:  # it may hold nothing yet
                count += store.totals.count("fetched")
        return count == 2

    wait_until(committed)
    opic.run("backup", copy)
    assert crawl.running
    crawl.kill()
    opic.run(*words(), store=copy)
    assert site.paths == ["/", "/a", "/b", "/b"] and len(opic.rows(store=copy)) == 3
    opic.verify(store=copy)


def test_the_analysis_and_the_steering_are_copied(serve, opic, tmp_path):
    site, copy = serve({"/": page()}), tmp_path / "copy"
    opic.crawl(site.url)
    opic.run("analyse")
    opic.run("pause")
    assert f"1 seed for the next crawl: {site.url}/new" in opic.run("add", site.url + "/new").stdout
    opic.run("backup", copy)
    for pattern in ("steering", "added-*.urls", "crawl.log"):
        assert next(copy.glob(pattern)).read_bytes() == next(opic.store.glob(pattern)).read_bytes()
    with closing(sqlite3.connect(copy / "analysis.db")) as db:
        assert db.execute("SELECT count(*) FROM results").fetchone() == (1,)
    opic.verify(store=copy)


def test_an_emptied_log_is_no_damage_even_under_an_older_seal(directory):
    (directory / "crawl.log").write_text("line\n")
    manifest.write(directory, ["catalog.db", "content.dat", "crawl.log"])
    (directory / "crawl.log").write_text("")
    assert problems(directory) == []


def log_lines(directory):
    with log_files.open_logs(directory) as logs:
        return [int(line) for log in logs.values() for line in log]


def test_logs_rotate_and_a_merge_copies_each_line_once(tmp_path, monkeypatch):
    monkeypatch.setattr(log_files, "LARGEST_LOG", 30)
    worker, merged, taken = tmp_path / "worker", tmp_path / "merged", {}
    worker.mkdir(), merged.mkdir()
    for number in range(100, 200):
        log_files.append_to_log(worker, b"%d\n" % number)
        if number % 3 == 1:
            log_files.copy_log(worker, merged, taken, "log a")
        if number == 190:
            (worker / "crawl.log").write_text("")
    lines = log_lines(merged)
    assert lines == list(range(lines[0], 200)) and 100 < lines[0] < 175
    assert len(list(worker.iterdir())) == len(list(merged.iterdir())) == len(taken) == 5


def test_a_merge_goes_on_from_the_offset_of_an_earlier_release(tmp_path):
    (worker := tmp_path / "worker").mkdir()
    (worker / "crawl.log").write_text("1\n2\n3")
    log_files.copy_log(worker, tmp_path, {"log a": 2}, "log a")
    assert log_lines(tmp_path) == [2]


def test_macos_gets_a_full_sync(directory, monkeypatch):
    calls = []
    with Store(directory, write=True) as store:
        assert store.catalog.value("PRAGMA fullfsync") == 1
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, command: calls.append(command))
    monkeypatch.setattr(os, "fsync", pytest.fail)
    files.sync_data(0)
    files.sync_path(directory)
    assert calls == [51, 51]
