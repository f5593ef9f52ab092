"""Running and reading a crawl from Python. docs/python-api.md is the manual, and `__all__` the promise."""

from crawler.api.crawling import Crawl, crawl
from crawler.api.reader import Heading, Page, Record, StoreReader, Version, open_store
from crawler.errors import CrawlFailedError, OpicError, StoreError, StoreLockedError, UsageError
from crawler.service.search import Hit
from crawler.service.verdict import Verdict

__all__ = [
    "Crawl",
    "CrawlFailedError",
    "Heading",
    "Hit",
    "OpicError",
    "Page",
    "Record",
    "StoreError",
    "StoreLockedError",
    "StoreReader",
    "UsageError",
    "Verdict",
    "Version",
    "crawl",
    "open_store",
]
