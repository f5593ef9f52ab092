"""Turning a transfer's errors into reasons, and telling the user what a reason alone does not say."""

import logging

import pycurl

from crawler.download.framing import MalformedError
from crawler.download.transfer import Transfer
from crawler.run.fetch import FetchError
from crawler.web.outcome import Result
from crawler.web.text import printable

logger = logging.getLogger(__name__)

_MOST_WARNINGS = 10  # for each reason; a wide crawl meets thousands of broken sites
_ISSUER_HINT = (
    "The server may have left out its intermediate certificate, which a browser fetches by itself, or use "
    "a private authority. Add that certificate to a bundle, and name the bundle in SSL_CERT_FILE"
)
_TOO_LARGE, _HTTP2_STREAM = 100, 92  # libcurl's codes that pycurl has no names for
_REFUSED_HEAD = (
    pycurl.E_UNSUPPORTED_PROTOCOL,
    pycurl.E_FTP_WEIRD_SERVER_REPLY,
    pycurl.E_BAD_CONTENT_ENCODING,
)
_TLS = (pycurl.E_SSL_CONNECT_ERROR, pycurl.E_SSL_CIPHER, pycurl.E_SSL_CACERT_BADFILE)


def is_refused_head(error: Exception) -> bool:
    return isinstance(error, MalformedError) or _code(error) in (*_REFUSED_HEAD, _TOO_LARGE)


def is_broken_http2(error: Exception) -> bool:
    return _code(error) in (pycurl.E_HTTP2, _HTTP2_STREAM)


def is_untrusted(error: Exception) -> bool:
    return bool(_code(error) == pycurl.E_PEER_FAILED_VERIFICATION)


class Failures:
    """Reasons are few and fixed, since the store lists them all. The details go to the log."""

    def __init__(self) -> None:
        self._warned: dict[str, set[str]] = {}

    def classify(self, url: str, error: Exception, transfer: Transfer) -> FetchError:
        detail = str(error.args[-1]) if error.args else ""
        result, reason = _reason(error, detail, transfer)
        if reason == "tls_certificate" and "local issuer" in detail:
            detail += f". {_ISSUER_HINT}"
        if reason in ("bad_response", "proxy", "tls", "tls_certificate"):
            self.report(url, reason, detail)
        return FetchError(result, reason)

    def report(self, url: str, reason: str, detail: str) -> None:
        """Warn once for a site. Further failures are logged at the level INFO."""
        sites, site = self._warned.setdefault(reason, set()), url.split("/", 3)[2]
        level = logging.INFO
        if site not in sites and len(sites) < _MOST_WARNINGS:
            sites.add(site)
            level = logging.WARNING
        logger.log(level, "%s failed (%s): %s", url, reason, printable(" ".join(detail.split())[:400]))


def _reason(error: Exception, detail: str, transfer: Transfer) -> tuple[Result, str]:
    code = _code(error)
    if code == pycurl.E_URL_MALFORMAT:
        return Result.FAILED, "bad_url"
    if not transfer.is_sent and not is_broken_http2(error):
        if is_untrusted(error):
            return Result.UNREACHABLE, "tls_certificate"
        if code == pycurl.E_OPERATION_TIMEDOUT or isinstance(error, TimeoutError):
            return Result.UNREACHABLE, "connect_timeout"
        if code in _TLS:
            return Result.UNREACHABLE, "tls"
        return Result.UNREACHABLE, "proxy" if transfer.route.proxy else "connection_failed"
    if isinstance(error, TimeoutError):
        return Result.RETRY, "timeout"
    if is_refused_head(error) or is_broken_http2(error) or "chunk" in detail.lower():
        return Result.RETRY, "bad_response"
    return Result.RETRY, "truncated" if transfer.reply.head else "connection_lost"


def _code(error: Exception) -> int:
    return error.args[0] if isinstance(error, pycurl.error) else 0
