import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.analysis import selectors
from crawler.analysis.content_changes import rule_of
from crawler.analysis.word_diff import passages
from crawler.store.store import Store

TEXT = (
    "<h1>The copper kettle</h1><p>It holds two litres, and its handle stays cool on any kind of stove.</p>"
    "INSIDE<p>The lid is pressed from one sheet, so that it has no seam that could ever begin to leak.</p>"
)
LAYOUTS = {
    "main": f"<main>{TEXT}</main>",
    "article": f"<article>{TEXT}</article>",
    "named": f'<div id="content">{TEXT}</div>',
    "flat": TEXT,
}
HEADS = ["", '<meta property="og:type" content="article">', '<meta property="og:type" content="product">']
NOISE = [
    "<footer>Built on 2026-03-0{n}</footer>",
    '<div class="site-footer">Week {n}</div>',
    '<nav><a href="/new-{n}">Section {n}</a></nav>',
    '<aside><a href="/offer?id={n}">Buy number {n}</a></aside>',
    '<div class="ad"><img src="/banner{n}.png"></div>',
    '<div><a rel="sponsored" href="/paid/{n}">Socks, model {n}</a></div>',
    "<p hidden>{n}</p>",
    '<input type="hidden" value="{n}"><script>var nonce = {n}</script>',
]
EDITS = [
    "<p>Price: 1{n} euros</p>",
    '<div class="promo"><span>€1{n}</span></div>',
    '<p><a href="/manual-{n}">The manual</a></p>',
    '<p><img src="/kettle-{n}.jpg"></p>',
    "<table><tr><td>Winner</td><td>2:03:5{n}</td></tr><tr><td>Second</td><td>2:04:00</td></tr></table>",
    "<p>The gauge was updated to model {n}.</p>",
    "<pre>limit = {n}</pre>",
    "<p>Breakfast is served from {n} to 10.</p>",
    "<p>Updated: goods bought up to {n} days ago are taken back.</p>",
    "<p>浏览次数：12{n}</p>",
    '<p>In stock: <span class="stock-counter">{n}</span></p>',
    '<div class="menu-item"><h3>Soup</h3><p>Leek, number {n}</p></div>',
    '<div class="related"><p>Model {n}</p></div>',
    "<aside>Take {n} tablets</aside>",
    "<form><button>Only {n} left</button></form>",
    '<form><input type="submit" value="Pay {n}"></form>',
    "<select><option>Size {n}</select>",
    '<p><img src="/picture.php?id={n}"></p>',
    '<iframe src="/film/{n}"></iframe>',
    '<svg><path d="M0 {n}"/></svg>',
    '<div role="tabpanel" hidden>Part {n}</div>',
    '<p><time datetime="2026-03-0{n}">soon</time></p>',
]
PAIRS = [
    ("<table><tr><td>Backups<td>yes<td></table>", "<table><tr><td>Backups<td><td>yes</table>"),
    ("<table><tr><td>A<td><img src=/y.png><td></table>", "<table><tr><td>A<td><td><img src=/y.png></table>"),
    ("<pre>rm -rf /tmp /build</pre>", "<pre>rm -rf /tmp/build</pre>"),
    ("<pre>if a:\n  b\n  c</pre>", "<pre>if a:\n  b\nc</pre>"),
    ("<p>It is now here.</p>", "<p>It is nowhere.</p>"),
    ("<p>Dogs are allowed.</p>", "<p>Dogs are <s>allowed</s>.</p>"),
    ("<p>It is 102.</p>", "<p>It is 10<sup>2</sup>.</p>"),
    ("<p>Do <b>not</b> touch it.</p>", "<p>Do not <b>touch</b> it.</p>"),
    ("<p><span hidden>Sold out</span></p>", "<p><span>Sold out</span></p>"),
    ("<p><input type=checkbox> Done</p>", "<p><input type=checkbox checked> Done</p>"),
    ("<button>Buy</button>", "<button disabled>Buy</button>"),
    ("<p><a href=/a>One</a> <a href=/b>Two</a></p>", "<p><a href=/b>One</a> <a href=/a>Two</a></p>"),
]
SAME_PAIRS = [
    ("<p>Two  words</p>", "<div class=text>\n Two <span>words</span>\n</div>"),
    ("<p><b>Hot</b></p>", "<p><strong>Hot</strong></p>"),
    (
        '<p><time datetime="2026-03-01">3 hours ago</time></p>',
        '<p><time datetime="2026-03-01">gestern</time></p>',
    ),
    (
        '<p>See <a rel="sponsored" href="/a">socks</a></p>',
        '<p>See <a rel="sponsored" href="/b">shoes</a></p>',
    ),
]
VOLATILE = [
    "<p>Generated at 09:1{n}:07 in 0.0{n}3 s</p>",
    "<p>Stand: Di., {n}. März 2026, 9:0{n} Uhr</p>",
    "<p>更新于2026年3月{n}日</p>",
    "<p>Tue Mar {n} 09:00:0{n} 2026</p>",
    "<p>2026-03-0{n}T10:00:00+01:00, request 9f{n}c4e7a2b</p>",
    '<p><a href="/terms?sid=9f{n}c4e7a2b11">Terms</a> <a href="/s/a{n}b2c3d4e5/next">Next</a></p>',
    '<p><img src="/a.png?v={n}"> <img src="/chart?t=179000000{n}"></p>',
]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Store(tmp_path_factory.mktemp("store"), create=True) as store:
        yield store


def difference(store, old, new, changes="content"):
    assert old != new
    kind = "text/html; charset=utf-8"
    return rule_of(store, changes).compare("http://a.test/", old.encode(), kind, new.encode(), kind)


def build(layout, head="", inside="", before="", after=""):
    page = f"<!doctype html><title>The copper kettle</title>{head}<body>{before}{layout}{after}"
    return page.replace("INSIDE", inside)


def is_same(store, *parts, **named):
    return difference(store, *(build(*parts, **named).format(n=n) for n in (1, 2))).is_none


@pytest.mark.parametrize("layout", LAYOUTS)
def test_what_lies_around_the_content_is_no_change(store, layout):
    cases = [(head, {place: noise}) for head in HEADS for noise in NOISE for place in ("before", "after")]
    assert [case for case in cases if not is_same(store, LAYOUTS[layout], case[0], **case[1])] == []


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_edit_in_the_content_is_a_change(store, layout):
    assert [(h, edit) for h in HEADS for edit in EDITS if is_same(store, LAYOUTS[layout], h, edit)] == []


@pytest.mark.parametrize("head", HEADS)
def test_a_price_after_the_text_is_content(store, head):
    for layout in LAYOUTS.values():
        assert not is_same(store, layout.replace("leak.</p>", "leak.</p><div>{n}0 €</div>"), head)


def test_text_that_is_named_like_a_menu_counts_if_it_is_most_of_the_main_part(store):
    entries = "".join(f"<li>Kettle number {at}, in copper and in steel</li>" for at in range(50))
    listing = f'<div class="filter-results"><ul>{entries}<li>Sold out: {{n}}</li></ul></div>'
    aside = f"<aside><p>{'About this shop and its long history. ' * 90}</p></aside>"
    assert not is_same(store, LAYOUTS["main"], inside=listing, after=aside)
    assert is_same(store, LAYOUTS["main"], after=listing + aside)


@pytest.mark.parametrize("changes", ["content", "all"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_whatever_a_reader_would_see_is_a_change_and_nothing_else_is(store, layout, changes):
    def found(pair):
        return difference(store, *(build(LAYOUTS[layout], inside=one) for one in pair), changes)

    assert [pair for pair in PAIRS if not found(pair).is_real] == []
    assert [pair for pair in SAME_PAIRS if not found(pair).is_none] == []


def test_only_tokens_and_times_can_be_noise(store):
    def found(inside):
        return difference(store, *(build(LAYOUTS["main"], inside=inside).format(n=n) for n in (1, 2)))

    assert [one for one in VOLATILE if found(one).is_real or not found(one).slots] == []
    figures = [
        "<p>It costs 1{n}.50 euros as of 09:1{n}.</p>",
        "<p>12345678{n} people</p>",
        '<a href="/p?id={n}">x</a>',
    ]
    assert [one for one in figures if not found(one).is_real] == []


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from([*"<>/ \n1a", "<pre>", "</pre>", "<td>", "<table>", "<b>", "<main>", "<s>", "<br>"])
    )
)
def test_a_word_that_is_added_to_any_markup_is_seen(store, pieces):
    markup = "<main><p>Start</p>" + "".join(pieces).replace("<main>", "<div>")
    assert difference(store, markup, markup.replace("Start", "Start here")).is_real
    assert rule_of(store, "content").read("http://a.test/", markup.encode(), "text/html").lines[0] == "Start"


def test_a_very_long_line_is_compared_to_its_end(store):
    def found(end):
        return difference(store, *(f"<main>{'word ' * 12_000}{end.format(n=n)}</main>" for n in (1, 2)))

    assert found("at 09:10:1{n}").slots and not found("at 09:10:1{n}").is_real
    assert found("costs {n} euros").is_real
    assert difference(store, *(f"<main>{'word ' * count}</main>" for count in (5001, 10_001))).is_real


def test_a_page_of_very_many_tags_counts_whole(store):
    layout = f"<article>{TEXT}{'<br>' * 100_000}</article>"
    assert not is_same(store, layout, after="<footer>Week {n}</footer>")


def test_a_page_with_nothing_but_a_meter_is_its_meter(store):
    assert not is_same(store, "<p>Visitors: 12{n}</p>")
    assert not is_same(store, '<div id="counter">12{n}</div>')


def test_selectors_decide_what_the_content_is(tmp_path):
    with Store(tmp_path, create=True) as store:
        selectors.remember(store.catalog, {"content": "main, footer", "remove": ".stock"})
        assert not is_same(store, LAYOUTS["main"], after="<footer>Week {n}</footer>")
        assert is_same(store, LAYOUTS["main"], inside='<p class="stock">{n} left</p>')


def marked(old, new):
    marks = {"same": "{}", "removed": "[{}]", "added": "<{}>"}
    lines = passages(old.split("\n"), new.split("\n"))
    return ["".join(marks[piece["op"]].format(piece["text"]) for piece in line) for line in lines]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("Kettle\nIt costs 10 euros.", "Kettle\nIt costs 12 euros.", ["It costs [10 ]<12 >euros."]),
        ("Now 10.50", "Now 10.95", ["Now [10.50]<10.95>"]),
        ("One\nThree", "One\nTwo\nThree", ["<Two>"]),
        ("We ship by sea to Oslo", "We fly by air to Oslo", ["We [ship by sea ]<fly by air >to Oslo"]),
        ("图书馆星期一开放。", "图书馆星期五开放。", ["图书馆[星期一]<星期五>开放。"]),
        ("a 1\nsame\nb 1", "a 2\nsame\nb 2", ["a [1]<2>", "b [1]<2>"]),
        ("rm /tmp /build", "rm /tmp/build", ["rm /[tmp ]<tmp>/build"]),
        ("if a:\n  b", "if a:\nb", ["[  ]b"]),
        ("Same", "Same", []),
    ],
)
def test_word_diffs(old, new, expected):
    assert marked(old, new) == expected


WORDS = st.lists(st.sampled_from(["tea", "cup", "a", ",", "茶杯", "10", "é", "の"]), min_size=1, max_size=12)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(WORDS, WORDS)
def test_a_diff_holds_both_lines(old, new):
    pieces = [piece for line in passages([" ".join(old)], [" ".join(new)]) for piece in line]
    assert bool(pieces) == (old != new)
    for words, other in ((old, "added"), (new, "removed")) if pieces else ():
        assert "".join(p["text"] for p in pieces if p["op"] != other).replace(" ", "") == "".join(words)


def test_a_long_repetitive_text_is_compared_as_a_whole():
    [line] = passages(["a b " * 20_000 + "end"], ["b b a " * 20_000 + "end"])
    assert [piece["op"] for piece in line] == ["removed", "added", "same"]


@pytest.mark.parametrize("seed", range(5))
def test_a_long_diff_shows_only_the_rows_that_changed(seed):
    chance = random.Random(seed)
    old = [chance.choice([f"row {at} 5", "", "}"]) for at in range(3000)]
    edited = set(chance.sample([at for at, row in enumerate(old) if "row" in row], 300))
    new = [row + "0" * (at in edited) for at, row in enumerate(old)]
    new.insert(1500, "another")
    added = [piece["text"] for line in passages(old, new) for piece in line if piece["op"] == "added"]
    assert sum(text.count("50") for text in added) == 300 and len("".join(added)) < 700
