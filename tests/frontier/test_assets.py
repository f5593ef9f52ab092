"""Assets in the frontier, on a simulated clock."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.frontier.config import Intervals
from crawler.store.records import PageFlag
from crawler.web.outcome import Outcome, Result
from tests.frontier.rig import A, B, C, Rig, fetched, prose, redirect


def html(name, *links, assets=()):
    return fetched(*links, body=prose(name).encode(), assets=assets)


def file(*assets, kind="image/png", body=b"bytes"):
    return Outcome(Result.FETCHED, status=200, media_type=kind, body=body, assets=assets)


def web_of(answers):
    return lambda url: answers.get(url) or (file() if url.endswith(".png") else html(url))


def is_asset(rig, url):
    return bool(rig.visits(url).flags & PageFlag.ASSET)


def test_assets_go_first_take_no_cash_and_leave_the_scope_alone(rig):
    sheet, image = f"{B}/s.css", f"{C}/i.png"
    web = {
        f"{A}/": html("home", f"{A}/next", f"{B}/out", assets=[sheet, f"{A}/denied.png"]),
        sheet: file(f"{B}/moved", sheet, kind="text/css"),
        f"{B}/moved": redirect(image),
        f"{A}/next": html("next", f"{C}/out", assets=[sheet]),
    }
    rig.open(f"{A}/", assets=True, deny="denied", allow="next|out", max_site_pages=2)
    assert rig.crawl(web_of(web)) == [f"{A}/", sheet, f"{B}/moved", image, f"{A}/next"]
    assert rig.fate(f"{B}/out") == rig.fate(f"{C}/out") == ("excluded", "scope")
    assert rig.fate(f"{A}/denied.png") == ("excluded", "deny")
    assert rig.importance(sheet) == rig.importance(image) == 0
    rig.close_and_verify()


def test_an_endless_chain_of_imports_ends(rig):
    rig.open(f"{A}/", assets=True)
    order = rig.crawl(lambda url: html(url, assets=[f"{A}/s"]) if url == f"{A}/" else file(f"{url}s"))
    assert len(order) == 14
    assert rig.fate(f"{order[-1]}s") == ("excluded", "asset_chain")


@pytest.mark.parametrize("link_first", [True, False])
@pytest.mark.parametrize(
    ("kind", "is_page", "fetches"),
    [("image/png", False, 1), ("application/pdf", True, 1), ("text/html", True, 2)],
)
def test_a_url_that_is_linked_and_needed(rig, link_first, kind, is_page, fetches):
    both = f"{A}/both"
    web = {
        f"{A}/": html("home", f"{A}/next", *[both] * link_first, assets=[both]),
        f"{A}/next": html("next", both, assets=[both]),
        both: file(kind=kind),
    }
    rig.open(f"{A}/", assets=True)
    assert rig.crawl(web_of(web)).count(both) == fetches
    assert (rig.fate(both), is_asset(rig, both)) == (("fetched", ""), not is_page)
    rig.close_and_verify()


def test_a_page_that_is_needed_while_it_is_being_fetched(rig):
    rig.open(f"{A}/", assets=True, concurrency=2)
    rig.settle(rig.next(), html("home", f"{A}/next", f"{A}/i.png"))
    page, image = sorted(rig.lease(2), key=lambda lease: lease.url, reverse=True)
    rig.settle(page, html("next", assets=[image.url]))
    rig.settle(image, Outcome(Result.UNWANTED, "type", 200, media_type="image/png"))
    assert (again := rig.next()).url == image.url
    assert again.asset


def test_pages_wait_for_a_host_that_is_behind(rig):
    def web(url):
        if not url.startswith(A):
            return file()
        return html(url, f"{url}x", assets=[f"{B}/{len(url)}-{n}.png" for n in range(15)])

    rig.open(f"{A}/", assets=True, delay=1)
    order = rig.crawl(web, limit=200)
    pages = sum(url.startswith(A) for url in order)
    assert 10 < pages < 17


def test_a_refresh_asks_once_for_the_assets_of_the_pages_that_it_chooses(rig):
    web = {
        f"{A}/": html("home", f"{A}/other", assets=[f"{B}/s.css", f"{B}/i.png"]),
        f"{B}/s.css": file(f"{B}/i.png", f"{B}/j.png", kind="text/css"),
        f"{A}/other": html("other", assets=[f"{B}/other.png"]),
    }
    rig.open(f"{A}/", assets=True)
    rig.crawl(web_of(web))
    rig.now += 1000
    rig.open(assets=True, mode="refresh", revisit_budget=1)
    order = rig.crawl(lambda url: Outcome(Result.UNCHANGED, status=304))
    assert order[0] == f"{A}/"
    assert sorted(order[1:]) == [f"{B}/i.png", f"{B}/j.png", f"{B}/s.css"]
    rig.close_and_verify()


def test_a_continuous_crawl_revisits_a_shared_asset_no_more_than_a_page(rig):
    def web(url):
        return file() if url.endswith(".png") else html(rig.now, f"{A}/a", f"{A}/b", assets=[f"{A}/i.png"])

    rig.open(f"{A}/", assets=True, mode="continuous", intervals=Intervals(100, 200))
    start, order = rig.now, rig.crawl(web, limit=40)
    assert 3 <= order.count(f"{A}/i.png") <= (rig.now - start) / 100 + 1


def test_turning_assets_off_and_on_again(rig):
    web = web_of({f"{A}/": html("home", f"{A}/next", assets=[f"{A}/i.png"])})
    rig.open(f"{A}/", assets=True)
    rig.crawl(web, limit=1)
    rig.open()
    assert rig.crawl(web) == [f"{A}/next"]
    assert rig.fate(f"{A}/i.png") == ("excluded", "assets")
    rig.open(assets=True)
    assert rig.crawl(web) == [f"{A}/i.png"]
    rig.close_and_verify()


URLS = [f"{site}/{name}" for site in (A, B) for name in "0123"]
SOME = st.lists(st.sampled_from(URLS), max_size=3, unique=True)
ANSWERS = st.tuples(st.sampled_from(["text/html", "text/css", "text/plain", "moved"]), SOME, SOME)


@settings(max_examples=15, deadline=None)
@given(st.fixed_dictionaries(dict.fromkeys(URLS, ANSWERS)), st.integers(0, 6))
def test_every_page_ends_up_whole_despite_a_crash(answers, crash_after):
    answers[URLS[0]] = ("text/html", *answers[URLS[0]][1:])

    def web(url):
        kind, links, assets = answers[url]
        if kind == "moved":
            return redirect(links[0]) if links else Outcome(Result.FAILED, "http_404", 404)
        if kind == "text/html" and not is_asset(rig, url):
            return html(url, *links, assets=assets)
        if kind == "text/css" and not is_asset(rig, url):
            return Outcome(Result.UNWANTED, "type", 200, media_type=kind)
        return file(*assets * (kind == "text/css"), kind=kind)

    with tempfile.TemporaryDirectory() as directory, Rig(Path(directory)) as rig:
        rig.open(URLS[0], assets=True)
        rig.crawl(web, limit=crash_after)
        rig.commit()
        rig.crawl(web, limit=2)
        rig.crash()
        rig.open(assets=True)
        assert len(rig.crawl(web, limit=30)) < 30
        for url, (kind, links, assets) in answers.items():
            if (
                kind == "text/html"
                and rig.look_up(url)
                and rig.fate(url)[0] == "fetched"
                and not is_asset(rig, url)
            ):
                assert all(rig.fate(asset)[0] not in ("queued", "excluded") for asset in assets)
                inside = [link for link in links if link.startswith(A) and answers[link][0] == "text/html"]
                assert not any(is_asset(rig, link) for link in inside)
        rig.close_and_verify()
