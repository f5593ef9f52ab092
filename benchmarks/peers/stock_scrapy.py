"""Scrapy with its default settings: `crawl` follows links and saves bodies, and `list` only fetches."""

import sys
from collections.abc import AsyncIterator, Iterator
from hashlib import sha1
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from scrapy import Request, Spider
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.http import HtmlResponse, Response
from scrapy.linkextractors import LinkExtractor


class Fetching(Spider):
    name = "list"

    async def start(self) -> AsyncIterator[Request]:
        for url in self.start_urls:
            yield Request(url)

    def parse(self, response: Response) -> Any:
        return None


class Crawling(Fetching):
    name = "crawl"
    links = LinkExtractor()

    def parse(self, response: Response) -> Iterator[Request]:
        Path(sha1(response.url.encode()).hexdigest()).write_bytes(response.body)
        if isinstance(response, HtmlResponse):
            yield from (Request(link.url) for link in self.links.extract_links(response))


if __name__ == "__main__":
    urls = Path(sys.argv[2]).read_text().split()
    process = AsyncCrawlerProcess(
        {"LOG_LEVEL": "WARNING", "TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
    )
    hosts = list({urlsplit(url).hostname for url in urls})
    process.crawl(Crawling if sys.argv[1] == "crawl" else Fetching, start_urls=urls, allowed_domains=hosts)
    process.start()
