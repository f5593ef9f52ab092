"""The Scrapy extension that reads the options and opens the run's session."""

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from crawler.config.crawl_file import FILE_SETTING, CrawlFile
from crawler.config.options import SETTINGS, Options, read_options
from crawler.config.paths import DEFAULT_STORE, scrapyd_project, store_path
from crawler.run import on_request
from crawler.run.proxies import settle_proxy_variables
from crawler.run.session import Session, is_stock_spider
from crawler.run.tls import tls_settings

FILE_PRIORITY = SETTINGS_PRIORITIES["cmdline"] - 1


def options_of(spider: Spider, settings: BaseSettings) -> Options:
    """The spider's checked options, with `store` resolved to its directory."""
    options = read_options(
        settings,
        getattr(spider, "opic_given", {}),
        getattr(spider, "opic_declared", {}),
        {name for name in SETTINGS if (settings.getpriority(name) or 0) >= FILE_PRIORITY},
    )
    options.sites = settings.get(FILE_SETTING, CrawlFile()).sites
    default = f"{DEFAULT_STORE}-{spider.name}" if is_stock_spider(spider) else DEFAULT_STORE
    jobdir = str(settings["JOBDIR"] or "")
    options.is_default_store = not (options.store or jobdir or scrapyd_project())
    options.store = str(store_path(options.store, jobdir, default, options.store_root, spider.name))
    if is_stock_spider(spider):
        options.restrict_to_stock_spider()
    return options


class SessionExtension:
    """Built before any other extension, so that a refused crawl has touched no feed."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Session:
        assert crawler.spider
        options = options_of(crawler.spider, crawler.settings)
        if not is_stock_spider(crawler.spider):  # which keeps Scrapy's own handlers
            tls_settings(crawler.settings)  # refuses bad settings before the crawl starts
            if crawler.settings.getbool("HTTPPROXY_ENABLED"):
                settle_proxy_variables()
        if crawler.settings[on_request.SETTING]:
            return on_request.OnRequestSession(crawler, options)
        if not options.swarm:
            return Session(crawler, options)
        from crawler.run.swarm_session import SwarmSession  # a single crawl never loads Redis's client

        return SwarmSession(crawler, options)
