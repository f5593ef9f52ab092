"""The options of a crawl whose spider decides for itself what to request."""

from crawler.config.options import Options
from crawler.errors import UsageError

_LIMITS = ("max_depth", "max_site_pages")


def fit_for_plain_spider(options: Options) -> None:
    given = [name for name in options.rules if name not in _LIMITS]
    given += [name for name in ("seeds", "sweep", "swarm") if getattr(options, name)]
    if options.mode != "discover":
        given.append("mode")
    if given:
        raise UsageError(
            f"OPIC_{given[0].upper()} needs an OpicSpider: a plain spider makes its own requests"
        )
    options.rules = {
        "scope": "web",
        "sitemaps": False,
        "max_depth": 0xFFFF,
        "max_site_pages": None,
    } | options.rules
