"""`opic links`, and the lists of pages behind it and the console."""

from array import array

import pytest

from crawler.errors import UsageError
from crawler.service import listing
from crawler.service.backend import Target
from crawler.service.listing import PageFilter, every_page
from crawler.store.store import Store
from tests.cli.stores import A, B


def test_links(cli, store):
    found = cli("links", "a.test/hub", "--json").json()
    assert found["url"] == f"{A}/hub"
    assert {row["url"]: row["state"] for row in found["incoming"]} == {
        f"{A}/": "fetched",
        f"{B}/": "fetched",
        f"{A}/old": "redirected",
    }
    assert [row["url"] for row in found["outgoing"]] == [f"{A}/", f"{A}/deep", f"{A}/later"]
    assert f"failed (http_404)  {A}/missing" in cli("links", A).stdout
    assert "not in the store" in cli("links", f"{A}/unknown", status=1).stderr


def test_bytes_that_straddle_two_links_are_no_link(tmp_path):
    straddling = array("I", array("I", [5 << 24, 0x0A000000]).tobytes()[3:7])[0]
    with Store(tmp_path, create=True) as store:
        store.index.set_links(1, [5 << 24, 0x0A000000])
        store.index.set_links(50_000, [5 << 24, 0x0A000000, straddling])
        assert list(store.index.sources(straddling)) == [50_000]
        assert list(store.index.sources(5 << 24, after=1)) == [50_000]


@pytest.mark.parametrize(("limit", "most_examined"), [(1, 1000), (3, 2), (100, 1000)])
@pytest.mark.parametrize(
    ("texts", "belongs"),
    [
        ({}, lambda row: True),
        ({"state": "excluded"}, lambda row: row["state"] == "excluded"),
        ({"cause": "http_404"}, lambda row: row["reason"] == "http_404"),
        ({"cause": "unheard_of"}, lambda row: False),
        ({"site": "b.test", "state": "fetched"}, lambda row: row["site"] == B),
        ({"site": A, "family": "/*/*"}, lambda row: row["url"] == f"{A}/private/x"),
        ({"change": "new"}, lambda row: row["state"] == "fetched"),
    ],
)
def test_the_parts_of_a_list_add_up(cli, store, monkeypatch, texts, belongs, limit, most_examined):
    monkeypatch.setattr(listing, "_MOST_EXAMINED", most_examined)
    rows = sorted(cli("export", "--all").json_lines(), key=lambda row: row["doc_id"])
    expected, found, cursor = [row["url"] for row in rows if belongs(row)], [], ""
    with Target(store).open() as crawl:
        wanted = PageFilter.parse(texts)
        while cursor is not None:
            part, cursor, _ = crawl.list_pages(wanted, cursor, limit)
            assert len(part) <= limit
            found += [row["url"] for row in part]
        assert found == expected
        assert crawl.count_pages(wanted) == (None if wanted.family else len(expected))


@pytest.mark.parametrize("texts", [{"stat": "gone"}, {"state": "lost"}, {"kind": "list", "links_to": A}])
def test_a_bad_filter_is_refused(texts):
    with pytest.raises(UsageError):
        PageFilter.parse(texts)


def test_a_bad_cursor_is_refused(store):
    with Target(store).open() as crawl:
        assert len(list(every_page(crawl, PageFilter(linked_from=A)))) == 12
        with pytest.raises(UsageError, match="not a position"):
            crawl.list_pages(PageFilter(), "-1", 10)
