import trafilatura

from benchmarks import extraction_data as data
from crawler.analysis.page import analyse_page
from practice.manuals import CHINESE
from tests.support import Reply
from tests.support.needs import need_manual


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


def test_lists_and_other_pages(test_data):
    """A quick guard on every fourth page. The held-out figures come from benchmarks/extraction.py."""
    samples = [sample for sample in data.page_types(test_data)[::4] if sample.label != "forum"]
    found = [analyse_page(sample.body, "text/html", data.URL) for sample in samples]
    truths = [sample.text for sample in samples]
    defaults = [trafilatura.extract(sample.body) or "" for sample in samples]
    ours = [result["text"] for result in found]
    assert data.f1(zip(ours, truths, strict=True)) >= data.f1(zip(defaults, truths, strict=True))
    lists = [result["kind"] == "list" for result in found]
    assert data.balanced_accuracy(lists, [sample.label in data.LISTS for sample in samples]) >= 0.8
