import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.web.traps import shape, trap_rule

SITE = "http://a.test"
TRAPS = {
    "url_length": ["/" + "a" * 2048],
    "repeating_path": ["/a/a/a/a/", "/x/a/b/a/b/a/b/", "/a/b/a/b/a/b/p.html", "/1" * 10],
    "repeating_query": ["/?a=1&a=1&a=1", "/?u=%252525252F"],
    None: [
        "/",
        "/2024/05/06/story",
        "/calendar/1899/12/31/",
        "/c?year=2031&month=5",
        "/?" + "&".join(f"f{n}=1" for n in range(21)),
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
    assert trap_rule(SITE, path) == rule


def test_shape():
    assert shape("/p/12/x3?a=1&b=x") == shape("/p/7/x40?a=&b=y") != shape("/q/7/x40?a=&b=y")


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 10**9), st.sampled_from(["/p/{}", "/p/{}/2", "/?page={}", "/?id={}&p=3", "/events/{}"]))
def test_numbers_are_not_traps(number, template):
    assert trap_rule(SITE, template.format(number)) is None


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"/?&=-1a", "2099", "05", "cal", "date"])).map("".join))
def test_any_path_is_judged(rest):
    path = "/" + rest
    assert trap_rule(SITE, path) in TRAPS
    assert shape(shape(path)) == shape(path)
