import csv
import itertools
import json
import re
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.analysis import chunking
from crawler.export import chunk_history, chunks
from crawler.store.store import Store
from tests.export.conftest import SITE, article
from tests.support.pdfs import pdf
from tests.support.replies import Reply

CODE = "```sh\n# no heading\n\n" + "echo tide\n" * 20 + "```"
HEADER = "| a | b |\n| --- | --- |"


def cut(markdown, size, headings=()):
    return list(chunking.of_markdown(markdown, headings, size))


def test_passages_begin_at_headings_and_know_their_path():
    names = [(1, "Guide", "top"), (2, "Rope", "rope"), (3, "Knots", ""), (2, "Tar", "tar")]
    headings = [{"level": level, "text": text, "anchor": anchor} for level, text, anchor in names]
    found = cut(
        f"Before.\n\n# Guide\n\n## Rope\n\nLong.\n\n### Knots\n\n{CODE}\n\n## Tar\n\nBlack.", 100, headings
    )
    assert [passage[:3] for passage in found] == [
        ("Before.", (), ""),
        ("# Guide\n\n## Rope\n\nLong.", ("Guide", "Rope"), "rope"),
        (f"### Knots\n\n{CODE}", ("Guide", "Rope", "Knots"), ""),
        ("## Tar\n\nBlack.", ("Guide", "Tar"), "tar"),
    ]


def test_a_long_table_is_cut_between_rows_and_keeps_its_header():
    rows = [f"| row {n} | cell |" for n in range(20)]
    found = [passage.text for passage in cut("\n".join([HEADER, *rows]), 100)]
    assert all(text.startswith(HEADER) and len(text) <= 100 for text in found)
    assert [line for text in found for line in text.splitlines()[2:]] == rows


def test_a_signature_stays_with_its_description():
    first, second = "**tide()**\n\nGives the height of the tide.", "**ebb()**\n\nGives the time of low water."
    assert [passage.text for passage in cut(f"{first}\n\n{second}", 60)] == [first, second]


def test_chinese_is_cut_after_a_sentence():
    assert {passage.text for passage in cut("港口的旧墙必须在冬天以前修好。" * 9, 50)} == {
        "港口的旧墙必须在冬天以前修好。" * 3
    }


LINK = "[the tide. tables](https://example.com/tides)"
_BLOCKS = [
    "# One",
    "**Term**",
    "### Three",
    "Word. " * 30,
    "x" * 130,
    f"See {LINK} " * 5,
    "- a\n  - b c\n" * 20,
    "> Said. " * 20,
]


@given(st.lists(st.sampled_from([*_BLOCKS, CODE]), max_size=8), st.integers(50, 300))
def test_nothing_is_lost_and_only_code_passes_the_size(blocks, size):
    markdown = "\n\n".join(blocks)
    found = [passage.text for passage in cut(markdown, size)]
    assert re.sub(r"\s", "", "".join(found)) == re.sub(r"\s", "", markdown)
    for whole in CODE, LINK:
        assert sum(text.count(whole) for text in found) == markdown.count(whole)
    assert all(len(text) <= size or CODE in text or text.endswith(LINK) for text in found)


def page_row(name, texts, title=""):
    markdown = "\n\n".join(f"# {text}\n\nAbout {text}." for text in texts)
    return dict.fromkeys(chunks.PAGE_FIELDS) | {"url": f"{SITE}/{name}", "markdown": markdown, "title": title}


def test_an_id_lasts_as_long_as_its_text():
    before, after = (
        [row["id"] for row in chunks.of_page(page_row("a", texts), 99)] for texts in ("xyy", "zxyy")
    )
    assert after[1:] == before
    assert len(set(after)) == 4


def apply(held, rows):
    for row in rows:
        if row.pop("change", "new") == "gone":
            held.pop(row["id"], None)
        else:
            held[row["id"]] = row
    return held


_EDIT = st.tuples(st.sampled_from("abc"), st.text("xyz", max_size=3), st.sampled_from("TU"), st.booleans())
_STEP = st.tuples(st.lists(_EDIT, max_size=3), st.integers(0, 1), st.none() | st.integers(0, 3))


@settings(max_examples=60)
@given(steps=st.lists(_STEP, max_size=8))
def test_increments_add_up_to_the_full_export(built_library, tmp_path_factory, steps):
    """Two consumers take turns, some exports are cut short, and not every change comes from the crawl."""
    directory, clock = tmp_path_factory.mktemp("history"), itertools.count(1)
    pages, touched, held, since = {}, {}, [{}, {}], [None, None]
    with Store(built_library) as store, pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunk_history, "time", SimpleNamespace(time=lambda: next(clock)))
        patch.setattr(chunks, "_touched", lambda _, url: touched.get(url, 0))
        patch.setattr(chunks, "_BATCH_PAGES", 1)
        for edits, who, cut_at in steps:
            for name, texts, title, crawled in edits:
                pages[name] = page_row(name, texts, title)
                if crawled:
                    touched[pages[name]["url"]] = next(clock)
            current, began = [page for page in pages.values() if page["markdown"]], next(clock)
            with chunk_history.opened(directory, "") as history:
                rows = chunks.rows(store, iter(current), 99, history, since[who])
                apply(held[who], itertools.islice(rows, cut_at))
            if cut_at is None:
                assert held[who] == {row["id"]: row for page in current for row in chunks.of_page(page, 99)}
            if cut_at is None or since[who] is None:
                since[who] = began if cut_at is None else 0


def test_a_refresh_gives_only_what_changed(serve, opic, cli):
    def guide(tar):
        return article("Guide", 1, extra=f"<h2 id=tar>Tar</h2><p>{tar} <a href=/m.pdf>More</a>").decode()

    minutes = Reply(
        pdf([("First page.", 700)], [("Second page.", 700)]), headers={"Content-Type": "application/pdf"}
    )
    pages = {"/": guide("It is black."), "/story": article("Story", 2).decode(), "/m.pdf": minutes}
    site = serve(pages)
    opic.crawl(site.url)
    held = apply({}, cli("export", "--chunks").json_lines())
    assert [(row["page"], row["anchor"], row["text"]) for row in held.values() if row["page"]] == [
        (1, "page=1", "First page."),
        (2, "page=2", "Second page."),
    ]
    pages["/"], pages["/m.pdf"] = guide("It is sticky."), Reply(b"", status=410)
    opic.crawl(mode="refresh")
    rows = cli("export", "--chunks", "--since", "last").json_lines()
    assert rows == cli("export", "--chunks", "--since", "last").json_lines()
    assert [(row["anchor"], row["heading_path"]) for row in rows if row["text"]] == [
        ("tar", ["Guide", "Tar"])
    ]
    assert [row["change"] for row in rows].count("gone") == 3
    assert apply(held, rows) == apply({}, cli("export", "--chunks").json_lines())
    cli("analyse", "--remove", "h2")
    rows = cli("export", "--chunks", "--since", "last").json_lines()
    assert apply(held, rows) == apply({}, cli("export", "--chunks").json_lines())
    assert not any(row["anchor"] == "tar" for row in held.values())


def test_every_table_format_holds_the_same_chunks(library, cli, tmp_path):
    rows = cli("export", "--chunks", 500).json_lines()
    assert len(rows) > 10
    for name in "c.csv", "c.parquet":
        cli("export", "--chunks", 500, "-o", tmp_path / name)
    assert pq.read_table(tmp_path / "c.parquet").to_pylist() == rows
    with (tmp_path / "c.csv").open(newline="") as file:
        found = [(row["id"], json.loads(row["heading_path"])) for row in csv.DictReader(file)]
    assert found == [(row["id"], row["heading_path"]) for row in rows]


def test_a_backup_keeps_the_history_and_damage_is_named(library, cli, tmp_path):
    assert "no ids to delete" in cli("export", "--chunks", "--since", "1h").stderr
    cli("backup", tmp_path / "copy")
    assert "no ids" not in cli("export", "--chunks", "--since", "1h", "--store", tmp_path / "copy").stderr
    (library / chunk_history.NAME).write_bytes(b"x" * 5000)
    assert "chunks.db is damaged" in cli("export", "--chunks", status=1).stderr
