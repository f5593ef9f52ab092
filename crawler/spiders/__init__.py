"""`OpicSpider`, the base of site spiders, and the spiders that ship with the crawler."""

from crawler.spiders.base import OpicSpider

__all__ = ["OpicSpider"]
