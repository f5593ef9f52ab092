import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from benchmarks import extraction_manuals
from crawler.analysis.page import analyse_page
from tests.support.needs import need_manual

PROSE = "".join(
    f"<p>Tides follow the moon, and harbour pilots plan every crossing by the tides of day {n}.</p>"
    for n in range(9)
)
ARTICLE = "<title>Tides - Post</title><meta property=og:type content=article>"


def analyse(html, **selectors):
    return analyse_page(html.encode(), "text/html; charset=utf-8", "http://127.0.0.1/a/b", **selectors)


@pytest.mark.parametrize(
    ("html", "markdown"),
    [
        ("<a href='../t?a=1&b=2#x y'>tides</a>", "[tides](http://127.0.0.1/t?a=1&b=2#x%20y)"),
        ("<base href=/x/><img data-src='m (1).png' alt=Map>", "![Map](http://127.0.0.1/x/m%20%281%29.png)"),
        ("<a href=/t><img src=/m alt=Map></a>", "[![Map](http://127.0.0.1/m)](http://127.0.0.1/t)"),
        ("<a href=' java\nscript:go()'>go</a> <img src='data:image/png,x'>", "go"),
        ("10<sup>6</sup> CO<sub>2</sub> 2<sup>n + 1</sup> 1<sup>st</sup>", "10^6 CO_2 2^(n + 1) 1st"),
        ("<math><msup><mn>10</mn><mn>6</mn></msup></math>", "10^6"),
        ("<math alttext='x^{2}'><mi>x</mi></math>", "`x^{2}`"),
        ("well-known snake_case, 3.5 + *x* &lt;b&gt;", r"well-known snake_case, 3.5 + \*x\* \<b>"),
        ("<p># 1</p><p>1. a</p><p>- b</p>", "\\# 1\n\n1\\. a\n\n\\- b"),
        ("a <em>b</em>, <b>c </b>d<i>(e)</i>f", "a *b*, **c** d(e)f"),
        (
            "<div class=highlight-c><pre><span class=linenos>1</span>a\\-b\n"
            "<span class=linenos>2</span> c</pre>",
            "```c\na\\-b\n c\n```",
        ),
        (
            "<table><tr><td class=gutter><pre>1\n2</pre><td><pre><code class=language-go>a\nb</code></pre>",
            "```go\na\nb\n```",
        ),
        (
            "<pre class=line-numbers><span class=line>a</span><span class=line>b</span></pre>",
            "```\na\nb\n```",
        ),
        (
            "<pre><code class=language-js>a;</code><code class=language-js>b;</code></pre>",
            "```js\na;\nb;\n```",
        ),
        ("<pre><code class=name>a</code><code class=sign>;</code></pre>", "```\na;\n```"),
        ("<ol start=3><li>a<ul><li>b</ul><li><pre>c</pre></ol>", "3. a\n   - b\n4. ```\n   c\n   ```"),
        ("<dl><dt>open(<em>path</em>)<a href=#o>¶</a><dd>Opens it.</dl>", "**open(path)**\n\nOpens it."),
        ("<ol><li>a<h2><a href=#h id=h>H</a></h2><li>b</ol>", "1. a\n\n## H\n\n2. b"),
        ("<p>Next: <a href=n rel=next accesskey=n>Tides</a><p>a&b &amp;lt;", r"a&b \&lt;"),
        ("<details><summary>Why?</summary>Because.</details>", "**Why?**\n\nBecause."),
        ("<h3><button>Why?</button></h3><div role=region hidden>So.</div><p hidden>No.", "### Why?\n\nSo."),
        (
            "<table><tr><th>Port<th colspan=2>Tide<tr><td rowspan=2>Hull<td>high<td>6<tr><td>low<td>1",
            "| Port | Tide | Tide |\n| --- | --- | --- |\n| Hull | high | 6 |\n| Hull | low | 1 |",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_markup_keeps_its_meaning(html, markdown):
    assert re.sub(r"\n\n(?=4\.)", "\n", analyse(html)["markdown"]) == markdown


def test_text_keeps_exponents():
    assert analyse("<p>10<sup>6</sup> litres<sup><a href=#n>2</a></sup>")["text"] == "10^6 litres[2]"


def test_headings_have_the_anchors_that_lead_to_them():
    page = analyse(
        "<section id=one><h1>One<a class=headerlink href=#one>¶</a></h1><h2 id=two>Two <code>x</code></h2>"
        "<h3><a name=three></a>Three</h3><pre># code</pre>"
        "<a name=four></a><h3>Four</h3><ul><li><h4>Five</h4></ul>"
    )
    assert [tuple(heading.values()) for heading in page["headings"]] == [
        (1, "One", "one"), (2, "Two x", "two"), (3, "Three", "three"), (3, "Four", "four"), (4, "Five", ""),
    ]  # fmt: skip
    assert page["markdown"].startswith("# One\n\n## Two `x`\n") and page["markdown"].endswith("\n#### Five")


def test_an_article_keeps_its_title_and_loses_its_surroundings():
    page = analyse(
        f"{ARTICLE}<header><a href=/>Post</a></header><h1>Tides</h1><div>{PROSE}"
        f"<p class=tags>moon sea</p></div><div id=comments>{PROSE.replace('Tides', 'Readers') * 3}</div>"
    )
    assert page["markdown"] == "# Tides\n\n" + page["text"].replace("\n", "\n\n")
    assert len(page["text"].splitlines()) == 9


@pytest.mark.parametrize(
    "section", ["div class=sect2 id=FOR-SHARE", "section id=comments", "section id=cookies"]
)
def test_a_section_is_not_judged_by_its_subject(section):
    assert "Kept" in analyse(f"<section id=a>{PROSE * 4}<{section}><h2>Subject</h2><p>Kept")["text"]


def test_an_article_that_declares_nothing_is_found():
    links = "".join(f"<div><a href=/{n}>Another story, number {n}</a></div>" for n in range(20))
    page = analyse(f"{'<script></script>' * 9}<div>{links}</div><div><h1>Tides</h1>{PROSE * 2}</div>")
    assert page["markdown"].startswith("# Tides\n\nTides follow") and "story" not in page["markdown"]


def test_a_thread_keeps_its_comments_without_their_controls():
    posts = "".join(f"<div class=comment><p>Answer {n}</p><a href=/r>Reply</a></div>" for n in range(3))
    page = analyse(f"<body itemtype=https://schema.org/DiscussionForumPosting><main>{PROSE}{posts}</main>")
    assert page["text"].endswith("day 8.\nAnswer 0\nAnswer 1\nAnswer 2")


def test_selectors_overrule_the_choice():
    html = f"<nav>Menu <span class=x>one <b>two</b></span></nav><main>{PROSE}<p class=x>three</main>"
    assert analyse(html, content=".x")["text"] == "one two\nthree"
    assert analyse(html, content="nav, .x", remove="b, main")["markdown"] == "Menu\n\none"
    assert analyse(html, content="#absent") == analyse(html)
    assert analyse(html, remove=".x")["text"] == analyse(html)["text"].removesuffix("\nthree")
    assert analyse(html, content="html")["text"].startswith("Menu one two\nTides")
    table = "<table><caption>Ports</caption><tr><td>a<td>b<tr><td>c<td>d</table>"
    assert analyse(html + table, content="table")["text"] == "Ports\na | b\nc | d"
    assert analyse(html, remove="html")["text"] == ""


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        ("", (None, None, None, None)),
        (
            "<meta property=article:published_time content=2024-03-01T10:00:00Z>"
            "<meta name=author content='By A. Pilot'>"
            "<meta name=last-modified content='March 5, 2024'><link rel=canonical href=/tides>",
            ("2024-03-01T10:00:00+00:00", "2024-03-05", "A. Pilot", "http://127.0.0.1/tides"),
        ),
        (
            """<script type=application/ld+json>
            {"@graph": [{"@type": "Person", "@id": "p", "name": "Ann"},
            {"@type": ["NewsArticle"], "datePublished": "2024/3/1", "author": [{"@id": "p"}, "Bo"]}]}
            </script>""",
            ("2024-03-01", None, "Ann, Bo", None),
        ),
        (
            """<script type=application/ld+json>{"@type": "Article", "datePublished": "2024-13-45",
            "author": 7, "dateModified": "0001-01-01"}</script><link rel=canonical href=javascript:x>""",
            (None, None, None, None),
        ),
        ("<script type=application/ld+json>" + "[" * 100_000 + "</script>", (None, None, None, None)),
    ],
    ids=["none", "meta", "json-ld", "nonsense", "deep"],
)
def test_declared_fields(head, expected):
    page = analyse(head + PROSE)
    assert (page["published"], page["modified"], page["author"], page["canonical"]) == expected


TAGS = "a|a href=/x|a href=javascript:x|pre|code|em|b|h2|ul|ol|li|dt|blockquote"
TAGS += "|table|tr|td|td rowspan=2|sup|p|br"
PIECES = [f"<{end}{tag}>" for tag in TAGS.split("|") for end in ("", "/")]
PIECES += [
    "&lt;i&gt;",
    "[x](javascript:y)",
    "<img src=/i alt='](javascript:y)<i>`'>",
    "&amp;lt;",
    "```",
    "~~~",
    "1.",
]
PIECES += [*"`\\![]()*_#|-=+>: \n", "word", "<table><tr><td>a<td>b<tr><td>", "<a href='/)`<i>'>"]


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=25))
def test_text_stays_text(pieces):
    page = analyse("".join(pieces), content="body")
    reader = MarkdownIt("commonmark", {"maxNesting": 100}).enable("table")
    reader.validateLink = lambda url: True
    blocks = reader.parse(page["markdown"])
    tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
    assert not [token for token in tokens if token.type.startswith("html")]
    urls = [token.attrs[name] for token in tokens for name in ("href", "src") if name in token.attrs]
    assert all(url.startswith("http://127.0.0.1/") for url in urls)
    levels = [int(token.tag[1]) for token in blocks if token.type == "heading_open"]
    assert levels == [heading["level"] for heading in page["headings"]]
    assert page["markdown"].count("word") >= page["text"].count("word")


@pytest.mark.parametrize("manual", extraction_manuals.REGIONS, ids=lambda manual: manual.package)
def test_a_manual_reaches_the_markdown(manual):
    paths = sorted(need_manual(manual).rglob("*.html"))
    found = extraction_manuals.shares(paths[5 :: len(paths) // 12 + 7], *extraction_manuals.REGIONS[manual])
    for part, (kept, total) in found.items():
        assert total and kept / total >= (0.98 if part == "links" else 0.995), part
