"""The Scrapy project's settings. The crawler's own defaults are in `crawler.addon`."""

import gc
import os

# Scrapy makes many short-lived containers for each request. At Python's default of 700 the collector
# would spend its time walking the crawl's caches, and stall the event loop while it does.
gc.set_threshold(50_000, 10, 10)
# A crawl does no linear algebra, and numpy's idle threads would spin at start-up.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

BOT_NAME = "opic"
SPIDER_MODULES = ["crawler.spiders"]
NEWSPIDER_MODULE = "crawler.spiders"
COMMANDS_MODULE = "crawler.commands"
ADDONS = {"crawler.addon.OpicAddon": 100}
ASYNCIO_EVENT_LOOP = "uvloop.Loop"  # its sockets and TLS take less CPU than asyncio's
LOG_LEVEL = "WARNING"
FEED_EXPORT_ENCODING = "utf-8"
