"""Reading a page without its text must find just what the whole tree does."""

import tarfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.web.links import parse_page
from crawler.web.skimmer import skim

PIECES = [
    *("<a href=a>", '<a class="x" href="b#c" title="<a href=no>">', '<a href="">', '<a href="#">', "</a>"),
    *('<A HREF="d?x=1&#38;y=2">', '<a href="e" rel="nofollow">', '<a href="f" href="no">', "<area href='g'>"),
    *("<base href=/sub/>", "<link rel=canonical href=h>", "<meta name=robots content=noindex>", "<br/>"),
    *("<!--", "-->", "<!-->", "<!x", "<?x", ">", "<", "</", '"', "'", " ", "=", "text", "<p title=it's>"),
    *('<img alt="<!--">', '<span class="', "<div>", "</div>", "</html>", "<abbr>", "<noscript>", "<b>"),
    *(f"<{end}{name}>" for name in ("script", "style", "textarea", "title", "template") for end in ("", "/")),
    *("<link rel=next href=j>", "<link rel=alternate hreflang=de href=k>"),
    *("<iframe src=i>", "</iframe>", "</SCRIPT >", "<script/>", "<plaintext>"),
]


def found(page, text):
    result = parse_page(page, "http://a.test/dir/page", "text/html", text=text)
    return set(result.links), result.noindex, result.nofollow


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_made_pages(pieces):
    page = "".join(pieces).encode()
    assert found(page, text=False) == found(page, text=True)


def test_real_pages(test_data):
    with tarfile.open(test_data / "login-forms/html.tar.xz") as archive:
        pages = [archive.extractfile(member).read() for member in archive if member.isfile()]
    assert [found(page, text=False) for page in pages] == [found(page, text=True) for page in pages]
    assert sum(skim(page) is not None for page in pages) > 0.9 * len(pages)


@pytest.mark.parametrize(
    "piece", [b"<a ", b'<a x="', b"<!--", b"<p a='", b"<script>", b"<", b'<a class="', b"<script "]
)
def test_endless_markup_is_read_in_one_pass(piece):
    assert (
        "http://a.test/first"
        in parse_page(b"<a href=/first>" + piece * 300_000, "http://a.test/", "text/html", text=False).links
    )
