import tempfile
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.analysis.content_changes import apply_rules
from crawler.maintenance.compact import compact
from crawler.maintenance.delete import delete_pages
from crawler.maintenance.repair import repair
from crawler.service.history import diff_since
from crawler.store import changes
from crawler.store.defragment import defragment
from crawler.store.records import FORMAT_VERSION
from crawler.store.store import Store
from crawler.store.versions import LIMIT
from crawler.swarm.admin.merge import merge
from crawler.web.scope import Rules
from tests.promises.old_site import unpack
from tests.store.crawls import edition, files, flip, histories, problems, quiet, snapshot, visit
from tests.store.test_durability import killed_copies

STEPS = st.one_of(
    st.tuples(st.sampled_from("ab"), st.none() | st.tuples(st.integers(0, 3), st.integers(0, 1))),
    st.sampled_from(["commit", "compact", "defragment", "delete"]),
)


def check_history(kept, copies, room):
    """The kept bodies are some of the copies in their order, and no repeat has cost a content its place."""
    bodies = iter([edition(*what) for what in copies])
    assert all(body in bodies for body in kept) and min(room, len(copies)) <= len(kept) <= room + 1
    assert kept[:1] == [edition(*what) for what in copies[:1]] * bool(room)
    for number, _ in copies[: min(room, 2)]:
        assert any(body.endswith(edition(number)[30:]) for body in kept)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(st.integers(0, 3), st.lists(STEPS, max_size=25))
def test_the_store_keeps_the_last_copy_of_each_content(limit, steps):
    model, gone = {}, set()
    with tempfile.TemporaryDirectory() as name:
        with Store(Path(name), create=True) as store:
            apply_rules(store, Rules(versions=limit))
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
                found = histories(store)
                for page, copies in model.items():
                    check_history(found.get(page, []), copies, limit + (page not in gone))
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


def test_a_page_too_large_to_compare_in_a_crawl_has_a_diff(tmp_path):
    with Store(tmp_path, create=True) as store:
        apply_rules(store, Rules())
        for price in (10, 12):
            body = f"<html><main><p>{'word ' * 700_000}<p><button>Pay {price}</button></main>"
            visit(store, "a", body.encode(), 1000 + price)
        [passage] = diff_since(store, store.pages[1], 1011)["passages"]
        assert [piece["text"] for piece in passage] == ["Pay ", "10", "12"]


def clocked(price, clock):
    return f"<html><main><p>It costs {price} euros.</p><p>Generated at 09:{clock:02}:00</p></main>".encode()


def reported(store, since):
    return [doc_id for doc_id, _ in changes.since(store.catalog, since)]


@pytest.mark.parametrize(
    "nights",
    [
        [None, clocked(12, 0)] * 8,
        [clocked(13, 0), clocked(12, 0)] * 8,
        [clocked(12 + night % 3, 0) for night in range(16)],
        [clocked(12 + night % 2, 0) + b"<!-- %d -->" % night for night in range(16)],
        [clocked(12, night // 2) for night in range(40)],
    ],
    ids=["coming and going", "two states", "three states", "two states with a comment", "a slow clock"],
)
def test_repeats_and_noise_never_push_a_real_version_out(tmp_path, nights):
    with Store(tmp_path, create=True) as store:
        apply_rules(store, Rules())
        for now, body in enumerate([clocked(10, 0), clocked(12, 0), *nights], 1000):
            visit(store, "a", body, now)
        assert histories(store)["a"][-1] == clocked(10, 0) and len(store.versions.of(1)) == 5
    assert problems(tmp_path) == []


def test_a_time_is_noise_once_it_was_new_at_every_visit_and_a_price_never_is(tmp_path):
    with Store(tmp_path, create=True) as store:
        apply_rules(store, Rules())
        told = []
        for now, price in enumerate([10, 10, 10, 10, 10, 11, 12, 13, 14, 14, 14]):
            visit(store, "a", clocked(price, now), 1000 + now)
            told.append(bool(reported(store, 1000 + now)))
        assert told == [True] * 3 + [False] * 2 + [True] * 4 + [False] * 2
        for now in range(2000, 2004):
            visit(store, "a", clocked(14, 10), now)
        visit(store, "a", clocked(14, 30), 3000)
        assert reported(store, 3000)  # it had stood still, so this is an edit


@pytest.mark.parametrize(("size", "clocks", "told"), [(12, 12, 1), (120, 119, 1), (12, 4, 4), (2, 2, 2)])
def test_a_time_that_differs_on_every_page_at_once_is_noise(tmp_path, size, clocks, told):
    with Store(tmp_path, create=True) as store:
        apply_rules(store, Rules())
        for night in (0, 1):
            for at in range(size):
                price = at + 1000 * (night and at == 1)
                visit(store, f"p{at}", clocked(price, night * (at < clocks)), 1000 + night)
            store.noise.conclude()
        assert len(reported(store, 1001)) == told


def test_changes_under_a_clock_that_was_ahead_are_reported_once(tmp_path):
    with Store(tmp_path, create=True) as store:
        visit(store, "a", edition(0), 1000)
        for now, number, told in ((4e7, 1, [1]), (2000, 1, []), (3000, 1, []), (4000, 2, [1])):
            changes.begin_run(store.catalog, now, False)
            visit(store, "a", edition(number), now)
            changes.end_run(store.catalog)
            assert reported(store, changes.last(store.catalog)) == told


def test_damage_is_named_and_the_whole_copies_stay_readable(edited, caplog):
    with Store(edited) as store:
        flip(edited / "content.dat", store.versions.of(1)[-1].at + 12)
    assert history(edited) == editions(3, 2, 1) and "cannot be read" in caplog.text
    with Store(edited) as store:
        flip(edited / "content.dat", store.pages[1].body_at + 12)
    with Store(edited, write=True) as store:
        visit(store, "a", edition(4), 2000)
    assert history(edited) == editions(4) and "is lost with 3 earlier ones" in caplog.text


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
