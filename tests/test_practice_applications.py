"""The real applications that the benchmarks crawl, and how their articles are counted."""

from urllib.parse import urljoin
from urllib.request import ProxyHandler, build_opener

import pytest
from parsel import Selector

from benchmarks.applications import Crawl, articles_found
from practice.applications import APPLICATIONS
from practice.applications.articles import COUNT, articles, slug
from practice.applications.cgit import Cgit
from practice.log import Hit
from practice.manuals import POSTGRESQL
from tests.support.needs import need_manual


@pytest.fixture
def first():
    need_manual(POSTGRESQL)
    return articles()[0]


@pytest.fixture
def cgit(tmp_path):
    if not Cgit.installed():
        pytest.skip(f"cgit is missing: apt-get install {Cgit.packages} {POSTGRESQL.package}")
    return Cgit(tmp_path)


def test_articles_share_no_text_and_any_one_leads_to_all(first):
    paragraphs = [text for article in articles() for text in article.paragraphs]
    assert len(set(paragraphs)) == len(paragraphs)
    by_title = {article.title: article for article in articles()}
    reached, article = set(), first
    while article.title not in reached:
        reached.add(article.title)
        article = by_title[article.related[0]]
    assert len(reached) == COUNT and article is first


@pytest.mark.parametrize(
    ("name", "path", "counts"),
    [
        ("mediawiki", "/index.php/{title}", True),
        ("mediawiki", "/index.php?title={title}", True),
        ("mediawiki", "/index.php?title={title}&oldid=3", False),
        ("mediawiki", "/index.php/Special:WhatLinksHere/{title}", False),
        ("dokuwiki", "/doku.php?id={slug}", True),
        ("dokuwiki", "/doku.php?id={slug}&do=edit", False),
        ("dokuwiki", "/doku.php?id=start", False),
        ("wordpress", "/2021/01/04/{slug}/", True),
        ("wordpress", "/2021/01/04/{slug}/?replytocom=2", False),
        ("wordpress", "/2021/01/04/{slug}/feed/", False),
        ("cgit", "/manual/tree/{slug}.txt", True),
        ("cgit", "/manual/plain/{slug}.txt?h=master", True),
        ("cgit", "/manual/tree/{slug}.txt?id=0a1b", False),
        ("cgit", "/manual/log/{slug}.txt", False),
        ("pelican", "/{slug}.html", True),
        ("pelican", "/tag/{slug}.html", False),
    ],
)
def test_only_the_current_page_of_an_article_counts(first, name, path, counts):
    url = "http://127.0.0.1:1" + path.format(title=first.title.replace(" ", "_"), slug=slug(first.title))
    assert APPLICATIONS[name].article(url) == (first.title if counts else None)


def test_fetches_are_counted_in_order_of_arrival_and_an_article_once(first, tmp_path):
    tree, plain = (f"/manual/{view}/{slug(first.title)}.txt" for view in ("tree", "plain"))
    hits = [(4, tree, 200), (1, "/robots.txt", 404), (2, "/", 200), (3, tree, 500), (5, plain, 200)]
    found = articles_found(
        Cgit(tmp_path), [Hit(time, "host", path, status, 0) for time, path, status in hits]
    )
    assert found == [0, 0, 1, 1]
    assert [Crawl(found, True).fetches_to(count) for count in (1, 2)] == [3, None]


def test_a_built_application_is_served_again_with_every_article(cgit, first):
    get = build_opener(ProxyHandler({})).open
    with cgit.serve() as served:
        listing = Selector(get(served.seed + "manual/tree/").read().decode())
    links = listing.css("a::attr(href)").getall()
    assert {cgit.article(link) for link in links} - {None} == {article.title for article in articles()}
    with cgit.serve() as served:
        text = get(urljoin(served.seed, f"manual/plain/{slug(first.title)}.txt")).read().decode()
    assert "".join(first.paragraphs[-1].split()) in "".join(text.split())


def test_a_directory_with_other_files_is_left_alone(cgit):
    (cgit.directory / "notes").write_text("mine")
    with pytest.raises(FileExistsError), cgit.serve():
        pass
    assert [file.name for file in cgit.directory.iterdir()] == ["notes"]
