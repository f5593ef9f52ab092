"""Hints name the flags of `opic crawl`. This rewrites them for someone who ran `scrapy crawl`."""

import re

from crawler.config.options import ARGUMENTS

BY_OPIC = "_OPIC_FLAGS"  # a setting that `opic crawl` and `opic replay` give

_WITH_VALUE = ("render", "mode", "swarm", "store", "seeds")  # a hint always says which
_SWITCHES = ("assets", "sitemaps")
_FLAG = re.compile(
    r"`opic [^`]*`|^ +opic .*"  # a command to copy stays as it is
    rf"|(?<!\S)--(?P<valued>{'|'.join(_WITH_VALUE)}) "
    rf"|(?<!\S)--(?P<bare>{'|'.join(ARGUMENTS).replace('_', '-')})(?![\w-])",
    re.MULTILINE,
)


def for_scrapy(text: str) -> str:
    def argument(found: re.Match[str]) -> str:
        if not (name := found["valued"] or found["bare"]):
            return found[0]
        return f"-a {name.replace('-', '_')}={'true' if name in _SWITCHES else ''}"

    return _FLAG.sub(argument, text)
