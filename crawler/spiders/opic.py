"""The general spider: `scrapy crawl opic -a seeds=seeds.txt`."""

from crawler.spiders.base import OpicSpider


class GeneralSpider(OpicSpider):
    name = "opic"
