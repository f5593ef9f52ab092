"""Scrapy's settings keep their meaning under the add-on, or say that they don't."""

import bz2
import gzip
import json
import lzma
import re
from itertools import pairwise

import pytest

from tests.stock_spider.projects import ADDON
from tests.support import Reply, page, wait_until

PATHS = [f"/{number}" for number in range(4)]
PLUGINS = "scrapy.extensions.postprocessing"


@pytest.fixture
def site(serve):
    return serve({"/robots.txt": "", PATHS[-1]: page()} | {here: page(to) for here, to in pairwise(PATHS)})


def urls(lines):
    return [json.loads(line)["url"] for line in lines]


def test_autothrottle_starts_slowly_and_follows_the_latency(project, site):
    site.routes["/2"] = Reply(page("/3"), delay=0.1)
    settings = {"AUTOTHROTTLE_START_DELAY": 0.8, "AUTOTHROTTLE_TARGET_CONCURRENCY": 0.2}
    project.start("chain", {"AUTOTHROTTLE_ENABLED": True, **settings}, site=site.url).wait()
    gaps = [later.start - earlier.start for earlier, later in pairwise(site.log)]
    assert all(gap >= least for gap, least in zip(gaps, [0.4, 0.2, 0.1, 0.5], strict=True))


@pytest.mark.parametrize("reactor", ["twisted.internet.selectreactor.SelectReactor", ""])
def test_another_reactor_is_refused_in_one_line(project, site, reactor):
    result = project.start("chain", {"TWISTED_REACTOR": reactor}, site=site.url).wait(check=False)
    (line,) = result.stderr.splitlines()
    assert result.status == 2 and "remove TWISTED_REACTOR" in line and not site.log


@pytest.mark.parametrize("settings", [{"FORCE_CRAWLER_PROCESS": True}, {"TWISTED_REACTOR_ENABLED": False}])
def test_the_other_ways_to_run_on_asyncio_work(project, site, settings):
    project.start("chain", settings, site=site.url).wait(60)
    assert urls(project.take_items()) == PATHS


def test_robots_txt_goes_through_the_proxy_of_the_request(project, site, proxy):
    project.start("chain", site=site.url, proxy=proxy.url.replace("//", "//me:pw@")).wait()
    assert [request.path for request in proxy.log] == [site.url + path for path in ["/robots.txt", *PATHS]]
    assert {request.headers["Proxy-Authorization"] for request in proxy.log} == {"Basic bWU6cHc="}


def test_answers_from_the_cache_wait_for_no_delay(project, site):
    project.start("chain", {"HTTPCACHE_ENABLED": True}, site=site.url).wait()
    project.take_items()
    site.log.clear()
    settings = {"HTTPCACHE_ENABLED": True, "DOWNLOAD_DELAY": 3600, "OPIC_STORE": "second"}
    project.start("chain", settings, site=site.url).wait(60)
    assert urls(project.take_items()) == PATHS and not site.log


def test_a_finished_spider_starts_afresh_when_its_feed_does(project, site, opic):
    for _ in range(2):
        assert (
            "WARNING" not in project.start("chain", extra=["-O", "items.jsonl"], site=site.url).wait().stderr
        )
        assert urls(project.take_items()) == PATHS
    opic.verify()
    assert "has finished" in project.start("chain", site=site.url).wait().stderr
    assert urls(project.take_items()) == ["/0"]


def test_compressed_feeds_lose_nothing_in_a_crash(project, site, opic):
    modules = {"Gzip": gzip, "Bz2": bz2, "LZMA": lzma}
    feeds = {name: {"format": "jsonl", "postprocessing": [f"{PLUGINS}.{name}Plugin"]} for name in modules}
    project.configure(f"{ADDON}\nFEEDS = {feeds}")
    site.routes["/2"] = [Reply(delay=100), page("/3")]
    crawl = project.start("chain", extra=[], site=site.url)
    wait_until(lambda: "/2" in site.paths)
    wait_until(lambda: len(opic.rows()) == 2)
    crawl.kill()
    assert "WARNING" not in project.start("chain", extra=[], site=site.url).wait().stderr
    for name, module in modules.items():
        assert urls(module.decompress((project.directory / name).read_bytes()).splitlines()) == PATHS


def test_feeds_that_can_lose_items_say_so(project, site):
    (project.directory / "uploads.py").write_text(
        "from scrapy.extensions.feedexport import BlockingFeedStorage\n"
        "class Storage(BlockingFeedStorage):\n"
        "    def __init__(self, uri, feed_options): pass\n"
        "    def _store_in_thread(self, file): file.close()\n"
    )
    twice = {"format": "jsonl", "postprocessing": [f"{PLUGINS}.GzipPlugin"] * 2}
    feeds = {"up://me:secret@bucket/a": {"format": "jsonl"}, "twice": twice}
    feeds["anew"] = {"format": "jsonl", "overwrite": True}
    project.configure(f"{ADDON}\nFEEDS = {feeds}\nFEED_STORAGES = {{'up': 'uploads.Storage'}}")
    log = project.start("chain", {"OPIC_MAX_PAGES": 1}, extra=[], site=site.url).wait().stderr
    assert "bucket/a is uploaded only when" in log and "twice is complete only when" in log
    assert "secret" not in log and "written anew" not in log
    assert "anew is written anew" in project.start("chain", extra=[], site=site.url).wait().stderr


def test_ignored_and_misspelt_settings_get_one_warning_each(project, site, opic):
    own = "USER_AGENTS = ['a']\nSFTP_USER = EMAIL_HOST = MONGO_URI = LOG_DIR = FEED_URL = RETRY_DELAY = 'x'"
    project.configure(
        f"{ADDON}\n{own}\nDOWNLOAD_DELAY_JITTER = 0\nDEPTH_PRIORITY = 1\nCONCURENT_REQUESTS = 2"
    )
    given = {"DUPEFILTER_DEBUG": True, "download_timeout": 5, "USERAGENT": "a", "SCHEDULER_DEBUG": "False"}

    def named(result):
        return sorted(re.findall(r"WARNING: .*?setting (\w+)", result.stderr))

    expected = ["DUPEFILTER_DEBUG", "USERAGENT", "download_timeout"]
    assert named(project.start("chain", given, site=site.url).wait()) == ["CONCURENT_REQUESTS", *expected]
    result = opic.crawl(site.url + "/0", given | {"DEPTH_PRIORITY": 1}, store=project.directory / "other")
    assert named(result) == ["DEPTH_PRIORITY", *expected] and "did you mean USER_AGENT?" in result.stderr
