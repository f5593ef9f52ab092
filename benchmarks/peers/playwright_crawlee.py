"""Crawlee's PlaywrightCrawler, following links and routes on the seed's host and saving each document.

Arguments: the seed, the browser, the most pages, how many at once, and a selector to wait for.
"""

import asyncio
import sys
from hashlib import sha1
from pathlib import Path
from typing import Literal

from crawlee import ConcurrencySettings, Request, RequestOptions
from crawlee.crawlers import PlaywrightCrawler, PlaywrightCrawlingContext


def as_route(options: RequestOptions) -> RequestOptions | Literal["skip"]:
    """Unlike opic, it is told that Docsify's links with `?id=` lead to headings."""
    options["keep_url_fragment"] = not options["url"].endswith("#/")
    return "skip" if "?id=" in options["url"] else options


async def main(seed: str, browser: str, pages: str, at_once: str, selector: str) -> None:
    async def handle(context: PlaywrightCrawlingContext) -> None:
        await context.page.wait_for_selector(selector)
        Path(sha1(context.request.url.encode()).hexdigest() + ".html").write_text(
            await context.page.content()
        )
        await context.enqueue_links(transform_request_function=as_route)

    tabs = int(at_once)
    # The browser resolves no name, so it reaches only the address in the seed.
    arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*", "--disable-gpu"]
    crawler = PlaywrightCrawler(
        request_handler=handle,
        configure_logging=False,
        max_requests_per_crawl=int(pages),
        concurrency_settings=ConcurrencySettings(tabs, tabs, desired_concurrency=tabs),
        browser_launch_options={"executable_path": browser, "chromium_sandbox": False, "args": arguments},
    )
    await crawler.run([Request.from_url(seed)])


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
