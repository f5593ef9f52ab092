import json
import random

import pytest

from benchmarks.analysis import accuracy, edited, fill, texts
from crawler.analysis.near_duplicates import NearDuplicates, simhash
from practice.manuals import POSTGRESQL
from tests.support.needs import need_manual


def firsts(*texts):
    with NearDuplicates() as index:
        return [index.first_like(at, {"simhash": simhash(text)}) for at, text in enumerate(texts, 1)]


@pytest.mark.parametrize("text", ["", "Not found", "页面不存在", "again and " * 500, "-" * 900])
def test_tiny_texts_are_never_merged(text):
    assert firsts(text, text) == [None, None]


def test_chinese_text_counts():
    chance = random.Random(1)
    one, other = ("".join(chr(0x4E00 + chance.randrange(500)) for _ in range(400)) for _ in range(2))
    assert firsts(one, other, edited(other, 0.02, chance), one) == [None, None, 2, 1]


def test_another_title_calls_for_a_closer_match():
    bits = random.Random(1).getrandbits(512)
    with NearDuplicates() as index:

        def first(doc_id, title, distance):
            return index.first_like(doc_id, {"title": title, "simhash": f"{bits ^ (1 << distance) - 1:x}"})

        found = [first(1, "A", 0), first(2, "a!", 80), first(3, "B", 40), first(4, "B", 80)]
    assert found == [None, 1, 1, None]


def test_edited_articles_are_found(test_data):
    articles = json.loads((test_data / "articles" / "ground-truth.json").read_text())
    documents = [{"text": found["articleBody"]} for found in articles.values()]
    for *_, precision, recall, _ in accuracy("articles", documents):
        assert min(float(precision), float(recall)) >= 0.9


def test_manual_pages_that_share_a_template_are_not_merged(tmp_path):
    fill(tmp_path, sorted(need_manual(POSTGRESQL).glob("sql-drop*.html")))
    documents = texts(tmp_path)
    assert len(documents) > 30
    *_, precision, recall, merged = next(accuracy("manual", documents))
    assert (merged, float(precision)) == (0, 1)
    assert float(recall) >= 0.9
