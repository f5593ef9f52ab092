import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.web import sitemaps
from crawler.web.sitemaps import SitemapEntry, read_sitemap

SITE = "http://a.test"


def urlset(*locations):
    return ("<urlset>" + "".join(f"<url><loc>{loc}</loc></url>" for loc in locations) + "</urlset>").encode()


def paths(body):
    return [entry.url.removeprefix(SITE) for entry in read_sitemap(body, SITE + "/sitemap.xml")]


@pytest.mark.parametrize(
    ("body", "is_sitemap"),
    [
        ("<urlset><url><i:loc>/i</i:loc><loc> /a </loc><lastmod>1970-01-02</lastmod></url></urlset>", False),
        ("<s:sitemapindex ><s:sitemap><s:lastmod>1970-01-02T01:00+01:00</s:lastmod><s:loc>/a</s:loc>", True),
        ("<rss><link>/</link><item><link>/a</link><pubDate>2 Jan 1970 00:00 GMT</pubDate></item>", False),
        ("<feed><entry><link rel='edit' href='/e'/><link href='/a'/><updated>1970-01-02</updated>", False),
    ],
)
@pytest.mark.parametrize(
    "pack", [str.encode, lambda s: s.encode("utf-16"), lambda s: gzip.compress(s.encode())]
)
def test_formats(body, is_sitemap, pack):
    assert list(read_sitemap(pack(body), SITE)) == [SitemapEntry(SITE + "/a", 86_400, is_sitemap)]


def test_text():
    assert paths(f"\ufeff{SITE}/a\r\nnonsense\n\nftp://a.test/\n{SITE}/é".encode()) == ["/a", "/%C3%A9"]


def test_careless_xml():
    body = urlset("/a?x&copy=1&amp;y", "<![CDATA[/b?&amp;]]>", "file:///c", "/d<!-- <loc>/e</loc> -->")
    assert paths(b"Warning: oops\n" + body) == ["/a?x&copy=1&y", "/b?&amp;", "/d"]


def test_entities_are_not_expanded():
    assert paths(b'<!DOCTYPE x [<!ENTITY e "expanded">]>' + urlset("/&e;")) == ["/&e;"]


def test_limits():
    assert len(paths(urlset(*range(50_010)))) == 50_010
    padding = b" " * sitemaps.MAX_SITEMAP_BYTES
    entries = read_sitemap(gzip.compress(urlset("/a") + padding + urlset("/b"), 1), SITE)
    assert next(entries).url == SITE + "/a"
    with pytest.raises(sitemaps.SitemapCutError):
        next(entries)


def test_a_cut_file_gives_only_whole_urls():
    whole = [f"/{n}/end" for n in range(3000)]
    for body in (urlset(*whole), "\n".join(SITE + path for path in whole).encode()):
        read = paths(gzip.compress(body)[:3001])
        assert read and read == whole[: len(read)]


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 120))
def test_chunk_ends_do_not_matter(shift):
    padding = b"<x/>".ljust(64 * 1024 - shift)
    assert paths(padding + urlset("/a<!-- c --><![CDATA[b]]>", "/c&amp;d")) == ["/ab", "/c&d"]


PIECES = [
    b"<url>",
    b"</url>",
    b"<loc>",
    b"</loc>",
    b"<lastmod>",
    b"</lastmod>",
    b"<!--",
    b"\x1f\x8b",
    b"0001",
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=5)))
def test_any_bytes_give_only_web_urls(parts):
    assert all(entry.url.startswith("http") for entry in read_sitemap(b"".join(parts), SITE))


def test_real_files(test_data):
    for line in (test_data / "sitemaps/expected.jsonl").read_text().splitlines():
        case = json.loads(line)
        entries = list(read_sitemap((test_data / "sitemaps/files" / case["file"]).read_bytes(), SITE))
        assert {entry.is_sitemap for entry in entries} == {case["counts"] == "sitemaps"}, case
        assert case["expected_count"] in (None, len(entries)), case
