"""Cookies are read and sent as RFC 6265 says."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.web.cookie_jar import CookieJar, cookie_header, read_set_cookies

PAST = "Expires=Thu, 01-Jan-1970 00:00:00 GMT"


def sent(lines, url, to=None):
    jar = CookieJar(3)
    jar.keep(read_set_cookies(url, lines))
    return cookie_header(jar.for_url(to or url))


@pytest.mark.parametrize(
    ("lines", "header"),
    [
        (["a=1; Domain=;", "b=2; Domain=.INTRANET", "c=3; Domain=other"], "a=1; b=2"),
        (["a=1; Max-Age=soon", "b=2; Max-Age=", "c=3; Expires=never"], "a=1; b=2; c=3"),
        (["a=1", "a=; Max-Age=0", f"b=2; Max-Age=x; {PAST}", f"c=3; Max-Age=9; {PAST}"], "c=3"),
        (
            [' a b = "c, d" ; Priority=High', 'version={"x": 1}', "no-value", "=1"],
            'a b="c, d"; version={"x": 1}',
        ),
        (["a=1; Path=/", "a=2; Path=/in", "b=3; Path=/i"], "a=2; a=1"),
        (["a=1; Secure"], ""),
        (["a=1", "b=2", "c=3", "d=4", "e=\n"], "b=2; c=3; d=4"),
    ],
)
def test_what_is_sent_back(lines, header):
    assert sent(lines, "http://intranet:81/in/page?a=/b") == header


def test_where_it_is_sent():
    lines = ["own=1; Path=/", "wide=1; Domain=a.co.uk; Path=/", "all=1; Domain=co.uk; Path=/", "here=1"]
    hosts = {"w.a.co.uk": "own=1; wide=1", "x.w.a.co.uk": "wide=1", "b.co.uk": "", "aa.co.uk": ""}
    assert {host: sent(lines, "https://w.a.co.uk/in/", f"https://{host}/") for host in hosts} == hosts
    assert sent(["a=1; Domain=0.0.1", "b=2; Domain=127.0.0.1"], "http://127.0.0.1/") == "b=2"


PIECES = [
    "a",
    "=",
    ";",
    " ",
    "\r\n",
    "é",
    '"',
    "Domain=",
    ".",
    "test",
    "Max-Age=",
    "-",
    "9" * 400,
    "Path=/",
    PAST,
]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_line_is_read_or_ignored(line):
    assert not set(sent([line], "http://a.test/")) & set("\r\n;")
    assert sent([line], "http://a.test/", "http://b.example/") == ""
