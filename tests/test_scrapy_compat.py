"""The contract with Scrapy's and scrapy-playwright's private API. Run it first after an upgrade."""

import ast
import json
import sys

from scrapy import Request
from scrapy.http import Response
from scrapy.http.cookies import CookieJar

from crawler import scrapy_compat
from tests.support import page
from tests.support.product import ROOT, Process

# A stock Scrapy crawl, without the add-on, that calls each function at the moment that the crawler does.
PROGRAM = """
import asyncio, json, sys
from scrapy import Request, Spider, signals
from scrapy.commands import crawl
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.http import Response
from crawler import scrapy_compat as compat

url, feed = sys.argv[1:]
events = []

class SlowPipeline:
    async def process_item(self, item):
        await asyncio.sleep(0.01)
        events.append(f"pipeline {item['n']}")
        return item

class Middleware:
    async def process_spider_output(self, response, result):
        async for value in result:
            events.append(f"middleware {value['n']}")
            yield value

class Probe(Spider):
    name = "probe"

    async def start(self):
        def scrape(result, request):
            return original(result, request).addBoth(lambda _: events.append("scraped"))
        original = compat.replace_scrape(self.crawler.engine, scrape)
        yield Request(url)

    async def parse(self, response):
        engine = self.crawler.engine
        events.append(f"closing {compat.is_closing(engine)}")
        events.append(f"in progress {response.request in compat.requests_in_progress(engine)}")
        asked, scheduler = asyncio.Event(), engine.scheduler
        scheduler.next_request = lambda: asked.set()
        await asyncio.sleep(0.05)
        asked.clear()
        compat.wake(engine)
        for _ in range(5):
            await asyncio.sleep(0)
        await asyncio.sleep(0.05)
        events.append(f"woken {asked.is_set()}")
        await compat.process_item(engine, {"n": 1}, response)
        ((uri, storage, options),) = compat.open_feeds(self.crawler)
        assert uri == storage.path == feed and options["format"] == "jsonlines"
        compat.flush_feeds(self.crawler)
        events.append(open(feed).read())
        async def output():
            yield {"n": 2}
        await compat.run_spider_middlewares(engine, response, output())
        yield {"n": 3}

    def closed(self, reason):
        events.append(f"closing {compat.is_closing(self.crawler.engine)}")

command = crawl.Command()
command.crawler_process = process = AsyncCrawlerProcess({
    "FEEDS": {feed: {"format": "jsonlines"}},
    "ITEM_PIPELINES": {SlowPipeline: 1},
    "SPIDER_MIDDLEWARES": {Middleware: 1},
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
})
command.settings = process.settings
crawler = compat.create_crawler(command, Probe)
compat.on_spider_created(crawler, lambda spider: events.append(f"created {spider.name}"))
process.crawl(crawler)
process.start()
print(json.dumps(events))
"""


def test_the_engine_and_scraper_behave_as_the_crawler_expects(serve, tmp_path):
    site = serve({"/": page()})
    command = [sys.executable, "-c", PROGRAM, site.url, tmp_path / "feed.jsonl"]
    result = Process(command, tmp_path / "probe", cwd=tmp_path).wait()
    assert json.loads(result.stdout) == [
        "created probe",
        "closing False",
        "in progress True",
        "woken True",
        "pipeline 1",
        '{"n": 1}\n',
        "middleware 2",
        "middleware 3",
        "pipeline 3",
        "scraped",
        "closing True",
    ], result.stderr


def test_cookies_are_filed_by_domain_path_and_name():
    jar, url = CookieJar(), "http://shop.test/cart/"
    jar.extract_cookies(Response(url, headers={"Set-Cookie": "id=7; Path=/cart"}), Request(url))
    assert scrapy_compat.cookies_by_domain(jar)["shop.test"]["/cart"]["id"].value == "7"


def test_the_running_command_is_found(monkeypatch):
    monkeypatch.setattr(sys, "orig_argv", ["python", "-u", "/env/bin/scrapy", "shell", "x"])
    assert scrapy_compat.running_command() == "shell"


def test_the_private_methods_that_are_called_or_overridden_exist():
    from scrapy.commands.genspider import Command
    from scrapy.core.scraper import Scraper
    from scrapy_playwright.handler import ScrapyPlaywrightDownloadHandler

    playwright = "_maybe_launch_in_thread _launch _maybe_launch_browser _browser_disconnected_callback"
    for owner, names in (
        (Command, "_find_template _list_templates"),
        (Scraper, "_check_if_closing"),
        (ScrapyPlaywrightDownloadHandler, playwright),
    ):
        assert [name for name in names.split() if not callable(getattr(owner, name, None))] == []


def test_no_other_module_uses_a_private_name_that_the_project_does_not_define():
    nodes = [
        (path, node)
        for path in (ROOT / "crawler").rglob("*.py")
        if path.name not in ("scrapy_compat.py", "scrapy_fast_path.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
    ]
    defined = {"_asdict", "_replace", "_fields", "_make", "_exit", "_actions"}  # the standard library's
    for _, node in nodes:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            defined.add(node.name)
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            defined.add(getattr(node, "attr", None) or getattr(node, "id", None))
    foreign = [
        f"{path.name}:{node.lineno} {node.attr}"
        for path, node in nodes
        if isinstance(node, ast.Attribute)
        and node.attr[0] == "_" != node.attr[1]
        and node.attr not in defined
    ]
    assert foreign == []
