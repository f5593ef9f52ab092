import argparse
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scrapy.settings import Settings

from crawler.cli import crawl
from crawler.cli.argument_flags import fold_argument_flags
from crawler.cli.arguments import Parser
from crawler.config.crawl_file import read_crawl_file
from crawler.config.options import ARGUMENTS, USAGE
from crawler.errors import UsageError
from crawler.run.extension import options_of
from crawler.spiders import OpicSpider
from crawler.spiders.file_settings import apply_crawl_file
from crawler.spiders.opic import GeneralSpider
from crawler.store.records import Site
from crawler.web.scope import Rules
from tests.spiders.guides import blocks
from tests.support import page


@pytest.fixture
def apply(tmp_path, monkeypatch):
    """Write a crawl file, and return the options and settings of a run with it."""
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)

    def run(text, spider=GeneralSpider, project=None, command_line=None, **arguments):
        (tmp_path / "crawl.toml").write_bytes(text.encode() if isinstance(text, str) else text)
        found = Settings(project)
        found.setdict(command_line or {}, "cmdline")
        spider = spider(config="../crawl.toml", **arguments)
        apply_crawl_file(spider, found)
        return options_of(spider, found), found

    return run


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_the_manuals_example(apply, tmp_path, monkeypatch, saved):
    monkeypatch.setenv("CONTACT", "me@example.org")
    options, found = apply(saved(blocks("crawl-files.md", "toml")[0]))
    assert options.seeds == "https://wiki.example.org/ https://example.com/"
    assert (options.store, options.max_pages) == (str(tmp_path / "data"), 5000)
    assert (options.deny, found["OPIC_CONTACT"]) == (r"\?action=(edit|history)", "me@example.org")
    delay = options.frontier_config(Rules()).politeness.site_delay
    hosts = ["wiki.example.org", "www.wiki.example.org:8443", "example.org", "a.wiki.example.org"]
    assert [delay(Site(1), f"https://{host}") for host in hosts] == [5, 5, 2, 2]


def test_precedence(apply):
    class Declaring(OpicSpider):
        name, scope, topic, order = "declaring", "web", "rope", "dfs"

    text = """
        scope = "domain"
        order = "bfs"
        max_pages = 5
        max_depth = 5
        store = "mine"
        [settings]
        RETRY_TIMES = 5
        DOWNLOAD_DELAY = 5
        ITEM_PIPELINES = { "shop.Prices" = 2 }
        SHOP_CURRENCY = "$${EUR}"
    """
    project = {"RETRY_TIMES": 1, "OPIC_TOPIC": "sails", "ITEM_PIPELINES": {"shop.Clean": 1}}
    typed = {"DOWNLOAD_DELAY": "9", "OPIC_ORDER": "location", "DEPTH_LIMIT": "9", "JOBDIR": "typed"}
    options, found = apply(text, Declaring, project, typed, max_pages="9")
    assert (options.max_pages, options.download_delay, options.max_depth) == (9, 9, 9)
    assert (options.order, options.store) == ("location", "typed")
    assert (options.scope, options.retry_times, options.topic) == ("domain", 5, "rope")
    assert found.getdict("ITEM_PIPELINES") == {"shop.Clean": 1, "shop.Prices": 2}
    assert found["SHOP_CURRENCY"] == "${EUR}"


def test_a_spider_keeps_attributes_that_newer_arguments_are_named_like():
    class Manuals(OpicSpider):
        name, versions, assets, changes = "manuals", ["15", "16"], [], "all"

    spider = Manuals(versions="17,18")
    options = options_of(spider, Settings())
    assert (spider.versions, options.versions, options.assets, options.changes) == ("17,18", 5, False, "all")


def test_a_spider_keeps_an_attribute_named_config():
    class Configured(OpicSpider):
        name, config = "configured", {"currency": "EUR"}

    for spider in Configured(), Configured(config="theirs.json"):
        assert options_of(spider, Settings()).config is None
    assert spider.config == "theirs.json"


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ('"seeds.txt"', "{}/seeds.txt"),
        (r"['lists\my seeds.txt']", "{}/lists/my seeds.txt"),
        ('"/lists/seeds"', "/lists/seeds"),
        ('"a.test"', "{}/a.test"),
        ('["b.test", "c.test/x"]', "b.test c.test/x"),
    ],
)
def test_seeds_are_urls_or_a_file_beside_it(apply, tmp_path, written, meant):
    (tmp_path / "a.test").touch()
    assert apply(f"seeds = {written}")[0].seeds == meant.format(tmp_path)


def test_paths_in_settings_are_relative_to_the_file(apply, tmp_path):
    feeds = '{ "out/%(time)s.csv" = { format = "csv" }, "stdout:" = { format = "csv" } }'
    _, found = apply(f'[settings]\nLOG_FILE = "crawl.log"\nFEEDS = {feeds}')
    assert found["LOG_FILE"] == str(tmp_path / "crawl.log")
    assert list(found["FEEDS"]) == [f"{tmp_path}/out/%(time)s.csv", "stdout:"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max-pages = 1", "max-pages: unknown key; did you mean max_pages?"),
        ("MAX_PAGES = 1", "did you mean max_pages?"),
        ("max_pages = -1", "max_pages: expected a whole number"),
        ('max_pages = "${SECRET}"', "max_pages: expected a whole number"),
        ('scope = "hots"', "scope: did you mean host?"),
        ("DOWNLOAD_DELAY = 1", "belongs under [settings]"),
        ("contact = 'me'", "write OPIC_CONTACT under [settings]"),
        ("delay = 1", "belongs to one site"),
        ("[site.'a.test']", "did you mean sites?"),
        (
            "[settings]\nDOWNLOAD_DELY = 1",
            "settings.DOWNLOAD_DELY: unknown setting; did you mean DOWNLOAD_DELAY?",
        ),
        ("[settings]\nuser_agent = 'x'", "did you mean USER_AGENT?"),
        ("[settings]\nOPIC_CONTCT = 'x'", "did you mean OPIC_CONTACT?"),
        ("[settings]\nmax_pages = 1", "above the first [table]"),
        ("[settings]\nDOWNLOAD_DELAY = 'slow'", "settings.DOWNLOAD_DELAY: expected a number"),
        ("[settings]\nLOG_LEVEL = 'info'", "settings.LOG_LEVEL: did you mean INFO?"),
        ("[settings]\nCOOKIES_ENABLED = 'no'", "expected true or false"),
        ("[sites.'a.test']\ndealy = 1", 'sites."a.test".dealy: unknown key; did you mean delay?'),
        ("[sites.'a.test']\nmax_pages = 1", "move it above the first [table]"),
        ("[sites.'a.test']\ncontent = 'div['", "content: expected CSS selectors"),
        ("[sites.wiki.example.org]\ndelay = 1", "put a host in quotes"),
        ("[sites.'*.a.test']", "expected a host or host:port"),
        ("[sites.'a.test']\n[sites.'https://A.test/']", "already a table for a.test"),
        ("[[sites]]", "sites: expected a table"),
        ("seeds = ['a.txt', 'https://a.test/']", "entry 1 is not a URL"),
        ('topic = "${ABSENT}"', "topic: the environment variable ABSENT is not set"),
        ('topic = "${SECRET:-x}"', "write a variable as ${NAME}"),
        ("topic = “hunter2”", "line 1, column 9); use straight quotes"),
        ("topic = hunter2", "text needs quotes"),
        ("sitemaps = False", "in lower case"),
        (r'store = "C:\Users\me"', "single quotes"),
        (r'store = "data\new"', "single quotes"),
        (r'deny = "\bedit"', "single quotes"),
        (r"store = 'C:\data'", "a Windows path"),
        ("max_pages = 1".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_mistake_names_its_key_and_no_secret(apply, monkeypatch, text, message):
    monkeypatch.setenv("SECRET", "hunter2")
    with pytest.raises(UsageError, match=r"crawl\.toml") as caught:
        apply(text)
    assert message in str(caught.value) and "hunter2" not in str(caught.value)


KEYS = [*ARGUMENTS, "settings", "sites", "settings.FEEDS", "settings.LOG_FILE", "settings.DOWNLOAD_SLOTS"]
KEYS += [f'sites."a.test".{key}' for key in ("delay", "content", "headers", "headers.A", "cookies", "login")]
SCALARS = st.booleans() | st.integers() | st.text("a/:.${}\\[\n\0", max_size=8)
VALUES = (SCALARS | st.lists(SCALARS, max_size=2)).map(json.dumps) | st.sampled_from(["{a=1}", "2026-01-01"])


@settings(max_examples=200)
@given(st.dictionaries(st.sampled_from(KEYS), VALUES, min_size=1, max_size=2))
def test_any_file_is_read_or_refused(tmp_path_factory, pairs):
    path = tmp_path_factory.getbasetemp() / "any.toml"
    path.write_text("\n".join(map(" = ".join, pairs.items())))
    with suppress(UsageError):
        assert read_crawl_file(str(path)).arguments.keys() == pairs.keys() & ARGUMENTS.keys()


def test_every_argument_is_a_flag():
    assert USAGE.keys() == ARGUMENTS.keys() - {"store"}
    crawl.configure(parser := Parser(formatter_class=argparse.RawTextHelpFormatter))
    assert "host, domain or web (default: host)" in parser.format_help()
    for words, meant in [
        ("--max-pages 5 --analyse a.test --deny=-x", ["deny=-x", "max_pages=5", "analyse=true"]),
        ("a.test --no-sitemaps --analyse off", ["sitemaps=false", "analyse=off"]),
    ]:
        fold_argument_flags(args := parser.read(words.split()))
        assert (args.seeds, vars(args)["-a"]) == (["a.test"], meant)


def test_the_store_remembers_the_file(opic, serve, tmp_path):
    body = "<main><p>Main words.</p></main><div id=side><p>Side words {}.</p><p class=ad>Buy rope.</p></div>"
    one = serve({"/": body.format(1) + "<a href=/a></a>", "/a": page()})
    two = serve({"/": body.format(2)})
    (tmp_path / "seeds.txt").write_text(f"{one.url}\n{two.url}\n")
    text = f"""
        seeds = "seeds.txt"
        store = "{opic.store}"
        deny = "/a$"
        content = "#side"
        [settings]
        DOWNLOAD_DELAY = 0
        USER_AGENT = "${{AGENT}}"
        [sites."{two.host}"]
        remove = [".ad"]
    """
    (file := tmp_path / "crawl.toml").write_text(text)
    opic.run("crawl", "--config", file, store=None, env={"AGENT": "first", "OPIC_STORE": tmp_path / "unused"})
    assert one.paths == two.paths == ["/"]
    rows = opic.rows("--text")
    assert rows[f"{one.url}/"]["text"].splitlines() == ["Side words 1.", "Buy rope."]
    assert rows[f"{two.url}/"]["text"].splitlines() == ["Side words 2."]

    refused = opic.run("crawl", "-a", "mode=refresh", check=False)
    assert refused.status == 2 and "variable AGENT is not set" in refused.stderr
    file.rename(tmp_path / "away")
    refused = opic.run("crawl", "-a", "mode=refresh", check=False)
    assert refused.status == 2 and f"cannot read the crawl file {file}" in refused.stderr

    file.write_text(text.replace('deny = "/a$"', ""))
    opic.run("crawl", env={"AGENT": "second"})
    assert [(seen.path, seen.headers["User-Agent"]) for seen in one.pages] == [
        ("/", "first"),
        ("/a", "second"),
    ]
