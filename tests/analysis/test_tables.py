"""What a page declares, its product, and the parts of finding columns."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import records as benchmark
from crawler.analysis.page import analyse_page
from crawler.analysis.tables.reading import read_page
from crawler.analysis.tables.templates import Matcher, Sampled, learn
from crawler.analysis.tables.types import ColumnType
from crawler.analysis.tables.units import Unit

URL = "http://a.test/shop/item"


def analysed(html):
    return analyse_page(html.encode(), "text/html; charset=utf-8", URL)


def json_ld(text):
    return (
        f'<script type="application/ld+json">{text if isinstance(text, str) else json.dumps(text)}</script>'
    )


@pytest.mark.parametrize(
    "source",
    [
        '{"@type": "Thing", "name": "A &amp; B"}',
        '<!-- {"@type": "Thing", "name": "A & B"} -->',
        '//<![CDATA[\n[{"@type": "Thing", "name": "A & B",},];\n//]]>',
        '{"@context": "https://schema.org", "@graph": [{"@type": "Thing", /* a note */ "name": "A & B"}]}',
        "{&quot;@type&quot;: &quot;Thing&quot;, &quot;name&quot;: &quot;A &amp; B&quot;}",
    ],
)
def test_json_ld_is_read_leniently(source):
    assert analysed(json_ld(source))["data"]["json_ld"] == [{"@type": "Thing", "name": "A & B"}]


def test_microdata_and_open_graph():
    found = analysed(
        "<meta property=og:image content=a><meta name=og:image content=b><p id=x itemprop=sku>R-1</p>"
        '<div itemscope itemtype="https://schema.org/Product" itemref=x><h1 itemprop=name>Rope</h1>'
        "<a itemprop=url href=rope></a><p itemprop=offers itemscope><span itemprop=price>1.299,50 €</span>"
        '<link itemprop=availability href="http://schema.org/SoldOut">'
    )
    offer = {"price": "1.299,50 €", "availability": "http://schema.org/SoldOut"}
    assert found["data"] == {
        "json_ld": [],
        "microdata": [
            {
                "@type": "Product",
                "name": "Rope",
                "url": "http://a.test/shop/rope",
                "offers": offer,
                "sku": "R-1",
            }
        ],
        "open_graph": {"og:image": ["a", "b"]},
    }
    assert tuple(found["product"].values()) == ("Rope", "1299.50", "EUR", "R-1", "SoldOut")


def offered(name, price):
    return {"@type": "Product", "name": name, "offers": [{"price": price, "priceCurrency": "usd"}]}


CARDS = "".join(f"<li><a href=/{n}><img src=a></a><p class=price>£{n}.00</p></li>" for n in (1, 2, 3))


@pytest.mark.parametrize(
    ("html", "price"),
    [
        (json_ld([offered("Oar", 5), offered("Blue rope", 19.9)]), "19.9"),
        (json_ld([offered("Oar", 5), offered("Sail", 7)]), None),
        (json_ld({"@type": "Product", "offers": {"@type": "AggregateOffer", "lowPrice": "3.00"}}), "3.00"),
        (json_ld(offered("Blue rope", 0)) + "<p>Yours for $12.00</p>", "12.00"),
        ("<meta property=product:price:amount content=8.25>", "8.25"),
        ("<p><del>£20.00</del> <span class=price>£15.00</span><p class=shipping>£3.00", "15.00"),
        ("<p class=price><span>€ 1.299</span><sup>95</sup>", "1299.95"),
        (f"<ul>{CARDS}</ul>", None),
        ("<p>The harbour board spent $4 million on it last year, according to the minutes.", None),
    ],
)
def test_the_price_is_that_of_the_pages_own_product(html, price):
    product = analysed(f"<title>Blue rope</title><nav><p class=price>£0.01</nav><h1>Blue rope</h1>{html}")[
        "product"
    ]
    assert (product and product["price"]) == price


KEYS = ["@type", "@id", "@graph", "offers", "price", "name", "hasVariant", "priceSpecification"]
JSON = st.recursive(
    st.none() | st.floats() | st.sampled_from(["Product", "1,5", "x", 1e99, True]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=12,
)


@settings(max_examples=200)
@given(JSON, st.integers(0, 200))
def test_any_json_ld_gives_plain_data(value, cut):
    for source in json.dumps(value), json.dumps(value)[:cut]:
        found = analysed(f"<h1>x</h1>{json_ld(source)}")
        json.dumps([found["data"], found["product"]], allow_nan=False)
        assert Decimal((found["product"] or {}).get("price") or 1) > 0


@pytest.mark.parametrize(
    ("texts", "name", "first"),
    [
        (["12", "-3"], "integer", 12),
        (["1,234", "2.5"], "number", Decimal(1234)),
        (["1.234,5", "7"], "number", Decimal("1234.5")),
        (["1,234", "12"], "text", "1,234"),
        (["007", "12"], "text", "007"),
        (["9780425235676"], "text", "9780425235676"),
        (["$1,299", "$5"], "price", Decimal(1299)),
        (["$5", "€5"], "text", "$5"),
        (["$5", "Ask"], "text", "$5"),
        (["03/04/2024", "05/06/2024"], "text", "03/04/2024"),
        (["03/04/2024", "25/06/2024"], "date", date(2024, 4, 3)),
        (["03/04/2024", "06/25/2024"], "date", date(2024, 3, 4)),
        (["03/04"], "text", "03/04"),
        (["Mon 2nd August 2021", "Sept. 3, 2021"], "date", date(2021, 8, 2)),
        (["2024-01-01T10:00:00+02:00"], "time", datetime(2024, 1, 1, 8, tzinfo=UTC)),
    ],
)
def test_a_column_gets_the_type_that_all_its_values_agree_on(texts, name, first):
    column = ColumnType()
    for text in texts:
        column.see(text)
    assert (column.name, column.converter()(texts[0])) == (name, first)


@given(st.lists(st.text("019.,-$ /", min_size=1, max_size=24), min_size=1, max_size=3))
def test_every_value_of_a_column_can_be_converted(texts):
    column = ColumnType()
    for text in texts:
        column.see(text)
    values = list(map(column.converter(), texts))
    assert None not in values and all(abs(value) < 1 << 63 for value in values if isinstance(value, int))


def records_of(bodies):
    """Those of the first table, by the page's name."""
    pages = {
        name: msgspec.json.decode(read_page(body, "text/html; charset=utf-8", URL)["units"], type=list[Unit])
        for name, body in bodies.items()
    }
    found = learn([Sampled(URL, unit) for units in pages.values() for unit in units], [], set())[:1]
    usual = [column.name for one in found for column in one.columns if column.usual]
    matcher = Matcher(found)
    return {
        name: {column: values.get(column) for column in usual}
        for name, units in pages.items()
        for template, unit in matcher.matched(units)
        if (values := template.values(unit))
    }


def test_a_missing_line_without_a_label_shifts_nothing():
    lines = {n: [f"Quay Street {'ABCDEFGH'[n]}", f"555-010{n}", f"Cooks {'abcdefgh'[n]}"] for n in range(8)}
    del lines[3][0], lines[5][1]
    found = records_of(
        {n: f"<h1>Inn {n}</h1><div><p>{'<br>'.join(own)}".encode() for n, own in lines.items()}
    )
    assert [list(found[n].values())[1:] for n in (0, 3, 5)] == [
        ["Quay Street A", "555-0100", "Cooks a"],
        [None, "555-0103", "Cooks d"],
        ["Quay Street F", None, "Cooks f"],
    ]


@pytest.mark.parametrize(
    "row",
    [
        "<tr><th>{}</th><td>{}</td></tr>",
        "<tr><td>{}</td><td>{}</td></tr>",
        "<dt>{}</dt><dd>{}</dd>",
        "<li><b>{}:</b> {}</li>",
        "<p>{}: {}</p>",
        "<div><span>{}</span><span>{}</span></div>",
        "<div class=row><div class=key>{}</div><div class=value>{}</div></div>",
        "<b>{}</b>: {}<br>",
    ],
)
def test_labelled_facts_in_any_layout_and_order(row):
    facts = {n: {"Farbe": f"Rot {n}", "Höhe": f"{n} cm", "Werft": f"Kiel {n}"} for n in range(8)}
    facts[2]["Werft"], facts[4] = "", dict(reversed(facts[4].items()))
    del facts[5]["Farbe"]
    outer = "table" if "<tr>" in row else "div"
    rows = {n: "".join(row.format(*fact) for fact in own.items()) for n, own in facts.items()}
    pages = {n: f"<h1>Boot {n}</h1><{outer}>{rows[n]}</{outer}><p>Seit 199{n}" for n in facts}
    for n, found in records_of({n: text.encode() for n, text in pages.items()}).items():
        assert [found[name.lower()] for name in facts[0]] == [facts[n].get(name) or None for name in facts[0]]
        del pages[n]
    assert not pages


def test_a_sentence_with_links_stays_whole():
    page = "<h1>Inn {0}</h1><p class=summary>See the <a href=/m>menu {0}</a> for <code>all</code> dishes.</p>"
    assert (
        records_of({n: page.format(n).encode() for n in range(4)})[2]["summary"]
        == "See the menu 2 for all dishes."
    )


PIECES = [
    "<li class=a>",
    "<ul>",
    "</ul>",
    "<b>",
    "</b>",
    "<a href=/x>",
    "</a>",
    "<br>",
    "<h1>",
    "<dt>",
    "<dd>",
    ":",
]
PIECES += [
    "<table>",
    "<tr>",
    "<th>",
    "<td colspan=2>",
    "<nav>",
    "<img src=i>",
    "<p class=b>",
    "Name",
    "12",
    " ",
]


@settings(max_examples=100)
@given(st.lists(st.sampled_from(PIECES), max_size=30), st.lists(st.integers(0, 30), min_size=4, max_size=4))
def test_any_pages_give_only_their_own_text(pieces, cuts):
    pages = {
        n: "".join(pieces[:cut] * 3 + pieces[cut + 1 :]).replace("12", f"9{n}") for n, cut in enumerate(cuts)
    }
    for n, fields in records_of({n: text.encode() for n, text in pages.items()}).items():
        assert not any(f"9{other}" in str(fields) for other in pages if other != n)


def test_the_labelled_book_shop(test_data):
    pages = [
        (row, body) for row, body in benchmark.labelled(test_data / "templates") if "book" in row["file"]
    ]
    records = records_of({row["file"].rpartition("/")[2]: body for row, body in pages})
    best = benchmark.best_columns(records, [row for row, _ in pages])
    assert [name for _, name in best.values()] == ["title", "author", "isbn_13", "publisher", "date"]
    assert min(best.values())[0] >= 0.95 and len(next(iter(records.values()))) <= 30


def test_the_labelled_prices(test_data):
    assert benchmark.price_f1(test_data) >= 0.85
