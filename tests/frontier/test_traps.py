"""Endless calendars must not crowd out real pages, nor long paginations be taken for traps."""

import random
from datetime import date, timedelta

import pytest

from crawler.frontier.admission import looks_like_calendar
from crawler.web.text import template_hash
from tests.frontier.rig import A, fetched

pytestmark = pytest.mark.parametrize("rig", ["embedded", "redis"], indirect=True)  # one site, one partition

STYLES = {
    "path": lambda n: f"/calendar/{day(n):%Y/%m/%d}",
    "date": lambda n: f"/events?date={day(n)}",
    "month": lambda n: f"/view?month={n % 12 + 1}&year={2020 + n // 12}",
    "cal": lambda n: f"/cal/{n}",
    "opaque": lambda n: f"/c?d={n}",
}


def day(n):
    return date(2000, 1, 1) + timedelta(n % 2_000_000)


def words(seed):
    return "".join(random.Random(seed).choices("abcdefghij ", k=60))


def page(path, text, links):
    mark = template_hash(text, dated=looks_like_calendar(path))
    return fetched(*(A + link for link in links), body=f"{path} {text}".encode(), template_hash=mark)


@pytest.mark.parametrize("tree", [True, False], ids=["tree", "window"])
@pytest.mark.parametrize("branches", [3, 30])
@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
def test_real_pages_come_before_an_endless_calendar(rig, style, branches, tree):
    real = {f"/page/{n}": n for n in range(200)}
    days = {style(0): 0}

    def web(url):
        path = url.removeprefix(A)
        if path in real:
            children = [f"/page/{n}" for n in range(real[path] * 4 + 1, real[path] * 4 + 5) if n < 200]
            return page(path, words(path), [style(0), *children])
        n = days[path]
        following = {
            style(m): m for step in range(branches) for m in [n * (branches if tree else 1) + step + 1]
        }
        days.update(following)
        return page(path, f"Events on {day(n):%A, %d %B %Y}: none", ["/page/0", *following])

    rig.open(f"{A}/page/0")
    assert {A + path for path in real} <= set(rig.crawl(web, limit=400))


@pytest.mark.parametrize("text", ["Day {}", "Page {}"])
@pytest.mark.parametrize("tree", [True, False], ids=["tree", "window"])
@pytest.mark.parametrize("branches", [1, 3, 30])
def test_an_opaque_trap_cannot_crowd_out_real_pages_that_look_as_dull(rig, branches, tree, text):
    def web(url):
        path = url.removeprefix(A)
        if path.startswith("/page/"):
            n = int(path[6:])
            children = [f"/page/{child}" for child in range(n * 4 + 1, n * 4 + 5) if child < 200]
            return page(path, f"Page {n}", ["/c?d=0", *children])
        n = int(path[5:])
        following = [f"/c?d={n * (branches if tree else 1) + step + 1}" for step in range(branches)]
        return page(path, text.format(n), ["/page/0", *following])

    rig.open(f"{A}/page/0", max_depth=1000)
    # Pages that link to the next 30 keep their cash among themselves, so that trap lasts longer.
    limit = 800 if branches == 30 and not tree else 420
    real = ["/page/" in url for url in rig.crawl(web, limit=limit)]
    assert sum(real[:420]) >= 170 and sum(real) == 200


@pytest.mark.parametrize("pattern", ["/list?page={}", "/list/{}", "/news/2020/05/page/{}"])
def test_a_long_pagination_is_reachable_by_raising_max_depth(rig, pattern):
    paths = [pattern.format(n) for n in range(500)]
    web = {A + path: page(path, words(path), paths[n + 1 : n + 2]) for n, path in enumerate(paths)}
    rig.open(A + paths[0])
    first = rig.crawl(web)
    assert rig.fate(A + paths[26]) == ("excluded", "max_depth")
    rig.open(max_depth=500)
    assert first + rig.crawl(web) == list(web)


def test_an_empty_calendar_ends_and_its_limit_can_be_raised(rig):
    paths = [STYLES["path"](n) for n in range(200)]
    web = {A + path: page(path, "No events", paths[n + 1 : n + 4]) for n, path in enumerate(paths)}
    rig.open(A + paths[0], max_calendar_pages=10)
    assert len(rig.crawl(web)) == 4 + 10
    assert rig.fate(A + paths[14]) == ("excluded", "calendar")
    rig.open(max_calendar_pages=12)
    assert len(rig.crawl(web)) == 2
