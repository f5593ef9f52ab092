import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.web.traps import is_dated, query_family, shape, trap_rule

SITE = "http://a.test"
TRAPS = {
    "url_length": ["/" + "a" * 2048],
    "repeating_path": ["/a/a/a/a/", "/x/a/b/a/b/a/b/", "/a/b/a/b/a/b/p.html", "/1" * 10],
    "calendar": [
        "/calendar/2031/05",
        "/calendar/1899/12/31/",
        "/events/2031-05",
        "/2031/05/",
        "/day/2031-05-06",
        "/c?year=2031&month=5",
        "/c?year=1850&month=5",
        "/c?date=20310506",
        "/c?y=2040&m=1",
    ],
    "query_combinations": ["/?" + "&".join(f"f{n}=1" for n in range(21)), "/?a=1&a=1&a=1", "/?u=%252525252F"],
    None: [
        "/",
        "/2024/05/06/story",
        "/calendar/2028/12",
        "/product/2750/11",
        "/events/2750/3",
        "/item/2099-12",
        "/page/2500",
        "/?page=2500&id=20310506",
        "/news/the-2050-plan",
        "/history/1865/04/14/lincoln",
        "/books?year=1850",
        "/files/0/0/0/0/7.jpg",
        "/docs/en/docs/api/docs",
        "/?tag=a&tag=b&tag=c",
    ],
}


@pytest.mark.parametrize(("path", "rule"), [(path, rule) for rule, paths in TRAPS.items() for path in paths])
def test_rules(path, rule):
    assert trap_rule(SITE, path, 2026) == rule


def test_is_dated():
    dated = [
        "/2024/05",
        "/c/2024/5/6",
        "/a-2024-05-06.html",
        "/?year=2024&month=5",
        "/?date=x",
        "/?d=6.5.2024",
    ]
    assert [path for path in dated if not is_dated(path)] == []
    assert [
        path for path in ["/", "/page/2024", "/p/12024/05", "/p/2750/11", "/?id=2024"] if is_dated(path)
    ] == []


def test_shape_and_family():
    assert shape("/p/12/x3?a=1&b=x") == shape("/p/7/x40?a=&b=y") != shape("/q/7/x40?a=&b=y")
    assert [query_family(path) for path in ("/s", "/s?a=1&", "/s?a=1&b=2")] == [None, None, "/s"]


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 10**9), st.sampled_from(["/p/{}", "/p/{}/2", "/?page={}", "/?id={}&p=3", "/events/{}"]))
def test_numbers_are_not_traps(number, template):
    assert trap_rule(SITE, template.format(number), 2026) is None


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"/?&=-1a", "2099", "05", "cal", "date"])).map("".join))
def test_any_path_is_judged(rest):
    path = "/" + rest
    assert trap_rule(SITE, path, 2026) in TRAPS
    assert is_dated(path) in (True, False)
    assert shape(shape(path)) == shape(path)
