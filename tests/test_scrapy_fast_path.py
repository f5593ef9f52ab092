"""The fast path does what Scrapy's own does. Run it before adding a version to `TESTED_VERSIONS`."""

import re
import sys

import pytest

from crawler.scrapy_fast_path import TESTED_VERSIONS
from tests.support import page
from tests.support.product import ROOT, Process

# Each scenario as a stock Scrapy crawl: on the usual path, the fast one, and with an untested version.
PROGRAM = """
import asyncio, json, sys
import scrapy
from scrapy import Request, Spider, signals
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.exceptions import CloseSpider, DropItem, IgnoreRequest
from scrapy.settings.default_settings import SPIDER_MIDDLEWARES_BASE
from scrapy.utils.defer import maybe_deferred_to_future
from crawler import scrapy_compat, scrapy_fast_path

url, scenario, events = *sys.argv[1:], {"usual": [], "fast": [], "untested": []}
is_patched = {}

async def take_turns():
    for _ in range(200):
        await asyncio.sleep(0)

class Middleware:
    def process_request(self, request):
        match request.url.removeprefix(url):
            case "/ignored": raise IgnoreRequest
            case "/broken": raise OSError
            case "/invalid": return 7
            case "/replaced": return request.replace(url=f"{url}/item")

class Pipeline:
    async def process_item(self, item):
        if action := item.get("in_pipeline"):
            await action()
        return item

class Probe(Spider):
    name = "probe"

    async def start(self):
        engine, self.events = self.crawler.engine, events[self.way]
        if self.way != "usual":
            version = scrapy.__version__
            scrapy.__version__ = "0.1" if self.way == "untested" else scrapy_fast_path.TESTED_VERSIONS[0]
            fetch = engine.downloader.fetch
            scrapy_fast_path.shorten_paths(self.crawler, lambda one: maybe_deferred_to_future(fetch(one)))
            scrapy.__version__ = version
        is_patched[self.way] = "_start_scheduled_request" in vars(engine)
        for signal in (signals.spider_error, signals.item_error):
            self.crawler.signals.connect(self.failed, signal)
        yield Request(url, getattr(self, scenario))

    async def output(self, response):
        return [Request(f"{url}/item", self.item), Request(f"{url}/error", self.error), {"n": 1}]

    async def failures(self, response):
        paths = ["/ignored", "/broken", "/invalid", "/replaced"]
        requests = [Request(url + path, self.item, errback=self.failed) for path in paths]
        for error in (ValueError, DropItem):
            requests.append(Request(f"{url}/{error.__name__}", self.bad_item, cb_kwargs={"error": error}))
        return requests

    async def close_spider(self, response):
        raise CloseSpider("enough")

    async def stop(self, response):
        async def stop_and_go_on():
            engine = self.crawler.engine
            self.stopping = asyncio.ensure_future(engine.close_spider_async(reason="shutdown"))
            while not scrapy_compat.is_closing(engine):
                await asyncio.sleep(0)
            engine.crawl(Request(f"{url}/item", self.item))
            await take_turns()
            self.events.append(f"in progress {len(scrapy_compat.requests_in_progress(engine))}")
        return {"in_pipeline": stop_and_go_on}

    async def back_pressure(self, response):
        async def hold():
            engine = self.crawler.engine
            engine.crawl(Request(f"{url}/item", self.item))
            await take_turns()
            self.events.append(f"backs out {engine.needs_backout()}")
            self.events.append(f"in progress {len(scrapy_compat.requests_in_progress(engine))}")
        return {"in_pipeline": hold}

    async def item(self, response):
        self.crawler.signals.connect(self.scraped, signals.item_scraped)
        return {"n": 2}

    async def bad_item(self, response, error):
        async def fail():
            raise error("no")
        return {"in_pipeline": fail}

    async def error(self, response):
        raise KeyError

    def scraped(self, item, response):
        self.events += [response.url.removeprefix(url)] * (item.get("n") == 2)

    def failed(self, failure):
        self.events.append(failure.type.__name__)

    def closed(self, reason):
        names = ["response_received_count", "item_scraped_count", "item_dropped_count"]
        counts = [self.crawler.stats.get_value(name, 0) for name in names]
        events[self.way] = [*sorted(self.events), *counts, reason]

process = AsyncCrawlerProcess({
    "DOWNLOADER_MIDDLEWARES": {Middleware: 1},
    "ITEM_PIPELINES": {Pipeline: 1},
    "SPIDER_MIDDLEWARES": dict.fromkeys(SPIDER_MIDDLEWARES_BASE),
    "RETRY_ENABLED": False,
    "SCRAPER_SLOT_MAX_ACTIVE_SIZE": 1 if scenario == "back_pressure" else 5_000_000,
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
})
for way in events:
    process.crawl(Probe, way=way)
process.start()
print(json.dumps([events, is_patched]))
"""

# The events, the counts of responses, items and dropped items, and why the crawl ended.
SCENARIOS = {
    "output": ["/item", "KeyError", 3, 2, 0, "finished"],
    "failures": ["/item", "IgnoreRequest", "OSError", "ValueError", "_InvalidOutput", 4, 1, 1, "finished"],
    "close_spider": [1, 0, 0, "enough"],
    "stop": ["in progress 1", 1, 1, 0, "shutdown"],
    "back_pressure": ["/item", "backs out True", "in progress 1", 2, 2, 0, "finished"],
}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_fast_path_does_what_the_usual_one_does(serve, tmp_path, scenario):
    command = [sys.executable, "-c", PROGRAM, serve(default=page()).url, scenario]
    events, is_patched = Process(command, tmp_path / "out", cwd=tmp_path).wait().json()
    assert events["fast"] == events["usual"] == events["untested"] == SCENARIOS[scenario]
    assert is_patched == {"usual": False, "fast": True, "untested": False}


@pytest.mark.parametrize("flags", [[], ["--workers=2"]])
def test_a_crawl_is_whole_on_an_untested_scrapy(serve, opic, tmp_path, flags):
    site = serve({"/": page("/a", "/missing"), "/a": page("/")})
    program = "import scrapy, sys; scrapy.__version__ = '0.1'; from crawler.cli import main; sys.exit(main())"
    words = ["crawl", site.url, "-sDOWNLOAD_DELAY=0", f"--store={opic.store}", *flags]
    result = Process([sys.executable, "-c", program, *words], tmp_path / "out", cwd=tmp_path).wait()
    assert result.status == 0, result.stderr
    states = {url.removeprefix(site.url): row["state"] for url, row in opic.rows("--all").items()}
    assert states == {"/": "fetched", "/a": "fetched", "/missing": "failed"}


def test_the_pinned_scrapy_has_the_fast_path():
    assert re.search(r"(?m)^scrapy==(\S+)", (ROOT / "requirements.txt").read_text())[1] in TESTED_VERSIONS
