"""Turning aiohttp's errors into reasons, and telling the user what a reason alone does not say."""

import logging
import ssl

import aiohttp
from aiohttp.http import HttpProcessingError

from crawler.web.outcome import Result
from crawler.web.text import printable

logger = logging.getLogger(__name__)

_MOST_WARNINGS = 10  # for each reason; a wide crawl meets thousands of broken sites
_ISSUER_UNKNOWN = (2, 20, 21)  # OpenSSL's verification codes
_ISSUER_HINT = (
    "The server may have left out its intermediate certificate, which a browser fetches by itself, or use "
    "a private authority. Add that certificate to a bundle, and name the bundle in SSL_CERT_FILE"
)

# In order: a class comes before its bases.
_FAILURES: list[tuple[type[BaseException] | tuple[type[BaseException], ...], Result, str]] = [
    ((aiohttp.ClientProxyConnectionError, aiohttp.ClientHttpProxyError), Result.UNREACHABLE, "proxy"),
    (aiohttp.ClientConnectorCertificateError, Result.UNREACHABLE, "tls_certificate"),
    (aiohttp.ClientSSLError, Result.UNREACHABLE, "tls"),
    (aiohttp.ClientConnectorError, Result.UNREACHABLE, "connection_failed"),
    (aiohttp.ConnectionTimeoutError, Result.UNREACHABLE, "connect_timeout"),
    (TimeoutError, Result.RETRY, "timeout"),
    (aiohttp.ClientPayloadError, Result.RETRY, "truncated"),
    (aiohttp.InvalidURL, Result.FAILED, "bad_url"),
    ((aiohttp.ClientConnectionError, ssl.SSLError, OSError), Result.RETRY, "connection_lost"),
    ((aiohttp.ClientError, HttpProcessingError), Result.RETRY, "bad_response"),
]


class Failures:
    """Reasons are few and fixed, since the store lists them all. The details go to the log."""

    def __init__(self) -> None:
        self._warned: dict[str, set[str]] = {}

    def classify(self, url: str, error: Exception) -> tuple[Result, str] | None:
        for kinds, result, reason in _FAILURES:
            if isinstance(error, kinds):
                if detail := _detail(error, reason):
                    self.report(url, reason, detail)
                return result, reason
        return None

    def report(self, url: str, reason: str, detail: str) -> None:
        """Warn once for a site. Further failures are logged at the level INFO."""
        sites, site = self._warned.setdefault(reason, set()), url.split("/", 3)[2]
        level = logging.INFO
        if site not in sites and len(sites) < _MOST_WARNINGS:
            sites.add(site)
            level = logging.WARNING
        logger.log(level, "%s failed (%s): %s", url, reason, printable(" ".join(detail.split())[:400]))


def _detail(error: Exception, reason: str) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        cause = error.certificate_error
        if not isinstance(cause, ssl.SSLCertVerificationError):
            return str(cause)
        return cause.verify_message + (f". {_ISSUER_HINT}" if cause.verify_code in _ISSUER_UNKNOWN else "")
    if reason == "bad_response":
        return str(getattr(error, "message", error))
    return ""
