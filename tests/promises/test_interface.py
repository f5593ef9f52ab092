"""A program written against an earlier release keeps working."""

import json

import pytest

from tests.promises import interface
from tests.promises.old_site import (
    NO_DELAY,
    RELEASED,
    RELEASES,
    bodies,
    releases_with,
    routes,
    unpack,
    url_of,
)

# `swarm` and `worker` are used in test_stores.py.
ARGUMENTS = {
    "scope": "prefix",
    "allow": "/[1-4]$",
    "deny": "/4$",
    "max_pages": 50,
    "max_depth": 3,
    "max_site_pages": 50,
    "types": "text/html,pdf",
    "sitemaps": "false",
    "order": "location",
    "topic": "tide moon",
    "mode": "discover",
    "analyse": "false",
    "render": "never",
    "sweep": "",
    "assets": "true",
    "versions": 2,
    "changes": "all",
    "content": "p",
    "remove": "nav",
    "config": "",
}
SETTINGS = {
    "OPIC_CONTACT": "ops@a.test",
    "OPIC_ADDRESS_DELAY": 0,
    "OPIC_RETRY_DELAY": 0.1,
    "OPIC_MAX_WAIT": 60,
    "OPIC_ALLOW_NETWORKS": "127.0.0.0/8",
    "OPIC_DAMPING": 0.9,
    "OPIC_SUFFIX_WEIGHTS": "edu.cn=4,cn=2",
    "OPIC_DIRECTORY_WEIGHT": 0.4,
    "OPIC_SHORTEST_INTERVAL": 60,
    "OPIC_LONGEST_INTERVAL": 86400,
    "OPIC_REVISIT_SHARE": 0.5,
    "OPIC_CHROMIUM": "chromium",
    "OPIC_RENDER_WAIT": 2,
    "OPIC_RENDER_ROUNDS": 10,
    "OPIC_LEASE_SECONDS": 20,
    "OPIC_STORE_ROOT": "stores",
    "OPIC_MAX_LINKS": 100,
    "OPIC_MAX_CALENDAR_PAGES": 10,
    "OPIC_MAX_COMBINATIONS": 10,
    "OPIC_SWEEP_RATE": 5,
    "OPIC_MAX_BARREN_PAGES": 10,
    "OPIC_FAIL_ABOVE": "5%",
    "OPIC_DETECT_WALLS": "false",
    "OPIC_WORKERS": 1,
}
CRAWL_FILE = """
seeds = ["{url}/"]
store = "store"
allow = ["/[1-2]$", "/3$"]

[settings]
DOWNLOAD_DELAY = 5
OPIC_ADDRESS_DELAY = 0
OPIC_CONTACT = "${{CONTACT}}"

[sites."{host}"]
delay = 0
headers = {{ Accept-Language = "de" }}
cookies = "cookies.txt"
content = "html"
remove = ["h1"]
"""
SITE_SPIDER = """
from crawler.spiders import OpicSpider

class LastFirst:
    def priority(self, url, depth, cash):
        return int(url[-1]) if depth and cash > 0 else 0

class Titles(OpicSpider):
    name = "titles"
    allow = ["/[1-3]$"]
    store = "store"

    def extract(self, response):
        yield {"title": response.css("title::text").get()}

    def link_weight(self, url, anchor, response):
        return 10 if anchor == "/2" else 1

    def should_render(self, url):
        return False
"""
READER = """
import json, sys
from crawler.api import OpicError, open_store

with open_store("store") as store:
    page = store.page(sys.argv[1], text=True)
    best = [found.url for found in store.pages(top=3)]
    print(json.dumps([best, page.title, page.body().decode(), page.last_visit.tzname()]))
try:
    open_store("nowhere")
except OpicError:
    sys.exit(7)
"""


def pairs(flag, values):
    return [word for name, value in values.items() for word in (flag, f"{name}={value}")]


def recorded(release, part):
    return set((RELEASED / release / f"{part}.txt").read_text().splitlines())


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("part", interface.PARTS)
def test_nothing_that_was_released_is_lost(opic, part, release):
    opic.preloaded = release != RELEASES[-1]  # a missing import shows only in a fresh process
    released = recorded(release, part)
    assert len(released) > 50
    assert not (lost := sorted(released - set(interface.PARTS[part](opic, release)))), "\n".join(lost)


@pytest.mark.parametrize("given_as", ["arguments", "settings"])
def test_every_argument_and_setting_is_taken(opic, serve, nameserver, given_as):
    site, home = serve(routes(bodies())), opic.store.parent
    arguments = ARGUMENTS | {"seeds": site.url + "/", "store": opic.store}
    settings = SETTINGS | {"OPIC_DNS_SERVERS": nameserver.host}
    for release in releases_with("options.txt"):
        assert recorded(release, "options") - {*arguments, *settings} == {"swarm", "worker"}
    if given_as == "settings":
        arguments, settings = {}, settings | {f"OPIC_{key.upper()}": arguments[key] for key in arguments}
    words = ["crawl", "opic", *NO_DELAY, *pairs("-a", arguments), *pairs("-s", settings), "-O", "rows.json"]
    project = {"cwd": home, "env": {"SCRAPY_SETTINGS_MODULE": "crawler.settings"}}
    opic.spawn("scrapy", *words, **project).wait()
    assert sorted(site.paths) == ["/", "/1", "/2", "/3"]
    assert "ops@a.test" in site.log[0].headers["User-Agent"]
    assert {row["url"] for row in json.loads((home / "rows.json").read_text())} == set(opic.rows())
    last = (opic.store / "crawl.log").read_text().splitlines()[-1].split("\t")
    assert (len(last), last[1:3], last[-1]) == (8, ["page", "200"], site.url + site.paths[-1])
    # Taking a name shows that it is known only as long as an unknown one is refused.
    unknown = ("-a", "unheard_of=1") if given_as == "arguments" else ("-s", "OPIC_UNHEARD_OF=1")
    assert opic.spawn("scrapy", *words, *unknown, **project).wait(check=False).status == 2


def test_a_crawl_file(opic, serve):
    site, home = serve(routes(bodies())), opic.store.parent
    (home / "crawl.toml").write_text(CRAWL_FILE.format(url=site.url, host=site.host))
    (home / "cookies.txt").write_text(f"{site.address}\tFALSE\t/\tFALSE\t0\tticket\tseven\n")
    opic.run("crawl", "--config", home / "crawl.toml", store=None, env={"CONTACT": "ops@a.test"})
    assert set(site.paths) == {"/", "/1", "/2", "/3"}
    headers = site.pages[0].headers
    assert "ops@a.test" in headers["User-Agent"] and "ticket=seven" in headers["Cookie"]
    assert headers["Accept-Language"] == "de"
    markdown = opic.rows("--markdown")[site.url + "/1"]["markdown"]
    assert "The harbour explains" in markdown and "# harbour" not in markdown


def test_a_site_spider_with_its_own_order(opic, serve):
    site, home = serve(routes(bodies())), opic.store.parent
    (home / "mine.py").write_text(SITE_SPIDER)
    options = {"cwd": home, "env": {"PYTHONPATH": home}}
    words = [*NO_DELAY, *pairs("-a", {"seeds": site.url, "order": "mine.LastFirst"}), "-O", "crawled.json"]
    opic.spawn("scrapy", "runspider", "mine.py", *words, **options).wait()
    assert site.paths == ["/", "/3", "/2", "/1"]
    rows = opic.rows()
    assert rows[site.url + "/2"]["importance"] > rows[site.url + "/3"]["importance"]
    opic.run("replay", "mine.py", "-O", "replayed.json", **options)
    for name in ("crawled.json", "replayed.json"):
        titles = sorted(item["title"] for item in json.loads((home / name).read_text()))
        assert titles == ["anchor", "compass", "contents", "harbour"]


@pytest.mark.parametrize("release", RELEASES)
def test_a_program_that_reads_a_store(opic, release):
    unpack("refreshed", home := opic.store.parent, release)
    url = url_of("refreshed", release) + "/1"
    result = opic.spawn("python", "-c", READER, url, cwd=home).wait(check=False)
    assert result.status == 7, result.stderr
    assert result.json() == [list(opic.rows())[:3], "harbour", bodies()["/1"], "UTC"]
