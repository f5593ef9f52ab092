"""The one line that turns the crawler on in a Scrapy project: `ADDONS = {"crawler.addon.OpicAddon": 100}`."""

from typing import Any

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from crawler import __version__
from crawler.scheduler.options import SETTINGS

_HANDLER = "crawler.download.handler.HttpHandler"
_STOCK = "scrapy.downloadermiddlewares"

_DEFAULTS = {
    "SCHEDULER": "crawler.scheduler.scheduler.Scheduler",
    "DOWNLOADER": "crawler.download.downloader.DirectDownloader",
    "CONCURRENT_ITEMS": 1,  # Scrapy starts this many tasks for each response
    "CONCURRENT_REQUESTS": 128,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 1,
    # No Accept-Language: each site chooses its own language.
    "DEFAULT_REQUEST_HEADERS": {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"},
    "DNS_TIMEOUT": 10,
    "DOWNLOAD_DELAY": 1.0,
    "DOWNLOAD_MAXSIZE": 10 << 20,
    "DOWNLOAD_TIMEOUT": 60,
    "DOWNLOAD_VERIFY_CERTIFICATES": True,
    "DOWNLOADER_STATS": False,  # it writes out every request and response again, to count their bytes
    "LOG_FORMATTER": "crawler.scheduler.log_formatter.QuietLogFormatter",
    "LOGSTATS_INTERVAL": 10.0,
    "ROBOTSTXT_OBEY": True,
    # Both listen on a port and run the code that they are sent.
    "REMOTE_CONTROL_ENABLED": False,
    "TELNETCONSOLE_ENABLED": False,
}

# The frontier does the work of those that are switched off.
_COMPONENTS: dict[str, dict[str, Any]] = {
    "DOWNLOAD_HANDLERS": {
        "http": _HANDLER,
        "https": _HANDLER,
        **dict.fromkeys(["data", "file", "ftp", "s3"]),
    },
    "DOWNLOADER_MIDDLEWARES": {
        "crawler.middlewares.robots.RobotsMiddleware": 100,
        "crawler.middlewares.decoding.DecodingMiddleware": 590,
        f"{_STOCK}.offsite.OffsiteMiddleware": None,
        f"{_STOCK}.robotstxt.RobotsTxtMiddleware": None,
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
        "crawler.scheduler.session.Session": 0,
        "scrapy.extensions.logstats.LogStats": None,
        "scrapy.extensions.spiderstate.SpiderState": None,
        "scrapy.extensions.throttle.AutoThrottle": None,
    },
    "ITEM_PIPELINES": {"crawler.pipelines.store.StorePipeline": 0},
}


class OpicAddon:
    """Sets defaults only: a project's own settings and the command line outrank it."""

    def update_settings(self, settings: BaseSettings) -> None:
        settings.setdict(_DEFAULTS | {name: default for name, (default, _) in SETTINGS.items()}, "addon")
        contact = " ".join(str(settings["OPIC_CONTACT"]).split())
        agent = f"opic/{__version__} (importance-first crawler{f'; +{contact}' if contact else ''})"
        settings.set("USER_AGENT", agent, "addon")
        for name, components in _COMPONENTS.items():
            for path, value in components.items():
                settings[name].setdefault(path, value, "addon")
        if settings.getpriority("COOKIES_ENABLED") == SETTINGS_PRIORITIES["default"]:
            settings.set("COOKIES_ENABLED", False, "addon")
            settings["DOWNLOADER_MIDDLEWARES"]["crawler.middlewares.cookies.RedirectCookiesMiddleware"] = 700
