"""Puts a crawl file into Scrapy's settings, above the spider's own and below the command line."""

import math
from pathlib import Path

from scrapy import Spider
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, default_settings

from crawler.config import values
from crawler.config.crawl_file import (
    FILE_SETTING,
    CrawlFile,
    dropped_arguments,
    read_crawl_file,
    remembered_file,
)
from crawler.config.paths import scrapyd_project
from crawler.errors import UsageError
from crawler.formatting import nearest
from crawler.run.extension import FILE_PRIORITY, options_of
from crawler.spiders.settings_check import KNOWN_SETTINGS
from crawler.web.masking import mask_in_logs
from crawler.web.text import printable

# Scrapy's own names for two arguments.
_SYNONYMS = {"store": "JOBDIR", "max_depth": "DEPTH_LIMIT"}
_PRIVATE_SITES = "crawler.middlewares.private_sites.PrivateSitesMiddleware"  # between rendering and decoding
_LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")
_COMPONENTS = ("_MIDDLEWARES", "_PIPELINES", "EXTENSIONS", "_HANDLERS")


def apply_crawl_file(spider: Spider, settings: BaseSettings) -> None:
    """Apply the file that `config` names, or else the one that the store remembers."""
    modules, options = settings.getlist("SPIDER_MODULES"), options_of(spider, settings)
    if options.config is None:
        file = remembered_file(Path(options.store), modules)
    else:
        file = read_crawl_file(options.config, modules) if options.config else CrawlFile()
    if not file.name:
        return
    mask_in_logs(file.secrets)
    _check_settings(file, spider, settings)
    settings.set(FILE_SETTING, file, FILE_PRIORITY)
    for name, value in file.settings.items():
        if isinstance(value, dict) and settings.getpriority(name):  # such as the project's middlewares
            value = {**settings.getdict(name), **value}
        settings.set(name, value, FILE_PRIORITY)
    if any(site.headers or site.is_private for site in file.sites.values()):
        settings["DOWNLOADER_MIDDLEWARES"].setdefault(_PRIVATE_SITES, 585, "addon")
    for name, value in file.arguments.items():
        if not _is_overruled(name, settings):
            settings.set(f"OPIC_{name.upper()}", value, FILE_PRIORITY)
    for name, value in dropped_arguments(Path(options_of(spider, settings).store), file).items():
        if settings.get(f"OPIC_{name.upper()}") is None:
            settings.set(f"OPIC_{name.upper()}", value, "default")


def _is_overruled(argument: str, settings: BaseSettings) -> bool:
    if argument not in _SYNONYMS or (argument == "store" and scrapyd_project()):  # whose JOBDIR is ignored
        return False
    return (settings.getpriority(_SYNONYMS[argument]) or 0) >= SETTINGS_PRIORITIES["cmdline"]


def _check_settings(file: CrawlFile, spider: Spider, settings: BaseSettings) -> None:
    """Refuse a setting that nothing reads. A user's own code may read any name in capitals."""
    has_own_code = spider.name != "opic" or any(name.endswith(_COMPONENTS) for name in file.settings)
    for name, value in file.settings.items():
        known = name in KNOWN_SETTINGS or name in settings or name.startswith("PLAYWRIGHT_")
        if not known and not (has_own_code and name.isupper()):
            hint = nearest(name.upper(), KNOWN_SETTINGS)
            hint = hint if hint.endswith("?") else "the reference lists the settings"
            raise UsageError(f"{file.name}: settings.{printable(name)}: unknown setting; {hint}")
        try:
            _check_value(name, value)
        except ValueError as error:
            raise UsageError(f"{file.name}: settings.{name}: {error}") from None


def _check_value(name: str, value: object) -> None:
    """Hold a setting of Scrapy's to the type of its default. Scrapy itself would end in a traceback."""
    default = getattr(default_settings, name, None)
    if name == "LOG_LEVEL":
        if value not in (*_LEVELS, *range(51)):
            raise ValueError(nearest(str(value).upper(), _LEVELS))
    elif isinstance(default, bool):
        if value not in (True, False, "true", "false", "True", "False", "1", "0"):
            raise ValueError("expected true or false")
    elif isinstance(default, int | float):
        values.number(-math.inf)(value)
    elif isinstance(default, dict):
        values.mapping(value)
