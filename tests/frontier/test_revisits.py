"""Revisits on a simulated clock."""

import random
from collections import Counter
from itertools import pairwise

import networkx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from crawler.analysis.content_changes import ContentRule
from crawler.frontier.config import Intervals
from crawler.frontier.leases import Kind
from crawler.frontier.recrawl import freshness
from crawler.store import changes
from crawler.store.versions import LIMIT
from crawler.web.outcome import Outcome, Result
from crawler.web.seeds import Seed
from crawler.web.sitemaps import SitemapEntry
from tests.frontier.rig import START, A, B, fetched, prose, redirect

DAY = 86400


def record(rig, url):
    return rig.store.pages[rig.store.index.find(url)]


def changed(rig):
    store, since = rig.store, rig.frontier.health.started
    pages = [store.pages[doc_id] for doc_id, _ in changes.since(store.catalog, since)]
    return {store.index.url(page): changes.kind_since(store.catalog, page, since) for page in pages}


def refresh(rig, web, after=DAY, **options):
    rig.now += after
    rig.open(mode="refresh", **options)
    return rig.crawl(web)


def failure(status):
    return Outcome(Result.RETRY if status >= 500 else Result.FAILED, f"http_{status}", status)


def test_only_the_sites_word_takes_a_copy_away(rig):
    answers = {
        "/404": failure(404),
        "/410": failure(410),
        "/403": failure(403),
        "/500": failure(500),
        "/timeout": Outcome(Result.RETRY, "timeout"),
        "/forbidden": Outcome(Result.REFUSED, "robots"),
        "/loop": redirect(A + "/loop", has_cookies=True),
        "/moved": redirect(A + "/there"),
    }
    rig.open(*(A + path for path in answers))
    rig.crawl({})
    refresh(rig, {A + path: answer for path, answer in answers.items()})
    assert changed(rig) == {A + "/404": "gone", A + "/410": "gone", A + "/moved": "gone", A + "/there": "new"}
    assert rig.fate(A + "/404") == ("gone", "http_404")
    for path in ("/403", "/500", "/timeout", "/forbidden", "/loop"):
        assert rig.store.contents.body(record(rig, A + path)) == prose(A + path).encode()
    refresh(rig, {A + "/410": failure(410), A + "/moved": answers["/moved"]})
    assert changed(rig) == {A + "/404": "new"}
    rig.close_and_verify()


def test_a_refresh_follows_new_links_and_leaves_the_old_queue(rig):
    rig.open(A + "/", B + "/")
    rig.crawl({A + "/": [A + "/old"], B + "/": [B + "/old"]}, limit=2)
    order = refresh(rig, {A + "/": [A + "/old", A + "/new"], A + "/new": [A + "/newer"]})
    assert sorted(order) == [A + "/", A + "/new", A + "/newer", B + "/"]
    rig.close_and_verify()
    rig.open()
    assert sorted(rig.crawl({})) == [A + "/old", B + "/old"]


def test_an_unfinished_refresh_is_resumed_or_dropped(rig):
    urls = [f"{A}/{n}" for n in range(10)]
    rig.open(*urls)
    rig.crawl({})
    for mode, left in (("refresh", 6), ("discover", 0)):
        rig.now += DAY
        rig.open(mode="refresh")
        first = rig.crawl({}, limit=4)
        rig.commit()
        rig.crash()
        rig.open(mode=mode)
        rest = rig.crawl({})
        assert len(rest) == left and not set(first) & set(rest)
    assert len(refresh(rig, {})) == 10
    rig.close_and_verify()


def test_a_budget_goes_to_what_matters_and_changes(rig):
    leaves = [f"{A}/{n}" for n in range(30)]
    links = {A + "/": leaves} | {leaf: [A + "/"] for leaf in leaves}

    def web(url):
        return fetched(*links[url], body=f"{url} {rig.now if url in leaves[-3:] else ''}".encode())

    rig.open(A + "/")
    rig.crawl(web)
    for _ in range(5):
        refresh(rig, web)
    assert set(refresh(rig, web, revisit_budget=4)) == {A + "/", *leaves[-3:]}
    assert (rig.visits(leaves[-1]).changes, rig.visits(leaves[0]).unchanged) == (6, 5)


def refresh_with_sitemap(rig, lastmods):
    rig.now += DAY
    rig.open(mode="refresh", obey_robots=True, revisit_budget=1)
    order = []
    while lease := rig.next():
        if lease.kind is Kind.SITEMAP:
            rig.frontier.add_listed(lease, [SitemapEntry(url, at, False) for url, at in lastmods.items()])
        order += [lease.url] * (lease.kind is Kind.PAGE)
        rig.settle(lease, fetched(body=prose(lease.url).encode() if order else b"Sitemap: /map"))
    return order


def test_lastmod_brings_a_revisit_forward_until_it_proves_false(rig):
    leaves = [f"{A}/{n}" for n in range(30)]
    rig.open(A + "/")
    rig.crawl({A + "/": leaves})
    assert refresh_with_sitemap(rig, {leaves[7]: START + 60, leaves[8]: START - 60}) == [leaves[7], A + "/"]
    assert len(refresh_with_sitemap(rig, dict.fromkeys(leaves, rig.now + DAY))) >= 30
    assert len(refresh_with_sitemap(rig, dict.fromkeys(leaves, rig.now + DAY))) == 1


def test_continuous_revisits_keep_within_their_intervals(rig):
    def web(url):
        if url.endswith("flaky") and rig.now > START + 10:
            return failure(500)
        return fetched(body=f"{url} {rig.now if url.endswith('hot') else ''}".encode())

    rig.open(A + "/hot", A + "/cold", B + "/flaky", mode="continuous", intervals=Intervals(100, 2000))
    rig.crawl(web, limit=300, patience=5000)
    hot, cold, flaky = (
        [at for at, _, url in rig.log if url.endswith(name)] for name in ("hot", "cold", "flaky")
    )
    assert all(100 <= later - earlier <= 2000 for times in (hot, cold) for earlier, later in pairwise(times))
    assert len(hot) > 5 * len(cold) and cold[-1] - cold[-2] > 1500
    assert 10 < len(flaky) < 80 and rig.fate(B + "/flaky") == ("fetched", "")
    rig.close_and_verify()


@pytest.mark.parametrize("share", [0.2, 0.8])
@pytest.mark.parametrize("new_site", [A, B])
def test_the_rate_is_shared_between_revisits_and_discovery(rig, share, new_site):
    rig.open(*(f"{A}/old{n}" for n in range(200)))
    rig.crawl({})
    rig.now += 40 * DAY
    rig.open(mode="continuous", revisit_share=share)
    rig.frontier.add([Seed(f"{new_site}/new{n}", None, None) for n in range(200)])
    counts = Counter("old" in url for url in rig.crawl({}, limit=200))
    assert counts[True] / 200 == pytest.approx(share, abs=0.07)


def test_importance_converges_follows_the_graph_and_never_inflates(rig):
    chance, urls = random.Random(3), [f"{A}/{n}" for n in range(150)]
    web = {
        url: {urls[(n + 1) % 150], *(urls[int(150 * chance.random() ** 3)] for _ in range(4))} - {url}
        for n, url in enumerate(urls)
    }
    web = {url: sorted(links) for url, links in web.items()}

    def importances():
        rig.open()
        return [rig.importance(url) for url in urls]

    def agreement():
        ranks = networkx.pagerank(networkx.DiGraph(web))
        return spearmanr(importances(), [ranks[url] for url in urls]).statistic

    rig.open(urls[0], max_depth=200)
    rig.crawl(web)
    first, totals = agreement(), [sum(importances())]
    for _ in range(12):
        refresh(rig, web)
        totals.append(sum(importances()))
    assert totals == pytest.approx([totals[0]] * len(totals), rel=1e-4)
    assert first < 0.995 < agreement()
    web = {url: [urls[99] if link == urls[0] else link for link in links] for url, links in web.items()}
    web = {url: sorted(set(links) - {url}) for url, links in web.items()}
    for _ in range(12):
        refresh(rig, web)
    values = importances()
    assert np.argmax(values) == 99 and values[0] < np.mean(values) and agreement() > 0.97


def test_fifty_rounds_of_change_leave_the_page_store_tight(rig):
    chance, urls = random.Random(5), [f"{A}/{n}" for n in range(150)]
    bodies = {}

    def change(url):
        copied = bodies.get(chance.choice(urls))
        kind = chance.random()
        bodies[url] = (
            None if kind < 0.05 else copied if kind < 0.2 else chance.randbytes(chance.randint(500, 9000))
        )

    def web(url):
        if rig.store.commit_due:
            rig.commit()
        return fetched(body=bodies[url]) if bodies[url] else failure(404)

    for url in urls:
        change(url)
    rig.open(*urls)
    rig.store.catalog.set(LIMIT, 0)  # so that the current bodies are all that is live
    rig.crawl(web)
    for number in range(50):
        for url in chance.sample(urls, 50):
            change(url)
        if number % 5 == 0:
            rig.now += DAY
            rig.open(mode="refresh")
            rig.crawl(web, limit=chance.randrange(150))
            rig.crash()
        refresh(rig, web)
    pages = [record(rig, url) for url in urls]
    assert [rig.store.contents.body(page) if page.body_at else None for page in pages] == [
        bodies[u] for u in urls
    ]
    rig.close_and_verify()
    assert (rig.directory / "content.dat").stat().st_size <= 1.25 * sum(
        map(len, set(bodies.values()) - {None})
    )


def test_the_estimate_allows_for_missed_changes():
    # Two changes a day on average show in 86.5% of daily visits.
    pages = {"changes": 865, "quiet_seconds": 135 * DAY, "first_visit": 0, "last_visit": 1000 * DAY}
    arrays = {name: np.array([value]) for name, value in pages.items()}
    assert freshness.change_rates(arrays, np.array([1 / DAY]), Intervals())[0] * DAY == pytest.approx(
        2, rel=0.03
    )
    unseen = {name: np.zeros(1) for name in pages}
    assert freshness.change_rates(unseen, np.array([1e-6]), Intervals())[0] == pytest.approx(1e-6)


@given(st.integers(0, 65535), st.integers(0, 2**31), st.integers(0, 2**31), st.floats(0, 1e9))
def test_worth_is_finite_and_grows_with_age(count, quiet, watched, age):
    pages = {"changes": count, "quiet_seconds": quiet, "first_visit": 0, "last_visit": watched}
    rates = freshness.change_rates(
        {k: np.array([v]) for k, v in pages.items()}, np.array([1e-6]), Intervals()
    )
    now, later = (freshness.worth(np.ones(1), rates, np.array([at]))[0] for at in (age, 2 * age))
    assert 0 <= now <= later * (1 + 1e-3) < np.inf


@pytest.mark.parametrize(
    ("new", "same"),
    [
        ('<title>T</title>\n<p>he<!-- 12:00 -->llo\n <a href="/a#x">x</a>', True),
        (
            '<title>T</title><script nonce="1">f(2)</script><style>p{}</style><p id=k>hello <a href=a>x</a>',
            True,
        ),
        ('<title>T</title><p>hello <a href="/b">x</a>', False),
        ('<title>T</title><p>hullo <a href="/a">x</a>', False),
        ('<title>U</title><p>hello <a href="/a">x</a>', False),
    ],
)
def test_what_counts_as_a_change(new, same):
    old = b'<title>T</title><p>hello <a href="/a">x</a>'
    rule = ContentRule({}, is_whole=True)
    assert rule.compare(A + "/", old, "text/html", new.encode(), "text/html").is_none == same
    assert rule.compare(A + "/", old, "text/plain", new.encode(), "text/plain").is_real
