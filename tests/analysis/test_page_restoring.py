"""What a browser shows by script, style or icon, and what a class name must not remove."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.analysis.test_page_markdown import ARTICLE, PROSE, analyse

TABS = "**A**\n\nOne\n\n**B**\n\nTwo"
PICTURE = "![Map](http://127.0.0.1/m)"


@pytest.mark.parametrize(
    ("html", "markdown"),
    [
        (
            '<p>A</p><!--$?--><template id="B:0"></template><p>Loading</p><!--/$--><p>C</p>'
            '<div hidden id="S:0"><p>B</p></div><script>$RC("B:0","S:0")</script>',
            "A\n\nB\n\nC",
        ),
        ('<!--$?--><template id="B:0"></template><p>Loading</p><!--/$-->', "Loading"),
        (
            "<x-y><template shadowrootmode=open><p>A <slot name=b>No</slot></p><slot></slot></template>"
            "<p>C</p><b slot=b>B</b></x-y>",
            "A **B**\n\nC",
        ),
        ("<p><img alt=Map><noscript><img src=/m alt=Map></noscript>", PICTURE),
        ("<p><img data-lazy=/m alt=Map><noscript><img src=/m alt=Map></noscript>", PICTURE),
        ("<picture><source srcset='/m 2x, /n 3x'><img alt=Map></picture>", PICTURE),
        (
            "<table><tr><th>A<th>B<tr><td><svg><title>Yes</title></svg><td><span class=sr-only>No</span>",
            "| A | B |\n| --- | --- |\n| Yes | No |",
        ),
        (
            "<p>Rated <i role=img aria-label='4 of 5'></i> <a href=/t>on<i role=img aria-label=new></i></a>",
            "Rated 4 of 5 [on](http://127.0.0.1/t)",
        ),
        (
            "<div><input type=radio><div><label>A</label><label>B</label></div><div><div>One</div><div>Two",
            TABS,
        ),
        (
            "<div><b role=tab aria-controls=a>A</b><b role=tab aria-controls=b>B</b></div>"
            "<div id=a>One</div><div id=b hidden>Two</div>",
            TABS,
        ),
        (
            "<ul><li role=tab>A<li role=tab>B</ul><div><div role=tabpanel>One</div><div role=tabpanel>Two",
            TABS,
        ),
        ("<div class='admonition note'><p class=admonition-title>Note<p>Mind</div>", "> **Note**\n>\n> Mind"),
        (
            r"<p>So <b>a</b> \(x_1 * y\) and $\pi_2$, for $3 or $4",
            r"So **a** `\(x_1 * y\)` and `$\pi_2$`, for $3 or $4",
        ),
        ("<p>So <script type='math/tex'>a_1</script>", "So `a_1`"),
        ("<p><del>48</del> 36 ~~not~~", r"~~48~~ 36 \~\~not\~\~"),
        ("<ul><li><input type=checkbox checked>A<li><input type=checkbox> B", "- [x] A\n- [ ] B"),
        ("<ol><li value=4>A<li>B", "4. A\n5. B"),
        ("<ol reversed><li>A<li>B", "- (2) A\n- (1) B"),
        ("<ol type=I start=4><li><p>A<li>B", "- (IV) A\n\n- (V) B"),
        ("<p>A<blockquote>B</blockquote><blockquote>C</blockquote>", "A\n\n> B\n\n> C"),
        ("<blockquote><blockquote>B</blockquote><blockquote>C</blockquote></blockquote>", "> > B\n>\n> > C"),
        ("<ul><li>A<blockquote>B</blockquote><blockquote>C</blockquote></ul>", "- A\n  > B\n\n  > C"),
        (
            "<pre><span style='user-select:none'>1</span>f(<span style='color:red'>2</span>)</pre>",
            "```\nf(2)\n```",
        ),
        ("<div id=search-results>Searching…</div><p>A", "A"),
        ("<pre>f<span class=twoslash-popup-container>A function</span>(1)</pre>", "```\nf(1)\n```"),
    ],
)
def test_markdown(html, markdown):
    assert analyse(html)["markdown"] == markdown


@pytest.mark.parametrize("tag", ["p", "div"])
def test_a_class_alone_removes_no_paragraph_of_an_article(tag):
    text = "Cream the butter with the sugar, and bake the dough for twelve minutes."
    recipe = f"<{tag} class=cookie-recipe>{text}</{tag}>"
    sharing = (
        "<p class=social><a href=/s>Share this story with all of your friends, wherever they are</a></p>"
    )
    text = analyse(f"{ARTICLE}<article>{PROSE}{recipe}{sharing}{PROSE.replace('day', 'week')}</article>")[
        "text"
    ]
    assert "Cream the butter" in text
    assert "Share this" not in text


def test_a_cookie_panel_is_left_out_however_long():
    page = f"<div id=consent>{PROSE}<button>Accept</button></div><h1>Pier</h1><p>The pier is closed."
    assert analyse(page)["text"] == "Pier\nThe pier is closed."


def test_microformats_name_the_author_and_date_of_one_post_but_not_of_a_list():
    post = "<time class=dt-published datetime=2021-02-{0}></time>"
    post += '<p class="vcard author">By <b class=fn>Clerk {0}</b>'
    one, many = analyse(post.format(15)), analyse(post.format(15) + post.format(16))
    assert (one["author"], one["published"]) == ("Clerk 15", "2021-02-15")
    assert (many["author"], many["published"]) == (None, None)


PARTS = """<div>|</div>|<p>|<li>|<ol reversed>|<slot>|</slot>|<template shadowrootmode=open>|</template>
<div role=tab aria-controls=a>|<div id=a>|<div role=tabpanel>|<noscript>|<img src=/m>|<picture>
<template id="B:0">|<div hidden id="S:0">|$RC("B:0","S:0")|\\(|\\)|$$|<table>|<td>|<svg role=img aria-label=a>
<del>|<input type=checkbox>|<div class=callout>|&lt;b&gt;|<pre>|<span class=tooltip>|word"""


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(re.split("[|\n]", PARTS)), max_size=25))
def test_any_markup_keeps_the_text_before_it_and_gives_no_stand_in(parts):
    found = analyse("<h1>Start</h1>" + "".join(parts))
    assert "Start" in found["text"]
    assert not re.search("[\ufdd0-\ufdd2]", found["markdown"] + found["text"])
