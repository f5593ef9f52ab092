import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from crawler.analysis.page import analyse_page
from crawler.analysis.page.pdf_layout import paragraphs
from crawler.analysis.page.pdf_lines import Line, Piece
from tests.support.pdfs import pdf

MINUTES = [
    ("Harbour board", 720, 18),
    ("The board met on Monday and agreed that the old wall of the har-", 690),
    ("bour must be mended before the winter storms, as the well-known", 678),
    ("report had urged.", 666),
    ("The second item was the ferry, which all agreed to be a very well-", 654),
    ("known nuisance.", 642),
    ("• Buy rope", 620),
    ("if tide:", 600, 10, "Courier"),
    ("sail()", 588, 10, "Courier", 94),
]


def read(body):
    return analyse_page(body, "application/pdf", "https://example.com/a.pdf")


def test_lines_become_headings_paragraphs_lists_and_code():
    found = read(pdf(MINUTES, [], [("The end.", 700)]))
    assert found["markdown"].split("\n\n") == [
        "<!-- page 1 -->",
        "# Harbour board",
        "The board met on Monday and agreed that the old wall of the harbour must be mended before the"
        " winter storms, as the well-known report had urged.",
        "The second item was the ferry, which all agreed to be a very well-known nuisance.",
        "- Buy rope",
        "```\nif tide:\n    sail()\n```",
        "<!-- page 3 -->",
        "The end.",
    ]
    assert found["headings"] == [{"level": 1, "text": "Harbour board", "anchor": "page=1"}]
    assert (found["title"], found["language"], found["analysis_error"]) == ("Harbour board", "en", None)


def test_declared_facts_are_used_but_a_file_name_is_no_title():
    found = read(pdf(MINUTES, info="/Title(Minutes)/Author(The clerk)/CreationDate(D:20240229120000Z)"))
    assert (found["title"], found["author"], found["published"]) == ("Minutes", "The clerk", "2024-02-29")
    found = read(pdf(MINUTES, info="/Title(Microsoft Word - m.docx)/CreationDate(D:20241399)"))
    assert (found["title"], found["published"]) == ("Harbour board", None)


def test_running_heads_and_page_numbers_are_dropped():
    names, chapters = ["Rope", "Tar", "Sails", "Oars"], ["Stores", "Stores", "Rigging", "Rigging"]
    pages = [
        [(f"About {chapters[n - 1]} {n}", 760), (f"{name} is dear.", 700), (f"Page {n} of 4", 40)]
        for n, name in enumerate(names, 1)
    ]
    assert read(pdf(*pages))["text"].splitlines() == [f"{name} is dear." for name in names]


@pytest.mark.parametrize("turned", [False, True])
def test_lines_that_only_look_alike_are_kept(turned):
    totals = [f"Total {1000 + 37 * n * n}.50" for n in range(4)]
    rows = [[f"2026-0{n}-{day} {day * n}.25" for day in range(10, 15)] for n in range(4)]
    pages = [
        [
            (totals[n], 560),
            *((row, 500 - 14 * at) for at, row in enumerate(rows[n])),
            (f"Page {n + 1} of 4", 40),
        ]
        for n in range(4)
    ]
    text = read(pdf(*pages, turned=turned))["text"]
    assert text.split() == " ".join(line for n in range(4) for line in (totals[n], *rows[n])).split()


def test_an_accent_that_is_drawn_over_a_letter_joins_it():
    drawn = r"BT /Helvetica 11 Tf 72 720 Td [(caf) -111 (\264) 444 (e, x^2, `a` and it\264s)] TJ ET"
    assert read(pdf([drawn]))["text"] == "café, x^2, `a` and it´s"


def test_chinese_lines_are_joined_without_a_space():
    lines = [
        Line(text, 72, right, y, y, 10, False, (Piece(text, 72, right),))
        for text, right, y in (("港口的旧墙必须在冬", 500, 700), ("天以前修好。", 130, 688))
    ]
    assert paragraphs([lines]) == [[("p", "港口的旧墙必须在冬天以前修好。")]]


def cells(rows, lefts, top=680, step=16):
    """A cell's lines are parted by slashes."""
    lines = []
    for row in rows:
        for left, cell in zip(lefts, row, strict=True):
            lines += [
                (text, top - 11 * n, 10, "Helvetica", left) for n, text in enumerate(cell.split("/")) if text
            ]
        top -= step + 11 * max(cell.count("/") for cell in row)
    return lines


@pytest.mark.parametrize("turned", [False, True])
def test_a_table_keeps_its_rows_and_columns(turned):
    rows = [
        ["Berth", "Notes", "Fee"],
        ["North/pier", "Water and power,/but no crane", "340"],
        ["Pontoon", "", "21|0"],
        ["", "Dries out", "95"],
    ]
    table = cells(rows, (72, 160, 300), top=480)
    found = read(
        pdf(
            [("The dues are these.", 500), *table, ("They hold until spring comes round.", 370)],
            turned=turned,
        )
    )
    assert found["markdown"].split("\n\n")[1:] == [
        "The dues are these.",
        "| Berth | Notes | Fee |\n| --- | --- | --- |\n| North pier | Water and power, but no crane | 340 |\n"
        "| Pontoon |  | 21\\|0 |\n|  | Dries out | 95 |",
        "They hold until spring comes round.",
    ]
    assert "North pier | Water and power, but no crane | 340" in found["text"].splitlines()


@pytest.mark.parametrize(
    "rows",
    [
        [[f"{n}.", f"Mend the wall before storm {n}"] for n in range(1, 5)],
        [[f"Part {n}", f". . . . . . . . {n}"] for n in range(1, 5)],
        [["Left/column/of/prose", "Right/column/of/prose"]],
    ],
    ids=["list", "contents", "columns"],
)
def test_other_columns_are_no_table(rows):
    assert "|" not in read(pdf(cells(rows, (72, 160))))["markdown"]


@settings(max_examples=100)
@given(
    st.lists(
        st.tuples(st.integers(0, 12), st.sampled_from([72, 130, 190, 300]), st.integers(1, 3)),
        unique_by=lambda cell: cell[:2],
        max_size=25,
    ),
    st.booleans(),
)
def test_no_layout_loses_a_word(places, in_order):
    lines = [
        (f"w{n}x" + "m" * length, 700 - 12 * row, 10, "Helvetica", left)
        for n, (row, left, length) in enumerate(sorted(places) if in_order else places)
    ]
    assert sorted(read(pdf(lines))["text"].replace("|", " ").split()) == sorted(text for text, *_ in lines)


def test_a_sparse_table_has_the_cells_that_its_makers_expect(test_data):
    def rows(markdown):
        found = (
            [cell.strip() for cell in line.split("|")] for line in markdown.splitlines() if line[:1] == "|"
        )
        return [row for row in found if "--" not in row[1]]

    path = test_data / "documents" / "SPARSE-2024-INV-1234_borderless_table.pdf"
    assert rows(read(path.read_bytes())["markdown"]) == rows(path.with_suffix(".pdf.md").read_text()) != []


@pytest.mark.parametrize(
    ("body", "error"),
    [(pdf([]), "no_text"), (pdf(MINUTES, locked=True), "encrypted"), (b"%PDF-1.4 and no more", "damaged")],
    ids=["blank", "locked", "cut"],
)
def test_a_pdf_without_text_says_why(body, error):
    assert (read(body)["analysis_error"], read(body)["text"]) == (error, "")


@settings(max_examples=100)
@given(st.text("ab1 .)#*_`[]()<>!&;|~=+-\\", min_size=1, max_size=20).filter(str.strip))
def test_text_stays_text_in_the_markdown(text):
    found = read(pdf([(text, 700)]))
    tokens = MarkdownIt().parse(found["markdown"])[1:]
    assert [token.type for token in tokens] in ([], ["paragraph_open", "inline", "paragraph_close"])
    shown = [child for token in tokens for child in token.children or ()]
    assert [(child.type, child.content) for child in shown] == [("text", found["text"])] * bool(found["text"])


@settings(max_examples=100)
@given(st.lists(st.tuples(st.integers(0, 1500), st.integers(0, 255)), max_size=8))
def test_a_damaged_pdf_gives_text_or_a_reason(flips):
    body = bytearray(pdf(MINUTES, info="/Title<FEFFD8000041>"))
    for at, byte in flips:
        body[at % len(body)] = byte
    found = read(bytes(body))
    assert bool(found["text"]) != bool(found["analysis_error"])
