import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tinycss2.serializer import serialize_string_value, serialize_url

from crawler.web.assets import assets_of
from crawler.web.css import css_references, srcset_references

SITE = "https://a.test"


def found(body, kind="text/html", *, headers="", is_asset=False):
    head = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\n{headers}".encode()
    body = body.encode() if isinstance(body, str) else body
    urls = assets_of(f"{SITE}/d/page", head, body, is_asset=is_asset)
    return " ".join(url.removeprefix(f"{SITE}/d/").removeprefix(SITE) for url in urls)


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ('<img src=a><base href="/b/"><base href="/c/"><p style="background:url(c)">', "/b/a /b/c"),
        (
            '<LINK REL="Shortcut Icon" HREF=a><link rel=stylesheet href=b><link rel=manifest href=c>',
            "a b c",
        ),
        ("<link rel=next href=a><link rel=prefetch href=b><link rel=preload as=video href=c><a href=d>", ""),
        (
            '<link rel=preload as=image href=a imagesrcset="b 1x, c 2x"><link rel=modulepreload href=d>',
            "a b c d",
        ),
        (
            '<picture><source srcset="a 1x,b,c 2x"><img src=d data-src=e data-srcset="f 9w"></picture>',
            "a b,c d e f",
        ),
        (
            "<video src=a poster=b><source src=c></video><object data=d></object><iframe src=e data-src=f>",
            "b d",
        ),
        ('<div data-bg="url(a)" data-src="b.JPG?w=1" data-original="Some words">', "a b.JPG?w=1"),
        ('<noscript><img src="a?b=1&amp;c=2&copy=3"></noscript><template><img src=d>', "a?b=1&c=2&copy=3 d"),
        ('<!-- <img src=a> --><script>"<img src=b>"</script><textarea><img src=c></textarea>', ""),
        (
            '<base href="/b/"><img src=""><img src="#"><img src="data:,x"><img src="file:///a">',
            "",
        ),
        ('<svg><style/><use xlink:href="a.svg#i"/><image href="b"/></svg>', "a.svg b"),
        ('<style>@import "a"; p{fill:url(#g)}</style><script type=module src=b></script>', "a b"),
        ('<script type=module>import a from "./a.js"; import "lit"; import("./x" + y)</script>', "a.js"),
        ('<script type=importmap>{"imports": {"a": "/a.js", "b/": "/b/", "c": 1}}</script>', "/a.js"),
        ('<img src="//cdn.test/a">', "https://cdn.test/a"),
    ],
)
def test_a_page(html, expected):
    assert found(html) == expected


def test_other_responses():
    assert found("<base href=/b/>", headers="Link: <a>; rel=preload; as=font, <b>; rel=next\r\n") == "a"
    assert found("<img src=a>", is_asset=True) == ""
    assert found('@charset "latin1"; p{background:url(é)}'.encode("latin-1"), "text/css") == "%C3%A9"
    assert (
        found('import{a}from"./a.js";export*from"../b.js";import(`./c.js`)', "text/javascript")
        == "a.js /b.js c.js"
    )
    assert found(json.dumps({"icons": [{"src": "a"}, 3], "start_url": "b"}), "application/json") == "a"
    assert found('<svg><image href="a"/></svg>', "image/svg+xml", is_asset=True) == "a"
    assert found("url(a) <img src=b>", "image/png") == ""


@pytest.mark.parametrize(
    ("css", "expected"),
    [
        ('@import "a" supports(background: url(no)) print; @IMPORT URL(b); p{content:"no"}', "a b"),
        ('p{background:-webkit-image-set("a" 1x, url("b") 2x type("image/no"))}', "a b"),
        ('@font-face{src:local("no"),url(a?#iefix) format("no"),url( \'b\' )}', "a?#iefix b"),
        ("@namespace url(no); @supports (mask:url(no)){@media print{p{mask:url(a)}}}", "a"),
        ('/* url(no) */ p::after{content:"url(no)"; --x: \\75rl(a)} q{background:url(b', "a b"),
        ("{" * 20_000 + "url(a)", "a"),
    ],
    ids=range(6),
)
def test_css(css, expected):
    assert css_references(css) == expected.split()


URLS = st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), min_size=1, max_size=12)
FORMS = st.sampled_from(
    ['@import "{s}";', "@import url({u});", 'p{{a:url("{s}")}}', 'p{{a:image-set("{s}" 1x)}}']
)
NOISE = st.sampled_from(["", "/* url(no) */", 'q{content:"url(no)"}', "@namespace url(no);", "\n"])


@given(st.lists(st.tuples(URLS, FORMS, NOISE), max_size=5))
def test_css_gives_back_the_urls_that_were_written(parts):
    css = "".join(
        form.format(s=serialize_string_value(url), u=serialize_url(url)) + noise for url, form, noise in parts
    )
    assert css_references(css) == [url for url, _, _ in parts]


CANDIDATES = st.tuples(
    st.from_regex(r"[a-z/(]([a-z/,()é]{0,8}[a-z)])?", fullmatch=True),
    st.sampled_from([", ", " ,", " 2x,", "\n100w , ", " (a, b),", ",,, "]),
)


@given(st.lists(CANDIDATES, max_size=5), st.booleans())
def test_srcset_gives_back_the_urls_that_were_written(candidates, ends_in_comma):
    srcset = "".join(url + rest for url, rest in candidates)
    assert srcset_references(srcset if ends_in_comma else srcset.rstrip(", ")) == [
        url for url, _ in candidates
    ]


PIECES = [
    "<img ",
    "<style>",
    "<script type=importmap>",
    "<base href=",
    "src=",
    "srcset=",
    "style=",
    "url(",
    "@import",
]


@given(
    st.lists(st.sampled_from([*PIECES, *"\"'>(){}\\,; "]) | st.text(max_size=3), max_size=20),
    st.sampled_from(["text/html", "text/css; charset=x", "text/javascript", "application/json", ""]),
)
def test_any_body_gives_only_web_urls(pieces, kind):
    head = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\n".encode()
    urls = assets_of(f"{SITE}/", head, "".join(pieces).encode(), is_asset=False)
    assert all(url.startswith(("http://", "https://")) for url in urls)
