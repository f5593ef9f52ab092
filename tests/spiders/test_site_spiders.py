"""Site spiders in a Scrapy project of the user's own, and their replay."""

import json
import re
import textwrap

from crawler.config import values
from tests.spiders.guides import blocks, lines, same_items, shell
from tests.support import Reply, page, wait_until
from tests.support.needs import need_program


def configure(project, line):
    with (project / "shop/settings.py").open("a") as settings:
        settings.write(line + "\n")


def spider(project, body, before=""):
    path = project / "shop/spiders/mine.py"
    head = "import asyncio, os, re, scrapy\nfrom crawler.spiders import OpicSpider\n" + textwrap.dedent(
        before
    )
    body = textwrap.indent(textwrap.dedent(body), "    ")
    path.write_text(f"{head}\nclass Mine(OpicSpider):\n    name = 'mine'\n{body}")
    return path


def crawl(opic, project, seeds, settings=None, **options):
    extra = ["-o", project / "items.jsonl"]
    return opic.crawl(seeds, settings, spider="mine", cwd=project, extra=extra, **options)


def book(title):
    return f'<article class="book"><h1>{title}</h1></article>'


def test_the_guide(project, serve):
    chinese = "红楼梦是中国古典四大名著之一，也是一部章回体长篇小说"
    site = serve(
        {
            "/": page("/a", "/copy", "/gb", "/basket", "/pdf", "/missing", ("/z", "A review")),
            "/a": book("Emma"),
            "/copy": book("Emma"),
            "/gb": Reply(book(chinese).encode("gbk"), headers={"Content-Type": "text/html"}),
            "/pdf": Reply(b"%PDF-1.4", headers={"Content-Type": "application/pdf"}),
            "/z": page(text=book("Kim"), head='<meta name="robots" content="noindex">'),
        }
    )
    for name, code in zip(("books", "reviews"), blocks("site-spiders.md", "python"), strict=True):
        (project / f"shop/spiders/{name}.py").write_text(code.replace("https://books.example", site.url))
    run, generate, replay = blocks("site-spiders.md", "sh")
    assert "WARNING" not in shell(run, project).stderr
    titles = {"/a": "Emma", "/copy": "Emma", "/gb": chinese, "/z": "Kim"}
    expected = [{"title": title, "url": site.url + path} for path, title in titles.items()]
    assert same_items(lines(project / "books.jsonl"), expected)
    assert "/basket" not in site.paths

    def stored():
        files = (project / "crawl-data").iterdir()
        return {file.name: file.read_bytes() for file in files if not file.name.endswith(("-shm", "-wal"))}

    configure(project, 'ADDONS = {"crawler.addon.OpicAddon": 100}\nJOBDIR = "crawl-data"')
    before, requests = stored(), len(site.log)
    (project / "books.jsonl").write_text("stale\n")
    assert shell(replay, project).stderr == "Replayed 5 pages, 4 items\n"
    assert same_items(lines(project / "books.jsonl"), expected)
    assert (stored(), len(site.log)) == (before, requests)

    site.log.clear()
    shell("scrapy crawl reviews -a store=reviews -a max_pages=2 -o rows.jsonl", project)
    assert site.paths == ["/", "/z"]
    assert lines(project / "rows.jsonl")[0]["state"] == "fetched"

    configure(project, 'COMMANDS_MODULE = "crawler.commands"')
    assert {"basic", "opic"} <= set(shell("scrapy genspider -l", project).stdout.split())
    shell(generate.replace("shop shop.example", f"made {site.url}/"), project)
    shell("scrapy crawl made -a store=made -a max_pages=1 -o made.jsonl", project)
    assert [sorted(item) for item in lines(project / "made.jsonl")] == [["title", "url"]]


def test_mistakes_are_shown_and_cost_no_page(project, serve, opic):
    paths = [f"/{number}" for number in range(6)]
    site = serve({"/": page(*paths), "/0": page("/deep")}, default=lambda _: page())
    spider(
        project,
        """
        async def extract(self, response):
            await asyncio.sleep(0)
            yield {"url": response.url}
            yield response.follow("/unlinked")
            yield scrapy.Request(response.urljoin("/posted"), method="POST")
            yield response.follow("/called", callback=self.link_weight)
            if response.url[-1].isdigit():
                raise ValueError("\\x1b[2J")

        def link_weight(self, url, anchor, response):
            return {"1": None, "2": float("nan"), "3": -1}.get(url[-1], 1 / (not url.endswith("deep")))
        """,
    )
    result = crawl(opic, project, site.url, {"LOG_LEVEL": "INFO"}, topic="link")
    assert sorted(site.paths) == sorted(["/", "/deep", "/unlinked", *paths])
    assert set(opic.rows()) == {item["url"] for item in lines(project / "items.jsonl")}
    log = result.stderr
    assert "'opic/extract_errors': 7" in log and "item_dropped" not in log and "\x1b" not in log
    assert (log.count("extract() failed on"), log.count("link_weight() failed on")) == (6, 1)
    assert (log.count("Traceback"), log.count("Ignored a request"), log.count("link_weight() gave")) == (
        3,
        1,
        1,
    )
    opic.verify()


def test_habits_arguments_and_the_users_components(project, serve, opic):
    site = serve({"/": page("/KEEP", "/keep-not", "/other")}, default=lambda _: page())
    file = spider(
        project,
        f"""
        start_urls = ["{site.url}/"]
        allow = [re.compile("/keep", re.I)]
        deny = "not"
        colour = "red"
        custom_settings = {{"ITEM_PIPELINES": {{Stamp: 1}}, "SPIDER_MIDDLEWARES": {{Mark: 500}}}}

        def __init__(self, size):
            self.size = int(size)

        def parse(self, response):
            return {{"url": response.url, "size": self.size, "colour": self.colour}}
        """,
        before="""
        class Stamp:
            def process_item(self, item):
                return item | {"stamped": True}

        class Mark:
            async def process_spider_output(self, response, result):
                async for item in result:
                    yield item | {"type": response.headers["Content-Type"].decode()}
        """,
    )
    crawl(opic, project, None, size=3, colour="blue")
    rest = {"size": 3, "colour": "blue", "type": "text/html; charset=utf-8", "stamped": True}
    expected = [{"url": site.url + path, **rest} for path in ("/", "/KEEP")]
    assert lines(project / "items.jsonl") == expected
    replayed = opic.run("replay", file, "-a", "size=3", "-a", "colour=blue", "-o", "-:jsonl", cwd="/")
    assert same_items(replayed.json_lines(), expected)

    for words, cause in [
        (["mine"], "missing a required argument: 'size'"),
        (["mine", "-a", "size=1", "-a", "maxpages=1"], "did you mean max_pages?"),
        (["mine", "-a", "size=1", "--store", "nowhere"], "there is no store"),
        (["sphynx"], "did you mean sphinx?"),
        (["opic"], "cannot be replayed"),
    ]:
        refused = opic.run("replay", *words, "-O", "items.jsonl", cwd=project, store=None, check=False)
        assert (refused.status, refused.stderr.count("\n")) == (2, 1) and cause in refused.stderr, refused
    assert lines(project / "items.jsonl") == expected


def test_a_spider_with_its_own_start_is_refused(project, opic):
    spider(project, "def start_requests(self): return []")
    result = crawl(opic, project, None, check=False)
    assert result.status and "starts from its `seeds`" in result.stderr


def test_a_crash_in_a_slow_pipeline_loses_no_item_and_replay_runs_meanwhile(project, serve, opic):
    site = serve({"/": page("/a"), "/a": page("/b"), "/b": page()})
    spider(
        project,
        """
        custom_settings = {"ITEM_PIPELINES": {Stall: 1}}

        def extract(self, response):
            return [{"url": response.url}]
        """,
        before="""
        class Stall:
            async def process_item(self, item):
                if item["url"].endswith("/a") and "STALL" in os.environ:
                    await asyncio.sleep(2)  # long enough for a commit
                    open("stalled", "w").close()
                    await asyncio.sleep(600)
                return item
        """,
    )
    running = opic.start(site.url, spider="mine", cwd=project, extra=["-o", "items.jsonl"], env={"STALL": 1})
    wait_until((project / "stalled").exists, 60)
    assert opic.run("replay", "mine", "-o", "-:jsonl", cwd=project).json_lines() == [{"url": site.url + "/"}]
    running.kill()
    crawl(opic, project, None)
    assert [item["url"] for item in lines(project / "items.jsonl")] == [
        site.url + p for p in ("/", "/a", "/b")
    ]


def test_a_revisit_gives_items_only_when_a_body_came(project, serve, opic):
    same = [Reply(page(), headers={"ETag": '"1"'}), Reply(status=304)]
    site = serve({"/": [page("/same", title="old"), page("/same", title="new")], "/same": same})
    spider(project, "def extract(self, response): yield {'url': response.url}")
    crawl(opic, project, site.url)
    crawl(opic, project, None, mode="refresh")
    assert site.paths.count("/same") == 2
    assert [item["url"] for item in lines(project / "items.jsonl")] == [
        site.url + p for p in ("/", "/same", "/")
    ]
    assert len(opic.run("replay", "mine", cwd=project).json_lines()) == 2


def test_patterns_keep_their_own_flags():
    joined = re.compile(values.pattern([re.compile("a # b", re.I | re.X), "(?i)c", "d"]))
    assert [word for word in "aAbcCdD" if joined.search(word)] == list("aAcCd")


def test_the_postgresql_example(manuals, opic, tmp_path):
    seed = manuals.seeds[1].rpartition("/")[0] + "/sql-commands.html"
    opic.crawl(seed, spider="postgresql", max_pages=15, extra=["-o", tmp_path / "items.jsonl"])
    items = lines(tmp_path / "items.jsonl")
    assert len(items) >= 10
    for item in items:
        assert item["purpose"] and item["command"].split()[0] in item["synopsis"]
        assert item["url"].rpartition("/")[2].startswith("sql-" + item["command"].split()[0].lower())
    assert same_items(opic.run("replay", "postgresql", cwd=tmp_path).json_lines(), items)


def test_the_sphinx_example(manuals, opic, tmp_path):
    seed = manuals.seeds[0].rpartition("/")[0] + "/library/json.html"
    opic.crawl(seed, spider="sphinx", max_pages=2, extra=["-o", tmp_path / "items.jsonl"])
    items = {item["name"]: item for item in lines(tmp_path / "items.jsonl")}
    dump = items["json.dump"]
    assert (dump["kind"], dump["url"]) == ("function", seed + "#json.dump")
    assert dump["signature"].startswith("json.dump(obj, fp, *") and dump["signature"].endswith("**kw)")
    assert dump["summary"].startswith("Serialize obj as a JSON formatted stream")
    assert items["json.JSONDecoder"]["kind"] == "class"


def test_close_spider_keeps_the_page_and_each_charset_is_decoded(project, serve, opic):
    texts = {
        "euc-jp": "吾輩は猫である",
        "shift_jis": "名前はまだ無い",
        "iso-2022-jp": "どこで生れたか",
        "euc-kr": "안녕하세요",
        "big5": "繁體中文",
        "koi8-r": "Война и мир",
        "utf-16": "Ελληνικά",
    }
    site = serve({"/": page(*texts)})
    for label, text in texts.items():
        body = f'<meta charset="{label}"><h1>{text}</h1>'.encode(label)
        site.routes[f"/{label}"] = Reply(body, headers={"Content-Type": "text/html"})
    spider(
        project,
        """
        def extract(self, response):
            yield {"text": response.css("h1::text").get()}
            if response.url.endswith("utf-16"):
                raise scrapy.exceptions.CloseSpider("enough")
        """,
    )
    log = crawl(opic, project, site.url, {"LOG_LEVEL": "INFO"}, order="bfs").stderr
    assert [item["text"] for item in lines(project / "items.jsonl")] == [None, *texts.values()]
    assert "'finish_reason': 'enough'" in log and "extract_errors" not in log
    assert site.url + "/utf-16" in opic.rows()


def test_a_marked_page_is_rendered_for_extract_and_for_replay(project, serve, opic):
    need_program("chromium", "chromium")
    app = '<h1></h1><script>document.querySelector("h1").textContent = "café"</script>'.encode("latin-1")
    reply = Reply(app, headers={"Content-Type": "text/html; charset=latin1"})
    site = serve({"/": page("/app", "/unmarked"), "/app": reply, "/unmarked": reply})
    spider(
        project,
        """
        def should_render(self, url):
            return {"": False, "app": True}[url.rpartition("/")[2]]

        def extract(self, response):
            if text := response.css("h1::text").get():
                return {"url": response.url, "text": text}
        """,
    )
    log = crawl(opic, project, site.url).stderr
    assert f"should_render() failed on {site.url}/unmarked: KeyError" in log
    expected = [{"url": site.url + "/app", "text": "café"}]
    assert lines(project / "items.jsonl") == expected
    assert opic.run("replay", "mine", cwd=project).json_lines() == expected


def test_an_interrupted_replay_ends_with_a_whole_feed(project, serve, opic):
    opic.crawl(serve({"/": page(*map(str, range(20)))}, default=lambda _: page()).url)
    spider(
        project,
        """
        def extract(self, response):
            if response.url.endswith("/"):
                os.kill(os.getpid(), 2)
            yield from ({"number": number} for number in range(50))
        """,
    )
    opic.run("replay", "mine", "-O", "items.json", cwd=project, timeout=60)
    assert len(json.loads((project / "items.json").read_text())) < 21 * 50


def test_errors_in_extract_count_towards_closing_the_crawl(opic, project, serve):
    site = serve(default=lambda request: page(f"{request.path}x"))
    spider(project, "def extract(self, response):\n    raise KeyError")
    result = crawl(opic, project, site.url, {"CLOSESPIDER_ERRORCOUNT": 3}, max_pages=200, check=False)
    assert "Stopped (closespider_errorcount)" in result.stderr


def test_a_handler_of_items_gets_their_responses_from_workers(opic, project, serve):
    site = serve({"/": page()})
    body = """
        @classmethod
        def from_crawler(cls, crawler, **arguments):
            spider = super().from_crawler(crawler, **arguments)
            crawler.signals.connect(spider.opened, scrapy.signals.spider_opened)
            return spider

        def opened(self):
            self.crawler.signals.connect(self.scraped, scrapy.signals.item_scraped)

        def scraped(self, item, response):
            print(response.status, response.url)
    """
    spider(project, body)
    assert crawl(opic, project, site.url, {"OPIC_WORKERS": 1}).stdout == f"200 {site.url}/\n"


def test_a_feed_is_on_the_disk_before_its_pages_are_committed(opic, project, serve):
    watch = """
        from crawler.store.catalog import Catalog
        fsync, commit, synced = os.fsync, Catalog.commit, [0]

        def noting_fsync(descriptor):
            if os.path.exists("items.jsonl") and os.path.samefile(descriptor, "items.jsonl"):
                synced[0] = len(open("items.jsonl").readlines())
            fsync(descriptor)

        def noting_commit(catalog):
            print(synced[0], catalog.get("totals")["counts"].get("fetched", 0))
            commit(catalog)

        os.fsync, Catalog.commit = noting_fsync, noting_commit
    """
    spider(project, "def extract(self, response):\n    yield {'url': response.url}", watch)
    said = crawl(opic, project, serve({"/": page("/a"), "/a": Reply(page(), delay=0.6)}).url).stdout
    commits = [tuple(map(int, line.split())) for line in said.splitlines()]
    assert commits[-1] == (2, 2) and all(items >= pages for items, pages in commits)
