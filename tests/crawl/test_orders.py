"""Orders and topics in whole crawls."""

import pytest

from crawler.config import ordering
from tests.support import Reply, page

PLUG_IN = """
class Last:
    def priority(self, url, depth, cash):
        return ord(url[-1])

class Broken:
    def priority(self, url, depth, cash):
        return 1 / (2 - depth)
"""


def test_a_plug_in_is_remembered_and_its_failure_loses_nothing(serve, opic, tmp_path):
    (tmp_path / "mine.py").write_text(PLUG_IN)
    env = {"PYTHONPATH": tmp_path}
    site = serve(
        {"/": page("/a", "/c", "/b"), "/a": page("/d")}, default=lambda request: page(text=request.path)
    )
    opic.crawl(site.url, {"OPIC_ORDER": "mine.Last"}, max_pages=1, env=env)
    opic.crawl(max_pages=2, env=env)
    assert site.paths == ["/", "/c", "/b"]
    missing = opic.crawl(check=False)
    assert missing.status == 2 and "order=mine.Last" in missing.stderr
    broken = opic.crawl(order="mine.Broken", env=env, check=False)
    assert broken.status == 1 and "mine.Broken failed on" in broken.stderr
    assert "Traceback" not in missing.stderr + broken.stderr
    opic.crawl(order="bfs")
    assert len(opic.rows()) == 5
    opic.verify()


def test_a_chinese_topic_is_remembered_and_steers_the_crawl(serve, opic):
    def links(**anchors):
        html = "".join(f'<a href="/{path}">{text}</a>' for path, text in anchors.items())
        return Reply(html.encode("gbk"), headers={"Content-Type": "text/html; charset=gbk"})

    routes = {"/": links(a="软件", b="网络设置"), "/b": links(c="系统", d="无线网络")}
    site = serve(routes, default=lambda request: page(text=request.path))
    opic.crawl(site.url, topic="网络", max_pages=1)
    opic.crawl(max_pages=2)
    assert site.paths == ["/", "/b", "/d"]


@pytest.mark.parametrize("value", [".EDU=2, ac.uk=0.5", '{"edu": 2, "ac.uk": 0.5}', {"edu": 2, "ac.uk": 0.5}])
def test_suffix_weights_in_each_form(value):
    assert ordering.suffix_weights(value) == {"edu": 2, "ac.uk": 0.5}


@pytest.mark.parametrize(
    ("parser", "value", "message"),
    [
        (ordering.order, "bsf", "did you mean bfs"),
        (ordering.topic, "?!", "at least one word"),
        *((ordering.suffix_weights, value, "edu=2") for value in ("edu", "edu=-1", "{", "a=1=2")),
    ],
)
def test_bad_values_say_what_was_expected(parser, value, message):
    with pytest.raises(ValueError, match=message):
        parser(value)
