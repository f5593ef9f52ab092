"""Outages, bans, walls, busy sitemaps and wrong clocks."""

import math
from dataclasses import replace
from itertools import pairwise

import pytest

from crawler.frontier.config import Intervals
from crawler.frontier.leases import Kind
from crawler.frontier.site_health import REFUSALS_IN_A_ROW
from crawler.web.outcome import OWN_FAULTS, WALL_REASONS, Outcome, Result
from crawler.web.sitemaps import SitemapEntry
from tests.frontier.rig import START, A, B, C, Rig, fetched, prose

HOUR, DAY = 3600, 86400
PAGES = [f"{A}/{n}" for n in range(20)]
DOWN = Outcome(Result.UNREACHABLE, "connection_failed")
FORBIDDEN = Outcome(Result.FAILED, "http_403", status=403)
BUSY = Outcome(Result.RETRY, "http_503", status=503)
CHALLENGE = Outcome(Result.FAILED, "wall_challenge", status=202)


def run(rig, trouble=lambda lease: None, seconds=10_000):
    """Crawl as a scheduler that waits ten minutes would. Return each request's time and lease."""
    asked, end = [], rig.now + seconds
    while rig.now < end and (lease := rig.next(min(600, end - rig.now))):
        asked.append((rig.now - START, lease))
        assert len(asked) < 2000
        outcome = trouble(lease) or fetched(body=prose(lease.url).encode(), address="192.0.2.1")
        rig.settle(lease, replace(outcome))
    rig.check_cash()
    return asked


def states(rig, urls=PAGES):
    return [rig.fate(url)[0] for url in urls]


def between(rig, start, end, outcome):
    return lambda lease: outcome if start <= rig.now - START < end else None


@pytest.mark.parametrize("sites", [[A], [A, B, C]])
@pytest.mark.parametrize("failure", [DOWN, BUSY, Outcome(Result.RETRY, "connection_lost")])
def test_an_outage_is_waited_out(rig, sites, failure):
    urls = [f"{site}/{n}" for site in sites for n in range(12)]
    rig.open(*urls, delay=1).health.patience = 600
    asked = run(rig, between(rig, 3, 100, failure))
    assert states(rig, urls) == ["fetched"] * len(urls)
    for site in sites:
        assert min(at for at, lease in asked if at >= 100 and lease.site == site) < 115
    assert len(asked) < len(urls) + 22 * len(sites)


def test_an_outage_that_outlasts_the_patience_ends_the_run_with_its_pages_queued(rig):
    rig.open(*PAGES, delay=1).health.patience = 100
    asked = run(rig, between(rig, 3, math.inf, DOWN))
    assert 100 < asked[-1][0] < 130
    assert rig.queued() == 17


def test_a_continuous_crawl_waits_for_ever(rig):
    rig.open(*PAGES, delay=1, mode="continuous").health.patience = math.inf
    run(rig, between(rig, 3, 700, DOWN), seconds=730)
    assert rig.queued() == 0


def test_a_site_that_has_not_answered_in_this_run_is_no_outage(rig):
    rig.open(*PAGES)
    rig.crawl({}, limit=1)
    rig.now += 100
    rig.open(f"{B}/").health.patience = 600
    assert run(rig, lambda lease: DOWN)[-1][0] < 120


def test_a_site_that_dies_while_others_answer_is_no_outage(rig):
    rig.open(*PAGES, *(f"{B}/{n}" for n in range(20)), delay=1).health.patience = 600
    asked = run(rig, lambda lease: DOWN if lease.site == A and rig.now > START + 3 else None)
    assert asked[-1][0] < 40


def test_a_site_that_stays_dead_is_left_alone_for_days(rig):
    rig.open(f"{A}/", mode="continuous", intervals=Intervals(30 * DAY, 30 * DAY))
    rig.crawl(lambda url: DOWN, limit=14, patience=5 * DAY)
    hours = [round((later - earlier) / HOUR, 1) for (earlier, *_), (later, *_) in pairwise(rig.log)]
    assert hours[2:] == [0.5, 1, 2, 4, 8, 16, 32, 64, 96, 96, 96]


@pytest.mark.parametrize("concurrency", [1, 3])
@pytest.mark.parametrize("shown", [3, len(PAGES) - REFUSALS_IN_A_ROW])
def test_a_ban_stops_the_asking_and_keeps_every_page(rig, shown, concurrency):
    rig.open(*PAGES, concurrency=concurrency)
    rig.crawl({}, limit=shown)
    for _ in range(2):
        kinds = [lease.kind for _, lease in run(rig, lambda lease: FORBIDDEN)]
        assert kinds == [Kind.PAGE] * REFUSALS_IN_A_ROW + [Kind.PROBE]
        assert rig.queued() == len(PAGES) - shown
        rig.now += 10
        rig.open()
    run(rig)
    assert set(states(rig)) == {"fetched"}
    rig.close_and_verify()


def test_robots_txt_is_read_again_after_a_ban(rig):
    rig.open(*PAGES, obey_robots=True)
    rig.crawl({}, limit=1)
    run(rig, lambda lease: FORBIDDEN)
    rig.now += 10
    rig.open(obey_robots=True)
    assert rig.next().kind is Kind.ROBOTS


def test_private_pages_are_no_ban(rig):
    rig.open(*PAGES)
    asked = run(rig, lambda lease: FORBIDDEN if lease.url in PAGES[1:-1] else None)
    assert states(rig) == ["fetched", *["failed"] * 18, "fetched"]
    assert [lease.url for _, lease in asked if lease.kind is Kind.PROBE] == [PAGES[0]] * 3


def test_a_ban_does_not_bring_back_pages_that_were_found_private(rig):
    rig.open(*PAGES)
    run(rig, lambda lease: FORBIDDEN if lease.url == PAGES[1] or rig.queued() < 15 else None)
    assert states(rig).count("failed") == 1


@pytest.mark.parametrize(
    "refusal",
    [
        FORBIDDEN,
        *(Outcome(Result.FAILED, *pair) for pair in zip(WALL_REASONS[:4], (302, 202, 503, 404), strict=True)),
    ],
)
def test_a_refresh_that_meets_a_wall_stops_and_the_next_revisits_everything(rig, refusal):
    rig.open(*PAGES)
    run(rig)
    rig.now += DAY
    rig.open(mode="refresh")
    assert len(run(rig, lambda lease: refusal)) == REFUSALS_IN_A_ROW
    assert set(states(rig)) == {"fetched"}
    rig.now += 10
    rig.open(mode="refresh")
    assert sorted((lease.url, lease.attempts) for _, lease in run(rig)) == sorted((url, 0) for url in PAGES)
    rig.close_and_verify()


def test_pages_behind_a_wall_wait_for_a_later_run_and_do_not_block_the_rest(rig):
    def wall(lease):
        return CHALLENGE if lease.url in PAGES[:7] else None

    rig.open(*PAGES)
    assert len(run(rig, wall)) == REFUSALS_IN_A_ROW
    rig.now += 10
    rig.open()
    assert len(run(rig, wall)) == len(PAGES)
    assert states(rig) == ["queued"] * 7 + ["fetched"] * 13
    assert rig.next_wake() is None
    rig.open()
    assert len(run(rig)) == 7
    rig.close_and_verify()


def test_throttling_by_several_hosts_slows_their_address(rig):
    rig.open(*(f"http://s{n}.test/" for n in range(30)), delay=1)
    throttled = Outcome(Result.THROTTLED, "http_429", status=429)
    asked = run(rig, lambda lease: throttled if lease.kind is Kind.PAGE else None, seconds=60)
    assert sum(lease.kind is Kind.PAGE for _, lease in asked) < 30  # the delays alone allow 240


@pytest.mark.parametrize("next_run", [False, True])
def test_a_busy_sitemap_is_read_later(rig, next_run):
    def site(lease):
        if lease.kind is Kind.SITEMAP and rig.now < START + 30:
            return BUSY
        if lease.kind is Kind.SITEMAP:
            rig.frontier.add_listed(lease, [SitemapEntry(f"{A}/listed", None, False)])
        return None

    rig.open(*PAGES[: 1 if next_run else None], f"{A}/", obey_robots=True, delay=1 if next_run else 4.5)
    run(rig, site)
    if next_run:
        assert rig.look_up(f"{A}/listed") is None
        rig.now = START + 30
        rig.open(obey_robots=True)
        run(rig, site)
    else:
        rig.now += 60
        run(rig, site)
    assert rig.fate(f"{A}/listed")[0] == "fetched"


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("seconds", [HOUR, 30 * DAY])
def test_a_clock_that_is_set_back_locks_nothing(rig, seconds, restart):
    rig.open(*PAGES, delay=1, obey_robots=True)
    rig.crawl({PAGES[1]: BUSY}, limit=2)
    rig.now -= seconds
    began = rig.now
    if restart:
        rig.open(delay=1, obey_robots=True)
    asked = run(rig)
    assert set(states(rig)) == {"fetched"} and rig.now - began < 30
    assert Kind.ROBOTS in [lease.kind for _, lease in asked]


def test_a_retry_after_outlives_a_clock_that_is_set_back(rig):
    rig.open(*PAGES)
    rig.settle(rig.next(), Outcome(Result.THROTTLED, "http_429", status=429, retry_after=90))
    rig.now -= HOUR
    assert run(rig)[0][0] + HOUR == pytest.approx(90, abs=1)


def test_a_visit_dated_in_the_future_does_not_put_off_the_next(rig):
    rig.open(f"{A}/", mode="continuous")
    run(rig, seconds=10)
    rig.now -= 30 * DAY
    assert rig.next(HOUR).revisit


def test_a_short_shortest_interval_alone_brings_revisits(rig):
    rig.open(f"{A}/", mode="continuous", intervals=Intervals(shortest=10))
    times = [at for at, _ in run(rig, seconds=60)]
    assert len(times) >= 4 and min(later - earlier for earlier, later in pairwise(times)) >= 10


@pytest.mark.parametrize("reason", OWN_FAULTS)
def test_requests_that_the_crawl_itself_lost_are_not_held_against_the_site(tmp_path, reason):
    with Rig(tmp_path) as rig:
        rig.open(*(f"{A}/{n}" for n in range(30)))
        for _ in range(20):
            rig.settle(rig.next(), Outcome(Result.RETRY, reason))
        site = rig.store.site_named(A)
        assert (site.failure_score, site.suspended_at) == (0, 0)
