"""Crawlee's ParselCrawler, following links on each seed's host and saving bodies."""

import asyncio
import sys
from hashlib import sha1
from pathlib import Path

from crawlee.crawlers import ParselCrawler, ParselCrawlingContext


async def handle(context: ParselCrawlingContext) -> None:
    Path(sha1(context.request.url.encode()).hexdigest()).write_bytes(await context.http_response.read())
    await context.enqueue_links()


async def main() -> None:
    crawler = ParselCrawler(request_handler=handle, configure_logging=False)
    await crawler.run(Path(sys.argv[1]).read_text().split())


if __name__ == "__main__":
    asyncio.run(main())
