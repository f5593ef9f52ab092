"""Compatibility checks for spiders that follow standard Scrapy conventions."""

import inspect
import logging
import sys
from typing import Any

from scrapy import Spider
from scrapy.settings import BaseSettings, default_settings
from scrapy.utils.reactor import is_asyncio_reactor_installed, is_reactor_installed

from crawler import scrapy_compat
from crawler.config.options import ARGUMENTS
from crawler.errors import UsageError

logger = logging.getLogger(__name__)

# Arguments that the first release lacked, so that a site spider may use their names for something else.
_COMMON_NAMES = ("assets", "changes", "config", "content", "remove", "versions")


def split_arguments(
    cls: type[Spider], args: tuple[Any, ...], given: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split the arguments into those that `__init__` takes and the crawler's own, which it may not know."""
    signature = inspect.signature(cls.__init__)
    named = {
        name
        for base in cls.__mro__
        if "__init__" in vars(base)
        for name, parameter in inspect.signature(vars(base)["__init__"]).parameters.items()
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    }
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())
    for_init = {
        key: value
        for key, value in given.items()
        if key in signature.parameters or (takes_any and (key in named or key not in ARGUMENTS))
    }
    try:
        signature.bind(None, *args, **for_init)
    except TypeError as error:
        raise UsageError(f"spider {cls.name!r}: {error}; give arguments with -a NAME=VALUE") from None
    return for_init, {key: value for key, value in given.items() if key not in for_init}


def check_conventions(spider: Spider, base: type[Spider]) -> None:
    cls = type(spider)
    if cls.start is not base.start or hasattr(cls, "start_requests"):
        method = "start_requests" if cls.start is base.start else "start"
        raise UsageError(f"spider {spider.name!r} defines {method}(): an OpicSpider starts from its `seeds`")
    if hasattr(cls, "extract") and cls.parse is not base.parse:
        logger.warning("Spider %r defines extract() and parse(): only extract() is called", spider.name)
    if getattr(spider, "seeds", None) and getattr(spider, "start_urls", None):
        logger.warning("Spider %r has seeds and start_urls: only seeds is read", spider.name)
    for name in ("allowed_domains", "rules"):
        if getattr(spider, name, None):
            logger.warning("An OpicSpider ignores `%s`: use `scope`, `allow` and `deny`", name)


def reactor_problem(settings: BaseSettings) -> str | None:
    reactor = settings["TWISTED_REACTOR"]
    if not settings.getbool("TWISTED_REACTOR_ENABLED") or reactor == default_settings.TWISTED_REACTOR:
        return None
    if is_reactor_installed() and is_asyncio_reactor_installed():
        return None
    return f"the crawler needs Twisted's asyncio reactor: remove TWISTED_REACTOR = {reactor!r}"


def exit_on_bad_reactor(settings: BaseSettings) -> None:
    """End `scrapy crawl` with one line, where Scrapy would show an exception as a traceback."""
    if scrapy_compat.running_command() in ("crawl", "runspider") and (problem := reactor_problem(settings)):
        print(f"opic: {problem}", file=sys.stderr)
        sys.exit(UsageError.exit_status)


def is_own_attribute(spider: Spider, name: str) -> bool:
    """Whether the spider has this attribute for a purpose of its own, and not to declare an argument."""
    if not hasattr(spider, name) or (name in ARGUMENTS and name not in _COMMON_NAMES):
        return False
    if name not in ARGUMENTS or name == "config" or (value := getattr(spider, name)) is None:
        return True
    try:
        ARGUMENTS[name](value)
    except ValueError:
        return True
    return False
