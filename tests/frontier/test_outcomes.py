"""What each way of ending a lease does to a page and its cash."""

import pytest

from crawler.store.records import UNIT
from crawler.web.outcome import Outcome, Result
from tests.frontier.rig import A, B, fetched, redirect

HOME = f"{A}/"
STATES = {
    Result.FETCHED: "fetched",
    Result.UNCHANGED: "failed",  # a 304 that nobody asked for
    Result.REDIRECTED: "redirected",
    Result.UNWANTED: "excluded",
    Result.FAILED: "failed",
    Result.RETRY: "queued",
    Result.THROTTLED: "queued",
    Result.UNREACHABLE: "queued",
    Result.REFUSED: "excluded",
}


@pytest.mark.parametrize("result", STATES)
def test_each_result_settles_once(rig, result):
    frontier = rig.open(HOME)
    lease = rig.next()
    assert rig.settle(lease, Outcome(result, "why", location=f"{A}/to")) is not None
    before = rig.look_up(HOME), frontier.next_wake()
    assert rig.settle(lease, fetched(f"{A}/late")) is None
    frontier.release(lease)
    assert (rig.look_up(HOME), frontier.next_wake()) == before
    assert rig.look_up(f"{A}/late") is None
    assert rig.fate(HOME)[0] == STATES[result]
    assert (HOME in rig.crawl({})) == (STATES[result] == "queued")


def test_a_released_lease_cannot_end_its_successor(rig):
    frontier = rig.open(HOME, f"{A}/2")
    old = rig.next()
    frontier.release(old)
    assert rig.next().url == HOME
    frontier.release(old)
    rig.settle(old, fetched())
    assert frontier.lease(9) == []
    assert rig.fate(HOME)[0] == "queued"


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_page_leased_at_a_crash_is_leased_again(rig, concurrency):
    rig.open(HOME, concurrency=concurrency).lease(9)
    rig.commit()
    rig.crash()
    rig.open()
    assert rig.crawl({}) == [HOME]


def test_weights_split_the_cash_and_barred_links_get_none(rig):
    rig.open(HOME, damping=1)
    rig.crawl({HOME: fetched(f"{A}/1", f"{B}/", f"{A}/2", weights=[1, 4, 3])}, limit=1)
    cash = [rig.look_up(url).cash / UNIT for url in (f"{A}/1", f"{B}/", f"{A}/2")]
    assert cash == pytest.approx([1.25, 0, 1.75])


def test_a_redirect_hands_on_its_cash_and_whatever_it_gets_later(rig):
    frontier = rig.open(HOME, f"{A}/other", damping=1, concurrency=2)
    home, other = frontier.lease(2)
    rig.settle(home, redirect(f"{A}/to"))
    assert rig.look_up(f"{A}/to")[2:] == (UNIT, 0)
    rig.settle(other, fetched(HOME))
    assert (rig.look_up(HOME).cash, rig.look_up(f"{A}/to").cash) == (0, 2 * UNIT)
    assert rig.crawl({}) == [f"{A}/to"]


@pytest.mark.parametrize("cookies", [False, True])
@pytest.mark.parametrize("size", [1, 2, 5])
def test_redirect_loops_end(rig, size, cookies):
    rig.open(f"{A}/0")
    web = {f"{A}/{n}": redirect(f"{A}/{(n + 1) % size}", has_cookies=cookies) for n in range(size)}
    assert len(rig.crawl(web, limit=99)) <= size * (3 if cookies else 1)
    assert ("failed", "redirect_loop") in map(rig.fate, web)


@pytest.mark.parametrize("detour", [[], [f"{A}/cookie"]])
def test_a_page_that_redirects_to_itself_to_set_a_cookie_is_fetched(rig, detour):
    rig.open(HOME)
    answers = iter([*(redirect(url, has_cookies=True) for url in [*detour, HOME]), ()])
    assert rig.crawl(lambda url: next(answers)) == [HOME, *detour, HOME]
    assert rig.fate(HOME)[0] == "fetched"


def test_a_chain_of_redirects_is_cut_but_a_link_to_its_end_counts(rig):
    rig.open(f"{A}/0", max_redirects=3)
    assert len(rig.crawl({f"{A}/{n}": redirect(f"{A}/{n + 1}") for n in range(9)})) == 4
    assert rig.fate(f"{A}/4") == ("excluded", "redirect_chain")
    rig.open(HOME, max_redirects=3)
    assert rig.crawl({HOME: [f"{A}/4"]}) == [HOME, f"{A}/4"]


def test_only_a_seeds_redirect_widens_the_scope(rig):
    rig.open(HOME)
    web = {HOME: redirect(f"{B}/"), f"{B}/": [f"{B}/out"], f"{B}/out": redirect("http://c.test/")}
    assert rig.crawl(web) == list(web)
    assert rig.fate("http://c.test/") == ("excluded", "scope")


def test_a_duplicate_pays_its_original_and_its_links_come_last(rig):
    rig.open(HOME, f"{B}/", damping=1)
    web = {HOME: fetched(f"{A}/1", body=b"same"), f"{B}/": fetched(f"{B}/1", body=b"same")}
    assert rig.crawl(web, limit=3) == [HOME, f"{A}/1", f"{B}/"]
    assert [rig.look_up(url).cash for url in (HOME, f"{B}/", f"{B}/1")] == [UNIT, 0, 0]
    assert rig.crawl(web) == [f"{B}/1"]
