"""Routes, addresses in buttons and embedded documents, and the signs of a list that grows."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.export.file_names import file_name
from crawler.web.growing_lists import seems_to_grow
from crawler.web.robots import RobotsRules
from crawler.web.routes import document_of, page_url
from crawler.web.scope import first_root
from crawler.web.seeds.lines import line_seeds
from crawler.web.urls import canonical
from tests.web.test_links import SITE, paths, read

both_readers = pytest.mark.parametrize("text", [True, False])
ROWS = "<ul>" + "".join(f'<li class="row"><b><a href="/{n}">Row</a></b></li>' for n in range(6)) + "</ul>"


@pytest.mark.parametrize(
    ("fragment", "route"),
    [
        *((one, "") for one in ("#top", "#", "#/", "#!", "#!/", "#/#top", "#/?utm_source=x")),
        *((one, one) for one in ("#/a", "#!a", "#!/a/../it's", "#/?q=1")),
        ("#/a b/ü#part", "#/a%20b/%C3%BC"),
        ("#/a?x=1&utm_source=y", "#/a?x=1"),
    ],
)
def test_what_is_a_route(fragment, route):
    assert page_url(f"{SITE}/app/{fragment}") == f"{SITE}/app/{route}"


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(st.sampled_from(["#", "/", "!", "?", " ", "&", "utm_x=1", "%", "\ud800"]) | st.text(max_size=2))
)
def test_a_routes_url_is_canonical_and_has_a_file_of_its_own(parts):
    url = page_url(f"{SITE}/app#/{''.join(parts)}")
    assert page_url(url) == url
    assert url.isascii()
    assert document_of(url) == canonical(url) == f"{SITE}/app"
    assert "#" not in url or file_name(url) not in (file_name(f"{SITE}/app"), file_name(url.replace("#", "")))


def test_a_seeds_route_changes_neither_its_scope_nor_what_robots_allows():
    (seed,) = line_seeds(f"{SITE}/docs/index.html#/part/3  # a remark")
    assert seed.url == f"{SITE}/docs/index.html#/part/3"
    assert first_root(seed.url).prefix == "/docs/"
    assert not RobotsRules(b"User-agent: *\nDisallow: /*.html$", "opic").allows(seed.url)


@both_readers
def test_a_route_needs_a_script_and_leads_to_its_document_too(text):
    links = '<a href="#/a">1</a><a href="#!note">2</a><p id="!note"><a href="/app#!/b">3</a>'
    assert paths(links + "<script></script>", text=text) == ["/d/page#/a", "/app#!/b", "/app"]
    assert paths(links, text=text) == ["/app#!/b", "/app"]


@both_readers
def test_fixed_addresses_in_buttons_and_embedded_documents(text):
    page = """<button onClick="window.location.href = '/1'">Fares</button>
        <div class="card" data-href="/2">A long story of how we came to buy the mill</div>
        <li hx-get="/3" hx-trigger="revealed"></li><a href="#" onclick="window.open('/4', 'w')">x</a>
        <a href="javascript:location.assign('/5')">x</a><object data="/6.pdf"><embed src="/7"></object>
        <object data="/no.svg"></object><embed type="video/mp4" src="/no"><img onclick="zoom()" src="/no">
        <span onclick="location = '/no/' + id"></span><p hx-get="/no/{id}"><p hx-post="/no">
        <!-- <p hx-get="/no"> --><a rel=nofollow href="#" onclick="location = '/no'"></a>"""
    assert paths(page, text=text) == ["/1", "/2", "/3", "/4", "/5", "/6.pdf", "/7"]
    assert paths(page, text=text, buttons=False) == ["/6.pdf", "/7"]


@both_readers
@pytest.mark.parametrize(
    "button",
    [
        """<button onclick="location = '/x?id=1'"><b>L&ouml;schen</b></button>""",
        """<button onclick="location = '/addToCart?id=1'">+</button>""",
        """<input type=button value="立即购买" onclick="location = '/x'">""",
        """<button onclick="if (confirm('Sure?')) location = '/x'">Go</button>""",
        """<button hx-get="/x" hx-confirm="Sure?">Go</button>""",
    ],
)
def test_a_button_that_may_act_is_counted_and_not_followed(button, text):
    found = read(button, text=text)
    assert (found.links, found.may_act) == ([], 1)


TAGS = ["<div", "<object", "<embed", "<a", "<em", "<ol", ">", "</a>", "<!--", "-->", ' class="x"', ' alt=">"']
ATTRIBUTES = [
    ' hx-get="/1"',
    " data-href=/2",
    " ONCLICK='open(\"/3\")'",
    ' data="/4"',
    ' src="/5"',
    ' href="/6#/r"',
]


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.lists(st.sampled_from(TAGS + ATTRIBUTES), max_size=20))
def test_the_skimmer_agrees_with_the_parser(parts):
    page = "".join(parts).replace("<", " <") + ">" + " " * 2000  # enough room to be given a tree
    assert sorted(paths(page, text=False)) == sorted(paths(page))


@pytest.mark.parametrize(
    ("page", "grows"),
    [
        (ROWS + "<div><button>Mehr</button></div>", True),
        (ROWS + "<script>new IntersectionObserver(() => fetch(next))</script>", True),
        (ROWS, False),
        (ROWS + '<button type="submit">Go</button>', False),
        (ROWS + '<button hx-get="/2">More</button>', False),
        (f"<nav>{ROWS}<button>Close</button></nav>", False),
        (ROWS.replace("</b>", "</b><p>€3</p><button>+</button>"), False),
        ("<p>Text.</p><button>More</button>", False),
    ],
)
def test_signs_of_a_list_that_grows(page, grows):
    assert seems_to_grow(f"<body>{page}<script src=/app.js></script>".encode()) is grows
    assert not seems_to_grow(page.partition("<script")[0].encode())


@pytest.mark.parametrize(
    "page",
    [
        f"{ROWS}<p>Call window.scroll() and fetch() for infinite scroll.</p>",
        ROWS[:-5] + '<li><a href="#">Here</a>',
    ],
)
def test_words_in_the_text_and_a_menus_own_entry_are_no_growing_list(page):
    assert not seems_to_grow(f"<body>{page}<script src=/app.js></script>".encode())
