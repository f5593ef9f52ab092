"""The queries that skip blocks of records give what a reading of every record would."""

import tempfile
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.export.selection import Selection
from crawler.export.sorting import best_first
from crawler.maintenance.repair import repair
from crawler.service.listing import PageFilter, list_pages
from crawler.service.rankings import best_sites, top_pages
from crawler.store import changes
from crawler.store.files import checksummed
from crawler.store.importance import importance
from crawler.store.index import fingerprint
from crawler.store.record_file import RecordFile
from crawler.store.records import State
from crawler.store.store import Store
from crawler.store.summaries import BLOCK
from tests.store.crawls import problems, quiet


def add_pages(store, count, sites=40):
    for number in range(store.pages.count, store.pages.count + count):
        name = f"http://s{number % sites}.test"
        page = store.add_page(store.site_named(name).id, fingerprint(f"{name}/{number}"), f"/{number}")
        store.set_state(page, State.EXCLUDED, "scope")


def fetch(store, doc_id, history, now=1000):
    page = store.pages[doc_id]
    store.contents.put_body(page, b"page %d" % doc_id)
    store.set_state(page, State.FETCHED)
    page.history, page.pagerank = history, 1 / (1 + history)
    changes.born(store.catalog, page, now)


def ids(pages):
    return [page.id for page in pages]


def assert_answers(store, count):
    pages = [store.pages[doc_id] for doc_id in range(1, store.pages.count + 1)]
    pages.sort(key=lambda page: -importance(store, page))
    fetched = [page for page in pages if page.state == State.FETCHED]
    assert ids(top_pages(store, count, "importance", quiet)) == ids(fetched[:count])
    by_rank = sorted(fetched, key=lambda page: (-page.pagerank, page.id))
    assert ids(top_pages(store, count, "pagerank", quiet)) == ids(by_rank[:count])
    for selection, expected in [
        (Selection(top=count), fetched[:count]),
        (Selection(top=count, every_url=True), pages[:count]),
        (Selection(site_ids=frozenset([2])), [page for page in fetched if page.site_id == 2]),
        (Selection(since=1001), [page for page in fetched if changes.changed_at(store.catalog, page) > 1000]),
    ]:
        assert ids(best_first(store, selection, quiet)) == ids(expected)
    by_value = ids(best_first(store, Selection(by="value"), quiet))
    assert ids(best_first(store, Selection(by="value", top=count), quiet)) == by_value[:count]
    assert ids(top_pages(store, count, "value", quiet)) == by_value[:count]
    sums = {site.id: total for site, total in best_sites(store, None)}
    assert sums == {at: sum(page.history for page in pages if page.site_id == at) for at in sums}


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.integers(0, 12))
def test_answers_after_any_changes(seed, count):
    random = Random(seed)
    with tempfile.TemporaryDirectory() as name:
        with Store(Path(name), create=True) as store:
            for now in range(1000, 1005):
                add_pages(store, random.choice([1, BLOCK // 2, BLOCK]))
                for _ in range(random.randint(1, 25)):
                    doc_id = random.choice([1, store.pages.count, random.randint(1, store.pages.count)])
                    fetch(store, doc_id, random.choice([0, 1, 1, 3, 7]), random.choice([1000, now]))
                if random.random() < 0.7:
                    store.commit()
            assert_answers(store, count)
            store.commit()
            with Store(Path(name)) as reader:
                assert_answers(reader, count)
        assert problems(Path(name)) == []


@pytest.fixture
def large(tmp_path):
    with Store(tmp_path, create=True) as store:
        add_pages(store, 12 * BLOCK, sites=400)
        for doc_id in range(500, 12 * BLOCK, BLOCK):
            fetch(store, doc_id, doc_id % 7 + 1, now=doc_id)
        store.set_state(store.pages[11 * BLOCK], State.FAILED, "timeout")
    return tmp_path


@pytest.mark.parametrize(
    "query",
    [
        lambda store: top_pages(store, 1, "importance", quiet),
        lambda store: top_pages(store, 1, "pagerank", quiet),
        lambda store: best_sites(store, 5),
        lambda store: list(best_first(store, Selection(top=1), quiet)),
        lambda store: list(best_first(store, Selection(site_ids=frozenset([100])), quiet)),
        lambda store: list(best_first(store, Selection(since=11 * BLOCK), quiet)),
        lambda store: list_pages(store, PageFilter(state="failed", cause="timeout"), "", 10).rows,
        lambda store: list_pages(store, PageFilter(site="s7.test"), "", 50).rows,
    ],
)
def test_a_small_answer_reads_few_blocks(large, monkeypatch, query):
    scan, read = RecordFile.scan, []

    def counted(self, *span):
        for first, block in scan(self, *span):
            read.append(len(block) * (self.name == "pages.rec"))
            yield first, block

    monkeypatch.setattr(RecordFile, "scan", counted)
    with Store(large) as store:
        assert query(store)
    assert sum(read) <= 3 * BLOCK


def test_a_bound_that_has_become_loose_is_tightened(large):
    with Store(large, write=True) as store:
        fetch(store, 500, 0)
        for _ in range(13):
            store.pages.dirty.add(store.pages[2 * BLOCK])
            store.commit()
        assert store.summaries.all()[0].importance == 0


def test_verify_finds_and_repair_mends_false_summaries(large):
    with Store(large, write=True) as store:
        store.catalog.execute("UPDATE blocks SET summary = ? WHERE first = 1", (checksummed(bytes(32)),))
        store.sites[3].importance += 1
        store.sites.dirty.add(store.sites[3])
    assert problems(large) == [
        "the summary of the pages from 1 does not cover them",
        "the importance of site 3 is not that of its pages",
    ]
    repair(large, quiet)
    assert problems(large) == []
    with Store(large) as store:
        assert_answers(store, 5)
