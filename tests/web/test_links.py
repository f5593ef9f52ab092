import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.web import markup
from crawler.web.links import is_html, media_type, parse_page
from crawler.web.routes import page_url

SITE = "http://a.test"
URL = SITE + "/d/page"


def read(page, content_type="text/html", **options):
    return parse_page(page if isinstance(page, bytes) else page.encode(), URL, content_type, **options)


def paths(page, *args, **options):
    return [link.removeprefix(SITE) for link in read(page, *args, **options).links]


@pytest.fixture(params=["parser", "scanner"])
def either_reader(request, monkeypatch):
    if request.param == "scanner":
        monkeypatch.setattr(markup, "MAX_TREE_TAGS", -1)


@pytest.mark.usefixtures("either_reader")
class TestBothReaders:
    def test_kinds_of_link(self):
        page = """<link rel=canonical href=/1><link rel=stylesheet href=/no>
            <meta http-equiv=Refresh content="0; URL='/2'"><A title=">" HREF=' /3#x'></A><area href=/4>
            <iframe src=/5><a href=/no></iframe><a href=/3></a><a href=page></a><a href=#top></a><a href></a>
            <a href=javascript:x></a><a rel="ugc NoFollow" href=/no></a><img src=/no><!-- <a href=/no> -->
            <script>"<a href=/no>"</script><template><a href=/no></a></template>
            </html><a href="/6?a&amp;b&copy=1">"""
        assert paths(page) == ["/1", "/2", "/3", "/4", "/5", "/6?a&b&copy=1"]
        assert paths("<frameset><frame src=f></frameset>") == ["/d/f"]

    @pytest.mark.parametrize("text", [True, False])
    def test_next_pages_and_translations(self, text):
        page = """<link rel=next href=/1><LINK REL="Prev index" href=/2>
            <link rel=alternate hreflang=de href=/3><link rel=alternate hreflang=fr type=text/html href=/4>
            <link rel=alternate hreflang=de type=application/rss+xml href=/no><link rel=alternate href=/no>
            <link rel="alternate stylesheet" hreflang=de href=/no><link rel="next nofollow" href=/no>
            <link rel=preload href=/no><link rel=next>"""
        assert paths(page, text=text) == ["/1", "/2", "/3", "/4"]

    def test_the_first_base_applies_to_all_links(self):
        assert paths("<a href=x></a><base target=t><base href=/b/><base href=/c/><a href=#y>") == [
            "/b/x",
            "/b/",
        ]

    def test_title_text_and_anchors(self):
        page = """<title> A &amp;\n B</title><style>no</style><p>one<script>no</script><p>two<!-- no -->
            <template>no</template><iframe>no</iframe><a href=/x></a><a href=/x>big <b>cat</b></a> three"""
        result = read(page, anchors=True)
        assert (result.title, result.text.split()) == ("A & B", ["one", "two", "big", "cat", "three"])
        assert result.anchors == {SITE + "/x": "big cat"}
        assert read(page).anchors == {}

    def test_robots_meta(self):
        page = "<a href=/x></a><meta name=OPIC content='NoIndex, nofollow'>"
        assert (read(page).noindex, read(page).nofollow, paths(page)) == (True, True, [])
        assert paths(page, agent="other") == paths(page, obey=False) == ["/x"]

    def test_charsets(self):
        assert paths("<meta charset=gbk><a href=/中?中>".encode("gbk")) == ["/%E4%B8%AD?%D6%D0"]
        assert paths("<a href=/x>".encode("utf-16")) == ["/x"]

    def test_xhtml(self):
        assert paths('<script src="s"/><a href="/x"/>', "application/xhtml+xml") == ["/x"]

    def test_link_limit(self):
        result = read("".join(f"<a href=/{n % 5}></a><a href=mailto:{n}></a>" for n in range(9)), max_links=2)
        assert (result.links, result.over_limit) == ([SITE + "/0", SITE + "/1"], 3)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("none", (True, True)),
        ("other: noindex, nofollow", (False, False)),
        ("other: noindex, Opic: nofollow", (False, True)),
        ("max-image-preview: none", (False, False)),
        ("unavailable_after: Friday, 25 Jun 2010 15:00:00 PST, noindex", (True, False)),
    ],
)
def test_robots_header(value, expected):
    result = read(b"%PDF-<a href=/x>", "application/pdf", robots_tags=[value])
    assert (result.noindex, result.nofollow) == expected
    assert result.links == []


TANGLES = {
    "deep": "<div>" * 100_000,
    "copied formatting": "<p>" + "".join(f"<b id={n}>" for n in range(2000)) + "<p>x" * 4000,
    "copied attribute": "<p><a title='>" + "x" * 500_000 + "'>" + "<p>x" * 4000,
    "many attributes": "<i x='>' " + " ".join(f"a{n}" for n in range(100_000)) + ">",
    "hidden by a comment": '<!-- <i x=" --><i ' + " ".join(f"a{n}" for n in range(100_000)) + '>">',
}


@pytest.mark.parametrize("name", TANGLES)
def test_tangled_pages_avoid_the_tree_and_lose_nothing(name):
    page = f"<a href=/first></a>{TANGLES[name]}<a href=/last>end"
    assert not markup.suits_a_tree(page.encode())
    assert paths(page) == ["/first", "/last"]
    assert read(page).text.endswith("end")


def test_deep_nesting_in_the_tree():
    assert paths("<div>" * 5000 + "<a href=/x>") == ["/x"]


def test_media_types():
    assert media_type("Text/HTML ; charset=x") == "text/html"
    assert is_html("application/xhtml+xml") and not is_html("text/plain") and not is_html("")
    sniffed = [media_type("", body) for body in (b"\n<!DOCTYPE html>", b"%PDF-1", b"hello", b"\0\1")]
    assert sniffed == ["text/html", "application/pdf", "text/plain", "application/octet-stream"]
    assert paths("<a href=/x>", "") == ["/x"]


PIECES = (
    b"<a href= <base <iframe> </iframe> <svg> <table> <title> <script> </script> <template> <frameset> "
    b"<!-- --> > \" ' / ? # &#x110000; &#0; &#xd800; http:// <meta charset=gbk> <select> </a> <p>"
).split()


@settings(derandomize=True, deadline=None, max_examples=500)
@given(
    st.lists(st.sampled_from([*PIECES, b" ", b"<a href="]) | st.binary(max_size=4), max_size=30),
    st.booleans(),
)
def test_any_bytes_give_distinct_canonical_links(parts, large):
    links = read(b"".join(parts) + b"<" * (markup.MAX_TREE_TAGS + 1) * large, anchors=True).links
    assert links == [page_url(link) for link in dict.fromkeys(links)]
