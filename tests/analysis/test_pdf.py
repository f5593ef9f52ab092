import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from crawler.analysis.page import analyse_page
from crawler.analysis.page.pdf_layout import paragraphs
from crawler.analysis.page.pdf_lines import Line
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
        Line("港口的旧墙必须在冬", 72, 500, 700, 700, 10, False),
        Line("天以前修好。", 72, 130, 688, 688, 10, False),
    ]
    assert paragraphs([lines]) == [[("p", "港口的旧墙必须在冬天以前修好。")]]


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
