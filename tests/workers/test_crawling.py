"""A crawl with `--workers` does what a crawl in one process does."""

import gzip
import json

from crawler.store.compression import HEADERS
from crawler.store.store import Store
from tests.support.needs import need_program
from tests.support.replies import Reply, page, redirect

FAST = ["-sDOWNLOAD_DELAY=0", "-sOPIC_RETRY_DELAY=0.05", "-sCONCURRENT_REQUESTS_PER_DOMAIN=4"]
COMPARED = ("state", "reason", "status", "digest", "length", "redirect_to", "visits", "noindex")
SPIDER = """
import datetime, os, scrapy
from crawler.spiders import OpicSpider

class Stamp:
    def process_request(self, request):
        if request.url.endswith("/lost"):
            return scrapy.Request(request.url + "-for-good")
        request.headers["X-Pid"] = str(os.getpid())

class Numbering:
    count = 0
    def process_item(self, item):
        self.count += 1
        return item | {"number": self.count, "day": item["day"].isoformat()}

class Mine(OpicSpider):
    name = "mine"
    seen = 0
    custom_settings = {
        "DOWNLOADER_MIDDLEWARES": {Stamp: 500}, "ITEM_PIPELINES": {Numbering: 1}, "HELPER": Stamp(),
        "RETRY_TIMES": 0, "CONCURRENT_REQUESTS_PER_DOMAIN": 4, "DOWNLOAD_DELAY": 0,
    }

    def __init__(self, scripted):
        super().__init__()
        self.scripted = scripted

    def should_render(self, url):
        return url.endswith(self.scripted)

    def extract(self, response):
        self.seen += 1
        yield {"text": response.css("p::text").get(), "day": datetime.date(2020, 1, 2)}
        yield response.follow("/unlinked")

    def closed(self, reason):
        with open("closed", "a") as file:
            print(self.seen, self.crawler.stats.get_value("opic/renderings"), file=file)
"""


def test_the_store_and_the_feed_are_those_of_one_process(opic, serve, ca, tmp_path):
    def with_cookie(request):
        return "in" if request.headers["Cookie"] else redirect("/cookie", headers={"Set-Cookie": "a=b"})

    private = serve({"/": lambda request: "mine" if request.headers["Authorization"] else Reply(status=401)})
    many = {f"/page/{n}": page() for n in range(150)}
    paths = [
        "/cookie",
        "/moved",
        "/missing",
        "/broken",
        "/secret",
        "/image",
        "/quiet",
        "/same",
        "/too",
        "/big",
    ]
    routes = {
        "/robots.txt": Reply("User-agent: *\nDisallow: /secret\nSitemap: /map"),
        "/map": lambda _: Reply(f"{site.url}/listed\n", headers={"Content-Type": "text/plain"}),
        "/": page(*paths, *many),
        "/cookie": with_cookie,
        "/moved": redirect("/there", 301),  # a temporary one would be tried again with the cookie
        "/broken": Reply(status=500),
        "/image": Reply("x", headers={"Content-Type": "image/png"}),
        "/quiet": page(head='<meta name="robots" content="noindex">'),
        "/big": Reply(gzip.compress(b"word " * 400_000), headers={"Content-Encoding": "gzip"}),
        **dict.fromkeys(["/same", "/too"], "the same"),
        **{path: page() for path in ("/there", "/listed")},
    }
    site, feed = serve(routes | many, tls=True), tmp_path / "items.jsonl"
    words = ["crawl", site.url, f"http://me:secret@{private.host}/", *FAST]
    opic.run(*words, store=(single := tmp_path / "single"), env=ca.env)
    site.log.clear()
    private.log.clear()
    first = opic.run(*words, "--workers=2", "-amax_pages=5", "-o", feed, env=ca.env)
    assert first.stderr.startswith("Reached max_pages: 5 pages")
    assert len(site.paths) + len(private.paths) - site.paths.count("/map") == 5
    assert opic.run(*words, "--workers=2", "-o", feed, env=ca.env).stderr.startswith("Finished")
    rows = [opic.rows("--all", store=store) for store in (opic.store, single)]
    ours, theirs = ({url: [row[name] for name in COMPARED] for url, row in one.items()} for one in rows)
    assert ours == theirs
    items = [json.loads(line)["url"] for line in feed.read_text().splitlines()]
    kept = [url for url, row in rows[0].items() if row["state"] == "fetched" and not row["noindex"]]
    assert sorted(items) == sorted(kept)
    opic.verify()
    with Store(opic.store) as store:
        assert store.totals.duplicates == 1
        assert store.content_file.compression.newest > HEADERS
        dictionaries = {
            store.contents.packed_body(store.pages[rows[0][url]["doc_id"]]).dictionary for url in kept
        }
        assert max(dictionaries) > HEADERS  # the workers were sent the one that the owner trained
    assert not any(path.is_dir() for path in opic.store.iterdir())


def test_a_site_spider_keeps_its_state_pipelines_middlewares_and_browser(opic, serve, tmp_path):
    need_program("chromium", "chromium")
    script = "<p></p><script>document.querySelector('p').textContent = 'from a script'</script>"
    plain = {f"/{n}": Reply(page(text=f"text {n}"), delay=0.05) for n in range(8)}
    site = serve(
        {"/": page(*plain, "/app", "/lost", text="home"), "/app": script, "/unlinked": "<p>end"} | plain
    )
    (tmp_path / "mine.py").write_text(SPIDER)
    words = [
        "crawl",
        "mine",
        f"-aseeds={site.url}",
        f"-astore={opic.store}",
        "-ascripted=/app",
        "-oitems.jsonl",
    ]
    (tmp_path / "settings.py").write_text("SPIDER_MODULES = ['mine']\nLOG_LEVEL = 'WARNING'")
    (tmp_path / "scrapy.cfg").write_text("[settings]\ndefault = settings\n")
    result = opic.spawn("scrapy", *words, "-sOPIC_WORKERS=2", cwd=tmp_path).wait()
    items = [json.loads(line) for line in (tmp_path / "items.jsonl").read_text().splitlines()]
    assert {item["text"] for item in items} == {
        "home",
        "from a script",
        "end",
        *(f"text {n}" for n in range(8)),
    }
    assert sorted(item["number"] for item in items) == list(range(1, 12))
    assert (tmp_path / "closed").read_text() == "11 1\n"
    assert len({request.headers["X-Pid"] for request in site.log}) == 2
    assert "11 items" in result.stderr and "dropped_by_middleware 1" in result.stderr


def test_a_run_of_walls_is_seen_across_the_workers(opic, serve):
    site = serve({"/": page(*(f"/{n}" for n in range(12)))} | {f"/{n}": page() for n in range(12)})
    opic.run("crawl", site.url, *FAST)
    before = {url: row["digest"] for url, row in opic.rows().items()}
    wall = page(text="Ei pääsyä " + "tänään " * 300, title="Huolto")
    site.routes = dict.fromkeys(site.routes, wall)
    words = ["crawl", "-amode=refresh", *FAST, "-sOPIC_MAX_WAIT=1", "--workers=3"]
    result = opic.run(*words, check=False)
    assert "gives the same page for many URLs" in result.stderr
    assert {url: row["digest"] for url, row in opic.rows("--all").items()} == before


def test_mistakes_get_one_line(opic, serve):
    site = serve({"/": page()})
    for words, cause in [
        (["--workers=0"], "from 1 to 256"),
        (["--workers=2", "-arender=always", "-sOPIC_CHROMIUM=/nowhere"], "/nowhere"),
    ]:
        result = opic.run("crawl", site.url, *words, check=False)
        assert (result.status, len(result.stderr.splitlines())) == (2, 1) and cause in result.stderr
