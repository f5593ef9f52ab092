"""A page's passages: the same text gives the same ones, whatever stands around it."""

import random
import textwrap
from array import array

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.web.passages import QUOTED, read_passages, split_quoted

URL = "http://a.test/blog/post"
ALPHABETS = {
    "latin": "abcdefghij  ",
    "cyrillic": "абвгдежзик  ",
    "chinese": "天地玄黄宇宙洪荒日月盈昃辰宿列张",
}


def text(seed, size=900, alphabet=ALPHABETS["latin"]):
    return "".join(random.Random(seed).choices(alphabet, k=size))


def marks(markup, media_type="text/html", codec="utf-8"):
    found = read_passages(URL, markup.encode(codec), media_type, f"{media_type}; charset={codec}")
    return set(array("I", found.marks))


@pytest.mark.parametrize("alphabet", ALPHABETS.values(), ids=ALPHABETS)
def test_a_text_has_the_same_passages_in_any_page(alphabet):
    prose = text(1, alphabet=alphabet)
    alone = marks(f"<p>{prose}</p>")
    assert len(alone) > 15 and not alone & marks(f"<p>{text(2, alphabet=alphabet)}</p>")
    assert alone < marks(f"<td>{text(2)}</td><td>{prose}</td>")
    assert alone == marks(textwrap.fill(prose), "text/plain") == marks(f"<p>{prose}</p>", codec="gb18030")
    assert set() < marks("".join(f"<div>+{line}</div>" for line in textwrap.wrap(prose))) < alone


@pytest.mark.parametrize("tag", ["a", "script", "style", "nav", "aside", "footer", "title", "textarea"])
def test_what_is_not_running_text_has_no_passages(tag):
    assert not marks(f"<{tag}>{text(1)}</{tag}>")


def test_an_aside_with_a_main_heading_is_read():
    assert marks(f"<aside><h1>Latest</h1><p>{text(1)}</p></aside>")


def test_text_after_a_long_menu_is_found():
    assert marks("<a href=/x>Menu</a>" * 5000 + f"<p>{text(1)}</p>") == marks(f"<p>{text(1)}</p>")


@pytest.mark.parametrize(
    ("reference", "is_quoted"),
    [
        ("other", 1),
        ("/?p=3", 1),
        ("post", 0),
        ("post/", 0),
        ("#top", 0),
        ("/", 0),
        ("../index.html", 0),
        ("//b.test/x", 0),
    ],
)
def test_text_under_a_link_to_another_page_of_the_site_is_quoted(reference, is_quoted):
    found = marks(f'<h2><a href="{reference}">Title</a></h2><p>{text(1)}</p>')
    assert {mark & QUOTED for mark in found} == {is_quoted}


def test_a_long_page_keeps_the_passages_of_its_start():
    long = read_passages(URL, text(1, 20_000).encode(), "text/plain", "")
    assert 150 < len(long.marks) // 4 < 220 and marks(text(1, 20_000)[:300], "text/plain") < set(
        array("I", long.marks)
    )


PIECES = [
    b"<h2>",
    b"</h2>",
    b'<a href="//[">',
    b"<a href=x>",
    b"</a>",
    b"<body",
    b"<nav>",
    b"<!--",
    b"<",
    b">",
    b"\0",
]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=80)).map(b"".join))
def test_any_bytes_can_be_read(body):
    assert sorted(b"".join(split_quoted(URL, body))) == sorted(body)
    found = read_passages(URL, body, "text/html", "text/html")
    assert len(found.marks) % 4 == 0 and len(found.marks) <= 4 * found.size
