"""The parts of the search index: terms, segments, and the plain text of passages."""

import sqlite3

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.analysis import chunking
from crawler.analysis.page import analyse_page
from crawler.analysis.search import segments, terms
from crawler.analysis.search.database import SEARCH
from crawler.analysis.search.postings import Postings
from crawler.analysis.search.segments import Field, SegmentWriter


def finds(typed, written, language):
    language = terms.stemming_language(language)
    [query], [word] = (terms.tokens(terms.normal(text)) for text in (typed, written))
    return bool({*terms.sought_terms(query, language)} & {*terms.indexed_terms(word, language)})


@pytest.mark.parametrize(
    ("one", "other", "language"),
    [
        ("Lodz", "Łódź", "en"),
        ("lodz", "ŁÓDŹ", "pl"),
        ("strasse", "Straße", "de"),
        ("Haus", "Häusern", "de"),
        ("informacion", "información", "es"),
        ("cheval", "chevaux", "fr"),
        ("oeuvre", "œuvre", "fr"),
        ("cafe\u0301", "café", None),
        ("istanbul", "İSTANBUL", "tr"),
        ("isik", "ışık", "tr"),
        ("Da", "Đà", "vi"),
        ("bat", "båten", "nb"),
        ("елка", "Ёлками", "ru"),
        ("οδος", "ΟΔΌΣ", "el"),
        ("السفينة", "السَّفِينَةُ", "ar"),
        ("احمد", "أَحْـمَد", "en"),
        ("שלום", "שָׁלוֹם", "he"),
        ("लड़का", "लड़कों", "hi"),
        ("2026", "٢٠٢٦", "ar"),
        ("office", "ｏﬃ\xadce", "en"),
        ("installs", "installing", "zh"),
    ],
)
def test_spellings_of_one_word_find_each_other(one, other, language):
    assert finds(one, other, language) and finds(other, one, language)


@pytest.mark.parametrize(("one", "other"), [("कल", "कुल"), ("か", "が"), ("ก", "ข"), ("house", "horse")])
def test_other_words_stay_apart(one, other):
    assert not finds(one, other, "en")


@given(st.text() | st.text("a1_ 数据ก\u0301\x1e."))
def test_every_way_of_cutting_gives_the_same_tokens(text):
    located = list(terms.located_tokens(text := terms.normal(text)))
    assert [token for _, token in located] == terms.tokens(text)
    assert all(text.startswith(token, at) for at, token in located)
    assert all(len(terms.indexed_terms(token, "ru")) <= 2 for _, token in located)


WORDS = st.lists(st.sampled_from(["ab", "cd", "ef"]), max_size=6)


@settings(max_examples=60)
@given(
    st.lists(st.dictionaries(st.integers(1, 8), st.none() | st.tuples(WORDS, WORDS), max_size=6), max_size=6)
)
def test_segments_count_words_and_phrases_as_a_scan_does(batches):
    db = sqlite3.connect(":memory:")
    for statement in SEARCH.schema:
        db.execute(statement)
    writer, pages = SegmentWriter(db, "texts"), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(segments, "MOST_PAGES", 3)
        patch.setattr("crawler.analysis.search.postings._FEW_POSITIONS", 2)
        for batch in batches:
            for doc_id, parts in batch.items():
                writer.remove(doc_id)
                pages.pop(doc_id, None)
                if parts:
                    writer.add(doc_id, 0, "en", [Field(parts[0], 1, 0), Field(parts[1], 3, 1)])
                    pages[doc_id] = parts
            writer.flush()
        segments.check(db)
        index = Postings(db, "texts")
        assert index.pages["doc_id"].tolist() == sorted(pages)
        for phrase in ["ab"], ["ab", "cd"], ["ef", "ef", "ab"]:
            weights = index.weights(phrase)
            for place, (_, (first, second)) in enumerate(sorted(pages.items())):
                both = first + second
                starts = [at for at in range(len(both)) if both[at : at + len(phrase)] == phrase]
                expected = [sum(at < len(first) for at in starts), 3 * sum(at >= len(first) for at in starts)]
                lengths, [found] = index.by_passage(place, 2, [phrase])
                assert (lengths.tolist(), found.tolist()) == ([len(first), len(second)], expected)
                assert weights[place] == sum(expected)


def test_many_small_segments_are_joined():
    db = sqlite3.connect(":memory:")
    for statement in SEARCH.schema:
        db.execute(statement)
    writer, moved = SegmentWriter(db, "texts"), []
    for doc_id in range(1, 10):
        writer.add(doc_id, 0, "en", [Field(["ab"], 1)])
        writer.flush()
        moved.append(writer.pages_to_move(erase=True))
    assert moved == [[]] * 8 + [list(range(1, 10))]


PIECES = [
    *"ab *_`[]()\\#|~!-",
    "<em>",
    "</em>",
    "<code>",
    "</code>",
    "<a href=/hidden>",
    "</a>",
    "<p>",
    "<pre>",
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*PIECES, " word ", "<h2>", "</h2>", "<blockquote>"]), max_size=20))
def test_a_passage_is_searched_by_the_words_that_the_page_shows(pieces):
    found = analyse_page(f"<body>{''.join(pieces)}".encode(), "text/html", "http://a.test/", "body")
    plain = "\n".join(chunking.plain_text(one.text) for one in chunking.of_analysis("text/html", found))
    assert terms.tokens(plain) == terms.tokens(found["text"])
