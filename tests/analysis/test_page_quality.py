import pytest

from benchmarks import extraction_data as data
from benchmarks.extraction import held_out_list_accuracy
from benchmarks.extraction_fit import example
from crawler.analysis.page import main_text, render, weights

DEFAULTS_F1 = 0.711  # trafilatura 2.4 on page-types; benchmarks/extraction.py measures it


@pytest.fixture(scope="module")
def examples(test_data):
    return [example(sample) for sample in data.articles(test_data) + data.page_types(test_data)]


def f1(examples):
    return data.f1((render.text(main_text.choose(e.page, weights.BLOCKS)), e.sample.text) for e in examples)


def test_articles(examples):
    assert f1(e for e in examples if e.sample.label == "news") >= 0.96


def test_other_pages_beat_trafilatura(examples):
    assert f1(e for e in examples if e.sample.label != "news") > DEFAULTS_F1


def test_lists_are_told_from_content(examples):
    assert held_out_list_accuracy(examples) >= 0.85
