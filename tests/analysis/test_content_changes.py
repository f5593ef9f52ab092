import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.analysis import selectors
from crawler.analysis.content_changes import ContentRule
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
    '<div id="clock">Tuesday, 9:0{n}</div>',
    "<p>09:1{n}:07</p>",
    "<p>Generated in 0.0{n}3 seconds by the third of our servers in the north</p>",
    "<hr><p>You are visitor number 100{n}</p>",
    "<p>浏览次数：12{n}</p>",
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
]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Store(tmp_path_factory.mktemp("store"), create=True) as store:
        yield store


def is_same(store, layout, head="", inside="", before="", after=""):
    page = f"<!doctype html><title>The copper kettle</title>{head}<body>{before}{layout}{after}"
    old, new = (page.replace("INSIDE", inside).format(n=n).encode() for n in (1, 2))
    assert old != new
    return ContentRule(selectors.stored(store.catalog)).same(
        "http://a.test/", old, "text/html; charset=utf-8", new, "text/html; charset=utf-8"
    )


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


def test_ages_and_cache_busters_in_the_content_are_no_change(store):
    assert is_same(store, LAYOUTS["main"], inside='<p>Posted {n} hours ago <img src="/a.png?v={n}"></p>')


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
