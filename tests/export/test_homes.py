"""Each passage has one home, which decides a page's value, its kind and whether it is distinct."""

import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from crawler.analysis import homes
from crawler.analysis.value import values_of
from crawler.store.store import Store
from crawler.store.visits import Visits
from crawler.web.scope import Rules
from tests.cli.stores import A, build, page
from tests.frontier.rig import prose

ITEMS = [f"item/{n}" for n in range(12)]
READINGS = [f"reading/{n}" for n in range(6)]
FORMS = [f"{name}/review" for name in ITEMS[:4]]
PARTS = ["parts", "parts?id=1", "parts?id=2"]
LISTS = ["", "?colour=red", "?colour=blue", "tag/one", "tag/many"]


def text(key):
    return f"<p>{prose(key)}</p><p>{prose(f'more {key}')}</p>"


def answer(content, links=()):
    body = f"<html><title>Shop</title><main>{content}</main><div>{prose('on every page')}</div>"
    return page(body.encode(), [f"{A}/{name}" for name in links])


def table(names):
    rows = "".join(
        f'<tr><td><a href="/{name}">{name[5:]}</a></td><td>{text(name)}</td></tr>' for name in names
    )
    return f"<table>{rows}</table>"


def excerpts(names):
    return "".join(f'<h2><a href="/{name}">More</a></h2><p>{prose(name)[:300]}</p>' for name in names)


def folder(order):
    names = sorted((f"report-{letter * 6}.txt" for letter in "abcdef"), reverse=order)
    return "".join(f'<p><a href="/files/{name}">{name}</a> 12K</p>' for name in names)


def shop():
    others = [*LISTS, *READINGS, "rows.txt", "files/", "files/?sort=down", "note/1", "note/2", *PARTS]
    answers = {
        "": answer(table(ITEMS), ITEMS + others),
        "?colour=red": answer(f"<p>5 rows</p>{table(ITEMS[:5])}", ITEMS[:5]),
        "?colour=blue": answer(f"<p>1 row</p>{table(ITEMS[7:8])}", ITEMS[7:8]),
        "tag/one": answer(excerpts(ITEMS[:1]), ITEMS[:1]),
        "tag/many": answer(excerpts(ITEMS[4:9]), ITEMS[4:9]),
        "rows.txt": page("\n".join(map(prose, ITEMS)).encode(), media_type="text/plain"),
        "files/": answer(folder(False)),
        "files/?sort=down": answer(folder(True)),
        "note/1": answer(f"<p>Closed on Mondays.</p>{text('a notice')}"),
        "note/2": answer(f"<p>Open all night.</p>{text('a notice')}"),
        "parts": answer("<p>Bolt 3.20</p><p>Washer 0.45</p>"),
        "parts?id=1": answer("<p>Bolt 3.20</p>"),
        "parts?id=2": answer("<p>Washer 0.45</p>"),
    }
    for name in ITEMS:
        answers[name] = answer(text(name), ["", f"{name}/review"] if f"{name}/review" in FORMS else [""])
    for name in FORMS:
        answers[name] = answer(f"{text(name[:-7])}<p>Write your review</p>", [name[:-7]])
    for n, name in enumerate(READINGS):
        answers[name] = answer(f"{text('the gauge')}<p>Level {random.Random(n).random():.3f}</p>")
    return {f"{A}/{name}": outcome for name, outcome in answers.items()}


@pytest.fixture(scope="module", params=["lists first", "items first"])
def site(request, tmp_path_factory):
    seeds = [""] if request.param == "lists first" else [*ITEMS, ""]
    directory = tmp_path_factory.mktemp("homes") / "store"
    return build(directory, [f"{A}/{name}" for name in seeds], shop(), Rules(order="bfs"))


def rows(opic, store, *flags):
    return {url.removeprefix(f"{A}/"): row for url, row in opic.rows(*flags, store=store).items()}


def test_the_originals_have_the_value(site, opic):
    values = {name: row["value"] for name, row in rows(opic, site, "--by", "value").items()}
    assert (
        max(values[name] for name in (*LISTS, *FORMS, "rows.txt")) < min(values[name] for name in ITEMS) / 20
    )


def test_lists_and_views_are_told_from_pages_with_anything_of_their_own(site, opic):
    kinds = {name: row["kind"] for name, row in rows(opic, site, "--fields", "url,kind").items()}
    assert kinds == (
        dict.fromkeys([*ITEMS, *READINGS, *PARTS, "note/1", "note/2"], "content")
        | dict.fromkeys([*LISTS, "files/", "files/?sort=down"], "list")
        | dict.fromkeys([*FORMS, "rows.txt"], "view")
    )


def test_distinct_keeps_the_home_and_names_it(site, opic):
    kept = rows(opic, site, "--distinct").keys()
    assert {*ITEMS, "files/"} <= kept and not kept & {*LISTS, *FORMS, "rows.txt", "files/?sort=down"}
    marked = rows(opic, site, "--fields", "url,near_duplicate_of")
    assert marked["item/2/review"]["near_duplicate_of"] == f"{A}/item/2"
    assert "tag/many" in rows(opic, site, "--distinct", "--kind", "list")


def test_a_view_becomes_content_when_its_original_changes_and_an_increment_says_so(site, opic):
    store = shutil.copytree(site, opic.store)
    assert "item/3/review" not in rows(opic, store, "--kind", "content")
    with Store(store, write=True) as opened:
        item = opened.pages[opened.index.find(f"{A}/item/3")]
        Visits(opened).write_page(item, f"{A}/item/3", answer(text("rewritten")), 1_750_000_000)
    increment = rows(opic, store, "--kind", "content", "--since", "1749999999")
    assert increment["item/3/review"]["change"] != "gone"


def test_a_store_without_passages_has_the_same_values_before_and_after_its_upgrade(site, opic):
    store = shutil.copytree(site, opic.store)
    expected = {name: row["value"] for name, row in rows(opic, site, "--by", "value").items()}
    with closing(sqlite3.connect(store / "catalog.db")) as db:
        db.executescript("DROP TABLE passages; DROP TABLE texts; PRAGMA user_version = 2;")
    (store / "seal").unlink()
    for _ in "before", "after":
        assert {name: row["value"] for name, row in rows(opic, store, "--by", "value").items()} == expected
        with Store(store, write=True) as opened:
            assert opened.catalog.value("SELECT count(*) FROM passages") == len(expected)
    opic.verify()


def test_a_large_site_is_compared_in_parts(site, monkeypatch):
    monkeypatch.setattr(homes, "MOST_COMPARED", 5)
    with Store(site) as store:
        pages = store.passages.pages_of(1, 0, 100)
        found = {one.id: values_of(store).homes.standing(one) for one in reversed(pages)}
    part = {one.id: at // 5 for at, one in enumerate(pages)}
    assert all(one.passages for doc_id, one in found.items() if part[doc_id] == 1)
    assert all(part[one.main_home] == part[doc_id] for doc_id, one in found.items() if one.borrowed)
