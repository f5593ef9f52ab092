"""Calling a site spider's hooks. An error in one is logged, and the page is still stored."""

import inspect
import logging
import math
import traceback
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from numbers import Real
from typing import Any

from itemadapter import is_item
from scrapy import Request, Spider, signals
from scrapy.exceptions import CloseSpider
from scrapy.http import HtmlResponse, Response, TextResponse, XmlResponse
from twisted.python.failure import Failure

from crawler.run.outcomes import header_text
from crawler.web.decoding import charset
from crawler.web.links import ParsedPage, is_html
from crawler.web.outcome import Outcome
from crawler.web.routes import page_url
from crawler.web.text import printable
from crawler.web.urls import redact

logger = logging.getLogger(__name__)

ERRORS_STAT = "opic/extract_errors"
_TRACEBACKS = 3
_ERRORS_SHOWN = 100
_HEAVIEST = 1e12


def extractor(cls: type[Spider]) -> str | None:
    """The name of the method that gives a page's items."""
    if hasattr(cls, "extract"):
        return "extract"
    return "parse" if cls.parse is not Spider.parse else None


def as_text(response: Response, media_type: str) -> TextResponse | None:
    """The response in the charset that the crawler reads it in, or None if it is not text."""
    cls: type[TextResponse]
    if is_html(media_type):
        cls = HtmlResponse
    elif media_type.endswith(("/xml", "+xml")):
        cls = XmlResponse
    elif not media_type or media_type.startswith("text/") or media_type.endswith(("/json", "+json")):
        cls = TextResponse
    else:
        return None
    return response.replace(cls=cls, encoding=charset(response.body, header_text(response, b"Content-Type")))


class Hooks:
    """A site spider's `extract`, `link_weight` and `should_render`, guarded against their errors."""

    def __init__(self, spider: Spider) -> None:
        self._spider = spider
        self._method = extractor(type(spider)) or ""
        self.extracts = bool(self._method)
        self.weighs = hasattr(spider, "link_weight")
        self.errors = 0
        self._warned: set[str] = set()

    async def items(self, page: TextResponse, links: list[str]) -> AsyncIterator[Any]:
        """The page's items. The URLs of the plain requests among them go to `links`."""
        try:
            async for value in _each(getattr(self._spider, self._method)(page)):
                if isinstance(value, Request):
                    links += self._link(value)
                elif is_item(value):
                    yield value
                elif value is not None:
                    error = TypeError(f"it gave a {type(value).__name__}, not an item such as a dict")
                    self.failed(f"{self._method}()", page.url, error, page)
        except CloseSpider:
            raise
        except Exception as error:
            self.failed(f"{self._method}()", page.url, error, page)

    def weigh(self, page: TextResponse, found: ParsedPage, outcome: Outcome) -> None:
        """Multiply the links' weights by the spider's. Failures count once for each page."""
        if not self.weighs:
            return
        weights, failure = list(outcome.weights or [1.0] * len(found.links)), None
        for at, link in enumerate(found.links):
            try:
                weight = self._spider.link_weight(link, found.anchors.get(link, ""), page)  # type: ignore[attr-defined]
            except Exception as error:
                failure = failure or error
                continue
            if _is_weight(weight):
                weights[at] *= float(min(weight, _HEAVIEST))
            else:
                self._warn_once(
                    "weight",
                    f"link_weight() gave {weight!r:.80} for {link}: expected a number of at least 0. "
                    "Such links get the weight 1",
                )
        outcome.weights = weights
        if failure:
            self.failed("link_weight()", page.url, failure, page)

    def guard_should_render(self) -> None:
        if not (hook := getattr(self._spider, "should_render", None)):
            return

        def should_render(url: str) -> Any:
            try:
                return hook(url)
            except Exception as error:
                self.failed("should_render()", url, error)
                return None

        vars(self._spider)["should_render"] = should_render

    def _link(self, request: Request) -> list[str]:
        own = getattr(self._spider, self._method)
        url = page_url(request.url)
        extras = {
            f"the method {request.method}": request.method != "GET",
            "a callback": request.callback not in (None, own),
            "an errback": request.errback,
            "a body": request.body,
            "headers": request.headers,
            "cookies": request.cookies,
            "cb_kwargs": request.cb_kwargs,
            "meta": request.meta,
            "a URL that is not http(s)": not url,
        }
        if extra := next((name for name, present in extras.items() if present), None):
            self._warn_once(
                "request",
                f"Ignored a request with {extra} from {self._method}(), for {request.url}, and will ignore "
                "others like it: an OpicSpider follows only plain GET requests. "
                "For more, use a scrapy.Spider with the add-on",
            )
        return [url] if url and not extra else []

    def _warn_once(self, kind: str, message: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            logger.warning("%s", printable(redact(message)))

    def failed(self, what: str, url: str, error: Exception, page: Response | None = None) -> None:
        self.errors += 1
        spider, stats = self._spider, self._spider.crawler.stats
        stats.inc_value(ERRORS_STAT)
        if page is not None:  # as Scrapy reports a callback's error
            stats.inc_value("spider_exceptions/count")
            stats.inc_value(f"spider_exceptions/{type(error).__name__}")
            named = {"failure": Failure(error), "response": page, "spider": spider}
            spider.crawler.signals.send_catch_log(signals.spider_error, **named)
        if self.errors > _ERRORS_SHOWN:
            self._warn_once("errors", "Further errors in the spider's code are only counted")
            return
        lines = [f"{what} failed on {url}: {type(error).__name__}: {error!s:.300}"]
        if self.errors <= _TRACEBACKS and error.__traceback__:
            lines += "".join(traceback.format_exception(error)).splitlines()
        # An exception's message may quote the page.
        logger.error("%s", "\n".join(map(printable, lines)))


def _is_weight(value: Any) -> bool:
    return isinstance(value, Real) and not value < 0 and value < math.inf  # NaN fails the last


async def _each(result: Any) -> AsyncIterator[Any]:
    if inspect.isawaitable(result):
        result = await result
    if isinstance(result, AsyncIterable):
        async for value in result:
            yield value
    elif isinstance(result, Iterable) and not isinstance(result, str | bytes) and not is_item(result):
        for value in result:
            yield value
    else:
        yield result
