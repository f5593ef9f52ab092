"""Value: articles rise, and the pages around them sink."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.analysis import value, worth
from crawler.analysis.homes import Standing
from crawler.api import open_store
from crawler.store.store import Store
from crawler.web.prose import read_prose, text_hash
from practice import words
from tests.cli.stores import A, build, page
from tests.support import page as html_page

ARTICLES = [f"post/{number}" for number in range(12)]
MENU = ["", "rules", "enter", "all"]


def prose(key, paragraphs=4):
    rng = random.Random(key)
    return "".join(f"<p>{' '.join(words.sentence(rng) for _ in range(6))}</p>" for _ in range(paragraphs))


def answer(content, links=(), **more):
    menu = "".join(f'<li><a href="/{name}">Go to {name}</a>' for name in MENU)
    body = f"<title>Site</title><ul>{menu}</ul>{content}<div>{prose('on every page')}</div>"
    return page(body.encode(), [f"{A}/{name}" for name in (*MENU, *links)], **more)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    others = ["tag", "empty", "hidden", "copy", "privacy-policy", "contents"]
    excerpts = [f'<h2><a href="/{name}">Read {name}</a></h2>{prose(name)}' for name in ARTICLES]
    answers = {
        "": answer("".join(excerpts), ARTICLES + others),
        "tag": answer("".join(excerpts[:2]), ARTICLES[:2]),
        "rules": answer(prose("a licence by another name", 20)),
        "privacy-policy": answer(prose("privacy")),
        "enter": answer(f'{prose("help")}<input type="password">'),
        "all": answer("".join(f'<li><a href="/{name}">{prose(name, 1)[3:-4]}</a>' for name in ARTICLES)),
        "contents": answer(
            "".join(f'<li><a href="/{name}">Go</a> {prose(name, 1)[3:120]}' for name in ARTICLES)
        ),
        "empty": answer("<p>Nothing here.</p>"),
        "hidden": answer(prose("hidden"), noindex=True),
        **{name: answer(f'<h1><a href="/{name}">Title</a></h1>{prose(name)}') for name in ARTICLES},
    }
    answers["copy"] = answer(f'<h1><a href="/post/0">Title</a></h1>{prose("post/0")}')
    answers = {f"{A}/{name}": outcome for name, outcome in answers.items()}
    return build(tmp_path_factory.mktemp("value") / "store", [f"{A}/"], answers)


def test_articles_lead_by_value_and_not_by_importance(site, opic):
    values = {
        url.removeprefix(f"{A}/"): row["value"]
        for url, row in opic.rows("--all", "--by", "value", store=site).items()
    }
    assert list(values.values()) == sorted(values.values(), reverse=True)
    assert set(list(values)[:12]) == set(ARTICLES)
    assert list(values.values())[12] < values[ARTICLES[-1]] / 2
    assert values["hidden"] == values["copy"] == 0
    assert not {url.removeprefix(f"{A}/") for url in opic.rows("--top", "3", store=site)} & set(ARTICLES)


def test_every_reader_gives_the_same_figures(site, opic):
    def pairs(rows):
        return [(row["url"], row["value"]) for row in rows]

    whole = pairs(opic.rows("--by", "value", store=site).values())
    assert pairs(opic.rows("--by", "value", "--top", "5", store=site).values()) == whole[:5]
    assert pairs(opic.run("top", "5", "--by", "value", "--json", store=site).json()) == whole[:5]
    assert dict(pairs(opic.rows("--fields", "url,value", store=site).values())) == dict(whole)
    assert opic.run("show", whole[0][0], "--json", store=site).json()["value"] == whole[0][1]
    with open_store(site) as store:
        assert {page.url: page.value for page in store.pages()} == dict(whole)
        best = list(store.pages(by="value"))
        with pytest.raises(ValueError, match="by must be"):
            store.pages(by="size")
    assert [(page.url, page.value) for page in best] == whole
    with Store(site) as store:
        assert [store.index.url(page) for page in value.quick_best_pages(store, 5)] == list(dict(whole[:5]))


def test_a_ranking_reads_only_the_pages_that_can_reach_its_top(site, monkeypatch):
    read, worth_of = [], value.Values._worth
    monkeypatch.setattr(value.Values, "_worth", lambda self, page: read.append(page) or worth_of(self, page))
    with Store(site) as store:
        assert len(value.best_pages(store, 2, lambda *_: None)) == 2
        assert not {store.index.url(page).removeprefix(f"{A}/") for page in read} & {"empty", *MENU}
    read.clear()
    with Store(site) as store:
        assert len(value.best_pages(store, 5, lambda *_: None, most_read=3)) == len(read) == 3


def test_the_summary_names_the_article(serve, opic):
    site = serve({"/": html_page("/story", text="Welcome"), "/story": html_page("/", text=prose("story"))})
    first = opic.crawl(site.url).stderr.partition("by value:\n")[2].split()[:2]
    assert first == [f"{opic.rows('--by', 'value')[f'{site.url}/story']['value']:.2f}", f"{site.url}/story"]


PIECES = [
    "<h2>",
    "</h2>",
    '<a href="//[">',
    "<a href=x>",
    "</a>",
    "<p>",
    "<nav>",
    "</nav>",
    "<!--",
    "<script>",
    "<",
    ">",
]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=60)))
def test_any_markup_has_a_worth_and_a_hash(pieces):
    body = "".join(pieces).encode()
    assert 0 < worth.of_markup(f"{A}/", 1, Standing(), read_prose(body, "text/html"), ()) <= 1
    assert 0 <= text_hash(body, "text/html") < 1 << 32
