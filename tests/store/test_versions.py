import tempfile
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.maintenance.compact import compact
from crawler.maintenance.delete import delete_pages
from crawler.maintenance.repair import repair
from crawler.store.defragment import defragment
from crawler.store.records import FORMAT_VERSION
from crawler.store.store import Store
from crawler.store.versions import LIMIT
from crawler.swarm.admin.merge import merge
from tests.promises.old_site import unpack
from tests.store.crawls import edition, files, flip, histories, problems, quiet, snapshot, visit
from tests.store.test_durability import killed_copies

STEPS = st.one_of(
    st.tuples(st.sampled_from("ab"), st.none() | st.tuples(st.integers(0, 3), st.integers(0, 1))),
    st.sampled_from(["commit", "compact", "defragment", "delete"]),
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 3), st.lists(STEPS, max_size=25))
def test_the_store_keeps_the_last_copy_of_each_content(limit, steps):
    model, gone = {}, set()
    with tempfile.TemporaryDirectory() as name:
        with Store(Path(name), create=True) as store:
            store.catalog.set(LIMIT, limit)
            for now, step in enumerate(steps, 1000):
                if step == "commit":
                    store.commit()
                elif step == "compact":
                    compact(store, quiet)
                elif step == "defragment":
                    defragment(store)
                elif step == "delete":
                    delete_pages(store, range(1, store.pages.count + 1))
                    model.clear()
                else:
                    page, what = step
                    visit(store, page, what and edition(*what), now)
                    copies = model.setdefault(page, [])
                    if what and copies and page not in gone and copies[0][0] == what[0]:
                        copies[0] = what
                    elif what:
                        copies.insert(0, what)
                    (gone.discard if what else gone.add)(page)
                    del copies[limit + bool(what) :]
                assert histories(store) == {
                    page: [edition(*what) for what in copies] for page, copies in model.items() if copies
                }
        assert problems(Path(name)) == []


@pytest.fixture
def edited(tmp_path):
    with Store(tmp_path / "edited", create=True) as store:
        for number in range(4):
            visit(store, "a", edition(number), 1000 + number)
    return store.directory


def history(directory, name="a"):
    with Store(directory) as store:
        return histories(store).get(name, [])


def editions(*numbers):
    return [edition(number) for number in numbers]


@pytest.mark.parametrize("size", [30_000, 3_000_000])
def test_a_small_edit_takes_little_space(tmp_path, size):
    body = Random(1).randbytes(size)
    with Store(tmp_path, create=True) as store:
        visit(store, "a", body, 1000)
        visit(store, "a", body[:9000] + b"edit" + body[9000:], 1001)
        [version] = store.versions.of(1)
        assert len(store.content_file.read_packed(version.at, version.key)) < 100 + size // 2000


def test_compact_applies_a_lowered_limit(edited):
    with Store(edited, write=True) as store:
        store.catalog.set(LIMIT, 1)
        compact(store, quiet)
    assert (history(edited), problems(edited)) == (editions(3, 2), [])


def test_a_failed_compact_leaves_the_versions(edited, monkeypatch):
    def refuse(path):
        raise KeyboardInterrupt

    monkeypatch.setattr("crawler.maintenance.compact.sync_path", refuse)
    with Store(edited, write=True) as store, pytest.raises(KeyboardInterrupt):
        compact(store, quiet)
    assert (history(edited), problems(edited)) == (editions(3, 2, 1, 0), [])


def test_repair_keeps_the_versions_newer_than_a_damaged_one(edited):
    with Store(edited) as store:
        flip(edited / "content.dat", store.versions.of(1)[1].at + 12)
    assert any("the versions of page 1" in problem for problem in problems(edited))
    assert "earlier versions lost: 2" in repair(edited, quiet)
    assert (history(edited), problems(edited)) == (editions(3, 2), [])


@pytest.mark.parametrize(("fetched", "kept"), [(3, (3, 2, 1, 0)), (4, (4,))])
def test_versions_outlive_a_damaged_body_that_is_fetched_again(edited, fetched, kept):
    with Store(edited) as store:
        flip(edited / "content.dat", store.pages[1].body_at + 12)
    repair(edited, quiet)
    assert (history(edited), problems(edited)) == ([], [])
    with Store(edited, write=True) as store:
        store.catalog.execute("DELETE FROM postponed")
        visit(store, "a", edition(fetched), 2000)
    assert (history(edited), problems(edited)) == (editions(*kept), [])


def test_a_reader_follows_a_writer(edited):
    with Store(edited) as reader:
        page = reader.pages[1]
        with Store(edited, write=True) as store:
            visit(store, "a", edition(4), 2000)
            compact(store, quiet)
        assert [copy.body for copy in reader.read_copies(page)[1]] == editions(4, 3, 2, 1, 0)


def test_kill_at_each_step_of_an_edit_and_a_compact(edited):
    reached = set()
    for copy in killed_copies("edits", edited):
        assert problems(copy) == []
        Store(copy, write=True).close()
        assert problems(copy) == []
        reached.add([editions(3, 2, 1, 0), editions(4, 3, 2, 1, 0)].index(history(copy)))
    assert reached == {0, 1}


@pytest.mark.parametrize("order", ["together", "xy", "yx", "xyxy"])
def test_a_merge_joins_histories_in_order_of_time(tmp_path, order):
    visits = {
        "x": [(1000, 0, 0), (1030, 2, 0), (1050, 3, 0)],
        "y": [(1010, 0, 1), (1020, 1, 0), (1040, 2, 1)],
    }
    for name, steps in visits.items():
        with Store(tmp_path / name, create=True) as store:
            for now, *what in steps:
                visit(store, "a", edition(*what), now)
    for names in ["xy"] if order == "together" else order:
        merge([tmp_path / name for name in names], tmp_path / "all", quiet)
    with Store(tmp_path / "all") as store:
        copies = store.read_copies(store.pages[1])[1]
    assert [copy.body for copy in copies] == [edition(3), edition(2, 1), edition(1), edition(0, 1)]
    spans = [(copy.first_seen, copy.ended) for copy in copies]
    assert spans == [(1050, 0), (1030, 1050), (1020, 1030), (1000, 1020)]
    assert problems(tmp_path / "all") == []


def format_of(directory):
    with Store(directory) as store:
        return store.catalog.version


@pytest.fixture
def released(tmp_path):
    unpack("refreshed", tmp_path)
    return tmp_path / "store"


def test_reading_does_not_upgrade(released):
    before = files(released)
    with Store(released) as store:
        assert {len(copies) for copies in histories(store).values()} == {1}
    assert (problems(released), format_of(released), files(released)) == ([], 1, before)


def test_kill_at_each_step_of_the_upgrade(released):
    pages, formats = snapshot(released), []
    for copy in killed_copies("upgrades", released, at_least=4):
        formats.append(format_of(copy))
        assert (snapshot(copy), problems(copy)) == (pages, [])
        Store(copy, write=True).close()
        assert (snapshot(copy), problems(copy), format_of(copy)) == (pages, [], FORMAT_VERSION)
    assert formats == sorted(formats) and set(formats) == {1, FORMAT_VERSION}


@pytest.mark.parametrize("offset", [3, 60, 20_000])
def test_repair_salvages_the_versions_of_an_upgraded_catalog(released, offset):
    with Store(released, write=True) as store:
        for number in range(3):
            visit(store, "a", edition(number), 2_000_000_000 + number)
    flip(released / "catalog.db", offset)
    repair(released, quiet)
    assert (history(released), problems(released)) == (editions(2, 1, 0), [])


def test_repair_upgrades_a_damaged_store_of_the_first_format(released):
    pages = snapshot(released)
    flip(released / "catalog.db", 3)
    repair(released, quiet)
    assert (snapshot(released), problems(released)) == (pages, [])
