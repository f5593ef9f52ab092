"""When a site may be asked."""

from itertools import pairwise

import pytest

from crawler.frontier.leases import Kind
from crawler.web.outcome import Outcome, Result
from crawler.web.seeds import Seed
from tests.frontier.rig import START, A, B, C, fetched

PAGES = [f"{A}/{n}" for n in range(5)]
DOWN = Outcome(Result.UNREACHABLE, "connection_refused")


def gaps(rig):
    times = [at for at, kind, _ in rig.log if kind is not Kind.ADDRESS]
    return [later - earlier for earlier, later in pairwise(times)]


def about(seconds):
    return pytest.approx(seconds, abs=0.002)


def test_robots_comes_alone_before_any_page_and_again_after_a_day(rig):
    frontier = rig.open(*PAGES, obey_robots=True, concurrency=4)
    (lease,) = frontier.lease(9)
    assert (lease.kind, lease.url) == (Kind.ROBOTS, f"{A}/robots.txt")
    assert (frontier.lease(9), frontier.next_wake()) == ([], None)
    rig.settle(lease, fetched(body=b"User-agent: *\nDisallow: /3"))
    rig.open(obey_robots=True)
    lease = rig.next()
    assert lease.kind is Kind.PAGE and not lease.robots.allows(f"{A}/3")
    rig.frontier.release(lease)
    rig.now += 24 * 3600
    assert rig.next().kind is Kind.ROBOTS


@pytest.mark.parametrize("result", [Result.UNREACHABLE, Result.THROTTLED, Result.RETRY, Result.FAILED])
def test_without_robots_nothing_is_fetched_and_asking_ends(rig, result):
    rig.open(*PAGES, obey_robots=True)
    times = []
    while len(times) < 9 and (lease := rig.next()):
        assert lease.kind is Kind.ROBOTS
        times.append(rig.now - START)
        rig.settle(lease, Outcome(result, "http_503", status=503))
    assert times == about([0, 2, 6, 14])
    assert rig.queued() == 5


def test_changed_robots_lets_forbidden_pages_in(rig):
    rig.open(f"{A}/", obey_robots=True)
    rig.crawl({f"{A}/": Outcome(Result.REFUSED, "robots")}, robots=b"User-agent: *\nDisallow: /")
    rig.now += 24 * 3600
    rig.open(f"{A}/new", obey_robots=True)
    assert sorted(rig.crawl({})) == [f"{A}/", f"{A}/new"]


@pytest.mark.parametrize("delay", [0.1, 1 / 3, 1, 7.007])
def test_delay_is_kept_and_every_wake_brings_a_lease(rig, delay):
    frontier = rig.open(*[f"{A}/{n}" for n in range(50)], delay=delay, address_delay=0.05)
    rig.crawl({}, limit=1)
    for _ in range(49):
        wake = frontier.next_wake()
        assert wake - rig.now == about(delay)
        rig.now = wake - 0.003
        assert frontier.lease(9) == []
        rig.now = wake
        (lease,) = frontier.lease(9)
        rig.settle(lease, fetched())
    assert frontier.next_wake() is None


@pytest.mark.parametrize("address_delay", [0.005, 0.25])
def test_sites_on_one_address_share_its_delay(rig, address_delay):
    frontier = rig.open(*[f"http://s{n}.test/" for n in range(6)], delay=1, address_delay=address_delay)
    for lease in frontier.lease(9):
        assert lease.kind is Kind.ADDRESS
        rig.settle(lease, fetched(address="192.0.2.1"))
    for left in range(5, -1, -1):
        (lease,) = frontier.lease(9)
        rig.settle(lease, fetched())
        assert frontier.lease(9) == []
        if left:
            assert frontier.next_wake() - rig.now == about(address_delay)
            rig.now = frontier.next_wake()
    assert frontier.next_wake() is None


def test_sites_on_other_addresses_go_at_once(rig):
    frontier = rig.open(f"{A}/", f"{B}/", f"{C}/", delay=1)
    for n, lease in enumerate(frontier.lease(9), 1):
        rig.settle(lease, fetched(address=f"192.0.2.{n}"))
    assert [lease.kind for lease in frontier.lease(9)] == [Kind.PAGE] * 3


@pytest.mark.parametrize("concurrency", [1, 3])
def test_crawl_delay_holds_from_the_first_page(rig, concurrency):
    rig.open(*PAGES, obey_robots=True, concurrency=concurrency)
    rig.crawl({}, robots=b"User-agent: *\nCrawl-delay: 5")
    assert gaps(rig) == about([5] * 6)


def test_a_slow_site_is_asked_less_often(rig):
    rig.open(*PAGES, delay=1)
    rig.crawl(lambda url: fetched(latency=3))
    assert min(gaps(rig)) > 4


def test_concurrency_is_per_site(rig):
    frontier = rig.open(*PAGES, f"{B}/", concurrency=2)
    leases = frontier.lease(9)
    assert [lease.url for lease in leases] == [*PAGES[:2], f"{B}/"]
    assert (frontier.lease(9), frontier.next_wake()) == ([], None)
    rig.settle(leases[0], fetched())
    assert [lease.url for lease in frontier.lease(9)] == [PAGES[2]]


def test_new_pages_use_a_sites_spare_concurrency(rig):
    frontier = rig.open(f"{A}/", concurrency=2)
    frontier.lease(9)
    frontier.add([Seed(f"{A}/new", None, None)])
    assert [lease.url for lease in frontier.lease(9)] == [f"{A}/new"]


def test_a_refusal_costs_no_delay(rig):
    rig.open(*PAGES, delay=10)
    rig.crawl(lambda url: Outcome(Result.REFUSED, "robots"))
    assert gaps(rig) == [0] * 4


def test_retries_back_off_and_end(rig):
    rig.open(f"{A}/", retries=3)
    rig.crawl({f"{A}/": Outcome(Result.RETRY, "http_500", status=500)})
    assert gaps(rig) == about([2, 4, 8])
    assert rig.fate(f"{A}/") == ("failed", "http_500")


@pytest.mark.parametrize("crash", [False, True])
def test_retry_after_pauses_the_whole_site_across_a_restart(rig, crash):
    rig.open(*PAGES, f"{B}/")
    rig.settle(rig.next(), Outcome(Result.THROTTLED, "http_429", status=429, retry_after=90))
    if crash:
        rig.commit()
        rig.crash()
    rig.open()
    assert rig.crawl({}) == [f"{B}/", *PAGES]
    assert [at for at, _, _ in rig.log[:2]] == about([0, 90])


def test_one_page_that_is_always_throttled_does_not_block_its_site(rig):
    rig.open(*PAGES)
    rig.crawl({PAGES[0]: Outcome(Result.THROTTLED, "http_503", status=503, retry_after=1)})
    assert [rig.fate(url)[0] for url in PAGES[1:]] == ["fetched"] * 4


@pytest.mark.parametrize("outcome", [DOWN, Outcome(Result.THROTTLED, "http_429", status=429)])
def test_a_dead_site_is_set_aside_with_its_pages_queued(rig, outcome):
    rig.open(*PAGES, f"{B}/")
    order = rig.crawl(dict.fromkeys(PAGES, outcome))
    assert f"{B}/" in order and len(order) <= 5
    assert rig.queued() == 5
    rig.now += 60
    rig.open()
    assert sorted(rig.crawl({})) == PAGES


def test_a_seed_without_a_scheme_falls_back_to_http(rig):
    frontier = rig.open(obey_robots=True)
    frontier.add([Seed("https://a.test/x", f"{A}/x", None), Seed("https://b.test/", None, None)])
    for lease in frontier.lease(9):
        rig.settle(lease, DOWN)
    assert sorted(rig.crawl({})) == [f"{A}/x", "https://b.test/"]
    assert rig.fate("https://a.test/x") == ("redirected", "https_unreachable")
    assert rig.look_up(f"{B}/") is None


def test_a_site_that_answered_over_https_does_not_fall_back(rig):
    frontier = rig.open(obey_robots=True)
    frontier.add([Seed("https://a.test/", f"{A}/", None)])
    rig.settle(rig.next(), fetched())
    rig.settle(rig.next(), DOWN)
    assert rig.crawl({}) == ["https://a.test/"]


def test_upcoming_names_the_sites_about_to_be_ready(rig):
    frontier = rig.open(*PAGES, delay=5)
    rig.crawl({}, limit=1)
    frontier.lease(1)
    assert (frontier.upcoming(4), frontier.upcoming(6)) == ([], [A])


def test_dead_sites_are_tried_again_only_while_others_answer(rig):

    rig.open(*(f"http://dead{n}.test/" for n in range(3)))
    assert len(rig.crawl(lambda _: DOWN, patience=10_000)) == 9
    assert rig.frontier.next_wake() is None
    rig.now += 2000
    rig.frontier.add([Seed(A + "/", None, None)])
    assert len(rig.crawl(lambda url: () if url.startswith(A) else DOWN, patience=10_000)) == 1 + 3
