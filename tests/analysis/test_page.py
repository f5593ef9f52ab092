import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.analysis.page import analyse_page

PROSE = "<p>Tides follow the moon, and harbour pilots plan every crossing by the tides of that day.</p>"
STORY = "".join(PROSE.replace("that day", f"day {n}") for n in range(12))
FORM = "<form><input name=user><input type=password><button>Log in</button></form>"


def analyse(html, content_type="text/html"):
    return analyse_page(html.encode(), content_type, "http://127.0.0.1/a/b")


def manual(path):
    if not Path(path).exists():
        pytest.skip(f"{path} is not installed")
    return Path(path).read_text()


def test_fields():
    page = analyse(
        "<title>Tides</title><meta name=description content='On tides'><base href=/x/>"
        f"<nav><a href=home>Home</a></nav><h1>Tides <a href=#t>#</a></h1>{STORY}<img src=m.png alt=Moon>"
    )
    assert (page["title"], page["description"], page["language"]) == ("Tides", "On tides", "en")
    assert page["keywords"][0] == "tides"
    assert page["summary"].startswith("Tides follow the moon")
    assert page["images"] == [{"url": "http://127.0.0.1/x/m.png", "alt": "Moon"}]
    assert page["links"][0] == {"url": "http://127.0.0.1/x/home", "anchor": "Home"}
    assert "Home" not in page["text"] and "#" not in page["text"]


def test_plain_text_keeps_its_layout():
    page = analyse("Notes\r\n\r\n  <b>one</b>\r\n", "text/plain")
    assert (page["title"], page["text"]) == ("Notes", "Notes\n\n  <b>one</b>")


def test_code_and_tables_survive():
    page = analyse(manual("/usr/share/doc/python3.11/html/tutorial/controlflow.html"))
    for form in (page["text"], page["markdown"]):
        assert "\n    match status:\n        case 400:\n" in form and "¶" not in form
    page = analyse(manual("/usr/share/doc/postgresql-doc-15/html/datatype-numeric.html"))
    assert "\nsmallint | 2 bytes | small-range integer |" in page["text"]
    assert "| --- |\n| `smallint` | 2 bytes |" in page["markdown"]
    page = analyse(manual("/usr/share/doc/postgresql-doc-15/html/functions-trigger.html"))  # one column
    assert (
        "\n`tsvector_update_trigger` (" in page["markdown"]
        and "tsvector_update_trigger_column" in page["text"]
    )


@pytest.mark.parametrize(
    "html",
    [
        "<div>" * 5000 + "last words",
        "<font><b>x " * 3000 + "<p>last words",
        f"<html><body>{STORY}</body></html><p>Tides follow the moon: these were the last words.",
        "<nav>last words</nav>",
        "<?xml version='1.0' encoding='utf-8'?><html><script src='a'/><p>&#1;last\0 words</p></html>",
    ],
    ids=["deep", "unclosed", "after the end", "only navigation", "xhtml"],
)
def test_awkward_pages_give_their_text(html):
    assert "last words" in analyse(html)["text"]


@pytest.mark.parametrize(
    ("kind", "html"),
    [
        ("login", f"<title>Sign in - Shop</title>{FORM}"),
        ("login", f"<title>用户登录</title>{FORM}"),
        ("content", f"<title>Tides</title><header>{FORM}</header>{PROSE}"),
        ("content", f"<title>How to log in</title><header>{FORM}</header>{STORY}"),
        ("error", "<title>404 Not Found</title><h1>Not Found</h1><hr>nginx"),
        ("error", f"<title>Shop</title><header>{FORM}</header><h1>Oops!</h1>We couldn’t find that page."),
        ("error", "<title>商城</title><p>抱歉，您访问的页面不存在或已被删除。</p>"),
        ("error", "<title>页面未找到_商城</title><a href=/>返回首页</a>"),
        ("content", f"<title>404 Not Found</title><h1>404 Not Found</h1>{STORY}"),
        ("content", f"<title>Fixing 404 errors</title><h1>Fixing 404 errors</h1>{PROSE}"),
        (
            "list",
            "<h1>News</h1>" + "".join(f"<h2><a href=/{n}>The tides of day {n}</a></h2>" for n in range(30)),
        ),
    ],
    ids=lambda value: value[:30],
)
def test_kind(kind, html):
    assert analyse(html)["kind"] == kind


def test_chinese_is_segmented_and_the_same_in_both_encodings():
    source = manual("/usr/share/debian-reference/ch05.zh-cn.html")
    page = analyse(source)
    recoded = source.replace("UTF-8", "GB18030", 2).encode("gb18030")
    assert analyse_page(recoded, "text/html", "http://127.0.0.1/a/b")["text"] == page["text"]
    assert page["language"] == "zh" and "网络" in page["keywords"]
    assert page["summary"].endswith("。") and len(page["summary"]) <= 200


def test_nothing_is_printed_or_left_behind(tmp_path):
    code = (
        "from crawler.analysis.page import *; analyse_page('<p>网络设置'.encode(), 'text/html', 'http://a/')"
    )
    done = subprocess.run([sys.executable, "-c", code], env={"TMPDIR": str(tmp_path)}, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr, list(tmp_path.iterdir())) == (0, b"", b"", [])


TAGS = [
    "a href=#",
    "pre",
    "table",
    "tr",
    "td colspan=²",
    "ol",
    "li",
    "code",
    "br",
    "h1",
    "html",
    "svg",
    "a:b",
]
PIECES = [f"<{end}{tag}>" for tag in TAGS for end in ("", "/")] + ["¶", "&#11;", "word. ", PROSE, FORM]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES).map(str.encode) | st.binary(max_size=6), max_size=30))
def test_any_markup_gives_json(pieces):
    page = analyse_page(b"".join(pieces), "text/html; charset=utf-8", "http://127.0.0.1/")
    assert json.loads(json.dumps(page, ensure_ascii=False).encode()) == page
    assert page["markdown"] or not page["text"]


def test_a_page_without_a_body_tag_keeps_its_first_elements():
    rest = b"<header>Top words</header><article>First words</article>Loose words<p>Last words"
    bare, whole = (
        analyse_page(b"<title>T</title>" + tag + rest, "text/html", "http://a.test/", "body")["text"]
        for tag in (b"", b"<body>")
    )
    assert bare == whole == "Top words\nFirst words\nLoose words\nLast words"
