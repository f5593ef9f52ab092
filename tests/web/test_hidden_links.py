"""Links in headers and in redirecting scripts, and pages that lead nowhere."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.web.link_relations import header_links
from crawler.web.script_redirects import redirect_targets
from crawler.web.sitemaps import is_sitemap
from tests.web.test_links import paths, read

PROSE = "<p>" + "The mill stands by the river. " * 20
PADDING = "<style>" + "p {color: red}" * 1000 + "</style>"


@pytest.mark.parametrize("kind", ["text/html", "application/pdf"])
def test_headers_are_resolved_against_the_url_and_obey_nofollow(kind):
    headers = {
        "refresh": "5; URL=soon",
        "link_headers": [
            '<a,b>; title="x, <no>; rel=next"; rel="next last", </no>; rel=preload',
            "</de>;rel=alternate;hreflang=de",
            '</no>; rel=next; anchor="/other", </no>; rel=icon; rel=next, </c>; REL=Canonical',
        ],
    }
    assert paths("<base href=/base/>", kind, **headers) == ["/d/soon", "/d/a,b", "/de", "/c"]
    assert paths("", kind, robots_tags=["nofollow"], **headers) == paths("", kind, refresh="30") == []


@pytest.mark.parametrize("text", [True, False])
@pytest.mark.parametrize(
    "page",
    [
        '<script>location = "/to"</script>',
        "<script>window.location.href='/to';</script>You are being redirected.",
        "<script><!--\ntop.location.replace ( '\\/t\\u006f' )\n//--></script>",
        "<script type=module>document.location.assign(`/to`)</script>",
        "<script>setTimeout(() => { location.href = '/to' + location.search }, 500)</script>",
        """<script>setTimeout("self.location='/to'", 500)</script>""",
        "<script>var next = 'http://a.test/to'; window.onload = function () { location = next }</script>",
        "<script>location = location.origin + '/to'</script>",
        '<BODY onLoad="location.href=&quot;/to&quot;">',
        "<base href=/><script>location = 'to'</script>" + PADDING,
    ],
)
def test_a_page_that_is_only_a_script_redirect(page, text):
    assert paths(page, scripts=True, text=text) == ["/to"]
    assert not read(page, scripts=True, text=text).needs_javascript


@pytest.mark.parametrize("text", [True, False])
@pytest.mark.parametrize(
    "page",
    [
        "<script>location = '/no'</script>" + PROSE,
        "<script>location = '/no/' + id; location = base + '/no'; location = unknown</script>",
        "<script>// location = '/no'\n/* location = '/no' */</script>",
        "<script>var location = 'no'; shop.location = 'no'; if (location.href == '/no') stop()</script>",
        "<script type=text/template>location = '/no'</script><!-- <script>location = '/no'</script> -->",
        "<script>location = `/no/${id}`; location = 'javascript:no'</script>",
        "<button onblur=\"location = '/no'\"></button><script></script>",
        "<meta name=robots content=nofollow><script>location = '/no'</script>",
    ],
)
def test_other_scripts_give_no_link(page, text):
    assert paths(page, scripts=True, text=text) == []


@pytest.mark.parametrize(
    ("page", "needs"),
    [
        ("<div id=app></div><noscript><a href=//help.test>Turn it on</a></noscript>", True),
        ("<link rel=alternate hreflang=de href=/de>" + PADDING, True),
        ("<a href=/on>On</a>", False),
        (PROSE, False),
    ],
)
def test_a_page_that_needs_javascript(page, needs):
    assert read(page + "<script src=/app.js></script>", scripts=True, text=False).needs_javascript is needs
    assert not read(page + "<script type=application/ld+json>{}</script>", scripts=True).needs_javascript


def test_links_that_nofollow_withholds():
    tag = "<meta name=robots content=nofollow>"
    assert read(tag + "<a href=/a>").withheld and read("<a rel=nofollow href=/a>").withheld
    assert not read(tag).withheld and not read("<a rel=nofollow href=/a><a href=/b>").withheld
    assert not read(tag + "<a href=/a>", obey=False).withheld


def test_a_sitemap_is_known_by_its_start():
    feed = '<?xml version="1.0"?><?xml-stylesheet href="s"?><!-- a > b --><rss version="2.0">'
    for body in (
        feed,
        "<s:urlset >",
        "<sitemapindex>",
        "<feed>",
        "<rdf:RDF >",
        "http://a.test/\n\nhttp://a.",
    ):
        assert is_sitemap(body.encode()) and is_sitemap(body.encode("utf-16"))
        assert is_sitemap(gzip.compress(body.encode()))
    for body in (
        "",
        "<html><feed>",
        "<!-- <rss> --><p>",
        "<svg>",
        "See\nhttp://a.test/",
        "http://a.test/ is it",
    ):
        assert not is_sitemap(body.encode())


PIECES = [
    "location",
    "=",
    ".href",
    "'",
    '"',
    "`",
    "\\",
    "\\ud800",
    "/",
    "*",
    "<",
    ">",
    ";",
    ",",
    "rel",
    "\n",
    "a",
]


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_any_text_gives_only_web_links(text):
    found = read(f"<script>{text}</script>", scripts=True, link_headers=[text], refresh=f"0;{text}")
    assert all(link.startswith("http://") for link in found.links)


@pytest.mark.parametrize(
    "piece", ["location=", "location='", "/*", "'", "a='", "<a>;", '<a>;a="', "<", "top."]
)
def test_endless_text_is_read_in_one_pass(piece):
    assert next(redirect_targets("location='/first';" + piece * 50_000)) == "/first"
    assert next(header_links("</first>," + piece * 50_000)) == {"href": "/first"}
