import csv
import io
import os
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.export import sorting
from crawler.export.csv_table import cell
from crawler.export.destination import destination
from crawler.export.rows import ANALYSIS_FIELDS, FIELDS, url_of
from crawler.store.index import fingerprint
from crawler.store.records import PAGE_CODEC, RECORD_SIZE
from crawler.store.store import PAGES, Store
from tests.cli.stores import BINARY, A, B, flip
from tests.support.product import ROOT


def test_the_default_is_indexable_originals(cli, store):
    urls = {row["url"] for row in cli("export").json_lines()}
    assert urls == {f"{B}/", *(f"{A}/{path}" for path in ["", "hub", "binary", "odd", "deep"])}


def test_fields(cli, store):
    rows = {row["url"].removeprefix(A): row for row in cli("export", "--all").json_lines()}
    assert len(rows) == 17 and all(tuple(row) == FIELDS for row in rows.values())
    assert (rows["/copy"]["duplicate_of"], rows["/copy"]["redirect_to"]) == (f"{A}/", None)
    assert (rows["/old"]["duplicate_of"], rows["/old"]["redirect_to"]) == (None, f"{A}/hub")
    assert (rows["/binary"]["digest"], rows["/binary"]["length"]) == (sha256(BINARY).hexdigest()[:32], 768)
    assert rows["/"]["first_visit"] == "2023-11-14T22:13:20Z" and rows["/hidden"]["noindex"] is True
    assert {rows["/waiting"][name] for name in ("status", "last_visit", "length", "digest")} == {None}
    manual = (ROOT / "docs/export.md").read_text()
    assert all(f"`{name}`" in manual for name in (*FIELDS, *ANALYSIS_FIELDS))


def test_order_holds_across_runs_on_disk(cli, store, monkeypatch):
    monkeypatch.setattr(sorting, "_BATCH", 5)
    monkeypatch.setattr(sorting, "_IN_MEMORY_BYTES", 30)
    monkeypatch.setattr(sorting, "_READ_ENTRIES", 2)
    rows = cli("export", "--all").json_lines()
    assert len({row["url"] for row in rows}) == 17
    assert rows == sorted(rows, key=lambda row: (-row["importance"], row["doc_id"]))
    for top in 0, 3, 99:
        assert cli("export", "--all", "--top", top).json_lines() == rows[:top]


def test_csv_by_the_name_of_the_file(cli, store, tmp_path):
    cli("export", "-o", tmp_path / "out.CSV")
    rows = {row["url"]: row for row in csv.DictReader(io.StringIO((tmp_path / "out.CSV").read_text()))}
    assert list(rows) == [row["url"] for row in cli("export").json_lines()]
    assert rows[f"{A}/odd"]["content_type"].startswith("'=cmd") and rows[f"{A}/"]["reason"] == ""


@given(st.text('=+-@;,"\t\r\n a\u00a0'))
def test_no_cell_becomes_a_formula(text):
    assert not any(part.lstrip('" \t\r\n\u00a0').startswith(tuple("=+-@")) for part in cell(text).split(";"))
    assert cell(f"http://a.test/?a=-{len(text)};b=1") == f"http://a.test/?a=-{len(text)};b=1"


def test_streams_are_written_in_place(cli, store, tmp_path):
    expected = cli("export").data
    assert cli("export", "-o", "/dev/stdout").data == expected
    os.mkfifo(tmp_path / "pipe")
    reading = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    cli("export", "-o", tmp_path / "pipe")
    assert os.read(reading, 1 << 16) == expected
    os.close(reading)


@pytest.mark.parametrize("field", ["state", "length"])
def test_damage_fails_the_export_and_keeps_the_old_file(cli, store, tmp_path, field):
    layout = PAGE_CODEC.dtype()
    doc_id = cli("show", "a.test/binary", "--json").json()["doc_id"]
    flip(store / PAGES, doc_id * RECORD_SIZE + layout["offsets"][layout["names"].index(field)])
    (tmp_path / "out.jsonl").write_text("old")
    assert "damaged" in cli("export", "-o", tmp_path / "out.jsonl", status=1).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_interrupted_export_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), destination(str(tmp_path / "out")) as file:
        file.write(bytes(100_000))
        assert not (tmp_path / "out").exists()
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_the_store_is_never_overwritten(cli, store):
    assert "part of a store" in cli("export", "-o", store / PAGES, status=2).stderr


def test_a_reader_follows_a_pointer_to_a_newer_page(store):
    with Store(store) as reader, Store(store, write=True) as writer:
        doc_id = writer.add_page(writer.site_named(A).id, fingerprint(f"{A}/new"), "/new").id
        writer.commit()
        assert url_of(reader, doc_id) == f"{A}/new"
