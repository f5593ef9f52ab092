"""The browser's life: it starts only when needed, may die, and never outlives the crawl."""

import os
import shutil
import signal
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from tests.render.mixed import FILL, SHELL, data, script
from tests.support.product import ROOT, wait_until
from tests.support.replies import page

HANG = """<script>const call = new XMLHttpRequest(); call.open("GET", "/hung", false); call.send();
for (;;);</script>"""
SPIDER = """
from crawler.spiders import OpicSpider

class Shop(OpicSpider):
    name = "shop"

    def should_render(self, url):
        return url.endswith("/yes") or None
"""


class Family:
    """A crawl's processes, known by their temporary directory even once their parents are gone."""

    def __init__(self):
        self.directory = Path("/tmp") / uuid.uuid4().hex[:12]  # short, as Chromium puts a socket in it
        self.env = {"TMPDIR": self.directory}
        self._groups = set()  # the headless shell's renderers show no directory, but share its group

    def commands(self):
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                command, group = (folder / "cmdline").read_bytes(), os.getpgid(int(folder.name))
                if bytes(self.directory) in command + (folder / "environ").read_bytes():
                    self._groups.add(group)
                if command:  # else it has ended
                    found[int(folder.name)] = command, group
        return {pid: command for pid, (command, group) in found.items() if group in self._groups}

    def one(self, word):
        return min(pid for pid, command in self.commands().items() if word in command)


@pytest.fixture
def family(chromium):
    if sys.platform != "linux":
        pytest.skip("processes are found through /proc")
    family = Family()
    family.directory.mkdir()
    yield family
    for pid in family.commands():
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)
    shutil.rmtree(family.directory, ignore_errors=True)


def test_a_dead_browser_a_dead_driver_and_a_hang_each_cost_a_retry(serve, opic, family):
    site = serve({"/": [HANG, HANG, HANG, page("/next")], "/next": page()})
    settings = {"OPIC_RENDER_WAIT": 1, "DOWNLOAD_TIMEOUT": 8, "RETRY_TIMES": 3}
    crawl = opic.start(site.url, settings, render="always", env=family.env)
    for number, victim in enumerate([b"--remote-debugging-pipe", b"run-driver"]):
        wait_until(lambda: site.paths.count("/hung") > number)  # noqa: B023
        os.kill(family.one(victim), signal.SIGKILL)
    assert "Traceback" not in crawl.wait().stderr
    assert [row["rendered"] for row in opic.rows().values()] == [True, True]
    assert site.paths.count("/") == 4
    wait_until(lambda: not family.commands(), timeout=10)


@pytest.mark.parametrize("stop", ["ctrl-c", "kill"])
def test_no_browser_outlives_the_crawl(serve, opic, family, stop):
    site = serve({"/": HANG})
    crawl = opic.start(site.url, render="always", env=family.env)
    wait_until(lambda: "/hung" in site.paths)
    assert family.one(b"--type=renderer")
    if stop == "kill":
        crawl.send_signal(signal.SIGKILL)
    else:
        os.killpg(crawl.pid, signal.SIGINT)
        assert "Traceback" not in crawl.wait().stderr
        assert opic.rows("--all")[site.url + "/"]["state"] == "queued"
        assert not list(family.directory.glob("playwright*"))
    wait_until(lambda: not family.commands())


def test_open_pages_are_bounded(serve, opic, chromium):
    site = serve({"/app.js": script(FILL % "root")})
    site.default = lambda request: data(request.path, delay=0.3) if "/api/" in request.path else SHELL
    settings = {
        "CONCURRENT_REQUESTS_PER_DOMAIN": 5,
        "PLAYWRIGHT_MAX_PAGES_PER_CONTEXT": 2,
        "LOG_LEVEL": "INFO",
    }
    result = opic.crawl([f"{site.url}/{n}" for n in range(5)], settings, render="always", sitemaps=False)
    assert "'playwright/page_count/max_concurrent': 2" in result.stderr
    assert [row["rendered"] for row in opic.rows().values()] == [True] * 5


def test_a_spider_marks_pages_from_a_zipped_egg(serve, opic, chromium, tmp_path):
    (tmp_path / "shop.py").write_text(SPIDER)
    egg = shutil.make_archive(tmp_path / "egg", "zip", ROOT, "crawler")
    site = serve({"/yes": SHELL, "/no": SHELL, "/app.js": script(FILL % "root"), "/api/yes": data("Filled")})
    env = {"PYTHONPATH": f"{egg}:{tmp_path}", "SCRAPY_SETTINGS_MODULE": "crawler.settings"}
    seeds = [site.url + "/yes", site.url + "/no"]
    opic.crawl(seeds, {"SPIDER_MODULES": "shop"}, spider="shop", env=env, cwd=tmp_path)
    assert {url: row["rendered"] for url, row in opic.rows().items()} == {seeds[0]: True, seeds[1]: False}


def test_never_imports_no_playwright(serve, opic):
    site = serve({"/": SHELL})
    result = opic.crawl(site.url, env={"PYTHONPROFILEIMPORTTIME": 1})
    assert "crawler.render.renderer" in result.stderr
    assert not [line for line in result.stderr.splitlines() if "import time" in line and "playwright" in line]


@pytest.mark.parametrize(
    ("settings", "status", "words"),
    [
        ({}, 2, "apt-get install chromium"),
        ({"OPIC_CHROMIUM": "/no/such"}, 2, "/no/such is not a program"),
        ({"OPIC_CHROMIUM": shutil.which("false")}, 1, "did not start"),
    ],
)
def test_a_missing_browser_gets_one_line(serve, opic, tmp_path, settings, status, words):
    site = serve({"/": SHELL})
    env = {"PATH": tmp_path, "HOME": tmp_path, "PLAYWRIGHT_BROWSERS_PATH": None}
    result = opic.crawl(site.url, settings, render="always", env=env, check=False)
    assert result.status == status
    assert words in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
    assert bool(site.log) == (status == 1)
