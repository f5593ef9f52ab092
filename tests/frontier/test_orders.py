"""The orders, a user's own order, topics, and importance as an estimate of PageRank."""

import random

import networkx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from crawler.errors import OpicError, UsageError
from crawler.frontier.orders import TOP_RANK, priority_rank
from crawler.frontier.topic import Topic
from crawler.store.importance import importance
from crawler.store.records import UNIT
from crawler.web.links import parse_page
from tests.frontier.rig import A, B, Rig, fetched

TREE = {f"{A}/": [f"{A}/a/b/c", f"{A}/d/e", f"{A}/f"], f"{A}/a/b/c": [f"{A}/g"], f"{A}/f": [f"{A}/h/i"]}


class Longest:
    def priority(self, url, depth, cash):
        return len(url) - 100


class Raises:
    def priority(self, url, depth, cash):
        raise KeyError("oops")


class ReturnsNothing:
    def priority(self, url, depth, cash):
        pass


class NeedsArguments(Longest):
    def __init__(self, size):
        self.size = size


@pytest.mark.parametrize("first", [None, "opic", "dfs"], ids="after_{}".format)
@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("opic", "a/b/c g d/e f h/i"),
        ("bfs", "a/b/c d/e f g h/i"),
        ("dfs", "f h/i d/e a/b/c g"),
        ("location", "f d/e h/i a/b/c g"),
        (f"{__name__}.Longest", "a/b/c d/e f h/i g"),
    ],
)
def test_each_order_holds_also_when_a_later_run_chooses_it(rig, first, order, expected):
    rig.open(f"{A}/", order=first or order)
    rig.crawl(TREE, limit=1)
    rig.open(order=order)
    assert rig.crawl(TREE) == [f"{A}/{path}" for path in expected.split()]


def test_new_location_weights_reorder_the_sites_and_the_longest_suffix_counts(rig):
    seeds = [f"{A}/", f"{B}/", "http://x.other/"]
    rig.open(*seeds, order="location", suffix_weights={"a.test": 99})
    rig.open(order="location", suffix_weights={"test": 0.5, "b.test": 3})
    assert rig.crawl({}) == [seeds[1], seeds[2], seeds[0]]


@pytest.mark.parametrize(
    "name", ["no.such.Module", "os.getcwd", "pathlib.Path", f"{__name__}.NeedsArguments"]
)
def test_a_class_that_is_no_order_is_refused(rig, name):
    with pytest.raises(UsageError, match=f"cannot use order={name}"):
        rig.open(order=name)
    rig.store.abandon()


@pytest.mark.parametrize("name", ["Raises", "ReturnsNothing"])
def test_a_failing_order_is_named_with_the_url(rig, name):
    rig.open(f"{A}/", order=f"{__name__}.{name}")
    with pytest.raises(OpicError, match=f"{name} failed on {A}/"):
        rig.next()


@given(st.floats(allow_nan=False), st.floats(allow_nan=False))
def test_ranks_keep_the_order_of_priorities(one, other):
    assert 0 < priority_rank(min(one, other)) <= priority_rank(max(one, other)) <= TOP_RANK


def test_the_plain_rule_gives_every_page_the_same_start(rig):
    rig.open(f"{A}/0", damping=1)
    rig.crawl({f"{A}/{n}": fetched(f"{A}/{n + 1}", body=b"%d" % n) for n in range(5)}, limit=5)
    assert rig.look_up(f"{A}/5").cash == 6 * UNIT


def test_importance_follows_pagerank(tmp_path):
    chance, urls = random.Random(0), [f"{A}/{n}" for n in range(300)]
    popularity = [1 / (n + 1) for n in range(300)]
    web = {
        url: sorted({*chance.choices(urls, popularity, k=8), urls[n - 1]} - {url})
        for n, url in enumerate(urls)
    }
    with Rig(tmp_path) as rig:
        rig.open(urls[0], max_depth=300)
        rig.crawl(web)
        found = [importance(rig.store, rig.store.pages[rig.store.index.find(url)]) for url in urls]
    ranks = networkx.pagerank(networkx.DiGraph(web))
    assert spearmanr(found, [ranks[url] for url in urls]).statistic > 0.9


def weights(topic, html):
    return Topic(topic).weights(parse_page(html.encode(), f"{A}/", "text/html; charset=utf-8", anchors=True))


@pytest.mark.parametrize(
    ("topic", "good", "bad"),
    [
        ("replication", '"/1">Replicating data', '"/2">Other data'),
        ("the indexes", '"/gin-index.html">More', '"/2">The end'),
        ("art", '"/1">ARTS', '"/2">Start of an article'),
        ("网络设置", '"/1">设置你的网络', '"/2">软件包管理'),
        ("网络", '"/%E7%BD%91%E7%BB%9C">1', '"/2">网站'),
        ("Debian软件", '"/1">使用debian', '"/2">系统'),
    ],
)
def test_a_topic_prefers_links_whose_text_or_url_match(topic, good, bad):
    high, low = weights(topic, f"<a href={good}</a> <a href={bad}</a>")
    assert 1 >= high > 2 * low > 0


def test_links_on_a_page_about_the_topic_weigh_more():
    link = '<a href="/1">Next</a>'
    assert weights("cats", f"<title>Cats</title>{link}") > weights("cats", f"<title>Dogs</title>{link}")


@given(st.text(max_size=8), st.text(max_size=20))
def test_any_topic_gives_weights_in_range(topic, text):
    assert all(0 < weight <= 1 for weight in weights(f"x {topic}", f'<a href="/1">{text}</a>'))


def test_a_page_starts_with_the_cash_of_its_best_link(rig):
    rig.open(f"{A}/", f"{B}/", topic="x", damping=0)
    web = {f"{A}/": fetched(f"{A}/1", weights=[0.25]), f"{B}/": fetched(f"{A}/1", body=b"b", weights=[0.5])}
    rig.crawl(web, limit=1)
    assert rig.look_up(f"{A}/1").cash == UNIT // 4
    rig.crawl(web, limit=1)
    assert rig.look_up(f"{A}/1").cash == UNIT // 2
