import pytest

from benchmarks import extraction_data as data
from benchmarks.extraction import held_out_list_accuracy
from benchmarks.extraction_fit import example
from crawler.analysis.page import main_text, render, weights
from practice.manuals import CHINESE
from tests.support import Reply
from tests.support.needs import need_manual

DEFAULTS_F1 = 0.711  # trafilatura 2.4 on page-types; benchmarks/extraction.py measures it


@pytest.fixture(scope="module")
def examples(test_data):
    return [example(sample) for sample in data.page_types(test_data)]


def f1(examples):
    return data.f1((render.text(main_text.choose(e.page, weights.BLOCKS)), e.sample.text) for e in examples)


def test_articles_through_a_crawl_and_an_export(test_data, serve, opic):
    samples = {f"/{number}": sample for number, sample in enumerate(data.articles(test_data))}
    site = serve({path: Reply(sample.body) for path, sample in samples.items()})
    opic.crawl([site.url + path for path in samples], {"ROBOTSTXT_OBEY": False}, max_depth=0)
    rows = opic.rows("--text")
    assert data.f1((rows[site.url + path]["text"], sample.text) for path, sample in samples.items()) >= 0.96
    assert sum(bool(row["images"]) for row in rows.values()) > 45


def test_a_chinese_manual_reads_the_same_in_two_encodings(serve, opic):
    source = (need_manual(CHINESE) / "ch05.zh-cn.html").read_text()
    untyped = {"Content-Type": "text/html"}
    legacy = source.replace("UTF-8", "GB18030").encode("gb18030")
    site = serve({"/utf": Reply(source, headers=untyped), "/gb": Reply(legacy, headers=untyped)})
    opic.crawl([site.url + "/utf", site.url + "/gb"], max_depth=0)
    first, second = opic.rows("--text").values()
    assert first["text"] == second["text"] and len(first["text"]) > 5000
    assert first["language"] == "zh" and "网络" in first["keywords"]
    assert second["near_duplicate_of"] == first["url"] and len(opic.rows("--distinct")) == 1


def test_other_pages_beat_trafilatura(examples):
    assert f1(examples) > DEFAULTS_F1


def test_lists_are_told_from_content(examples):
    assert held_out_list_accuracy(examples) >= 0.85
