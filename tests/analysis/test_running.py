"""Workers, stored results and the commands that look after them."""

import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.analysis import database, pool, upkeep
from crawler.analysis.results import Results, failure
from crawler.analysis.runner import analyse_store, analysed
from crawler.cli import main
from crawler.errors import OpicError, StoreError
from crawler.store.store import Store
from tests.cli.stores import A, build, flip, page
from tests.support import wait_until
from tests.support.product import ROOT

FORMAT_BYTES = range(60, 64)  # of a SQLite file's `user_version`
ANALYSER = "tests.analysis.analysers:analyse"


def quiet(*_):
    pass


def prose(seed):
    chance = random.Random(seed)
    return " ".join(f"w{chance.randrange(5000)}" for _ in range(300)).encode()


def fill(directory, bodies):
    """Page n has the path /n and the doc id n."""
    answers = {
        f"{A}/{number}": page(body, media_type="image/gif" if body == b"GIF89a" else "text/html")
        for number, body in enumerate(bodies, 1)
    }
    return build(directory, list(answers), answers)


def every(store):
    return [store.pages[doc_id] for doc_id in range(1, store.pages.count + 1)]


def analyse(directory):
    with Store(directory) as store:
        return analyse_store(store, quiet, 2)


def stored(directory):
    with Store(directory) as store, Results(store) as results:
        return [results.get(found) for found in every(store)]


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.fixture(autouse=True)
def unruly_analyser(monkeypatch):
    monkeypatch.setattr(pool, "ANALYSER", ANALYSER)


@pytest.fixture
def cli(tmp_path, capsys):
    def run(*words, status=0):
        assert main([*words, "--store", str(tmp_path)]) == status
        return "".join(capsys.readouterr())

    return run


def test_pages_come_back_in_order_and_are_analysed_once(tmp_path, monkeypatch):
    bodies = [b"one", b"GIF89a", b"one", *(b"page %d" % number for number in range(150))]
    fill(tmp_path, bodies)
    assert stored(tmp_path) == [None] * len(bodies)
    assert not list(tmp_path.glob("analysis*"))
    with Store(tmp_path) as store:
        first = [result for _, result in analysed(store, every(store), 2)]
        assert [result and result["text"].encode() for result in first] == [b"one", None, *bodies[2:]]
        assert first[0] == first[2]
        monkeypatch.setattr(pool, "ANALYSER", "no.such:analyser")
        assert [result for _, result in analysed(store, every(store))] == first


def test_a_stale_result_is_never_served(tmp_path, monkeypatch):
    assert analyse(fill(tmp_path, [b"one", b"two", b"two"])) == 2
    with Store(tmp_path, write=True) as store:
        store.contents.put_body(store.pages[2], b"changed")
    assert stored(tmp_path)[1] is None
    assert analyse(tmp_path) == 2
    assert [result["text"] for result in stored(tmp_path)] == ["one", "changed", "two"]
    monkeypatch.setattr("crawler.analysis.page.VERSION", -1)
    assert stored(tmp_path) == [None] * 3
    assert (analyse(tmp_path), analyse(tmp_path)) == (3, 0)


def test_bad_pages_are_marked_for_another_try(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "SECONDS", 0.5)
    assert analyse(fill(tmp_path, [b"hang", b"abort", b"greedy", b"raise", b"sound"])) == 5
    errors = [result["analysis_error"] for result in stored(tmp_path)]
    assert errors == ["timeout", "crash", "memory", "crash", None]
    with Store(tmp_path) as store, Results(store) as results:
        assert set(results.due) == {1, 2, 3, 4}


def test_a_page_that_always_fails_is_given_up(tmp_path, monkeypatch):
    fill(tmp_path, [b"raise", b"raise"])

    def tries():
        with Store(tmp_path) as store, Results(store) as results:
            if is_tried := not results.has(store.pages[1]):
                for twin in every(store):
                    results.put(twin, failure("timeout"))
        return is_tried

    assert [tries() for _ in range(3)] == [True, True, False]
    monkeypatch.setattr("crawler.analysis.results._RETRY_SECONDS", -1)
    assert [tries() for _ in range(4)] == [True, True, True, False]


def test_an_analyser_that_cannot_load_marks_no_page(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "ANALYSER", "no.such:analyser")
    with pytest.raises(OpicError, match="No module named"):
        analyse(fill(tmp_path, [b"one", b"two", b"three"]))
    assert stored(tmp_path) == [None] * 3


def test_a_worker_killed_from_outside_fails_no_page():
    with closing(pool.Pool(1)) as workers:
        os.kill(workers.submit(b"one", "", "").result()["pid"], signal.SIGKILL)
        assert workers.submit(b"two", "", "").result()["text"] == "two"


def test_stopping_early_keeps_what_was_done_and_ends_the_workers(tmp_path):
    with Store(fill(tmp_path, [b"one", b"hang", b"three"])) as store:
        with closing(analysed(store, every(store), 1)) as pages:
            _, result = next(pages)
        assert not alive(result["pid"])
    assert stored(tmp_path) == [result, None, None]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_hung_worker_from_a_zip_ends_with_its_parent(opic, tmp_path, number):
    mark, egg = tmp_path / "pid", tmp_path / "project.egg"
    fill(opic.store, [b"hang " + bytes(mark)])
    with zipfile.ZipFile(egg, "w") as archive:
        archive.write(Path(__file__).with_name("analysers.py"), "zipped.py")
        for path in (ROOT / "crawler").rglob("*.py"):
            archive.write(path, path.relative_to(ROOT))
    (tmp_path / "unguarded.py").write_text(
        f"import sys; sys.path.insert(0, {str(egg)!r})\n"
        "from crawler.analysis import pool; from crawler.cli import main\n"
        "pool.ANALYSER, pool.SECONDS = 'zipped:analyse', 100; sys.exit(main(sys.argv[1:]))"
    )
    parent = opic.spawn("python", tmp_path / "unguarded.py", "analyse", "--store", opic.store, cwd=tmp_path)
    pid = wait_until(lambda: mark.exists() and mark.read_text())
    parent.send_signal(number)
    assert parent.wait(check=False).stderr == ""
    wait_until(lambda: not alive(pid))
    assert stored(opic.store) == [None]
    opic.verify()


def test_two_analysers_at_once(opic):
    fill(opic.store, [b"<p>%s</p>" % prose(seed) for seed in range(20)])
    for process in [opic.spawn("opic", "analyse", "--workers", 1, "--store", opic.store) for _ in range(2)]:
        process.wait()
    assert all(result["text"] for result in stored(opic.store))
    opic.verify()


def test_commands_show_group_delete_and_compact(tmp_path, cli):
    fill(tmp_path, [prose(1), prose(1) + b" and more", prose(2), b"raise"])
    with Store(tmp_path, write=True) as store:
        store.pages.put(store.pages[2]).history += 5
    assert "3 pages, 1 near-duplicate" in cli("analyse")
    assert [result["near_duplicate_of"] for result in stored(tmp_path)] == [2, None, None, None]
    assert json.loads(cli("show", f"{A}/1", "--json"))["analysis"]["near_duplicate_of"] == f"{A}/2"
    assert "crash 1" in cli("status")
    assert "Analysed 1 page" in cli("analyse") and "No page is new" in cli("analyse")
    assert "Analysed 4 pages" in cli("analyse", "--again")
    assert "--workers" in cli("analyse", "--workers", "0", status=2)
    cli("delete", f"{A}/2")
    assert stored(tmp_path)[0]["near_duplicate_of"] is None
    assert "2 pages, 0 near-duplicates" in cli("status")
    with Store(tmp_path, write=True) as store:
        store.contents.put_body(store.pages[3], b"changed")
    cli("compact")
    assert "1 page, 0 near-duplicates" in cli("status")
    cli("verify")


def test_any_flipped_byte_costs_only_results(tmp_path):
    analyse(fill(tmp_path, [prose(1), prose(1) + b" more", *map(prose, range(2, 12))]))
    sound, path = stored(tmp_path), tmp_path / database.NAME
    data = path.read_bytes()

    @settings(max_examples=60)
    @given((st.integers(0, 110) | st.integers(0, len(data) - 1)).filter(lambda at: at not in FORMAT_BYTES))
    def check(offset):
        path.write_bytes(data)
        flip(path, offset)
        for before, after in zip(sound, stored(tmp_path), strict=True):
            assert after is None or after | {"near_duplicate_of": before["near_duplicate_of"]} == before
        path.write_bytes(data)
        flip(path, offset)
        assert bool(upkeep.verify(tmp_path, quiet)) == bool(upkeep.repair(tmp_path, quiet))
        assert upkeep.verify(tmp_path, quiet) == []

    check()


def test_a_damaged_analysis_is_made_again(tmp_path, cli, tmp_path_factory):
    analyse(fill(tmp_path, [prose(1), prose(2)]))
    sound, path, copy = stored(tmp_path), tmp_path / database.NAME, tmp_path_factory.mktemp("backup")
    flip(path, path.read_bytes().index(sound[1]["simhash"].encode()) + 200)
    assert database.NAME in cli("verify", status=1)
    cli("backup", str(copy))
    assert stored(copy) == [None, None] and not upkeep.verify(copy, quiet)
    assert stored(tmp_path) == [sound[0], None]
    assert analyse(tmp_path) == 2
    path.write_bytes(path.read_bytes()[:5000])
    assert analyse(tmp_path) == 2 and stored(tmp_path)[1]["text"] == sound[1]["text"]
    cli("verify")


def test_a_second_reader_in_a_process_leaves_the_first_its_locks(tmp_path):
    """Another process that found no lock would delete the logs as it closed the databases."""
    analyse(fill(tmp_path, [prose(1), prose(2)]))
    with Store(tmp_path) as store, Results(store) as results:
        results.forget([2])
        with Store(tmp_path) as second, Results(second) as others:
            others.writer()
            upkeep.verify(tmp_path, quiet)
        for name in (database.NAME, "catalog.db"):
            code = (
                f"import sqlite3; sqlite3.connect({name!r}).execute('PRAGMA user_version').connection.close()"
            )
            subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
            assert (tmp_path / f"{name}-wal").exists()


def test_a_failure_in_format_1_is_tried_again(tmp_path):
    fill(tmp_path, [b"one", b"two"])
    with Store(tmp_path) as store, Results(store) as results:
        results.put(store.pages[1], failure("timeout"))
        results.put(store.pages[2], failure("") | {"text": "kept"})
    with closing(sqlite3.connect(tmp_path / database.NAME)) as db:
        db.executescript(
            "ALTER TABLE results ADD checksum; ALTER TABLE near ADD checksum;"
            "DROP TABLE failures; DROP TABLE revisions; PRAGMA user_version = 1"
        )
    assert analyse(tmp_path) == 1
    assert [result["text"] for result in stored(tmp_path)] == ["one", "kept"]
    with Store(tmp_path) as store, Results(store) as results:
        assert results.revised_since(0) == {1}


def test_a_newer_format_is_refused_and_left_alone(tmp_path, cli):
    analyse(fill(tmp_path, [b"one"]))
    with closing(sqlite3.connect(tmp_path / database.NAME)) as db:
        db.execute("PRAGMA user_version = 3")
    for words in ["analyse"], ["verify", "--repair"]:
        assert "upgrade opic" in cli(*words, status=1)


def test_a_read_only_store(tmp_path, monkeypatch):
    with Store(fill(tmp_path, [b"one", b"two"])) as store:
        [(_, result)] = analysed(store, every(store)[:1])
    tmp_path.chmod(0o555)
    if os.geteuid() == 0:  # permissions do not hold root back
        monkeypatch.setattr(os, "access", lambda *_: False)
    try:
        assert stored(tmp_path) == [result, None]
        with pytest.raises(StoreError, match="is read-only"):
            analyse(tmp_path)
    finally:
        tmp_path.chmod(0o755)
