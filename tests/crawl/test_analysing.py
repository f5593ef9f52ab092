"""Analysis alongside a crawl."""

import asyncio
import threading
from pathlib import Path

from crawler.run.background_analysis import BackgroundAnalysis
from tests.analysis.test_running import alive
from tests.support import page, wait_until


def analysed_pages(opic):
    result = opic.run("status", "--json", check=False)
    return result.status == 0 and (result.json()["analysis"] or {}).get("pages")


def descendants(pid):
    found = [
        child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()
    ]
    return found + [below for child in found for below in descendants(child)]


def held_site(serve):
    """The last page is not answered until the event is set."""
    release = threading.Event()

    def held(_):
        release.wait(100)
        return page()

    return serve({"/": page("/a"), "/a": page("/b"), "/b": held}), release


def test_pages_are_analysed_during_the_crawl_and_all_by_its_end(opic, serve):
    site, release = held_site(serve)
    crawl = opic.start(site.url, {"DOWNLOAD_TIMEOUT": 100}, analyse="true")
    wait_until(lambda: analysed_pages(opic) == 2, 90, 0.5)
    release.set()
    crawl.wait()
    assert analysed_pages(opic) == 3
    opic.verify()


def test_nothing_outlives_a_killed_crawl(opic, serve):
    site, release = held_site(serve)
    crawl = opic.start(site.url, {"DOWNLOAD_TIMEOUT": 100}, analyse="true")
    wait_until(lambda: analysed_pages(opic), 90, 0.5)
    processes = descendants(crawl.pid)
    assert len(processes) >= 2
    crawl.kill()
    release.set()
    wait_until(lambda: not any(map(alive, processes)))
    opic.verify()


def test_a_failure_is_logged_and_stopping_is_not(tmp_path, opic, serve, caplog):
    opic.crawl(serve({"/": page()}).url)
    for directory, wait in (opic.store, False), (tmp_path, True):
        assert not caplog.text
        analysing = BackgroundAnalysis(directory)
        analysing.start()
        asyncio.run(analysing.finish(wait))
    assert "there is no store" in caplog.text
