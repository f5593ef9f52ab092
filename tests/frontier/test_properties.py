"""The order against a reference OPIC, and the invariants under any sequence of events."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.store.records import UNIT
from crawler.web.outcome import Outcome, Result
from crawler.web.seeds import Seed
from tests.frontier.rig import A, B, C, Rig

URLS = [f"{(A, B, C)[n % 3]}/{n}" for n in range(12)]
urls = st.sampled_from(URLS)
links = st.lists(urls, unique=True, max_size=6)


def reference_opic(graph, seeds, damping):
    """The richest page goes first, judged by the ten leading bits of its cash; then the first found.

    With damping, seeds start richer, and after a fetch up to two fetched pages pass their cash on.
    """

    def wealth(url):
        spare = max(cash[url].bit_length() - 10, 0)
        return cash[url] >> spare << spare

    def spend(url):
        held, cash[url] = cash[url], 0
        history[url] = history.get(url, 0) + held
        for link in graph[url]:
            cash[link] = cash.get(link, UNIT) + int(held * damping) // len(graph[url])
        return graph[url]

    cash, history = dict.fromkeys(seeds, UNIT if damping == 1 else 8 * UNIT), {}
    while waiting := [url for url in cash if url not in history]:
        best = max(waiting, key=wealth)
        least, reached = cash[best], spend(best)
        for _ in range(0 if damping == 1 else 2):
            if due := [
                url for url in reached if url in history and cash[url] >= max(least, history[url] / 4)
            ]:
                reached = due + spend(max(due, key=cash.get))
    return list(history), cash


@pytest.mark.parametrize("damping", [1, 0.85])
@settings(max_examples=40)
@given(graph=st.fixed_dictionaries(dict.fromkeys(URLS, links)), seeds=links, pause=st.integers(0, 12))
def test_order_and_cash_equal_the_reference(damping, graph, seeds, pause):
    with TemporaryDirectory() as directory, Rig(Path(directory)) as rig:
        rig.open(*seeds, scope="web", damping=damping)
        order = rig.crawl(graph, limit=pause)
        rig.open(scope="web", damping=damping)
        order += rig.crawl(graph)
        assert (order, {url: rig.look_up(url).cash for url in order}) == reference_opic(graph, seeds, damping)


ANSWERS = [result for result in Result if result is not Result.HELD]  # which only `judge` gives
outcomes = st.builds(
    Outcome,
    st.sampled_from([*ANSWERS, Result.FETCHED, Result.FETCHED, Result.REDIRECTED]),
    st.just("robots"),
    body=st.sampled_from([b"", b"one", b"two"]),
    address=st.sampled_from([None, "192.0.2.1"]),
    retry_after=st.sampled_from([None, 3]),
    location=urls,
    has_cookies=st.booleans(),
    links=links,
)
options = st.fixed_dictionaries(
    {
        "concurrency": st.sampled_from([1, 3]),
        "delay": st.sampled_from([0, 0.7]),
        "obey_robots": st.booleans(),
        "max_depth": st.sampled_from([1, 25]),
        "max_site_pages": st.sampled_from([None, 2]),
        "scope": st.sampled_from(["host", "web"]),
        "order": st.sampled_from(["opic", "opic", "bfs", "dfs", "location"]),
    }
)
endings = st.sampled_from(["settle"] * 8 + ["keep", "release", "commit", "crash", "commit crash", "reopen"])


@settings(max_examples=40)
@given(first=options, later=options, steps=st.lists(st.tuples(endings, outcomes), min_size=8, max_size=30))
def test_cash_is_conserved_and_no_page_is_stranded(first, later, steps):
    with TemporaryDirectory() as directory, Rig(Path(directory)) as rig:
        rig.open(*URLS[:2], URLS[3], **first)
        rig.commit()
        leases = []
        for ending, outcome in steps:
            if lease := rig.next(patience=3600):
                leases.append(lease)
            if leases and ending == "settle":
                rig.settle(leases.pop(0), outcome)
            elif leases and ending == "release":
                rig.frontier.release(leases.pop())
            if "commit" in ending:
                rig.commit()
            if "crash" in ending:
                rig.crash()
            if "crash" in ending or ending == "reopen":
                rig.open(**later)
                leases = []
            rig.check_cash()
        for lease in leases:
            rig.frontier.release(lease)
        order = rig.crawl({}, patience=3600)
        rig.now += 3600  # sites that were set aside come back at the next good answer
        rig.frontier.add([Seed("http://alive.test/", None, None)])
        order += rig.crawl({}, patience=3600)
        assert len(order) == len(set(order))
        assert (rig.queued(), rig.frontier.next_wake()) == (0, None)
