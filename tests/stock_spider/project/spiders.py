"""Ordinary Scrapy spiders. Nothing here knows of the crawler."""

from dataclasses import dataclass

import scrapy
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule, SitemapSpider


class Product(scrapy.Item):
    name = scrapy.Field()


@dataclass
class Note:
    text: str


class Base(scrapy.Spider):
    site = ""

    def path(self, url):
        return url.removeprefix(self.site)


class Shop(Base):
    name = "shop"
    dead = ""

    async def start(self):
        self.allowed_domains = [url.split("/")[2].split(":")[0] for url in (self.site, self.dead)]
        yield scrapy.FormRequest(self.site + "/login", formdata={"user": "me"}, dont_filter=True)

    def parse(self, response):
        yield {"parsed": self.path(response.url), "via": response.meta.get("redirect_reasons")}
        extras = {"pair": (1, b"\xff"), "product": Product(name="pen"), "notes": {3: Note("hi")}}
        for path in [
            "/slow",
            "/moved",
            "/flaky",
            "/broken",
            "/missing",
            "/private",
            "/away",
            "/q?b=2&a=1",
            "/q?a=1&b=2",
        ]:
            yield response.follow(path, self.show, errback=self.failed, cb_kwargs=extras, meta={"tag": path})
        for body in ("one", "two", "one"):
            yield scrapy.Request(self.site + "/post", self.show, method="POST", body=body)
        for _ in range(2):
            yield response.follow("/twice", self.show, dont_filter=True)
        yield response.follow("/jar", self.show, cookies={"own": "1"}, meta={"cookiejar": 7})
        yield response.follow("/handled", self.show, meta={"handle_httpstatus_list": [404]})
        yield scrapy.Request(self.dead + "/gone", self.show, errback=self.failed)

    def show(self, response, **extras):
        yield {
            "url": self.path(response.url).partition("?")[0],
            "text": response.text,
            "extras": repr(extras),
            "meta": [response.meta.get(name) for name in ("tag", "depth", "retry_times", "redirect_times")],
        }

    def failed(self, failure):
        kind = "IgnoreRequest" if "private" in failure.request.url else type(failure.value).__name__
        assert any(base.__name__ == kind for base in type(failure.value).__mro__)
        yield {"failed": self.path(failure.request.url), "kind": kind}
        if failure.request.url.startswith(self.dead):
            yield scrapy.Request(self.site + "/after-failure", self.show)


class Links(CrawlSpider):
    name = "links"
    rules = [Rule(LinkExtractor(), callback="found", follow=True)]

    def __init__(self, site):
        self.start_urls = site.split(",")
        super().__init__()

    def found(self, response):
        yield {"url": response.url}


class Mapped(SitemapSpider):
    name = "mapped"
    sitemap_rules = [("/item", "item")]

    def __init__(self, site):
        self.sitemap_urls = [site + "/robots.txt"]
        super().__init__()

    def item(self, response):
        yield {"url": response.url}


class Ranked(Base):
    name = "ranked"

    async def start(self):
        yield scrapy.Request(self.site + "/")

    def parse(self, response):
        for link in response.css("a"):
            yield response.follow(link, priority=int(link.css("::text").get()))


class Unsavable(Base):
    name = "unsavable"

    async def start(self):
        for path in ("/a", "/b", "/a"):
            yield scrapy.Request(self.site + path, lambda response: {"url": self.path(response.url)})
        yield scrapy.Request(self.site + "/c", meta={"thing": object()})
        yield scrapy.Request("data:,hello")

    def parse(self, response):
        yield {"url": self.path(response.url)}


class Chain(Base):
    name = "chain"
    proxy = None

    async def start(self):
        yield scrapy.Request(self.site + "/0", meta={"proxy": self.proxy}, dont_filter=True)

    def parse(self, response):
        yield {"url": self.path(response.url)}
        yield from response.follow_all(css="a", meta={"proxy": self.proxy})
