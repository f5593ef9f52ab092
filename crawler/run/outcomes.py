"""Classifying a response or an error as an `Outcome`. This decides which failures are retryable."""

import logging
import time
from collections.abc import Container
from urllib.parse import quote_from_bytes

from scrapy import exceptions
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from crawler.run.fetch import Fetch, FetchError
from crawler.web.headers import header_value, retry_after
from crawler.web.links import media_type
from crawler.web.outcome import IGNORED, STOPPED, Outcome, Result
from crawler.web.text import printable
from crawler.web.urls import canonical

logger = logging.getLogger(__name__)

REDIRECTS = (301, 302, 303, 307, 308)
SERVER_ERRORS = range(500, 1000)
_SCRAPY_ERRORS = {
    exceptions.CannotResolveHostError: (Result.UNREACHABLE, "dns"),
    exceptions.DownloadConnectionRefusedError: (Result.UNREACHABLE, "connection_failed"),
    exceptions.DownloadTimeoutError: (Result.RETRY, "timeout"),
    exceptions.DownloadFailedError: (Result.RETRY, "connection_lost"),
    exceptions.ResponseDataLossError: (Result.RETRY, "truncated"),
    exceptions.StopDownload: (Result.UNWANTED, STOPPED),
    exceptions.DownloadCancelledError: (Result.FAILED, "too_large"),
}
_ASCII = bytes(range(0x20, 0x7F))


def of_response(fetch: Fetch, response: Response, retry_codes: Container[int]) -> Outcome:
    status = response.status
    if fetch.status != status:  # a cache, a browser or another middleware answered
        fetch.status = status
        fetch.head = b"HTTP/1.1 %d \r\n%s\r\n" % (status, response.headers.to_string())
    if STOPPED in response.flags:
        outcome = _outcome(fetch, Result.UNWANTED, STOPPED)
    elif status in (200, 201, 202, 203):
        outcome = _outcome(fetch, Result.FETCHED, "")
        outcome.body, outcome.rendered = response.body, fetch.rendered
        outcome.media_type = _label(
            media_type(header_text(response, b"Content-Type"), response.body, fetch.lease.url)
        )
    elif status == 304 and fetch.lease.validators:
        outcome = _outcome(fetch, Result.UNCHANGED, "")
    elif status == 407:  # the proxy's word: the site has not answered
        outcome = _outcome(fetch, Result.UNREACHABLE, "proxy")
        outcome.status = 0
    elif status in REDIRECTS:
        location = location_of(response)
        outcome = _outcome(fetch, *((Result.REDIRECTED, "") if location else (Result.FAILED, "bad_redirect")))
        outcome.location = location or ""
        outcome.has_cookies = b"Set-Cookie" in response.headers
    else:
        outcome = _outcome(fetch, Result.RETRY if status in retry_codes else Result.FAILED, f"http_{status}")
        if status in (429, 503):
            outcome.retry_after = retry_after(fetch.head, time.time())
            if status == 429 or outcome.retry_after is not None:
                outcome.result = Result.THROTTLED
    outcome.cached = not fetch.sent and "cached" in response.flags
    return outcome


def of_error(fetch: Fetch, error: BaseException, expected: bool = False) -> Outcome:
    if isinstance(error, FetchError):
        outcome = _outcome(fetch, error.result, error.reason)
        outcome.media_type = _label(media_type(header_value(fetch.head, "content-type")))
        return outcome
    if isinstance(error, IgnoreRequest):
        return _outcome(fetch, Result.FAILED if fetch.status else Result.REFUSED, IGNORED)
    for kind, (result, reason) in _SCRAPY_ERRORS.items():
        if isinstance(error, kind):
            return _outcome(fetch, result, reason)
    if expected:  # Scrapy reports it
        return _outcome(fetch, Result.RETRY, "error")
    logger.warning("Unexpected error on %s: %s", fetch.lease.url, printable(repr(error)))
    logger.debug("It was raised here", exc_info=error)
    return _outcome(fetch, Result.RETRY, "error")


def location_of(response: Response) -> str | None:
    reference = quote_from_bytes(response.headers.get(b"Location") or b"", _ASCII)
    return canonical(reference, response.url) if b"Location" in response.headers else None


def header_text(response: Response, name: bytes) -> str:
    """The last value of a header, whose name must be in title case."""
    values = dict.get(response.headers, name)
    return str(values[-1], "latin-1") if values else ""


def _outcome(fetch: Fetch, result: Result, reason: str) -> Outcome:
    return Outcome(
        result,
        reason,
        fetch.status,
        fetch.hide_secrets(fetch.head) if fetch.hide_secrets else fetch.head,
        address=fetch.address,
        latency=fetch.latency,
        seconds=fetch.seconds,
    )


def _label(kind: str) -> str:
    """The media type as it is stored. A malformed one is replaced, as the store lists every type."""
    plausible = not kind or ("/" in kind and len(kind) <= 100 and kind.isascii() and kind.isprintable())
    return kind if plausible else "application/octet-stream"
