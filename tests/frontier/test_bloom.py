"""Whatever state the Bloom filter is in, every URL is fetched exactly once."""

import pytest

from crawler.frontier import seen
from crawler.frontier.bloom import SeenFilter
from crawler.store.index import fingerprint
from crawler.store.store import BLOOM
from tests.frontier.rig import A, Rig

WEB = {f"{A}/{n}": [f"{A}/{(n * 3 + step) % 300}" for step in (1, 2, 3)] for n in range(300)}


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path) as rig:
        yield rig


def test_a_saturated_filter_loses_no_url(rig, monkeypatch):
    monkeypatch.setattr(seen, "SeenFilter", lambda store: SeenFilter(store, capacity=2))
    bloom = rig.open(f"{A}/0").discovery.seen.filter
    assert sorted(rig.crawl(WEB)) == sorted(WEB)
    strangers = [fingerprint(f"{A}/other/{n}") for n in range(100)]
    assert not any(bloom.is_new(1, mark) for mark in strangers)
    rig.commit()  # rebuilds it larger
    assert sum(bloom.is_new(1, mark) for mark in strangers) > 90
    assert not any(bloom.is_new(1, fingerprint(url)) for url in WEB)


@pytest.mark.parametrize("damage", ["none", "zeroed", "cut", "missing", "old"])
def test_a_damaged_filter_loses_no_url(rig, damage):
    path = rig.directory / BLOOM
    rig.open(f"{A}/0")
    order = rig.crawl(WEB, limit=10)
    rig.open()
    old = path.read_bytes()
    order += rig.crawl(WEB, limit=40)
    rig.close()
    data = path.read_bytes()
    path.unlink()
    if damage != "missing":
        zeroed = data[:100] + bytes(len(data) - 200) + data[-100:]
        path.write_bytes({"none": data, "zeroed": zeroed, "cut": data[:50], "old": old}[damage])
    rig.open()
    order += rig.crawl(WEB, limit=30)
    rig.commit()
    assert sorted(order + rig.crawl(WEB)) == sorted(WEB)
