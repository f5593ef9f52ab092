"""Search: queries, ranking, and an index that follows the store."""

import json
import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.analysis import page as analyser
from crawler.analysis import selectors
from crawler.analysis.results import Results, failure
from crawler.analysis.search import database, ranking, segments, updating
from crawler.analysis.search.documents import Document
from crawler.analysis.side_database import SideDatabase
from crawler.api import OpicError, open_store
from crawler.cli import main
from crawler.store.store import Store
from crawler.swarm.marker import WORKER_STORES
from practice.manuals import CHINESE
from tests.cli.stores import A, B, build, flip, page
from tests.support import Reply
from tests.support.needs import need_manual
from tests.support.site import Site

FILLER = "The harbour office keeps these notes for everyone who sails from the village in the spring."


def html(title, text, language="en"):
    body = f"<main><h1>{title}</h1><p>{text}</p><p>{FILLER if language == 'en' else ''}</p></main>"
    return f"<html lang={language}><title>{title}</title>{body}".encode()


PAGES = {
    f"{A}/tides": page(html("Tide tables", "High water follows the moon in the sky. Visit the café.")),
    f"{A}/moon": page(html("Night sky", "The moon is high, and water reflects it at any tide.")),
    f"{A}/join": page(html("Paths", "os.path.join(a, b) joins them. Set work_mem first. It is C++ inside.")),
    f"{A}/apart": page(html("Clubs", "Join the path to the os club. The init step, in C, needs no work.")),
    f"{A}/init": page(html("Classes", "The __init__ method sets up an object.")),
    f"{A}/one": page(html("Berths", "Pontoon one.")),
    f"{A}/two": page(html("Berths", "Pontoon two.")),
    f"{A}/map": page(
        html("Map", "Ask for the <a href=/two>pontoon</a> zyzzyvaqx, or <a href=/one>qwxanchor</a>")
    ),
    f"{A}/zh": page(html("软件包", "在Debian系统中安装软件包，然后管理数据库。C盘已满。", "zh")),
    f"{A}/zh2": page(html("说明", "数据，库房和盘子都在这里。这是另外一个页面。", "zh")),
    f"{A}/odd": page(html("Odd \x1b[2J [bold]", "Escapade \u202e \x9b31m &lt;b&gt; party🥳 ＷＩＤＥ")),
    f"{A}/lighthouse.html": page(html("Lamp", "It turns.")),
    f"{A}/hidden": page(html("Hidden", "The moon again."), noindex=True),
    f"{A}/twin": page(html("Classes", "The __init__ method sets up an object.")),
    f"{A}/picture": page(b"moon", media_type="image/png"),
    f"{B}/moon": page(html("Elsewhere", "Another moon.")),
}


def paths(directory, words, **more):
    with open_store(directory) as reader:
        return ["/" + hit.url.split("/", 3)[3] for hit in reader.search(words, **more)]


@pytest.fixture(scope="module")
def indexed(tmp_path_factory):
    directory = build(tmp_path_factory.mktemp("search") / "store", list(PAGES), PAGES)
    assert paths(directory, "moon")
    return directory


@pytest.fixture
def store(indexed, tmp_path):
    return shutil.copytree(indexed, tmp_path / "copy")


@pytest.fixture
def cli(store, capsys):
    def run(*words, status=0):
        found = main(["--store", str(store), *map(str, words)])
        output = "".join(capsys.readouterr())
        assert found == status, output
        return output

    return run


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("TIDES", ["/tides", "/moon"]),
        ('"high water"', ["/tides"]),
        ("“high water”", ["/tides"]),
        ('"high water', ["/tides"]),
        ("water -night", ["/tides"]),
        ('water -"high water"', ["/moon"]),
        ("water unheard", ["/tides", "/moon"]),
        ('unheard "high water"', ["/tides"]),
        ('water "unheard"', []),
        ("-water", []),
        ("lighthouse -html", ["/lighthouse.html"]),
        ("cafe", ["/tides"]),
        ("os.path.join", ["/join"]),
        ("classes.object", ["/init"]),
        ("调用os.path.join", ["/join"]),
        ("__init__", ["/init", "/apart"]),
        ('"__init__"', ["/init"]),
        ("init -__init__", ["/apart"]),
        ("mem", ["/join"]),
        ('"C++"', ["/join"]),
        ("party wide", ["/odd"]),
        ("数据库", ["/zh", "/zh2"]),
        ('"数据库"', ["/zh"]),
        ("满", ["/zh"]),
        ("装", ["/zh"]),
        ('"C盘"', ["/zh"]),
        ("debian系统", ["/zh"]),
        ('"在Debian"', ["/zh"]),
        ("软件包管理", ["/zh"]),
        ('"软件包管理"', []),
        ("数据 -安装", ["/zh2"]),
    ],
)
def test_queries(indexed, words, expected):
    assert paths(indexed, words) == expected


@pytest.mark.parametrize(
    ("question", "first"),
    [
        ("Which method is it that sets objects up?", "/init"),
        ("How do I visit a cafe?", "/tides"),
        ("sky reflects", "/moon"),
        ("pontoon ask", "/map"),
        ("怎样管理我的数据库？", "/zh"),
    ],
)
def test_a_question_finds_its_answer_first(indexed, question, first):
    assert paths(indexed, question)[0] == first


def test_filters(indexed):
    assert len(paths(indexed, "moon")) == 3  # not the noindex page, nor the picture
    assert paths(indexed, "moon", site="b.test") == ["/moon"]
    assert paths(indexed, "C", language="zh-CN") == ["/zh"]
    assert len(paths(indexed, "moon", kind="content", top=2)) == 2
    assert paths(indexed, "moon", kind="login") == paths(indexed, "moon", top=0) == []
    for wrong in {"site": "c.test"}, {"kind": "poem"}:
        with pytest.raises(OpicError):
            paths(indexed, "moon", **wrong)


def test_anchors_lift_a_page_until_their_source_is_deleted(store, cli):
    assert paths(store, "pontoon -map") == ["/two", "/one"]
    cli("delete", f"{A}/map")
    assert paths(store, "pontoon") == ["/one", "/two"]


def test_the_best_page_is_found_however_late_it_came(tmp_path, monkeypatch):
    monkeypatch.setattr(ranking, "_FURTHER_CANDIDATES", 0)
    monkeypatch.setattr(segments, "MOST_PAGES", 4)
    texts = [f"A gull sat on post {n}." for n in range(10)] + ["A gull chased a gull past a gull."]
    answers = {f"{A}/{n}": page(html("Notes", text)) for n, text in enumerate(texts)}
    assert paths(build(tmp_path, list(answers), answers), "gull", top=1) == ["/10"]


def test_a_hit_is_the_chunk_that_answers(tmp_path, opic):
    sections = {
        "Mooring": "Tie up at the north pier. For `fenders`, see [the fuel dock](/fuel).",
        "Fuel": f"{FILLER * 25}<p>Diesel is sold by the litre, and paid for at the office.<p>{FILLER * 25}",
        "Showers": "Tokens for the showers are sold at the office.",
    }
    body = "".join(f"<h2 id={name.lower()}>{name}</h2><p>{text}</p>" for name, text in sections.items())
    answers = {f"{A}/": page(f"<title>Guide</title><main><h1>Harbour</h1>{body}</main>".encode())}
    store = build(tmp_path / "store", list(answers), answers)
    chunks = [
        (row["text"], row["heading_path"], row["anchor"])
        for row in opic.run("export", "--chunks", store=store).json_lines()
    ]
    with open_store(store) as reader:
        for question, anchor, shown in (
            ("Where is diesel sold?", "fuel", "Diesel is sold by the litre"),
            ("where can I take a shower", "showers", "Tokens for the showers"),
            ('diesel litre paid "north pier"', "mooring", "north pier"),
        ):
            [hit] = reader.search(question)
            assert (hit.passage, hit.heading_path, hit.anchor) in chunks
            assert hit.heading_path == ["Harbour", anchor.title()] and hit.anchor == anchor
            assert shown in hit.snippet and shown in hit.passage
    lines = opic.run("search", "tokens", store=store).stdout.splitlines()
    assert lines[:3] == [" 1. Guide", f"    {A}/#showers", "    Harbour › Showers"]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.text(st.characters(exclude_categories=()))
    | st.lists(
        st.sampled_from([*"\"-*^:(){}+_.#' \0\ud800\u0301数据ー", "NEAR", "AND", "moon", "title:"])
    ).map("".join)
)
def test_any_text_is_a_query(indexed, words):
    with open_store(indexed) as reader:
        scores = [hit.score for hit in reader.search(words)]
    assert scores == sorted(scores, reverse=True)


@pytest.mark.parametrize(
    "words", ["a " * 9999, "a." * 9999, "".join(map(chr, range(0x4E00, 0x5E00))), "a_" * 999]
)
def test_a_long_query(indexed, words):
    assert "/zh2" not in paths(indexed, words)


def test_the_command(cli):
    [hit] = json.loads(cli("search", "--json", "water", "-night", "-html", "-n5"))
    assert list(hit) == ["url", "title", "snippet", "score", "passage", "heading_path", "anchor"]
    assert (hit["url"], hit["title"]) == (f"{A}/tides", "Tide tables")
    assert "High water follows the moon" in hit["snippet"]
    assert "Night sky" in cli("search", "--", "--reflects")
    assert cli("search", "unheard") == "No page matches.\n"
    assert json.loads(cli("search", "", "--json")) == []
    assert "did you mean" in cli("search", "moon", "--jsno", status=2).lower()
    shown = cli("search", "escapade")
    assert "<b>" in shown and "[bold]" in shown and not set(shown) & set("\x1b\x9b\u202e")


def test_a_deleted_page_leaves_the_disk(store, cli):
    def on_disk():
        data = b"".join(path.read_bytes() for path in store.glob("search.*"))
        return [word in data for word in (b"yzzyvaqx", b"wxanchor", blob)]

    with closing(sqlite3.connect(store / database.NAME)) as db:
        rows = db.execute("SELECT * FROM documents").fetchall()
        [blob] = [data[-40:] for doc_id, data in rows if Document.read(db, doc_id).title == "Map"]
    assert on_disk()[:2] == [True, True]
    cli("delete", f"{A}/map", f"{A}/init")
    assert not any(on_disk())
    assert paths(store, "zyzzyvaqx") == []
    assert paths(store, '"__init__"') == ["/twin"]  # it has become the original
    cli("compact")
    cli("verify")
    assert paths(store, "cafe") == ["/tides"]


def test_a_refresh(opic):
    home = "".join(f"<a href=/{name}>link</a>" for name in ("changes", "goes", "hides", "copies", "stays"))
    routes = {f"/{name}": html(name, "Walrus") for name in ("changes", "goes", "hides", "copies", "stays")}
    with Site({"/": home, **routes}) as site:
        opic.run("crawl", site.url, "-s", "DOWNLOAD_DELAY=0")
        with open_store(opic.store) as reader:
            assert len(reader.search("walrus")) == 5
            site.routes |= {
                "/changes": html("changes", "Narwhal"),
                "/goes": Reply(status=410),
                "/hides": b'<meta name="robots" content="noindex">' + routes["/hides"],
                "/copies": b'<link rel="canonical" href="/stays">' + routes["/stays"],
            }
            opic.run("crawl", "-a", "mode=refresh", "-s", "DOWNLOAD_DELAY=0")
            assert [hit.url for hit in reader.search("walrus")] == [f"{site.url}/stays"]
    assert paths(opic.store, "narwhal") == ["/changes"]
    opic.run("verify")


def test_while_a_writer_has_the_store(store):
    with Store(store, write=True) as writer, open_store(store) as reader:
        assert reader.search("cafe")
        changed = writer.pages[writer.index.find(f"{A}/tides")]
        writer.contents.put_body(changed, html("Tide tables", "Narwhal"))
        assert reader.search("cafe")
        writer.commit()
        assert reader.search("narwhal") and not reader.search("cafe")


def test_a_new_analyser_has_pages_indexed_again(store, monkeypatch):
    monkeypatch.setattr(analyser, "VERSION", analyser.VERSION + 1)
    with Store(store) as opened, Results(opened) as results:
        for doc_id in range(1, opened.pages.count + 1):
            results.put(opened.pages[doc_id], failure("") | {"markdown": "narwhal"})
    assert paths(store, "narwhal") and not paths(store, "cafe")


def test_new_selectors_have_pages_indexed_again(store):
    with Store(store, write=True) as writer:
        selectors.remember(writer.catalog, {"remove": "a"})
    assert paths(store, "zyzzyvaqx") == ["/map"]
    assert paths(store, "qwxanchor") == []


def test_a_current_index_is_not_written(store, monkeypatch):
    paths(store, "moon")
    monkeypatch.delattr(SideDatabase, "writer")
    monkeypatch.delattr(updating, "marks_of")
    assert paths(store, "cafe") == ["/tides"]


def test_an_interrupted_update_resumes(store, monkeypatch):
    def interrupt(step, done, total):
        if done == 5:
            raise KeyboardInterrupt

    database.SEARCH.discard(store)
    monkeypatch.setattr(updating, "_BATCH_PAGES", 2)
    totals = []
    with Store(store) as opened:
        with pytest.raises(KeyboardInterrupt), updating.current_index(opened, interrupt):
            pass
        with updating.current_index(opened, lambda step, done, total: totals.append(total)):
            assert set(totals) == {13 - 4}
    assert paths(store, "pontoon -map") == ["/two", "/one"]


def test_searches_at_once(store):
    database.SEARCH.discard(store)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(paths, [store] * 4, ["cafe"] * 4)) == [["/tides"]] * 4


def test_a_read_only_store(store, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions do not hold root back
    os.utime(store / "seal")
    assert paths(store, "cafe") == ["/tides"]
    (store / database.NAME).unlink()
    with pytest.raises(OpicError, match=r"is read-only.*writable copy"):
        paths(store, "cafe")


def test_unmerged_workers(tmp_path, store, cli):
    (store / WORKER_STORES).mkdir()
    assert "opic merge" in cli("search", "cafe")
    (build(tmp_path / "empty", [], {}) / WORKER_STORES).mkdir()
    with pytest.raises(OpicError, match="opic merge"):
        paths(tmp_path / "empty", "cafe")


@pytest.mark.parametrize("mend", [("verify", "--repair"), ("search", "cafe"), ("compact",)])
@pytest.mark.parametrize("damage", ["header", "cut", "text", "postings", "segment"])
def test_damage(store, cli, damage, mend):
    path = store / database.NAME
    if damage == "header":
        flip(path, 0)
    elif damage == "cut":
        os.truncate(path, 8192)
    else:
        statements = {
            "text": "UPDATE documents SET data = substr(data, 1, length(data) - 1)",
            "postings": "UPDATE postings SET pages = x'ffff003c'",
            "segment": "DELETE FROM segments WHERE index_name = 'labels'",
        }
        with closing(sqlite3.connect(path)) as db, db:
            db.execute(statements[damage])
    assert database.NAME in cli("verify", status=1)
    cli(*mend)
    assert paths(store, "cafe") == ["/tides"]
    cli("verify")


def test_other_commands(store, cli, tmp_path):
    before = (store / database.NAME).read_bytes()
    cli("verify")
    cli("export", "-o", store / database.NAME, status=2)
    assert (store / database.NAME).read_bytes() == before
    cli("backup", tmp_path / "backup")
    assert paths(tmp_path / "backup", "cafe") == ["/tides"]
    cli("analyse", "--again", "--workers", 1)
    assert not (store / database.NAME).exists()


def test_a_chinese_manual(tmp_path):
    files = sorted(need_manual(CHINESE).glob("*.zh-cn.html"), key=lambda file: file.stat().st_size)[:5]
    answers = {f"{A}/{file.name}": page(file.read_bytes()) for file in files}
    with open_store(build(tmp_path, list(answers), answers)) as reader:
        texts = {found.url: found.text for found in reader.pages(text=True)}
        for words in "软件包", "文", "密码", "操作系统", "的":
            hits = reader.search(f'"{words}"')
            assert {hit.url for hit in hits} == {url for url, text in texts.items() if words in text} != set()
            assert all(words in hit.snippet for hit in hits)


def test_a_passage_that_only_repeats_the_title_does_not_answer(tmp_path):
    body = (
        "<title>Row locking | Shop</title><main><img src=/a alt='Row locking'><h1>Row locking</h1><p>£9</p>"
        f"<h2>Description</h2><p>{FILLER} A row is locked when it is read. {FILLER}</p></main>"
    )
    with open_store(build(tmp_path / "store", [f"{A}/a"], {f"{A}/a": page(body.encode())})) as reader:
        assert reader.search("How is a row locked?")[0].heading_path[-1] == "Description"


def test_a_reader_that_stays_open_finds_all_that_later_crawls_add(serve, opic):
    site = serve(default=lambda request: html(request.path, "A zebra was seen.").decode())
    opic.crawl(f"{site.url}/0")
    with open_store(opic.store) as reader:
        opic.crawl([f"{site.url}/{n}" for n in range(8)])
        assert len(reader.search("zebra", top=10**30)) == 8
