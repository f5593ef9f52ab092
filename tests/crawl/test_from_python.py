"""`crawler.api.crawl`, against real servers."""

import asyncio
import re
import signal
import sys
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

import psutil
import pytest
from jupyter_client.manager import run_kernel

from crawler.api import CrawlFailedError, OpicError, StoreLockedError, UsageError, crawl, open_store
from crawler.api.loop_exit import is_dropped_by_exception
from crawler.store.lock import is_locked
from crawler.store.page_feed import POSITION, FeedReader, FeedWriter
from crawler.store.store import Store
from tests.support.product import ROOT, Process, environment, wait_until
from tests.support.replies import Reply

FAST = {"DOWNLOAD_DELAY": 0}
PATHS = ["/", *(f"/{number}" for number in range(8))]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """A working directory with no scrapy.cfg, and no proxy."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def site(serve):
    routes = {path: f"<title>Page {path}</title><h1>About</h1><p>The text of {path}.</p>" for path in PATHS}
    routes["/"] += "".join(f'<a href="{path}">link</a>' for path in [*PATHS, "/missing", "/hidden"])
    return serve(routes | {"/hidden": '<meta name="robots" content="noindex">Hidden'})


def stall(site):
    """Keep the crawl running, with a last page that takes for ever."""
    site.routes["/"] += '<a href="/slow">slow</a>'
    site.routes["/slow"] = Reply("Slow", delay=200)


def paths(site, urls):
    return sorted(url.removeprefix(site.url) for url in urls)


def test_the_documented_examples_in_a_notebook(site, tmp_path):
    manual = (ROOT / "docs/python-api.md").read_text().partition("## Reading")[0]
    manual = manual.replace("https://example.org", site.url).replace('DELAY": 2', 'DELAY": 0')
    plain, awaited = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    awaited = awaited.replace("text=True", f"text=True, settings={FAST}")
    with run_kernel(cwd=str(tmp_path), env=environment({"IPYTHONDIR": tmp_path})) as kernel:

        def cell(code):
            shown = []
            reply = kernel.execute_interactive(code, output_hook=shown.append, timeout=120)
            assert reply["content"]["status"] == "ok", reply["content"]
            return "".join(
                one["content"]["text"] for one in shown if one["msg_type"] == "stream"
            ).splitlines()

        assert sorted(cell(plain)) == [f"{site.url}{path} {len(site.routes[path])}" for path in PATHS]
        assert cell(plain) == []
        lines = sorted(line.rpartition(" ") for line in cell(awaited))
    assert [title for title, _, _ in lines] == [f"Page {path}" for path in PATHS]
    assert all(int(length) > 10 for _, _, length in lines)


def test_a_loop_that_is_left_loses_no_page(site):
    stall(site)
    pages = crawl(site.url, store=Path("data"), deny=re.compile("MISSING", re.I), settings=FAST)
    seen = []

    async def leave_early():
        async for page in pages:
            seen.append(page)
            wait_until(lambda: "/slow" in site.paths)
            with pytest.raises(StoreLockedError, match="locked"):
                list(crawl(store="data"))
            break
        assert not is_locked(Path("data")) and pages.verdict.word == "Stopped"

    asyncio.run(leave_early())
    site.routes["/slow"] = "Quick"
    seen += pages
    assert paths(site, (page.url for page in seen)) == [*PATHS, "/slow"]
    assert pages.verdict.complete and "/missing" not in site.paths
    assert seen[0].body() == site.routes["/"].encode() and seen[0].value > 0

    site.routes["/3"] = "<p>Something else entirely.</p><img src=/icon.svg>"
    site.routes["/icon.svg"] = Reply("<svg/>", headers={"Content-Type": "image/svg+xml"})
    refresh = crawl(store="data", mode="refresh", assets=True, workers=1, settings=FAST)
    assert [page.url for page in refresh] == [f"{site.url}/3"] and "/icon.svg" in site.paths


def test_the_page_on_which_a_loop_raises_comes_again(site):
    pages = crawl(site.url, settings=FAST | {"FEEDS": {Path("rows.jsonl"): {"format": "jsonlines"}}})
    with pytest.raises(ConnectionError):
        for failed in pages:
            raise ConnectionError(failed.url)
    assert paths(site, (page.url for page in pages)) == PATHS
    assert len(Path("rows.jsonl").read_text().splitlines()) == len(PATHS)


def test_a_loop_that_raises_is_told_from_one_that_ends():
    found = []

    class Endless:
        __iter__ = __aiter__ = lambda self: self
        __next__ = lambda self: 0  # noqa: E731

        async def __anext__(self):
            return 0

        def __del__(self):
            found.append(is_dropped_by_exception())

    def passed_on():
        for number in Endless():  # noqa: UP028
            yield number

    def breaking(source):
        for number in source():
            with suppress(ZeroDivisionError):
                1 / number
            break

    def raising(source):
        for number in source():
            1 / number

    def raising_in_with(source):
        for number in source():
            with suppress(KeyError):
                1 / number

    async def awaiting(fails):
        async for number in Endless():
            await asyncio.sleep(fails and 1 / number)
            return

    for source in Endless, passed_on, lambda: map(int, Endless()):
        found.clear()
        breaking(source)
        list(islice(source(), 2))
        assert found and not any(found)
        for loop in raising, raising_in_with:
            with pytest.raises(ZeroDivisionError):
                loop(source)
            assert found.pop()
    asyncio.run(awaiting(False))
    with pytest.raises(ZeroDivisionError):
        asyncio.run(awaiting(True))
    assert found[-2:] == [False, True]


CONSUMER = """
import sys, time
from crawler.api import crawl

secret = {"Authorization": "Bearer hunter2"}
for page in crawl([sys.argv[1]], settings={"DOWNLOAD_DELAY": 0, "DEFAULT_REQUEST_HEADERS": secret}):
    print(page.url, flush=True)
    if page.url.endswith(sys.argv[2]):
        time.sleep(200)
"""


def test_a_consumer_that_is_killed_or_interrupted(site, tmp_path):
    stall(site)
    (tmp_path / "consumer.py").write_text(CONSUMER)

    def consumer(name, last):
        return Process([sys.executable, "consumer.py", site.url, last], tmp_path / name, cwd=tmp_path)

    first = consumer("first", "/2")
    wait_until(lambda: "/2\n" in first.stdout)
    [child] = psutil.Process(first.pid).children()
    assert not re.search(f"hunter2|{site.host}", " ".join(child.cmdline()))
    assert site.pages[0].headers["Authorization"] == "Bearer hunter2"
    first.kill()
    wait_until(lambda: not is_locked(tmp_path / "crawl-data"))
    assert (tmp_path / "crawl-data/seal").exists()

    second = consumer("second", "/never")
    expected = sorted([*PATHS, "/2"])
    wait_until(lambda: paths(site, (first.stdout + second.stdout).split()) == expected)
    second.interrupt()
    assert second.wait(check=False).status == -signal.SIGINT
    assert (tmp_path / "crawl-data/seal").exists()


def test_a_cancelled_task_stops_the_crawl_and_a_killed_crawl_raises(site):
    site.routes["/"] = Reply("Slow", delay=200)
    pages = crawl(site.url, settings=FAST)

    async def cancel():
        task = asyncio.ensure_future(anext(pages))
        await asyncio.to_thread(wait_until, lambda: site.paths)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert pages.verdict.word == "Stopped"
        await pages.aclose()

        task = asyncio.ensure_future(anext(pages))
        await asyncio.to_thread(wait_until, lambda: len(site.paths) == 2)
        [child] = [one for one in psutil.Process().children() if "api_child" in " ".join(one.cmdline())]
        child.kill()
        with pytest.raises(OpicError, match="status -9"):
            await task

    asyncio.run(cancel())


def test_a_failed_crawl_raises_after_its_pages(site, caplog):
    Path("crawl.toml").write_text('store = "data"\n[settings]\nOPIC_FAIL_ABOVE = "1%"\nLOG_FILE = "log"\n')
    pages, seen = crawl([site.url, "ftp://nonsense"], config="crawl.toml", settings=FAST), []
    with pytest.raises(CrawlFailedError, match="of the pages failed"):
        seen.extend(pages)
    assert len(seen) == len(PATHS) and pages.verdict.exit_status == 3
    assert "Skipped seed 2" in caplog.text
    assert "Failed: 11 pages requested" in Path("log").read_text()
    with open_store("data") as store:
        assert store.page(f"{site.url}/missing").state == "failed"


def test_mistakes(tmp_path, monkeypatch):
    class Order: ...

    for keywords, complaint in [
        ({"max_page": 3}, "max_pages"),
        ({"scope": "hots"}, "host"),
        ({"settings": {"DOWNLOAD_DELAY": -1}}, "DOWNLOAD_DELAY"),
        ({"settings": {"DOWNLOAD_SLOTS": {"a.test": 5}}}, "a table for each host"),
        ({"settings": {"DOWNLOAD_SLOTS": {"a.test": {"delay": "soon"}}}}, "DOWNLOAD_SLOTS"),
        ({"order": Order}, "in a module"),
        ({"allow": object()}, "cannot be passed"),
    ]:
        with pytest.raises(UsageError, match=complaint):
            crawl("http://127.0.0.1:1/", **keywords)
    with pytest.raises(UsageError, match="no crawl to resume"):
        next(crawl())
    (tmp_path / "scrapy.py").write_text("raise ImportError('a broken installation')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(OpicError, match="a broken installation"):
        next(crawl())


def test_the_feed_keeps_only_what_is_not_confirmed(tmp_path):
    def unread():
        with closing(FeedReader(tmp_path)) as feed:
            return [doc_id for batch in iter(lambda: feed.read(store.catalog), []) for _, doc_id in batch]

    with Store(tmp_path, create=True) as store:
        writer = FeedWriter(store)
        for batch in [7, 8], [9, 7, 5]:
            for doc_id in batch:
                writer.add(doc_id)
            store.commit()
        with closing(FeedReader(tmp_path)) as feed:
            feed.confirm(3)
            with pytest.raises(StoreLockedError):
                FeedReader(tmp_path)
        store.commit()
        assert unread() == [7, 5]
        (tmp_path / POSITION).write_bytes(b"damaged")
        assert unread() == [9, 7, 5]
