"""rel=canonical decides which copy is exported, and never loses a text."""

import time
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.export.query import PageQuery, matches, rows
from crawler.export.selection import Selection
from crawler.frontier.config import FrontierConfig
from crawler.frontier.frontier import Frontier
from crawler.frontier.leases import Kind, Lease
from crawler.maintenance.delete import delete_pages
from crawler.store.records import UNIT
from crawler.store.store import Store
from crawler.web.outcome import Outcome, Result
from crawler.web.prose import text_hash
from crawler.web.seeds import Seed
from tests import support
from tests.cli.stores import A, page
from tests.support.needs import swarm_flags

GONE = Outcome(Result.FAILED, "http_404", status=404)


def says(text, names=None, session=0, **more):
    body = f'<title>Notes</title><p>{text}</p><a href="/?sid={session}">Home</a>'.encode()
    named = f"{A}/{names}" if names else ""
    return page(body, [named] if named else [], canonical=named, **more)


class Crawl:
    def __init__(self, store):
        self.store = store
        self.frontier = Frontier(store, FrontierConfig(), time.time)
        self.frontier.add([Seed(f"{A}/", None, None)])

    def fetch(self, name, outcome):
        outcome.links = [link for link in outcome.links if link != f"{A}/{name}"]
        known, is_new = self.frontier.discovery.seen.find_or_add(url := f"{A}/{name}")
        if is_new:
            known.depth = 1
            self.frontier.discovery.admit_anew(known, url, UNIT)
        lease = Lease(Kind.PAGE, url, A, known.site_id, known.id, 1)  # out of turn, to choose the order
        self.frontier._scheduler.begin(lease, self.store.sites[known.site_id], time.time())
        self.frontier.record(lease, outcome)

    def export(self, field="duplicate_of", **selection):
        query = PageQuery(Selection(**selection))
        found = rows(self.store, query, matches(self.store, query, lambda *_: None), ["url", field])
        return {row["url"].removeprefix(f"{A}/"): row[field] for row in found}


@pytest.fixture
def crawl(opic):
    with Store(opic.store, create=True) as store:
        yield Crawl(store)


@pytest.mark.parametrize("order", list(permutations(["post", "reply", "print"])))
@pytest.mark.parametrize("identical", [True, False])
def test_the_canonical_page_is_exported_in_any_order(crawl, order, identical):
    for name in order:
        crawl.fetch(name, says("Text", "post", session=0 if identical else name))
    assert list(crawl.export()) == list(crawl.export(by="value")) == ["post"]
    every = crawl.export(every_url=True)
    assert every["reply"] == every["print"] == f"{A}/post"


@pytest.mark.parametrize(
    "target",
    [None, GONE, says("Other"), says("Text", session=1, noindex=True), says("Text", "copy", session=1)],
)
def test_a_page_stays_unless_an_exported_page_has_its_text(crawl, target):
    crawl.fetch("copy", says("Text", "post"))
    if target:
        crawl.fetch("post", target)
    assert crawl.export()["copy"] is None


def test_chains_and_redirects_are_followed(crawl):
    crawl.fetch("a", says("Text", "b", 1))
    crawl.fetch("b", says("Text", "old", 2))
    crawl.fetch("old", Outcome(Result.REDIRECTED, status=301, location=f"{A}/c"))
    crawl.fetch("c", says("Text", session=3))
    assert list(crawl.export()) == ["c"] and crawl.export(every_url=True)["a"] == f"{A}/c"


@pytest.mark.parametrize("session", [0, 1])
@pytest.mark.parametrize("ending", [GONE, says("New"), None])
def test_increments_follow_the_canonical_page(crawl, session, ending):
    crawl.fetch("copy", says("Text", "post"))
    crawl.fetch("other", says("Its own text", "post"))
    moment = time.time()
    crawl.fetch("post", says("Text", "post", session))
    assert crawl.export("change", since=moment) == {"post": "new", "copy": "gone"}
    moment = time.time()
    if ending:
        crawl.fetch("post", ending)
    else:
        delete_pages(crawl.store, [crawl.store.index.find(f"{A}/post")])
    increment = crawl.export("change", since=moment)
    assert increment["copy"] == "changed" and "other" not in increment and "copy" in crawl.export()


NAMES = st.sampled_from("abcd")


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(NAMES, st.sampled_from(["X", "X", "Y", None]), st.none() | NAMES, st.booleans())))
def test_no_history_loses_a_text(tmp_path_factory, visits):
    with Store(tmp_path_factory.mktemp("store"), create=True) as store:
        crawl, texts = Crawl(store), {}
        for name, text, names, session in visits:
            crawl.fetch(name, says(text, names, session) if text else GONE)
            texts[name] = text
            assert {texts[name] for name in crawl.export()} == set(texts.values()) - {None}


def test_what_counts_as_the_same_text():
    def mark(text, foot=""):
        return text_hash(f"<title>T</title><p>{'word ' * 100}{text} {'more ' * 50}<div>{foot}".encode(), "")

    for one, other in [
        ("Made at 9:59:01", "Made at 10:00:17"),
        ("2031-01-31T23:59:59 in 0.013 s", "2031-02-01T00:00:01 in 0.2 s"),
        ("<footer>Visitor 7</footer>", "<footer>Visitor 8</footer>"),
        ('<img src="c?sid=0123456789abcdef">', '<img src="c?sid=fedcba9876543210">'),
    ]:
        assert mark("", one) == mark("", other)
    for one, other in [
        ("Price 12", "Price 13"),
        ('<img src="1.png">', '<img src="2.png">'),
        ("8:00 9:00 9:30", "8:00 9:00 9:45"),
    ]:
        assert mark("", one) != mark("", other)
    assert mark("Opens at 9:00") != mark("Opens at 8:00")
    assert text_hash(b"<title>App</title><script>start()</script>", "") == 0


@pytest.mark.parametrize("workers", [0, 2])
def test_a_crawl_and_every_command_agree(serve, opic, tmp_path, workers):
    workers = swarm_flags(workers) if workers else []

    def copy(text, session, head='<link rel="canonical" href="/post">'):
        return support.page(f"/#{session}", text=text, title="Notes", head=head)

    site = serve(
        {
            "/": support.page("/post?reply=1", "/post?sid=2", "/header", "/own"),
            "/post?reply=1": copy("A post", 1),
            "/post?sid=2": copy("A post", 2),
            "/header": support.Reply(
                copy("A post", 3, ""),
                headers={"Link": '</post>; rel="canonical"', "Content-Type": "text/html"},
            ),
            "/post": copy("A post", 1),
            "/own": copy("Another text", 1),
        }
    )
    opic.run("crawl", site.url, "-s", "DOWNLOAD_DELAY=0", *workers)
    wanted = {f"{site.url}/{name}" for name in ("", "post", "own")}
    assert {row["url"] for row in opic.run("top", "--json").json()} == wanted
    assert f"canonical page {site.url}/post" in opic.run("explain", f"{site.url}/header").stdout
    for command in (["verify"], ["compact"], ["verify", "--repair"], ["verify"]):
        opic.run(*command)
        assert set(opic.rows()) == wanted
    opic.run("merge", opic.store, store=tmp_path / "merged")
    assert set(opic.rows(store=tmp_path / "merged")) == wanted
