import csv
import gzip
import io
import json
import os
import re
import subprocess
import time
from datetime import UTC, datetime

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from crawler.analysis.results import Results
from crawler.export import parquet
from crawler.export.csv_table import cell
from crawler.export.rows import FIELDS, TEXT_FIELDS
from crawler.store import changes
from crawler.store.records import State
from crawler.store.store import Store
from crawler.store.visits import Visits
from crawler.web.outcome import Outcome, Result
from tests.cli.stores import A, B, page
from tests.export.conftest import SITE, article
from tests.export.test_increments import apply
from tests.support.product import SCRIPTS


def urls(cli, *flags):
    return [row["url"].removeprefix(A).removeprefix(SITE) for row in cli("export", *flags).json_lines()]


def test_filters_by_site_and_status(cli, store):
    assert urls(cli, "--site", "b.test", "--top", 1) == [f"{B}/"]
    assert urls(cli, "--site", "b.test,a.test") == urls(cli, "--status", 200) == urls(cli)
    assert urls(cli, "--status", 404) == ["/missing"]
    assert sorted(urls(cli, "--status", 404, "--status", "Redirected")) == ["/missing", "/old"]
    assert set(urls(cli, "--status", "fetched", "--all")) == {*urls(cli), "/copy", "/hidden"}
    assert urls(cli, "--status", 404, "--site", B) == []
    assert urls(cli, "--site", B, "--since", 0) == [f"{B}/"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--fields url,titel", "did you mean title?"),
        ("--fields change", "needs --since"),
        ("--kind page", "content, list, view, login, error"),
        ("--status 40", "no HTTP status or state '40'"),
        ("--language english", "not a language code"),
        ("--site c.test", "no site 'c.test'"),
        ("--site a.test/hub", "without a path"),
        ("--links --text", "cannot go with --text"),
        ("--format warc --text", "is for tables"),
        ("--format warc --max-size 1GB", "needs a WARC file"),
        ("-o a.warc --max-size 0", "not a size"),
        ("-o a.warc.zst", "use .warc.gz"),
        ("-o a.parquet.gz", "compressed already"),
        ("-o a.tar.gz", "cannot write a .tar file"),
    ],
)
def test_mistakes(cli, store, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    result = cli("export", *words.split(), status=2)
    assert cause in result.stderr and result.stderr.count("\n") == 1 and not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["parquet", "warc"])
def test_binary_is_refused_on_a_terminal(cli, store, name):
    ends = os.openpty()
    assert "not for a terminal" in cli("export", "--format", name, "-o", os.ttyname(ends[1]), status=2).stderr
    for end in ends:
        os.close(end)


@pytest.mark.parametrize("name", ["jsonl", "csv"])
@pytest.mark.parametrize(("suffix", "opener"), [("gz", gzip.open), ("zst", zstandard.open)])
def test_compression(cli, store, tmp_path, name, suffix, opener):
    cli("export", "-o", path := tmp_path / f"out.{name}.{suffix}")
    with opener(path) as file:
        assert file.read() == cli("export", "--format", name).data


def test_the_link_graph(cli, store, tmp_path):
    edges = [(row["source"], row["target"]) for row in cli("export", "--links").json_lines()]
    assert {(f"{A}/old", f"{A}/hub"), (f"{B}/", f"{A}/hub"), (f"{A}/hub", f"{A}/deep")} < set(edges)
    cli("export", "--links", "-o", tmp_path / "links.parquet")
    assert duckdb.read_parquet(str(tmp_path / "links.parquet")).fetchall() == edges
    only_b = cli("export", "--links", "--site", B, "--format", "csv").stdout
    assert only_b.split() == ["source,target", f"{B}/,{A}/hub"]


def test_only_the_pages_asked_for_are_analysed(cli, library):
    (row,) = cli("export", "--top", 1, "--text").json_lines()
    assert (
        tuple(row) == (*FIELDS, "value", *TEXT_FIELDS) and row["title"] == "Home" and "river" in row["text"]
    )
    with Store(library) as opened, Results(opened) as results:
        assert [n for n in range(1, 6) if results.get(opened.pages[n])] == [row["doc_id"]]


def test_analysis_fields_and_filters(cli, library):
    rows = cli("export", "--fields", "url,near_duplicate_of", "--markdown").json_lines()
    assert list(rows[0]) == ["url", "near_duplicate_of", "markdown"]
    marks = {row["url"]: row["near_duplicate_of"] for row in rows if row["near_duplicate_of"]}
    assert marks == {f"{SITE}/reprint": f"{SITE}/story"}
    assert [row["url"] for row in rows if not row["markdown"]] == [f"{SITE}/pdf"]
    assert urls(cli, "--distinct") == ["/", "/story", "/de", "/pdf"]
    assert urls(cli, "--distinct", "--top", 3) == ["/", "/story", "/de"]
    assert urls(cli, "--language", "de-AT", "--top", 1) == ["/de"]
    assert urls(cli, "--kind", "content,list") == ["/", "/story", "/reprint", "/de"]
    assert urls(cli, "--kind", "login") == []


def test_an_increment_takes_back_what_no_longer_passes(cli, library):
    with Store(library, write=True) as opened:
        visits, later = Visits(opened), 1_750_000_000
        home, german, reprint = (opened.pages[opened.index.find(SITE + p)] for p in ("/", "/de", "/reprint"))
        visits.without_body(home, State.GONE, Outcome(Result.FAILED, "http_410", status=410), later)
        visits.write_page(german, f"{SITE}/de", page(article("Translated", 4)), later)
        visits.write_page(reprint, f"{SITE}/reprint", page(article("Story", 2, extra="Once more.")), later)

    def changes(*flags):
        rows = cli("export", "--since", later - 1, "--fields", "url", *flags).json_lines()
        return {row["url"].removeprefix(SITE): row["change"] for row in rows}

    assert changes("--text") == {"/": "gone", "/de": "changed", "/reprint": "changed"}
    assert changes("--language", "de") == {"/": "gone", "/de": "gone", "/reprint": "gone"}
    assert changes("--distinct") == {"/": "gone", "/de": "changed", "/reprint": "gone"}
    assert changes("--status", 410) == {"/": "gone"}


def test_every_format_holds_the_same_values(cli, library, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_GROUP_ROWS", 2)
    flags = ["export", "--text", "--markdown", "--fields", ",".join([*FIELDS, "links"])]
    rows = cli(*flags).json_lines()
    cli(*flags, "-o", path := tmp_path / "out.parquet")
    times = ("first_visit", "last_visit")
    assert pq.read_table(path).to_pylist() == [
        row | {name: datetime.fromisoformat(row[name]) for name in times} for row in rows
    ]
    assert pq.ParquetFile(path).num_row_groups == 3
    assert pd.read_parquet(path)["first_visit"][0] == datetime.fromtimestamp(1_700_000_000, UTC)
    query = f"SELECT typeof(images[1].alt), links[1].anchor, year(last_visit) FROM '{path}' LIMIT 1"
    assert duckdb.sql(query).fetchall() == [("VARCHAR", "The story", 2023)]
    cli(*flags, "--top", 0, "-o", empty := tmp_path / "empty.parquet")
    assert pq.read_schema(empty) == pq.read_schema(path) and duckdb.read_parquet(str(empty)).fetchall() == []
    first = next(csv.DictReader(io.StringIO(cli(*flags, "--format", "csv").stdout)))
    assert "\n" in first["text"] and first["text"] == rows[0]["text"]
    assert json.loads(first["links"]) == rows[0]["links"]


def test_parquet_survives_half_a_surrogate_pair():
    parquet.write(["images"], [{"images": [{"url": "u", "alt": "a\ud800"}]}], file := io.BytesIO())
    assert pq.read_table(file).to_pylist() == [{"images": [{"url": "u", "alt": "a?"}]}]


@given(st.text('=+-@;"\t\r\n a(|\x7f\x1b'))
def test_no_line_of_a_cell_calls_anything(text):
    for part in re.split("[;\t\n]", cell(text)):
        assert not part.lstrip('" ').startswith(tuple("=+-@")) or re.fullmatch(" *- [^(|=]*", part)
    assert json.loads(cell([text])) == [text] and cell([text]).isprintable() and ";" not in cell([text])
    assert cell("Steps:\n- one\n- two") == "Steps:\n- one\n- two"


@pytest.mark.parametrize("flags", ["--text", "--text --format parquet", "--format warc"])
def test_a_closed_pipe_is_quiet(library, flags):
    reading, writing = os.pipe()
    os.close(reading)
    command = [SCRIPTS / "opic", "export", *flags.split(), "--store", library]
    result = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (0, b"")


def test_an_untouched_page_enters_and_leaves_a_distinct_increment(cli, library):
    flags, reprint = ["--fields", "url", "--distinct"], f"{SITE}/reprint"
    held = {row["url"]: row for row in cli("export", *flags).json_lines()}
    story = f"{SITE}/story"
    with Store(library) as opened:
        first = opened.contents.body(opened.pages[opened.index.find(story)])
    for body, is_held in ((article("Other", 77), True), (None, True), (first, False), (None, False)):
        assert (reprint in held) != is_held or not body
        with Store(library, write=True) as opened:
            changes.set_last(opened.catalog, time.time())
            if body:
                opened.contents.put_body(page := opened.pages[opened.index.find(story)], body)
                changes.changed(opened.catalog, page, time.time())
        increment = cli("export", *flags, "--since", "last").json_lines()
        assert bool(increment) == bool(body)
        apply(held, increment, "url")
        assert (reprint in held) == is_held
        assert held.keys() == {row["url"] for row in cli("export", *flags).json_lines()}
