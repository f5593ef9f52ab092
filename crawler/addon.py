"""The Scrapy add-on that installs the crawler's components and defaults in a project."""

from typing import Any, Self

from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings
from scrapy.utils.misc import load_object

from crawler import __version__, scrapy_compat
from crawler.config.options import OWN_DEFAULTS
from crawler.download.downloader import DirectDownloader
from crawler.errors import UsageError
from crawler.run.feeds import FeedGuard
from crawler.run.session import Session
from crawler.scheduler.scheduler import Scheduler
from crawler.spiders import OpicSpider
from crawler.spiders.compat import exit_on_bad_reactor, reactor_problem
from crawler.spiders.credentials_check import warn_of_credentials
from crawler.spiders.file_settings import apply_crawl_file
from crawler.spiders.settings_check import warn_of_settings

_HANDLER = "crawler.download.handler.HttpHandler"
_REDIRECT_COOKIES = "crawler.middlewares.cookies.RedirectCookiesMiddleware"
_STOCK = "scrapy.downloadermiddlewares"

_SLOW_TO_IMPORT = {
    "REMOTE_CONTROL_ENABLED": "scrapy.extensions.remote_control.RemoteControl",
    "TELNETCONSOLE_ENABLED": "scrapy.extensions.telnet.TelnetConsole",
}

# Commands that send a request or two, and have no crawl to save or resume.
_TRIALS = ("bench", "check", "fetch", "parse", "shell", "view")

_DEFAULTS = {
    "DOWNLOADER": "crawler.download.downloader.DirectDownloader",
    "CONCURRENT_REQUESTS_PER_DOMAIN": 1,
    "DOWNLOAD_DELAY": 1.0,
    "ROBOTSTXT_OBEY": True,
    # Both listen on a port and run the code that they are sent.
    "REMOTE_CONTROL_ENABLED": False,
    "TELNETCONSOLE_ENABLED": False,
    **OWN_DEFAULTS,
}
_COMPONENTS: dict[str, dict[str, Any]] = {
    "DOWNLOADER_MIDDLEWARES": {
        "crawler.middlewares.robots.RobotsMiddleware": 100,
        f"{_STOCK}.robotstxt.RobotsTxtMiddleware": None,
    },
    "EXTENSIONS": {
        "crawler.run.extension.SessionExtension": 0,
        "crawler.addon.OpeningChecks": 1,  # after Scrapy's FeedExporter
    },
}

# The rest is for an OpicSpider alone. A stock spider keeps Scrapy's handlers and middlewares.
_OPIC_SPIDER_DEFAULTS = {
    "SCHEDULER": "crawler.scheduler.scheduler.Scheduler",
    "CONCURRENT_ITEMS": 1,  # Scrapy starts this many tasks for each response
    "CONCURRENT_REQUESTS": 128,
    # No Accept-Language: each site chooses its own language.
    "DEFAULT_REQUEST_HEADERS": {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"},
    "DNS_TIMEOUT": 10,
    "DOWNLOAD_MAXSIZE": 10 << 20,
    "DOWNLOAD_TIMEOUT": 60,
    "DOWNLOAD_VERIFY_CERTIFICATES": True,
    "LOG_FORMATTER": "crawler.run.log_formatter.QuietLogFormatter",
    "LOGSTATS_INTERVAL": 10.0,
}

# The frontier does the work of those that are switched off.
_OPIC_SPIDER_COMPONENTS: dict[str, dict[str, Any]] = {
    "DOWNLOAD_HANDLERS": {
        "http": _HANDLER,
        "https": _HANDLER,
        **dict.fromkeys(["data", "file", "ftp", "s3"]),
    },
    "DOWNLOADER_MIDDLEWARES": {
        "crawler.middlewares.rendering.RenderingMiddleware": 580,
        "crawler.middlewares.decoding.DecodingMiddleware": 590,
        "crawler.middlewares.address_guard.AddressGuardMiddleware": 10_000,  # on the URL that is sent
        "crawler.middlewares.stats.DownloaderStats": 850,
        f"{_STOCK}.stats.DownloaderStats": None,
        f"{_STOCK}.offsite.OffsiteMiddleware": None,
        f"{_STOCK}.retry.RetryMiddleware": None,
        f"{_STOCK}.redirect.MetaRefreshMiddleware": None,
        f"{_STOCK}.redirect.RedirectMiddleware": None,
        f"{_STOCK}.httpcompression.HttpCompressionMiddleware": None,
    },
    "SPIDER_MIDDLEWARES": {
        "scrapy.spidermiddlewares.start.StartSpiderMiddleware": None,
        "scrapy.spidermiddlewares.httperror.HttpErrorMiddleware": None,
        "scrapy.spidermiddlewares.referer.RefererMiddleware": None,
        "scrapy.spidermiddlewares.urllength.UrlLengthMiddleware": None,
        "scrapy.spidermiddlewares.depth.DepthMiddleware": None,
        "scrapy.spidermiddlewares.metacopy.MetaCopyDetectionMiddleware": None,
    },
    "EXTENSIONS": {
        "scrapy.extensions.logstats.LogStats": None,
        "scrapy.extensions.spiderstate.SpiderState": None,
        "scrapy.extensions.throttle.AutoThrottle": None,
    },
    "ITEM_PIPELINES": {"crawler.pipelines.store.StorePipeline": 0},
}


class OpicAddon:
    """Sets defaults only: a project's own settings and the command line outrank it."""

    def __init__(self, own_spider: bool, spider: Spider | None = None) -> None:
        self._spider = spider
        self._own_spider = own_spider

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if scrapy_compat.running_command() in _TRIALS:
            raise NotConfigured
        return cls(issubclass(crawler.spidercls, OpicSpider), crawler.spider)

    @classmethod
    def update_pre_crawler_settings(cls, settings: BaseSettings) -> None:
        exit_on_bad_reactor(settings)

    def update_settings(self, settings: BaseSettings) -> None:
        if problem := reactor_problem(settings):
            raise UsageError(problem)
        if self._own_spider and self._spider:
            apply_crawl_file(self._spider, settings)
        _set_defaults(settings, _DEFAULTS, _COMPONENTS)
        contact = " ".join(str(settings["OPIC_CONTACT"]).split())
        agent = f"opic/{__version__} (importance-first crawler{f'; +{contact}' if contact else ''})"
        settings.set("USER_AGENT", agent, "addon")
        if not self._own_spider:
            settings.set(
                "SCHEDULER", "crawler.scheduler.stock_spider.scheduler.StockSpiderScheduler", "addon"
            )
        else:
            _set_defaults(settings, _OPIC_SPIDER_DEFAULTS, _OPIC_SPIDER_COMPONENTS)
            if settings.getpriority("COOKIES_ENABLED") == SETTINGS_PRIORITIES["default"]:
                settings.set("COOKIES_ENABLED", False, "addon")
                settings["DOWNLOADER_MIDDLEWARES"][_REDIRECT_COOKIES] = 700
                # Scrapy imports even a middleware that is off, and this one takes a tenth of the start-up.
                settings["DOWNLOADER_MIDDLEWARES_BASE"].pop(f"{_STOCK}.cookies.CookiesMiddleware", None)
        for switch, extension in _SLOW_TO_IMPORT.items():
            if not settings.getbool(switch):
                settings["EXTENSIONS_BASE"].pop(extension, None)
        if not issubclass(load_object(settings["DOWNLOADER"]), DirectDownloader):
            raise UsageError("DOWNLOADER must be crawler.download.downloader.DirectDownloader or a subclass")
        if not issubclass(load_object(settings["SCHEDULER"]), Scheduler):
            raise UsageError(
                f"the crawler needs its own scheduler: remove SCHEDULER = {settings['SCHEDULER']!r}"
            )


class OpeningChecks:
    """An extension that checks the settings and the feeds, before the first request."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        crawler.signals.connect(self._check, signals.spider_opened)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def _check(self) -> None:
        FeedGuard(self._crawler).check()
        warn_of_settings(Session.of(self._crawler))
        warn_of_credentials(Session.of(self._crawler))


def _set_defaults(
    settings: BaseSettings, values: dict[str, Any], components: dict[str, dict[str, Any]]
) -> None:
    settings.setdict(values, "addon")
    for name, entries in components.items():
        for path, value in entries.items():
            settings[name].setdefault(path, value, "addon")
