"""What a merge copies in place of working it out again."""

import pytest

from crawler.frontier.learning.stored_models import stored_model
from crawler.store import compression
from crawler.store.contents import Contents
from crawler.store.store import Store
from crawler.swarm.admin.merge import merge
from tests.store.crawls import SITE, crawl, problems, quiet, snapshot


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    crawl(directory := tmp_path_factory.mktemp("source"))
    return directory


def compressed(directory):
    """Each body's compressed bytes and dictionary."""
    with Store(directory) as store:
        pages = [store.pages[doc_id] for doc_id in range(1, store.pages.count + 1)]
        bodies = [store.contents.packed_body(page) for page in pages if page.body_at]
        return {
            body.digest: (body.data, store.content_file.compression.words(body.dictionary)) for body in bodies
        }


def dictionaries(directory):
    with Store(directory) as store:
        return store.catalog.value("SELECT count(*) FROM dictionaries")


def test_bodies_are_copied_as_they_are_with_their_dictionaries(source, tmp_path):
    merge([source], out := tmp_path / "out", quiet)
    assert compressed(out) == compressed(source) and any(words for _, words in compressed(out).values())
    assert snapshot(out) == snapshot(source) and problems(out) == []
    before = dictionaries(out)
    with Store(out, write=True) as store, Store(source) as other:
        theirs = other.content_file.compression
        assert store.content_file.compression.adopt(theirs, theirs.newest)
    assert dictionaries(out) == before


def test_past_the_limit_on_dictionaries_bodies_are_compressed_again(source, tmp_path, monkeypatch):
    monkeypatch.setattr(compression, "_MOST_ADOPTED", 0)
    merge([source], out := tmp_path / "out", quiet)
    assert compressed(out) != compressed(source)
    assert snapshot(out) == snapshot(source) and problems(out) == []


def test_a_page_is_not_unpacked_but_is_still_a_duplicate(source, tmp_path, monkeypatch):
    def unpack(self, packed, real=Contents.unpack):
        unpacked.append(packed.digest)
        return real(self, packed)

    unpacked = []
    monkeypatch.setattr(compression, "_FIRST_TRAINING", 10_000)  # which would ask for samples
    monkeypatch.setattr(Contents, "unpack", unpack)
    merge([source], out := tmp_path / "out", quiet)
    assert snapshot(out) == snapshot(source) and problems(out) == []
    with Store(out) as store, Store(source) as other:
        assert store.totals.duplicates == 3 and len(unpacked) == 3
        assert stored_model(store.catalog, SITE).pack() == stored_model(other.catalog, SITE).pack()
