"""Records: columns found by themselves, columns of one's own, and their history."""

import csv
import json
import shutil
import time
from datetime import date
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from crawler.api import OpicError, open_store
from crawler.cli import main
from crawler.store.store import Store
from tests.cli.stores import A, build, page
from tests.support import Reply

NAMES = ["Anchor", "Buoy", "Cleat", "Davit", "Ensign", "Fender", "Grapnel", "Hawser", "Inhaul"]
MENU = "<nav><a href=/>Home</a><a href=/about>About</a></nav>"


def product(n, price=None):
    maker = f"<dt>Maker</dt><dd>Yard {'ABC'[n % 3]}</dd>" * (n != 2)
    others = "".join(
        f"<li class=card><a href=/p/{m}>{NAMES[m]}</a><span class=cost>£{m + 10}.50</span></li>"
        for m in ((n + step) % 9 for step in (1, 2, 3))
    )
    state = "sold-out" if n == 4 else "ready"
    return (
        f"<title>{NAMES[n]} | Chandlery</title>{MENU}<main class=item-{n}><h1>{NAMES[n]}</h1>"
        f"<p class=price>£{price or f'{n + 10}.50'}</p><p class='stock {state}'>{state.title()}</p>"
        f"<dl>{maker}<dt>Code</dt><dd>00{n}</dd><dt>Added</dt><dd>March {n + 1}, 2024</dd>"
        f"<dt>Checked</dt><dd>0{n + 1}/04/2024</dd><dt>Note</dt><dd>={n}+1</dd><dt>Price</dt>"
        f"<dd>£{price or f'{n + 10}.50'}</dd></dl><h2>Also bought</h2><ul>{others}</ul></main>"
    )


def listing(numbers):
    cards = "".join(
        f"<article class=job><h3><a href=/job/{n}>{NAMES[n]} maker</a></h3><p class=town>Port {n}</p>"
        + f"<p class=pay>{n + 1}.200,50 €</p>" * (n != 1)
        + "</article>"
        for n in numbers
    )
    return f"<title>Jobs</title>{MENU}<main><h1>Jobs</h1><div class=jobs>{cards}</div></main>"


TIDES = (
    "<table><caption>Tides</caption><tr><th>Day<th>Height<tr><td>Mon<td>4.2<tr><td>Tue<td><tr><td>Wed<td>-0.3"
)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    pages = {f"/p/{n}": product(n) for n in range(9)} | {"/p/3?from=home": product(3) + "<!-- again -->"}
    pages |= {"/jobs": listing(range(4)), "/jobs?2": listing(range(3, 8)), "/jobs?3": listing([8])}
    pages |= {"/about": f"<title>About</title>{MENU}<main><h1>About</h1><p>We sell rope.</p>{TIDES}"}
    answers = {A + path: page(text.encode()) for path, text in pages.items()}
    return build(tmp_path_factory.mktemp("records") / "store", list(answers), answers)


@pytest.fixture
def store(built, tmp_path):
    return shutil.copytree(built, tmp_path / "copy")


@pytest.fixture
def cli(store, capfd):
    def run(*words, status=0):
        found, output = main(["--store", str(store), *map(str, words)]), capfd.readouterr()
        assert found == status, output
        return output

    return run


def lines(output):
    return [json.loads(line, parse_float=Decimal) for line in output.out.splitlines()]


def test_columns_are_found_named_and_typed(cli):
    output = cli("export", "--records", "all")
    tables = {}
    for row in lines(output):
        tables.setdefault(row["table"], []).append((row["url"].removeprefix(A), row["fields"]))
    assert dict(tables["products"]) == {
        f"/p/{n}": {
            "title": NAMES[n],
            "stock": "Sold-Out" if n == 4 else "Ready",
            "maker": None if n == 2 else f"Yard {'ABC'[n % 3]}",
            "code": f"00{n}",
            "added": f"2024-03-0{n + 1}",
            "checked": f"0{n + 1}/04/2024",
            "note": f"={n}+1",
            "price": Decimal(f"{n + 10}.50"),
            "currency": "GBP",
        }
        for n in range(9)
    }
    assert '"price": 10.50' in output.out
    assert sorted((fields for _, fields in tables["job_entries"]), key=lambda fields: fields["town"]) == [
        {
            "title": f"{NAMES[n]} maker",
            "town": f"Port {n}",
            "pay": None if n == 1 else Decimal(f"{n + 1}200.50"),
            "link": f"{A}/job/{n}",
        }
        for n in range(9)
    ]
    assert [tuple(fields.values()) for _, fields in tables["tides"]] == [
        ("Mon", Decimal("4.2")),
        ("Tue", None),
        ("Wed", Decimal("-0.3")),
    ]


def test_one_file_takes_the_main_table_and_names_the_rest(cli, tmp_path):
    output = cli("export", "--records", "-o", tmp_path / "shop.csv")
    assert "main table, products" in output.err and "tides (3)" in output.err and "1 repeat" in output.err
    rows = {
        row["title"]: row
        for row in csv.DictReader((tmp_path / "shop.csv").read_text("utf-8-sig").splitlines())
    }
    assert len(rows) == 9
    assert [rows["Buoy"][name] for name in ("url", "price", "note")] == [f"{A}/p/1", "11.50", "'=1+1"]
    cli("export", "--records", "--all", "--fields", "added,price", "-o", tmp_path / "shop.parquet")
    table = pq.read_table(tmp_path / "shop.parquet")
    assert table.num_rows == 10
    assert {"url": f"{A}/p/1", "added": date(2024, 3, 2), "price": Decimal("11.50")} in table.to_pylist()


def test_the_tables_are_shown(cli):
    shown = cli("tables").out
    assert shown.startswith("products (main): 9 records") and "price £" in shown and "Yard" in shown
    assert "did you mean" in cli("tables", "prodcuts", status=2).err.lower()


def test_columns_of_your_own(cli, store):
    output = cli("export", "--records", "--field", "cost=.price", "--field", "gone=.nowhere")
    assert sorted(row["fields"]["cost"] for row in lines(output))[:2] == [Decimal("10.50"), Decimal("11.50")]
    assert "field gone matches nothing" in output.err and "field cost" not in output.err
    with open_store(store) as reader:
        fields = {"name": "h3::text", "link": "a@href", "kind": "@class"}
        found = [record.fields for record in reader.records(fields=fields, each="article.job")]
    assert len(found) == 10 and {"name": "Buoy maker", "link": f"{A}/job/1", "kind": "job"} in found


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--records", "--field", "price"], "NAME=CSS"),
        (["--records", "--field", "price=>>"], "the field price: expected CSS"),
        (["--records", "--field", "url=a"], "the export has a column"),
        (["--records", "--each", "li"], "at least one field"),
        (["--field", "a=b"], "add that flag"),
        (["--records", "--text"], "cannot go with --records"),
        (["--records", "all", "--format", "csv"], "only JSON Lines"),
    ],
)
def test_bad_flags(cli, flags, said):
    assert said in cli("export", *flags, status=2).err


def test_names_outlast_new_markup(store):
    with open_store(store) as reader:
        before = [column["name"] for column in reader.tables()[0]["columns"]]
    with Store(store, write=True) as writer:
        for n in range(9):
            text = product(n).replace("class='stock", "class='js-stock").replace("<dl>", f"<dl><dt>Kg<dd>{n}")
            text = text.replace("ready'", "'").replace("sold-out'", "'")
            writer.contents.put_body(writer.pages[writer.index.find(f"{A}/p/{n}")], text.encode())
    with open_store(store) as reader:
        record = next(one for one in reader.records() if one.url == f"{A}/p/4")
    assert (record.table, list(record.fields)) == ("products", [*before, "kg"])
    assert record.fields["stock"] == "Sold-Out"
    (store / "tables.db").write_bytes(b"no database" * 100)
    with open_store(store) as reader, pytest.raises(OpicError, match=r"tables\.db is damaged: delete it"):
        reader.tables()


def test_the_history_of_records(opic, serve, tmp_path):
    routes = {f"/p/{n}": product(n) for n in range(8)} | {"/jobs": listing(range(4))}
    site = serve({"/": "".join(f"<a href={path}>.</a>" for path in routes), **routes})
    shop = serve({"/": listing(range(3))})
    config = tmp_path / "crawl.toml"
    config.write_text(
        f'seeds = ["{site.url}", "{shop.url}"]\n[settings]\nDOWNLOAD_DELAY = 0\n'
        f'[sites."{shop.url.removeprefix("http://")}"]\n'
        f'each = ".job"\nfields = {{ job = "h3", pay = ".pay" }}\n'
    )
    opic.run("crawl", "--config", config)
    site.routes |= {"/p/1": product(1, "14.00"), "/p/2": Reply(status=410), "/new": product(8)}
    site.routes["/"] += "<a href=/new>.</a>"
    site.routes["/p/3"] += "<footer>Only the footer is new</footer>"
    site.routes["/jobs"] = listing([5, 0, 1, 3]).replace("4.200", "4.300")
    shop.routes["/"] = listing(range(3)).replace("1.200", "1.250")
    since = time.time()
    opic.run("crawl", "--mode", "refresh")
    rows = opic.run("export", "--records", "all", "--since", since).json_lines()
    found = {
        (row["table"], next(iter(row["fields"].values())), row["change"], json.dumps(row["former"]))
        for row in rows
        if row["table"] != "card_entries"
    }
    assert found == {
        ("products", "Buoy", "changed", '{"price": 11.5}'),
        ("products", "Cleat", "gone", "null"),
        ("products", "Inhaul", "new", "null"),
        ("job_entries", "Cleat maker", "gone", "null"),
        ("job_entries", "Fender maker", "new", "null"),
        ("job_entries", "Davit maker", "changed", '{"pay": 4200.5}'),
        ("fields", "Anchor maker", "changed", '{"pay": 1200.5}'),
    }
    table = opic.run("export", "--records", "products", "--since", "last", "--format", "csv").stdout
    [changed] = [row for row in csv.DictReader(table.splitlines()) if row["change"] == "changed"]
    assert (changed["price"], changed["former_price"], changed["former_title"]) == ("14.00", "11.50", "")
    assert "/p/1\n    price: 11.50 → 14.00\n" in opic.run("changes", "--diff").stdout
