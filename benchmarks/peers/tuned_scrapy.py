"""Scrapy tuned for speed: it finds links with lexbor, as opic does, and saves each body to a file."""

import sys
from collections.abc import AsyncIterator, Iterator
from hashlib import sha1
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

from scrapy import Request, Spider
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.http import HtmlResponse, Response
from selectolax.lexbor import LexborHTMLParser

SETTINGS: dict[str, Any] = {
    "CONCURRENT_ITEMS": 1,  # the default starts a hundred tasks for each response
    "LOG_LEVEL": "WARNING",
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
}


class Tuned(Spider):
    name = "tuned"

    async def start(self) -> AsyncIterator[Request]:
        self.seen = set(self.start_urls)
        self.hosts = {urlsplit(url).netloc for url in self.start_urls}
        for url in self.start_urls:
            yield Request(url)

    def parse(self, response: Response) -> Iterator[Request]:
        Path(sha1(response.url.encode()).hexdigest()).write_bytes(response.body)
        if not isinstance(response, HtmlResponse):
            return
        anchors = LexborHTMLParser(response.body).css("a[href]")
        for href in {(anchor.attrs["href"] or "").partition("#")[0] for anchor in anchors}:
            # A set is far cheaper than making a request for Scrapy's own filters to drop.
            if (url := urljoin(response.url, href)) not in self.seen:
                self.seen.add(url)
                if urlsplit(url).netloc in self.hosts:
                    yield Request(url)


if __name__ == "__main__":
    process = AsyncCrawlerProcess(SETTINGS)
    process.crawl(Tuned, start_urls=Path(sys.argv[1]).read_text().split())
    process.start()
